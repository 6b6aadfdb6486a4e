"""Builds a kernel's source as an operator of one launch, and calls it on NumPy arrays."""

import numpy as np
import torch
import yaml

import tilecast

IMPORTS = "import triton\nimport triton.language as tl\n"


def build(folder, source, arguments, multiples_of_16=(), **launch):
    """The function is called `kernel`. Tensors are aligned to 16 bytes."""
    declared, facts = {}, [f"{name} % 16 == 0" for name in multiples_of_16]
    for name, value in arguments.items():
        if isinstance(value, int):
            declared[name] = {"scalar": "i32"}
        else:
            declared[name] = {"role": "in_place", "dtype": value.dtype.name, "shape": list(value.shape)}
            facts.append(f"aligned({name}, 16)")
    operator = {
        "arguments": declared,
        "require": [{"that": fact, "else": "misaligned"} for fact in facts],
        "reference": {"launch": {"kernel": "kernel.py:kernel", "grid": 1} | launch},
    }
    (folder / "kernel.py").write_text(IMPORTS + source)
    (folder / "op.yaml").write_text(yaml.safe_dump(operator, sort_keys=False))
    return tilecast.kernel(str(folder))


def call(kernel, device, arguments):
    """Gives the arrays as the kernel leaves them. An array that is passed twice is one tensor."""
    arrays = {id(value): value for value in arguments.values() if isinstance(value, np.ndarray)}
    tensors = {
        key: torch.tensor(array.view(np.uint8), device=device).view(getattr(torch, array.dtype.name))
        for key, array in arrays.items()
    }
    kernel(**{name: tensors.get(id(value), value) for name, value in arguments.items()})
    return {
        name: tensors[id(value)].view(torch.uint8).cpu().numpy().view(value.dtype)
        for name, value in arguments.items()
        if id(value) in arrays
    }
