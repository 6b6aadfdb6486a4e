"""A site: an engine's release with as few of its dependencies as it needs, in folders for PYTHONPATH.

The engines pin their own PyTorch and gigabytes of other packages. A site uses the PyTorch that is already there.
"""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[2]
ROOT = Path(os.environ.get("TILECAST_ENGINES", PROJECT / "build-engines"))
FLASHINFER = "0.7.6.post1"
THIS_PYTHON = "{}.{}".format(*sys.version_info)


@dataclass(frozen=True)
class Engine:
    name: str
    versions: tuple[str, ...]  # The first is the default.
    absent: str  # Packages that it imports and that these runs never call.


ENGINES = {
    "vllm": Engine("vllm", ("0.35.0", "0.36.0"), "llguidance outlines_core watchfiles xgrammar"),
    "sglang": Engine("sglang", ("1.0.1",), "llguidance outlines sgl_kernel xgrammar"),
}


def wheel(distribution: str, version: str) -> Path:
    pattern = f"{distribution.replace('-', '_')}-{version}-*.whl"
    if not any((ROOT / "wheels").glob(pattern)):
        _pip("download", "3.12", "--dest", str(ROOT / "wheels"), f"{distribution}=={version}")
    return next((ROOT / "wheels").glob(pattern))


def release(distribution: str, version: str) -> Path:
    """The folder of its unpacked wheel."""
    folder = ROOT / f"{distribution}-{version}"
    if not folder.exists():
        with filled(folder) as scratch, zipfile.ZipFile(wheel(distribution, version)) as archive:
            archive.extractall(scratch)
    return folder


def dependencies(name: str, python: str) -> Path:
    """The packages of requirements-NAME.txt, for that version of Python."""
    requirements = Path(__file__).with_name(f"requirements-{name}.txt")
    folder = ROOT / f"{name}-dependencies-{python}"
    listed = folder / "requirements.txt"
    if not listed.exists() or listed.read_bytes() != requirements.read_bytes():
        with filled(folder) as scratch:
            options = "--no-compile", "--ignore-requires-python", "--target", str(scratch)
            _pip("install", python, *options, "--requirement", str(requirements))
            shutil.copyfile(requirements, scratch / listed.name)
    return folder


def write_support(folder: Path) -> None:
    """The omissions, and the entry points that `pip install` would have written for tilecast."""
    groups = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["entry-points"]
    groups["vllm.general_plugins"]["omissions"] = "sitecustomize:adapt_vllm"
    lines = []
    for group, entries in groups.items():
        lines += [f"[{group}]", *(f"{name} = {target}" for name, target in entries.items())]
    metadata = folder / "tilecast-0.dist-info"
    metadata.mkdir(parents=True, exist_ok=True)
    (metadata / "METADATA").write_text("Metadata-Version: 2.1\nName: tilecast\nVersion: 0\n")
    (metadata / "entry_points.txt").write_text("\n".join(lines) + "\n")
    shutil.copyfile(Path(__file__).with_name("omissions.py"), folder / "sitecustomize.py")


def environment(engine: Engine, version: str) -> dict[str, str]:
    """Fetches what is missing. A process with these variables imports the engine."""
    write_support(ROOT / "support")
    folders = [ROOT / "support", release(engine.name, version)]
    folders += [dependencies(name, THIS_PYTHON) for name in (engine.name, "usual")]
    if engine.name == "sglang":  # Its sampler needs FlashInfer.
        folders.append(release("flashinfer-python", FLASHINFER))
    paths = [*map(str, folders), *filter(None, [os.environ.get("PYTHONPATH")])]
    return {"PYTHONPATH": os.pathsep.join(paths), "TILECAST_ABSENT_PACKAGES": engine.absent}


@contextlib.contextmanager
def filled(folder: Path) -> Iterator[Path]:
    """A scratch folder that takes this one's place once it is complete."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder.parent) as parent:
        scratch = Path(parent, "contents")
        scratch.mkdir()
        yield scratch
        shutil.rmtree(folder, ignore_errors=True)
        scratch.rename(folder)


def _pip(command: str, python: str, *arguments: str) -> None:
    platforms = [f"--platform=manylinux_2_{minor}_x86_64" for minor in (34, 28, 27, 26, 24, 17)]
    wheels = ["--only-binary=:all:", f"--python-version={python}", *platforms, "--platform=manylinux2014_x86_64"]
    subprocess.run([sys.executable, "-m", "pip", command, "--quiet", "--no-deps", *wheels, *arguments], check=True)
