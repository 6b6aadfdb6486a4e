"""vLLM's compiled kernels around the projections and attention, FlashAttention 3 among them, from its wheel."""

import functools
import re
import shutil
import subprocess
from pathlib import Path
from typing import Any

import torch

from bench.engine import fatbin, site
from bench.peers.release import KIT, MissingPeerError

VERSION = "0.35.0"
FOLDER = KIT / f"vllm-wheel-{VERSION}"
# The kernels that stay in each library.
KERNELS = {
    "_C_stable_libtorch.abi3.so": "4vllm15rms_norm_kernel|rms_norm_per_block_quant|per_token_group_quant_8bit"
    "|gemm_fp8_blockwise|rotary_embedding_kernel|fusedQKNormRopeKernel|reshape_and_cache_flash",
    "vllm_flash_attn/_vllm_fa3_C.abi3.so": "SA_EEELi128ENS_10bfloat16_tE|FwdCombine|prepare_varlen",
}


def fetch() -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    for name, wanted in KERNELS.items():
        library = FOLDER / Path(name).name
        if not library.exists():
            unfinished = library.with_suffix(".part")
            shutil.copyfile(site.release("vllm", VERSION) / "vllm" / name, unfinished)
            fatbin.trim(unfinished, re.compile(wanted).search)
            subprocess.run(["strip", unfinished], check=True)
            unfinished.rename(library)


@functools.cache
def operators() -> Any:
    """PyTorch's operators, with `_C`, `_C_cache_ops` and `_vllm_fa3_C` among them."""
    for name in KERNELS:
        library = FOLDER / Path(name).name
        if not library.exists():
            raise MissingPeerError("vLLM's wheel is not fetched: run `python -m bench fetch`")
        torch.ops.load_library(str(library))
    return torch.ops
