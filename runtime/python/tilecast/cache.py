"""Builds bundles into a cache that many processes can share.

Which files a build reads is known only after it ran, so there are two levels:

    requests/R.json   for a request R (the spec, the options, the tools): the files that its last build read
    bundles/B.tcb     where B is the hash of R and of those files' contents

Both appear by rename, so a reader needs no lock and a killed build leaves nothing half written. The lock only saves
processes that start together from all doing the same work.
"""

import contextlib
import fcntl
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tilecast import command
from tilecast.bundle import Bundle, load
from tilecast.dtypes import dtype_name
from tilecast.errors import BuildError, BundleError

FORMAT = "v1"
Spec = str | os.PathLike[str] | Mapping[str, Any]


class _Request(NamedTuple):
    root: Path
    spec: Path
    options: list[str]
    key: str

    @property
    def record(self) -> Path:
        return self.root / "requests" / f"{self.key}.json"

    def bundle(self, files: Sequence[str]) -> Path:
        return self.root / "bundles" / f"{_digest([self.key, *(_file_digest(Path(file)) for file in files)])}.tcb"


def cache_folder() -> Path:
    chosen = os.environ.get("TILECAST_CACHE")
    return Path(chosen or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tilecast")).absolute()


def build(spec: Spec, *, targets: Sequence[str] = (), device: str | None = None) -> Bundle:
    """Builds a spec unless the cache has its bundle, and loads that as `load` does.

    `spec` is a file, the name of a shipped spec such as "minimax-m2", or a mapping with a spec's keys, in which paths
    are relative to the working directory. `targets` replace the spec's.
    """
    try:
        request = _make_request(spec, [targets] if isinstance(targets, str) else targets)
        found = _look_up(request, device)
        if found is not None:
            return found
        _refuse_during_capture(request)
        with _locked(request.record.with_suffix(".lock")):
            return _look_up(request, device) or _build(request, device)
    except OSError as error:
        raise BuildError(f"cannot build into {cache_folder()}, which TILECAST_CACHE can move: {error}") from error


def anchored_operator(op: str | os.PathLike[str]) -> str:
    """A spec's `op`, with a relative path taken from the working directory. A shipped operator's name stays."""
    if isinstance(op, str) and os.sep not in op and not op.startswith("."):
        return op
    return os.fspath(op) if os.path.isabs(op) else os.path.join(os.getcwd(), op)


def _make_request(spec: Spec, targets: Sequence[str]) -> _Request:
    root = cache_folder() / FORMAT
    path = _store_spec(root, spec) if isinstance(spec, Mapping) else _find_spec(Path(spec))
    options = [word for target in targets for word in ("--target", target)]
    # No earlier build can have listed a tuning file that is new.
    tunings = sorted(file.name for file in path.with_suffix(".tuning").glob("*.yaml"))
    tools = [_tool_identity(tool) for tool in (command.executable(), shutil.which("ptxas")) if tool]
    settings = [os.environ.get(name) for name in ("TILECAST_TEMPLATES", "TILECAST_PTXAS", "CUDA_HOME")]
    return _Request(root, path, options, _digest([str(path), _file_digest(path), tunings, options, tools, settings]))


def _find_spec(path: Path) -> Path:
    shipped = command.HOME / "share/tilecast/specs"
    for candidate in (path, shipped / path, shipped / f"{path}.yaml"):
        if candidate.is_file():
            return candidate.absolute()
    names = ", ".join(sorted(file.stem for file in shipped.glob("*.yaml")))
    raise BuildError(f"there is no spec {path}; the shipped ones are {names}")


def _store_spec(root: Path, spec: Mapping[str, Any]) -> Path:
    """Writes the mapping as JSON, which is YAML too."""
    text = json.dumps({"model": "python", **_plain(spec)}, indent=1, ensure_ascii=False).encode()
    path = root / "specs" / _digest(text.hex()) / "spec.yaml"
    if not path.is_file() or path.read_bytes() != text:
        _write(path, text)
    return path


def _plain(value: Any, key: object = None) -> Any:
    if isinstance(value, Mapping):
        return {name: _plain(item, name) for name, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    if isinstance(value, os.PathLike) or (key == "op" and isinstance(value, str) and os.sep in value):
        return os.path.abspath(value)
    if value is None or isinstance(value, str | int | float):
        return value
    if not isinstance(value, type) and hasattr(value, "item"):
        return value.item()
    return dtype_name(value)


def _look_up(request: _Request, device: str | None) -> Bundle | None:
    """A damaged entry counts as none."""
    try:
        path = request.bundle(json.loads(request.record.read_bytes()))
    except (OSError, ValueError, TypeError):
        return None
    try:
        return load(path, device=device)
    except BundleError:
        return None


def _refuse_during_capture(request: _Request) -> None:
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
        raise BuildError(
            f"{request.spec} would be built while a CUDA graph is being captured: "
            "make one call with the same constants before the capture"
        )


def _build(request: _Request, device: str | None) -> Bundle:
    with tempfile.TemporaryDirectory(dir=request.record.parent) as scratch:
        output, depfile = Path(scratch, "bundle.tcb"), Path(scratch, "bundle.d")
        words = [
            command.executable(),
            "build",
            request.spec,
            "--quiet",
            "-o",
            output,
            "--depfile",
            depfile,
            *request.options,
        ]
        while True:
            started = time.time_ns()
            result = subprocess.run(
                list(map(str, words)), capture_output=True, text=True, errors="replace", check=False
            )
            if result.returncode != 0:
                raise BuildError(result.stderr.strip() or f"tilecast build ended with status {result.returncode}")
            files = _dependencies(os.fsdecode(depfile.read_bytes()))
            path = request.bundle(files)
            # A file that was saved meanwhile would lend its new hash to a bundle of its old text.
            if not any(_changed_between(file, started, time.time_ns()) for file in files):
                break
        if result.stderr.strip():
            warnings.warn(result.stderr.strip(), stacklevel=3)
        path.parent.mkdir(exist_ok=True)
        output.replace(path)
    _write(request.record, json.dumps(files).encode())
    return load(path, device=device)


def _dependencies(rule: str) -> list[str]:
    """The files after the colon of a Make rule."""
    words = re.findall(r"(?:\\[ \t#]|\S)+", rule.replace("\\\n", " "), re.ASCII)
    first = next(index for index, word in enumerate(words) if word.endswith(":")) + 1
    return [os.path.abspath(re.sub(r"\\([ \t#])", r"\1", word).replace("$$", "$")) for word in words[first:]]


def _changed_between(file: str, start: int, end: int) -> bool:
    return os.path.exists(file) and start <= os.stat(file).st_mtime_ns <= end


@contextlib.contextmanager
def _locked(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        # Some network file systems have no locks. There every process builds, which is slower but still right.
        with contextlib.suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _write(path: Path, contents: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as scratch:
        Path(scratch, "new").write_bytes(contents)
        Path(scratch, "new").replace(path)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:40]


def _file_digest(path: Path) -> str | None:
    return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else None


def _tool_identity(path: str | Path) -> tuple[str, int, int]:
    """Hashing tens of megabytes of program on every look-up would cost more than some builds."""
    status = os.stat(path)
    return os.path.realpath(path), status.st_size, status.st_mtime_ns
