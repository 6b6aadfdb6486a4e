"""Builds bundles into a cache that many processes can share.

Which paths decide a build is known only after it ran, so there are two levels:

    requests/R.json   for a request R (the spec, the options, the tools): the paths that its last build used
    bundles/B.tcb     where B is the hash of R and of what lies at those paths

The paths include those where the build looked and found nothing, since a new file there would change it.
"""

import contextlib
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import warnings
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from tilecast import cache_files, command
from tilecast.bundle import Bundle, load
from tilecast.dtypes import dtype_name
from tilecast.errors import BuildError, BundleError

FORMAT = "v1"
Spec = str | os.PathLike[str] | Mapping[str, Any]
# A mapping reaches the command through this file, and messages call it by the second name.
_STANDARD_INPUT, _MAPPING_NAME = "/dev/stdin", "<spec>"
# Kernels of tilecast.jit are many and small, and listing a full cache takes longer than building one.
_TEXT_BUILDS_AN_EVICTION = 32

# A fork in the middle of starting the command would hold its pipes open for as long as the child lives.
_starting = threading.Lock()
os.register_at_fork(before=_starting.acquire, after_in_parent=_starting.release, after_in_child=_starting.release)


class _Use(NamedTuple):
    """A record of `tilecast build --paths`."""

    role: str
    inode: int
    changed: int
    path: str


class _Request(NamedTuple):
    root: Path
    spec: str
    text: bytes  # Of a mapping.
    options: list[str]
    key: str
    files: Mapping[str, str] = {}  # Texts by their names, if the spec is one of them.

    @property
    def record(self) -> Path:
        return self.root / "requests" / f"{self.key}.json"

    def bundle(self, paths: Sequence[Sequence[str]]) -> Path:
        states = [(path, _state(role, path)) for role, path in paths]
        return self.root / "bundles" / f"{_digest([self.key, states])}.tcb"


def cache_folder() -> Path:
    """A `~` may come unexpanded, as from a Dockerfile's ENV."""
    usual = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "tilecast")
    folder = Path(os.environ.get("TILECAST_CACHE") or usual)
    try:
        return folder.expanduser().absolute()
    except RuntimeError as error:
        raise BuildError(f"there is no home folder for {folder}: set TILECAST_CACHE to a full path") from error


def build(spec: Spec, *, targets: Sequence[str] = (), device: str | None = None) -> Bundle:
    """Builds a spec unless the cache has its bundle, and loads that as `load` does.

    `spec` is a file, the name of a shipped spec such as "minimax-m2", or a mapping with a spec's keys, in which paths
    are relative to the working directory. `targets` replace the spec's.
    """
    with _naming_the_cache():
        path, text = (_STANDARD_INPUT, _spec_text(spec)) if isinstance(spec, Mapping) else (_find_spec(Path(spec)), "")
        return _find_or_build(_make_request(path, text, [targets] if isinstance(targets, str) else targets, {}), device)


def build_texts(files: Mapping[str, str], spec: str, targets: Sequence[str], device: str) -> Bundle:
    """As `build`, for a folder that is given as the text of each file. `spec` is one of their names."""
    with _naming_the_cache():
        return _find_or_build(_make_request(spec, "", targets, files), device)


@contextlib.contextmanager
def _naming_the_cache() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BuildError(f"cannot build into {cache_folder()}, which TILECAST_CACHE can move: {error}") from error


def _find_or_build(request: _Request, device: str | None) -> Bundle:
    found = _look_up(request, device)
    if found is not None:
        return found
    _refuse_during_capture(request)
    with cache_files.locked(request.record.with_suffix(".lock")):
        return _look_up(request, device) or _build(request, device)


def anchored_operator(op: str | os.PathLike[str]) -> str:
    """A spec's `op`, with a relative path taken from the working directory. A shipped operator's name stays."""
    if isinstance(op, str) and os.sep not in op and not op.startswith("."):
        return op
    return os.fspath(op) if os.path.isabs(op) else os.path.join(os.getcwd(), op)


def _make_request(path: str, text: str, targets: Sequence[str], files: Mapping[str, str]) -> _Request:
    options = [word for target in targets for word in ("--target", target)] + ["--no-examples"] * bool(files)
    tools = [_tool_identity(tool) for tool in (command.executable(), _assembler()) if tool]
    settings = [os.environ.get(name) for name in ("TILECAST_TEMPLATES", "TILECAST_PTXAS")]
    key = _digest([path, text, options, tools, settings, *files.items()])
    return _Request(cache_folder() / FORMAT, path, text.encode(), options, key, files)


def _find_spec(path: Path) -> str:
    shipped = command.HOME / "share/tilecast/specs"
    for candidate in (path, shipped / path, shipped / f"{path}.yaml"):
        if candidate.is_file():
            return str(candidate.absolute())
    names = ", ".join(sorted(file.stem for file in shipped.glob("*.yaml")))
    raise BuildError(f"there is no spec {path}; the shipped ones are {names}")


def _assembler() -> str | None:
    """The ptxas that the command will find."""
    chosen = os.environ.get("TILECAST_PTXAS")
    if chosen:
        return shutil.which(os.path.join(os.curdir, chosen))
    toolkit = os.path.join(os.environ.get("CUDA_HOME") or "/usr/local/cuda", "bin")
    folders = [*filter(None, os.environ.get("PATH", "").split(os.pathsep)), toolkit]
    return shutil.which("ptxas", path=os.pathsep.join(folders))


def _spec_text(spec: Mapping[str, Any]) -> str:
    """The mapping as JSON, which is YAML too."""
    return json.dumps({"model": "python", **_plain(spec, ())}, indent=1, ensure_ascii=False)


def _plain(value: Any, keys: tuple[str, ...]) -> Any:
    """`keys` lead to the value from the top of the spec."""
    if isinstance(value, Mapping):
        return {name: _plain(item, (*keys, str(name).lower())) for name, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item, keys) for item in value]
    names_operator = keys[:1] == ("kernels",) and keys[2:] == ("op",)
    if isinstance(value, os.PathLike) or (names_operator and isinstance(value, str)):
        return anchored_operator(value)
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
        bundle = load(path, device=device)
    except BundleError:
        return None
    cache_files.mark_used(path, request.record)
    return bundle


def _refuse_during_capture(request: _Request) -> None:
    torch = sys.modules.get("torch")
    if torch and torch.cuda.is_initialized() and torch.cuda.is_current_stream_capturing():
        subject = "a kernel" if request.text or request.files else request.spec
        raise BuildError(
            f"{subject} would be built while a CUDA graph is being captured: "
            "make one call with the same constants before the capture"
        )


def _build(request: _Request, device: str | None) -> Bundle:
    limit = cache_files.size_limit()
    while True:
        path = _add_entry(request)
        if not request.files or int(request.key, 16) % _TEXT_BUILDS_AN_EVICTION == 0:
            cache_files.evict(request.root, limit, spared={path, request.record})
        try:
            return load(path, device=device)
        except BundleError:
            if path.exists():  # Otherwise another process has just evicted it.
                raise


def _add_entry(request: _Request) -> Path:
    with cache_files.unfinished(request.root / "bundles") as output:
        uses = _run_on_texts(request, output) if request.files else _run_command(request, output)
        paths = sorted({(use.role, use.path) for use in uses})
        path = request.bundle(paths)
        # A file that was saved meanwhile would lend its new hash to a bundle of its old text. Such a bundle gets a name
        # that no request leads to.
        if not all(map(_is_unchanged, uses)):
            path = output.with_suffix(".tcb")
        output.replace(path)
    with cache_files.unfinished(request.record.parent) as record:
        record.write_text(json.dumps(paths))
        record.replace(request.record)
    return path


def _run_on_texts(request: _Request, output: Path) -> list[_Use]:
    """The texts are part of the key, so only the paths outside their folder count."""
    with tempfile.TemporaryDirectory(prefix="tilecast-") as name:
        folder = Path(name).resolve()
        for file, text in request.files.items():
            (folder / file).write_text(text, encoding="utf-8")
        try:
            uses = _run_command(request._replace(spec=str(folder / request.spec)), output)
        except BuildError as error:
            raise BuildError(re.sub(rf"\S*{folder.name}/(\./+)?", "", str(error))) from None
    return [use for use in uses if not Path(use.path).is_relative_to(folder)]


def _run_command(request: _Request, output: Path) -> list[_Use]:
    words = [str(command.executable().absolute()), "build", request.spec, "--quiet", *request.options]
    words += ["-o", str(output), "--paths", "/dev/stdout"]
    with _starting:
        process = subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE)
    with process:
        try:
            listing, errors = process.communicate(request.text)
        finally:
            process.kill()
    message = errors.decode(errors="replace").strip().replace(_STANDARD_INPUT, _MAPPING_NAME)
    if process.returncode != 0:
        raise BuildError(message or f"tilecast build ended with status {process.returncode}")
    if message:
        warnings.warn(message, stacklevel=5)
    records = [record.split(" ", 3) for record in os.fsdecode(listing).split("\0")[:-1]]
    uses = [_Use(role, int(inode), int(changed), path) for role, inode, changed, path in records]
    return [use for use in uses if use.path != _STANDARD_INPUT]


def _state(role: str, path: str) -> object:
    """All that a build can have learnt from the path."""
    if os.path.isdir(path):
        return "folder", os.path.realpath(path), sorted(os.listdir(path)) if role == "listed" else None
    if os.path.isfile(path):
        contents = hashlib.sha256(Path(path).read_bytes()).hexdigest() if role == "read" else None
        return "file", os.path.realpath(path), contents
    return None


def _is_unchanged(use: _Use) -> bool:
    try:
        status = os.stat(use.path)
    except OSError:
        return not use.inode
    return status.st_ino == use.inode and (use.role == "probed" or status.st_ctime_ns == use.changed)


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:40]


def _tool_identity(path: str | Path) -> tuple[str, int, int]:
    """Hashing tens of megabytes of program on every look-up would cost more than some builds."""
    status = os.stat(path)
    return os.path.realpath(path), status.st_size, status.st_mtime_ns
