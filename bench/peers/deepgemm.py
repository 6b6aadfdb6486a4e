"""DeepGEMM, in SGLang's build: its FP8 indexer scores. It compiles them on the GPU's host at first use, with nvcc."""

import functools
import importlib
import shutil
import sys
from typing import Any

from bench.peers.release import MissingPeerError, Release, import_tvm_ffi

# The release that SGLang pairs with PyTorch 2.11. Later ones are built against a newer PyTorch, and fail with this one.
RELEASE = Release(
    title="DeepGEMM", distribution="sgl-deep-gemm", version="0.1.4", package="deep_gemm", files=(), substitutes=dict
)


def compile_all() -> None:
    """Nothing can be compiled ahead, so the kit takes the whole package with its headers."""
    shutil.copytree(RELEASE.sources / RELEASE.package, RELEASE.kit / RELEASE.package, dirs_exist_ok=True)


@functools.cache
def module() -> Any:
    if not RELEASE.kit.exists():
        raise MissingPeerError("DeepGEMM is not fetched: run `python -m bench fetch`")
    import_tvm_ffi()
    sys.path.insert(0, str(RELEASE.kit))
    return importlib.import_module(RELEASE.package)
