"""The pinned releases, and the files whose kernels make up the corpus."""

import ast
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import torch

from bench.peers import sglang, vllm
from bench.peers.release import KIT, Release, Substitutes

ABSENT: Any = None  # As an entry of `sys.modules`, it makes the import fail.


@dataclass(frozen=True)
class Project(Release):
    """The corpus has the files that match `patterns`. `files` are those that they need from elsewhere."""

    patterns: Sequence[str] = ()

    @property
    def kit(self) -> Path:
        return KIT / "corpus" / f"{self.distribution}-{self.version}"

    def fetch(self) -> None:
        super().fetch()
        for pattern in self.patterns:
            for path in (self.sources / self.package).glob(pattern):
                if not path.name.startswith("_"):
                    copy = self.kit / path.relative_to(self.sources)
                    copy.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copyfile(path, copy)

    def kernels(self) -> Iterator[str]:
        """Functions under `jit` that the files of their pattern launch, or that nothing in those mentions."""
        for pattern in self.patterns:
            folder = pattern.rpartition("/")[0]
            paths = sorted((self.kit / self.package).glob(pattern))
            trees = {path.stem: ast.parse(path.read_text()) for path in paths}
            launched, helpers = set(), set()
            for node in (node for tree in trees.values() for node in ast.walk(tree)):
                if isinstance(node, ast.Subscript) and isinstance(node.value, ast.Name):
                    launched.add(node.value.id)
                elif _is_jit(node):
                    helpers |= {part.id for part in ast.walk(node) if isinstance(part, ast.Name)}
            for stem, tree in trees.items():
                for node in ast.walk(tree):
                    if isinstance(node, ast.FunctionDef) and _is_jit(node):
                        is_unmentioned = node.name not in helpers and "program_id" in ast.unparse(node)
                        if node.name in launched or is_unmentioned:
                            yield f"{self.package}.{folder.replace('/', '.')}.{stem}.{node.name}"


def _is_jit(node: ast.AST) -> bool:
    decorators = node.decorator_list if isinstance(node, ast.FunctionDef) else []
    return any(ast.unparse(decorator).partition("(")[0].endswith("jit") for decorator in decorators)


def _like(release: Release, more: Callable[[], Substitutes], files: Sequence[str], patterns: Sequence[str]) -> Project:
    def substitutes() -> Substitutes:
        first, second = release.substitutes(), more()
        return {name: {**first.get(name, {}), **second.get(name, {})} for name in {*first, *second}}

    names = (release.title, release.distribution, release.version, release.package)
    return Project(*names, files, substitutes, release.source_environment, patterns)


def _multiprocessors(_device: Any = 0) -> int:
    return int(torch.cuda.get_device_properties(0).multi_processor_count)


def _shared_bytes() -> int:
    properties: Any = torch.cuda.get_device_properties(0)  # Its stub lacks this field.
    return int(properties.shared_memory_per_block_optin)


def _liger() -> Substitutes:
    def dispatch(name: str, *arguments: Any, **_choice: Any) -> Any:
        """Stands for the registry of back ends, of which only Triton's matters here."""
        module = {"jsd_loss_and_grad": "jsd", "kl_loss_and_grad": "kl_div"}[name]
        return getattr(LIGER.load(f"ops.backends._triton.{module}"), f"{name}_triton")(*arguments)

    sys.modules.update(dict.fromkeys(("peft", "transformers"), ABSENT))  # Optional, and seconds to import.
    return {"backends": {"dispatch": dispatch}}


def _vllm() -> Substitutes:
    class Platform(SimpleNamespace):
        def __getattr__(self, name: str) -> Any:
            return lambda *_arguments, **_keywords: (
                name in ("is_cuda", "is_cuda_alike", "is_arch_support_pdl", "has_device_capability")
            )

    platform = Platform(device_type="cuda", get_device_name=torch.cuda.get_device_name)
    platform.get_device_capability = lambda: None  # So no table of tuned settings applies.
    layer = type("CustomOp", (torch.nn.Module,), {"register": staticmethod(lambda *_name: lambda kind: kind)})
    return {
        "distributed.communication_op": {
            "tensor_model_parallel_all_gather": lambda tensor, dim: torch.cat([tensor, tensor], dim)
        },
        "envs": {"VLLM_TUNED_CONFIG_FOLDER": None},
        "model_executor.custom_op": {"CustomOp": layer},
        "platforms": {"current_platform": platform},
        "triton_utils": {"LOG2E": 1.4426950408889634, "use_tensor_descriptor": lambda *_choice: False},
        "utils.mem_utils": {"get_max_shared_memory_bytes": _shared_bytes},
        "utils.torch_utils": {
            "async_tensor_h2d": lambda data, device, dtype=None: torch.as_tensor(data, dtype=dtype, device=device)
        },
        "v1.attention.backends.utils": {"NULL_BLOCK_ID": 0, "PAD_SLOT_ID": -1},
        "v1.watermarking.prfs.base": {"WatermarkPRF": object},
        "v1.worker.gpu.sample.logits_processor": {"LogitsProcessor": object},
        "v1.worker.gpu.sample.logits_processor.interface": {"LogitsProcessor": object},
    }


def _sglang() -> Substitutes:
    class Struct:
        def __init_subclass__(cls, **settings: Any) -> None:
            dataclass(cls, **settings)

    records: Any = SimpleNamespace(Struct=Struct)
    sys.modules.setdefault("msgspec", records)
    return {
        "kernels.fused_op": {"BaseFusedOp": object},
        "srt.utils": {"get_device_core_count": _multiprocessors},
    }


LIGER = Project(
    "Liger-Kernel",
    "liger-kernel",
    "0.8.7",
    "liger_kernel",
    files=("utils.py", "ops/_nvidia_shared.py", "ops/backends/_triton/jsd.py", "ops/backends/_triton/kl_div.py"),
    substitutes=_liger,
    patterns=("ops/*.py",),
)
VLLM = _like(
    vllm.RELEASE,
    _vllm,
    files=(
        "model_executor/determinism/batch_invariant_configs.py",
        "model_executor/layers/mamba/ops/replayssm_config.py",
        "model_executor/layers/mamba/ops/triton_helpers.py",
        "model_executor/warmup/jit_warmup.py",
        "model_executor/warmup/jit_warmup_triton_helper.py",
        "utils/math_utils.py",
        "v1/watermarking/prfs/philox.py",
        "v1/worker/gpu/spec_decode/draft_logits.py",
    ),
    patterns=(
        "model_executor/determinism/batch_invariant.py",
        "model_executor/layers/lightning_attn.py",
        "model_executor/layers/mamba/ops/layernorm_gated.py",
        "model_executor/layers/mamba/ops/mamba_ssm.py",
        "model_executor/layers/mamba/ops/ssd_*.py",
        "third_party/flash_linear_attention/ops/*.py",
        "v1/attention/ops/triton_decode_attention.py",
        "v1/sample/ops/*.py",
        "v1/worker/gpu/sample/*.py",
    ),
)
SGLANG = _like(
    sglang.RELEASE,
    _sglang,
    files=(
        "kernels/numerics.py",
        "kernels/ops/quantization/mxfp8_amd_gfx95.py",
        "kernels/ops/quantization/mxfp8_swizzled_triton.py",
    ),
    patterns=("kernels/ops/activation/*.py", "kernels/ops/elementwise/*.py", "kernels/ops/grammar/*.py"),
)
PROJECTS = (LIGER, VLLM, SGLANG)
