"""The files of the cache: how they appear, who builds them, and when they go.

Each appears by rename, so a reader needs no lock. The lock only saves processes that start together from all doing the
same work.
"""

import contextlib
import fcntl
import os
import re
import threading
import time
import uuid
from collections.abc import Collection, Iterator
from pathlib import Path

from tilecast.errors import BuildError

DEFAULT_LIMIT = "1G"
# A temporary file or a lock of this age belongs to a build that was killed.
ABANDONED_SECONDS = 3600
# What the smallest file takes on a disk.
BLOCK_BYTES = 4096

_thread_locks: dict[Path, threading.Lock] = {}
os.register_at_fork(after_in_child=_thread_locks.clear)


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """A forked child does not inherit a lock of `lockf`. It belongs to the process, so threads need another."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with _thread_locks.setdefault(path, threading.Lock()), path.open("a") as file:
        # Some network file systems have no locks. There every process builds, which is slower but still right.
        with contextlib.suppress(OSError):
            fcntl.lockf(file, fcntl.LOCK_EX)
        mark_used(path)
        yield


@contextlib.contextmanager
def unfinished(folder: Path) -> Iterator[Path]:
    """A name to write under before renaming."""
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"{uuid.uuid4().hex}.tmp"
    try:
        yield path
    finally:
        path.unlink(missing_ok=True)


def mark_used(*paths: Path) -> None:
    with contextlib.suppress(OSError):  # The cache may be read-only.
        for path in paths:
            os.utime(path)


def size_limit() -> int:
    text = os.environ.get("TILECAST_CACHE_LIMIT") or DEFAULT_LIMIT
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?([KMGT]?)(?:I?B)?", text.strip().upper())
    if not match:
        raise BuildError(f"TILECAST_CACHE_LIMIT is '{text}', which is no size such as 500M or 2G")
    power = ["", "K", "M", "G", "T"].index(match[2])
    return int(float(match[1]) * 1024**power)


def evict(root: Path, limit: int, spared: Collection[Path]) -> None:
    """Removes what killed builds left, and the entries that were used longest ago until the rest fit the limit."""
    files = []
    for path in [*root.glob("bundles/*.*"), *root.glob("requests/*.*")]:
        with contextlib.suppress(OSError):  # Other processes evict too.
            files.append((path, path.stat()))
    files.sort(key=lambda file: (file[0] in spared, file[1].st_mtime_ns), reverse=True)
    total = 0
    for path, status in files:
        if path.suffix in (".tmp", ".lock"):
            unwanted = time.time() - status.st_mtime > ABANDONED_SECONDS
        else:
            total += max(status.st_size, BLOCK_BYTES)
            unwanted = total > limit and path not in spared
        if unwanted:
            with contextlib.suppress(OSError):
                path.unlink()
