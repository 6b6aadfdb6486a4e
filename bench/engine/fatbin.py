"""Drops the device code that Hopper does not need from a CUDA extension, so that it compresses to a fraction.

The section .nv_fatbin is a run of fat binaries, each a header and then one image for each GPU. Host code holds their
addresses, so every one stays where it is, and the bytes that it no longer needs become zeros.
"""

import functools
import re
import struct
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

_HEADER = struct.Struct("<IHHQ")  # Magic, version, its own size, the size of the images.
_IMAGE = struct.Struct("<HHIQI8xI")  # Kind, version, its own size, the payload's, the compressed size, the GPU.
_MAGIC, _PTX, _CUBIN, _HOPPER = 0xBA55ED50, 1, 2, 90
_ZSTD = b"\x28\xb5\x2f\xfd"


class _Image(NamedTuple):
    kind: int
    gpu: int
    whole: bytes
    payload: bytes


def trim(library: Path, is_wanted: Callable[[str], object], assembles: bool = False) -> None:
    """`is_wanted` gets the names of the kernels in a fat binary. Calling one that was dropped fails with "no image".

    With `assembles`, PTX is replaced by the machine code of those of its kernels that are wanted."""
    data = bytearray(library.read_bytes())
    at, end = _section(library)
    while at + _HEADER.size <= end:
        magic, version, header_size, size = _HEADER.unpack_from(data, at)
        if magic != _MAGIC:
            at += 8  # Alignment between two of them.
            continue
        first = at + header_size
        kept = _for_hopper(list(_images(bytes(data[first : first + size]))))
        if not is_wanted(" ".join(map(_kernel_names, kept))):
            kept = []
        pieces = (_assembled(each, is_wanted) if assembles and each.kind == _PTX else each.whole for each in kept)
        body = b"".join(pieces) or _placeholder()
        if len(body) <= size:
            data[first : first + size] = body.ljust(size, b"\0")
            _HEADER.pack_into(data, at, magic, version, header_size, len(body))
        at = first + size
    library.write_bytes(data)


def _section(library: Path) -> tuple[int, int]:
    listing = subprocess.run(["readelf", "-SW", library], capture_output=True, text=True, check=True).stdout
    found = re.search(r"\.nv_fatbin +PROGBITS +\w+ (\w+) (\w+)", listing)
    if not found:
        raise ValueError(f"{library} has no device code")
    offset, size = int(found[1], 16), int(found[2], 16)
    return offset, offset + size


def _images(body: bytes) -> Iterator[_Image]:
    at = 0
    while at < len(body):
        kind, _, header_size, size, compressed_size, gpu = _IMAGE.unpack_from(body, at)
        start = at + header_size
        yield _Image(kind, gpu, body[at : start + size], body[start : start + (compressed_size or size)])
        at = start + size


def _for_hopper(images: list[_Image]) -> list[_Image]:
    cubins = [image for image in images if (image.kind, image.gpu) == (_CUBIN, _HOPPER)]
    return cubins or [image for image in images if image.kind == _PTX and image.gpu <= _HOPPER][-1:]


def _code(image: _Image) -> bytes:
    if not image.payload.startswith(_ZSTD):
        return image.payload
    return subprocess.run(["zstd", "-dc"], input=image.payload, capture_output=True, check=True).stdout


def _kernel_names(image: _Image) -> str:
    return b" ".join(set(re.findall(rb"\.(?:text\.|entry )(\w+)", _code(image)))).decode()


def _assembled(image: _Image, is_wanted: Callable[[str], object]) -> bytes:
    """The PTX may name a newer version than ptxas knows, though it needs nothing of it."""
    entries = ",".join(filter(is_wanted, _kernel_names(image).split()))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "all.ptx").write_bytes(re.sub(rb"\.version \S+", b".version 8.0", _code(image).rstrip(b"\0")))
        subprocess.run(
            ["ptxas", "-arch=sm_90", "--entry", entries, "-o", "some.cubin", "all.ptx"], cwd=folder, check=True
        )
        command = [
            "fatbinary",
            "--create=some.fatbin",
            "-64",
            "--compress-all",
            "--image3=kind=elf,sm=90,file=some.cubin",
        ]
        subprocess.run(command, cwd=folder, check=True)
        return Path(folder, "some.fatbin").read_bytes()[_HEADER.size :]


@functools.cache
def _placeholder() -> bytes:
    """A fat binary needs an image. This one is empty, and for another GPU."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "empty.cu").touch()
        command = ["nvcc", "-fatbin", "-gencode", "arch=compute_75,code=sm_75", "empty.cu"]
        subprocess.run(command, cwd=folder, check=True)
        return Path(folder, "empty.fatbin").read_bytes()[_HEADER.size :]
