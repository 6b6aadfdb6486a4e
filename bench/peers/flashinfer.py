"""FlashInfer: its DeepSeek router, top-k, samplers and Cake sampler, all CUDA that it compiles on first use."""

import functools
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType, SimpleNamespace
from typing import Any

from bench.peers import native
from bench.peers.release import Release, Substitutes

DEFINES = [f"-DFLASHINFER_ENABLE_{name}" for name in ("F16", "BF16", "FP8_E4M3", "FP8_E5M2", "FP8_E8M0", "FP4_E2M1")]
INCLUDES = (
    "cccl/cub",
    "cccl/libcudacxx/include",
    "cccl/thrust",
    "include",
    "csrc",
    "cutlass/include",
    "spdlog/include",
)
# What Cake's own plan picks on an H100 at the benchmark's shapes. At any other it fails, and is shown as missing.
CAKE_KERNELS = {
    *(f"kernel_cake_radix_topk_{form}" for form in ("c8_e16s_cs_lp", "c4_e16s_cs_lp", "c2_e16s_sp_lp", "c1_e32s_cs")),
    "kernel_cake_sparse_topp_sample_t32_i2",
}


def gen_jit_spec(
    name: str,
    sources: Sequence[Path | str],
    extra_cuda_cflags: Sequence[str] | None = None,
    extra_include_paths: Sequence[Path] = (),
    use_fast_math: bool = True,
) -> Any:
    """Stands for FlashInfer's compiler driver, so that its modules are compiled ahead of time into the kit."""
    data = RELEASE.sources / "flashinfer/data"
    flags = ["-std=c++17", "-static-global-template-stub=false", *DEFINES]
    flags += [flag for flag in extra_cuda_cflags or () if flag != "-lineinfo"]
    flags += ["-use_fast_math"] * use_fast_math
    flags += [f"-I{folder}" for folder in (*extra_include_paths, *(data / folder for folder in INCLUDES))]
    return SimpleNamespace(name=name, build_and_load=lambda: native.tvm_ffi_module(RELEASE, name, sources, flags))


def _substitutes() -> Substitutes:
    # The utilities import NVIDIA's management library, for functions that no kernel here calls.
    sys.modules.setdefault("pynvml", ModuleType("pynvml"))
    data = (RELEASE.sources if RELEASE.sources.exists() else RELEASE.kit) / "flashinfer/data"
    hopper = SimpleNamespace(TARGET_CUDA_ARCHS={(9, "0a")}, get_nvcc_flags_list=lambda **_: [])
    return {
        "compilation_context": {"CompilationContext": lambda: hopper},
        "jit.core": {"gen_jit_spec": gen_jit_spec},
        "jit.env": {"FLASHINFER_CSRC_DIR": data / "csrc", "FLASHINFER_INCLUDE_DIR": data},
        # Its one specialised top-p kernel is for Blackwell.
        "_top_p_renorm_specialized": {"top_p_renorm_probs_specialized": lambda *_: None},
    }


RELEASE = Release(
    title="FlashInfer",
    distribution="flashinfer-python",
    version="0.7.8",
    package="flashinfer",
    files=(
        "cake_sampling.py",
        "data/csrc/cake_sampling/generated/manifest.json",
        "jit/cake_sampling.py",
        "jit/dsv3_optimizations.py",
        "jit/sampling.py",
        "jit/topk.py",
        "sampling.py",
        "topk.py",
        "utils.py",
    ),
    substitutes=_substitutes,
)


@functools.cache
def router() -> Any:
    return RELEASE.load("jit.dsv3_optimizations").gen_dsv3_fused_routing_module().build_and_load()


@functools.cache
def cake() -> Any:
    """The Cake sampler, with only `CAKE_KERNELS` compiled. Its own loader builds all of its million lines."""
    loader = RELEASE.load("jit.cake_sampling")
    sources = [] if (RELEASE.kit / "cake_sampling.so").exists() else [_cake_source(loader)]
    spec = gen_jit_spec("cake_sampling", sources, [], [loader._get_csrc_dir()], use_fast_math=False)
    loader._LOADED["module"] = spec.build_and_load()
    return RELEASE.load("cake_sampling")


def _cake_source(loader: Any) -> str:
    manifest = dict(loader.load_manifest())
    for stage in ("stage1", "stage23"):
        manifest[stage] = [entry for entry in manifest[stage] if entry["symbol"] in CAKE_KERNELS]
    unit = loader._get_csrc_dir() / loader._SOURCE_FILE
    parts = "".join((unit.parent / part).read_text() for part in re.findall(r'#include "(.*)"', unit.read_text()))
    definition = re.compile(r"^__global__[^\n]*\n(\w+)\(.*?^}$", re.MULTILINE | re.DOTALL)
    kernels = definition.sub(lambda match: match[0] if match[1] in CAKE_KERNELS else "", parts)
    pruned = RELEASE.sources / "cake_kernels.cuh"
    pruned.write_text(kernels)
    return loader._binding_source(manifest).replace(loader._SOURCE_FILE, str(pruned))


def compile_all() -> None:
    router()
    RELEASE.load("sampling").get_sampling_module()
    RELEASE.load("topk").get_topk_module()
    cake()
