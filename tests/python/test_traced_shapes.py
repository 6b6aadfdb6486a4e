"""The shapes that tracing computes in Python are those that the runtime computes."""

import pytest
import yaml

import tilecast
from tilecast import shapes

torch = pytest.importorskip("torch")

SIZES = [
    "n + m * 2 - 1",
    "100 + (n - 9) // m + (n - 9) % m",
    "(n << 2 | m) ^ (n >> 1 & 3)",
    "m ** 2 + ~-n",
    "(n < m) + (n <= m) + (n > m) + (n >= m) + (n == m) + (n != m) + (not n)",
    "10 + (n and m) + (n - 4 or 7) + (n if 2 < m < 6 else 1)",
    "100 + cdiv(n, m) + cdiv(-n, m) + cdiv(n, -m)",
    "round_up(n, m) + round_down(n, m) + clamp(n, 2, 5) + abs(n - m) + int(n)",
    "gcd(n, m) + next_power_of_2(n) + log2(m) + min(n, m, 4) + max(n, m)",
    "rank(x) + numel(x) + size(x, -1) + x_stride0 + contiguous(x) + present(x)",
    "present(extra) + rank(extra) + numel(extra) + sizeof(extra) + contiguous(extra)",
    "len(xs) + len(chunk(xs)) + size(xs[-1], 0) + sizeof(xs)",
    "sum(numel(t) * index(t) for t in xs) + prod(size(x, d) for d in range(2))",
    "all(numel(t) for t in xs) + any(numel(t) > n for t in xs)",
    "min(min(numel(t) for t in xs if numel(t) > n), 50) + max(max(numel(t) for t in xs if numel(t) > n), 0)",
]


@pytest.fixture(scope="module")
def kernel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sizes")
    arguments = {
        "x": {"dtype": "f32", "shape": ["n", "m"], "strides": "any"},
        "xs": {"list": True, "dtype": "any", "shape": "any"},
        "extra": {"dtype": "any", "shape": "any", "optional": True},
    }
    arguments |= {f"y{i}": {"role": "out", "dtype": "u8", "shape": [size]} for i, size in enumerate(SIZES)}
    operator = {"version": 1, "arguments": arguments, "reference": {"launch": {"kernel": "k.tl:run", "grid": 1}}}
    (folder / "op.yaml").write_text(yaml.safe_dump(operator, sort_keys=False))
    (folder / "k.tl").write_text("import triton\n\n\n@triton.jit\ndef run(x):\n    pass\n")
    return tilecast.build({"kernels": {"sizes": {"op": str(folder)}}}, targets=["sm_80"], device="sim")["sizes"]


@pytest.mark.parametrize("extra", [None, torch.zeros(2, 3, dtype=torch.int16)])
@pytest.mark.parametrize(("n", "m"), [(1, 1), (4, 4), (6, 3), (3, 8), (33, 2)])
def test_every_operation_agrees_with_the_runtime(kernel, n, m, extra):
    values = {"x": torch.zeros(m, n).T, "xs": [torch.zeros(size) for size in (0, 5, 9)], "extra": extra}
    wanted = {name: (output.dtype, output.shape) for name, output in kernel.output_shapes(**values).items()}
    assert len(wanted) == len(SIZES)
    assert shapes.output_shapes(kernel.specialisations[0], values, shapes.make_functions(min, max), wanted) == wanted
