"""A pinned release: where its files lie, how they are fetched, and how the few that matter are imported."""

import importlib
import importlib.abc
import importlib.machinery
import importlib.util
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any

ROOT = Path(os.environ.get("TILECAST_PEERS", Path(__file__).resolve().parents[2] / "build-peers"))
KIT = ROOT / "kit"
TVM_FFI = "apache-tvm-ffi==0.1.16"

Substitutes = Mapping[str, Mapping[str, Any]]


class MissingPeerError(Exception):
    """A peer cannot run here; the message says why."""


@dataclass(frozen=True)
class Release:
    """One project's release.

    Only `files` run as the project wrote them. Every other module of the package is hollow: it holds the names in
    `substitutes`, and any other name in it is inert. That keeps each kernel's own host code and dispatch, without the
    engine around it.
    """

    title: str
    distribution: str
    version: str
    package: str
    files: Sequence[str]
    substitutes: Callable[[], Substitutes]
    # Where only the source distribution has the CUDA code: the environment under which pip can read its metadata.
    source_environment: Mapping[str, str] = field(default_factory=dict)

    @property
    def sources(self) -> Path:
        return ROOT / "sources" / f"{self.distribution}-{self.version}"

    @property
    def kit(self) -> Path:
        return KIT / f"{self.distribution}-{self.version}"

    def fetch(self) -> None:
        """Downloads the release unless it is there, and copies `files` into the kit."""
        if not self.sources.exists():
            self._download()
        for name in self.files:
            copy = self.kit / self.package / name
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(self.sources / self.package / name, copy)

    def load(self, module: str) -> Any:
        """Imports one of `files`, named as a module within the package."""
        if not (self.kit / self.package).exists():
            raise MissingPeerError(f"{self.title} {self.version} is not fetched: run `python -m bench fetch`")
        if not any(isinstance(finder, _Importer) and finder.release is self for finder in sys.meta_path):
            sys.meta_path.insert(0, _Importer(self))
        return importlib.import_module(f"{self.package}.{module}")

    def _download(self) -> None:
        self.sources.parent.mkdir(parents=True, exist_ok=True)
        if self.source_environment:
            form = ["--no-binary", self.distribution, "--no-build-isolation"]
        else:
            form = _wheel_options("3.12")
        with tempfile.TemporaryDirectory(dir=self.sources.parent) as scratch:
            _pip("download", "-d", scratch, *form, f"{self.distribution}=={self.version}", **self.source_environment)
            (archive,) = Path(scratch).iterdir()
            unpacked = Path(scratch, "unpacked")
            if self.source_environment:
                with tarfile.open(archive) as tar:
                    tar.extractall(unpacked, filter="data")
                (unpacked,) = unpacked.iterdir()
            else:
                with zipfile.ZipFile(archive) as wheel:
                    wheel.extractall(unpacked)
            unpacked.rename(self.sources)


def _pip(*arguments: str, **environment: str) -> None:
    command = [sys.executable, "-m", "pip", *arguments, "--quiet", "--no-deps"]
    subprocess.run(command, env=os.environ | environment, check=True)


def _wheel_options(python: str) -> list[str]:
    platforms = [f"--platform=manylinux_2_{minor}_x86_64" for minor in (28, 34)] + ["--platform=manylinux2014_x86_64"]
    return ["--only-binary=:all:", f"--python-version={python}", *platforms]


def install(requirement: str, python: str, folder: Path) -> None:
    _pip("install", "--no-compile", f"--target={folder}", *_wheel_options(python), requirement)


def fetch_tvm_ffi(python: str) -> None:
    """Puts tvm-ffi, through which SGLang and FlashInfer bind, into the kit for one version of Python."""
    site = KIT / f"python{python}"
    if not site.exists():
        install(TVM_FFI, python, site)


def import_tvm_ffi() -> Any:
    """Imports the kit's tvm-ffi, or else an installed one."""
    site = str(KIT / f"python{sys.version_info.major}.{sys.version_info.minor}")
    if site not in sys.path:
        sys.path.insert(0, site)
    try:
        return importlib.import_module("tvm_ffi")
    except ImportError as error:
        raise MissingPeerError(f"tvm-ffi does not import ({error}): fetch with --python for this version") from error


class _Inert:
    """Stands for logging, tracing and settings: false as a value, and a decorator that changes nothing."""

    def __call__(self, *arguments: Any, **_keywords: Any) -> Any:
        return arguments[0] if len(arguments) == 1 and callable(arguments[0]) else self

    def __getattr__(self, name: str) -> "_Inert":
        if name.startswith("__"):
            raise AttributeError(name)
        return self

    def __bool__(self) -> bool:
        return False

    def __or__(self, _other: object) -> "_Inert":
        """It may stand for a type in an annotation."""
        return self


class _Importer(importlib.abc.MetaPathFinder, importlib.abc.Loader):
    """Serves a release's package: a file of the kit where there is one, a hollow module otherwise."""

    def __init__(self, release: Release) -> None:
        self.release = release
        self.substitutes = {f"{release.package}.{name}": names for name, names in release.substitutes().items()}

    def _file(self, module: str) -> Path:
        return self.release.kit / f"{module.replace('.', '/')}.py"

    def find_spec(self, fullname: str, *_where: Any, **_keywords: Any) -> importlib.machinery.ModuleSpec | None:
        if fullname.partition(".")[0] != self.release.package:
            return None
        if self._file(fullname).exists():
            return importlib.util.spec_from_file_location(fullname, self._file(fullname))
        return importlib.machinery.ModuleSpec(fullname, self, is_package=True)

    def exec_module(self, module: ModuleType) -> None:
        def missing(name: str) -> Any:
            if name.startswith("__"):
                raise AttributeError(name)
            child = f"{module.__name__}.{name}"
            if self._file(child).exists() or child in self.substitutes:
                return importlib.import_module(child)
            return _Inert()

        vars(module).update(self.substitutes.get(module.__name__, {}), __getattr__=missing)
