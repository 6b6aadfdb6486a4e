"""Compiles a peer's CUDA code into a library of the kit, once."""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from bench.peers.release import MissingPeerError, Release, import_tvm_ffi

ARCHITECTURE = "-gencode=arch=compute_90a,code=sm_90a"


def library(release: Release, name: str, sources: Sequence[Path | str], flags: Sequence[str]) -> Path:
    """The library `name`, compiled now unless the kit has it. A source is a file, or a string of CUDA C++."""
    path = release.kit / f"{name}.so"
    if path.exists():
        return path
    if not release.sources.exists() or not shutil.which("nvcc"):
        raise MissingPeerError(f"{path.name} is not compiled: run `python -m bench fetch` where nvcc is on the PATH")
    print(f"compiling {release.title}'s {name}", file=sys.stderr)
    with tempfile.TemporaryDirectory(dir=release.kit) as scratch:
        files = [_as_file(source, Path(scratch, f"glue{index}.cu")) for index, source in enumerate(sources)]
        output = Path(scratch, path.name)
        common = ["-shared", "-O3", "-DNDEBUG", "-w", "--expt-relaxed-constexpr", "--compress-mode=size"]
        command = ["nvcc", ARCHITECTURE, *common, "-Xcompiler=-fPIC", "-Xlinker=-s", *files, *flags, "-o", output]
        result = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
        if result.returncode != 0:
            raise MissingPeerError(f"nvcc failed on {name}: {result.stderr[-2000:]}")
        os.replace(output, path)
    return path


def tvm_ffi_module(release: Release, name: str, sources: Sequence[Path | str], flags: Sequence[str]) -> Any:
    """Like `library`, for code that binds through tvm-ffi; gives the loaded module."""
    tvm_ffi = import_tvm_ffi()
    home = Path(tvm_ffi.__file__).parent
    linking = [f"-I{home / 'include'}", f"-L{home / 'lib'}", "-ltvm_ffi"]
    return tvm_ffi.load_module(str(library(release, name, sources, [*flags, *linking])))


def _as_file(source: Path | str, path: Path) -> Path:
    if isinstance(source, Path):
        return source
    path.write_text(source)
    return path
