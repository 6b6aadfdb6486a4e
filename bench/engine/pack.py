"""Packs a site and tilecast into small archives, for an offline Hopper host with PyTorch, transformers and nvcc."""

import fnmatch
import lzma
import os
import re
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Sequence
from pathlib import Path

from bench.engine import fatbin, site

# For each of vLLM's libraries, the kernels that stay. Dropped are 4-bit formats, other models' own kernels, and all
# attention but bf16 with heads of 128, or of 192 for DeepSeek's prefill.
_DROPPED = "[mM]arlin|[mM]achete|4gptq|inkling|muse_spark|minimax_m3|hy_v4|enable_sm[78]"
_VLLM_KERNELS = {
    "_C_stable_libtorch.abi3.so": f"^(?!.*({_DROPPED}))",
    "_moe_C_stable_libtorch.abi3.so": r"^(?!.*[mM]arlin)",
    "_flashmla_C.abi3.so": r"",
    "vllm_flash_attn/_vllm_fa3_C.abi3.so": r"Li(128|192)ENS_10bfloat16_tE|FwdCombine|prepare_varlen",
    "vllm_flash_attn/_vllm_fa2_C.abi3.so": r"(?!)",  # It only has to import.
}
_UNUSED = {
    "vllm": "vllm/vllm-rs vllm/_flashkda* vllm/_deepselect* */fmha_sm100/* */tml_fa4/* */vllm_flash_attn/cute/* "
    "*/static/* *AMD_*.json *Radeon*.json *.jpg */RECORD",
    "sglang": "*.so sglang/multimodal_gen/* sglang/test/* *AMD_*.json */RECORD",
}
_UNUSED_IN_DEPENDENCIES = "bin/* */tests/* mistral_common/data/* */RECORD *.pyi *.pyx *.c *.cpp"
# Of FlashInfer's data, the host needs the prebuilt modules, and the sources that the FP8 product compiles there.
_FLASHINFER_DATA = ("flashinfer/data/aot/", "flashinfer/data/csrc/nv_internal/tensorrt_llm/deep_gemm/")
_FLASHINFER_CUTE_KERNELS = re.compile(r"flashinfer/(experimental|fused_moe/\w+|attention/\w+|gemm/kernels)/")
_LARGE_SOURCE = 40_000

_ENTER = """\
# Source this file in bash. It unpacks the archives beside it, and puts them on PYTHONPATH.
site=$(mktemp -d)
for archive in "$(dirname "${{BASH_SOURCE[0]}}")"/*.tar.xz; do
  python3 -m tarfile --filter tar -e "$archive" "$site" &
done
wait
export PYTHONPATH=$site${{PYTHONPATH:+:$PYTHONPATH}} TILECAST_ABSENT_PACKAGES='{absent}'
export HF_HUB_OFFLINE=1 FLASHINFER_NO_DOWNLOAD=1 FLASHINFER_CUDA_ARCH_LIST=9.0a VLLM_NO_USAGE_STATS=1
export VLLM_HOST_IP=127.0.0.1 GLOO_SOCKET_IFNAME=lo NCCL_SOCKET_IFNAME=lo
# Each of an engine's processes would otherwise compile its Python again, where the host's packages are read-only.
export PYTHONPYCACHEPREFIX=$site/bytecode
unset PYTHONDONTWRITEBYTECODE
"""


def pack(engine: site.Engine, version: str, python: str, output: Path) -> None:
    """An archive that is already there is kept, unless it is tilecast's. Delete one to have it made again."""
    output.mkdir(parents=True, exist_ok=True)
    (output / "tilecast.tar.xz").unlink(missing_ok=True)
    contents: dict[str, Callable[[Path], None]] = {
        engine.name: lambda folder: _add_engine(engine, version, folder),
        "dependencies": lambda folder: _copy(site.dependencies(engine.name, python), folder, _UNUSED_IN_DEPENDENCIES),
        "flashinfer": lambda folder: _add_flashinfer(engine, folder),
        "tilecast": _add_tilecast,
    }
    for name, add in contents.items():
        archive = output / f"{name}.tar.xz"
        if not archive.exists():
            with tempfile.TemporaryDirectory(dir=output) as scratch:
                add(Path(scratch, "contents"))
                _compress(Path(scratch, "contents"), Path(scratch, archive.name))
                Path(scratch, archive.name).rename(archive)
        print(f"{archive.stat().st_size / 1e6:5.1f} MB  {archive}", flush=True)
    print(f"{sum(archive.stat().st_size for archive in output.glob('*.tar.xz')) / 1e6:5.1f} MB  in all")
    (output / "enter.sh").write_text(_ENTER.format(absent=engine.absent))


def _add_engine(engine: site.Engine, version: str, folder: Path) -> None:
    _copy(site.release(engine.name, version), folder, _UNUSED[engine.name])
    if engine.name == "vllm":
        for library, wanted in _VLLM_KERNELS.items():
            fatbin.trim(folder / "vllm" / library, re.compile(wanted).search)
        _strip(list(folder.rglob("*.so")))


def _add_flashinfer(engine: site.Engine, folder: Path) -> None:
    with zipfile.ZipFile(site.wheel("flashinfer-python", site.FLASHINFER)) as wheel:
        wheel.extractall(folder)
    paths = [folder, *(site.dependencies(name, site.THIS_PYTHON) for name in (engine.name, "usual"))]
    variables = {
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        "FLASHINFER_CUDA_ARCH_LIST": "9.0a",
        "FLASHINFER_WORKSPACE_BASE": str(site.ROOT),
    }
    script = Path(__file__).with_name("prebuild.py")
    subprocess.run([sys.executable, "-P", script], env=os.environ | variables, check=True)
    for file in list(folder.rglob("*")):
        if file.is_file() and not _is_needed_of_flashinfer(str(file.relative_to(folder)), file.stat().st_size):
            file.unlink()
    _strip(list(folder.rglob("*.so")))


def _is_needed_of_flashinfer(name: str, size: int) -> bool:
    if name.startswith("flashinfer/data/"):
        return name.startswith(_FLASHINFER_DATA)
    if _FLASHINFER_CUTE_KERNELS.match(name) and size > _LARGE_SOURCE:
        return False
    return name.endswith((".py", "/METADATA")) and "/moe_ep/kernel_src/" not in name


def _add_tilecast(folder: Path) -> None:
    import tilecast

    _copy(Path(tilecast.__file__).parent, folder / "tilecast", "")
    command = folder / "tilecast/bin/tilecast"
    linked = subprocess.run(["readelf", "-d", command], capture_output=True, text=True, check=True).stdout
    if shared := re.findall(r"lib(?:LLVM|yaml|jansson)[^]]*", linked):
        raise SystemExit(f"error: the command needs {', '.join(shared)}: build it afresh with -DTILECAST_STATIC=ON")
    _strip([command, *folder.rglob("*.so")])
    site.write_support(folder)


def _copy(source: Path, folder: Path, unused: str) -> None:
    def ignored(parent: str, names: list[str]) -> list[str]:
        relative = Path(parent).relative_to(source)
        return [name for name in names if name == "__pycache__" or _matches(str(relative / name), unused)]

    shutil.copytree(source, folder, ignore=ignored)


def _matches(name: str, patterns: str) -> bool:
    return any(fnmatch.fnmatchcase(name, pattern) for pattern in patterns.split())


def _strip(files: Sequence[Path]) -> None:
    subprocess.run(["strip", *files], check=True)


def _compress(folder: Path, archive: Path) -> None:
    filters = [{"id": lzma.FILTER_X86}, {"id": lzma.FILTER_LZMA2, "preset": 3, "dict_size": 32 << 20}]
    with lzma.open(archive, "wb", filters=filters) as compressed, tarfile.open(fileobj=compressed, mode="w") as tar:
        for entry in sorted(folder.iterdir()):
            tar.add(entry, entry.name)
