"""A launch's tensors before and after it, in the safetensors file that `tilecast check` replays."""

import ctypes
import json
import struct
from pathlib import Path

import torch

from tilecast.capture.arguments import UnrecordableError
from tilecast.capture.launch import Launch
from tilecast.dtypes import BY_NAME

HEADER_ALIGNMENT = 8
LOWEST_ADDRESS = 1 << 32


def snapshot(launch: Launch) -> dict[str, torch.Tensor]:
    """Dense copies, on the tensors' own device."""
    for name, tensor in launch.values.items():
        if _holds_addresses(tensor):
            raise UnrecordableError(f"'{name}' holds addresses of other tensors, which a replay cannot rebuild")
    for name, scalar in launch.scalars.items():
        if scalar.dtype in ("i64", "u64") and _holds_addresses(torch.tensor([scalar.value])):
            raise UnrecordableError(f"'{name}' is a bare address, so the memory behind it is unknown")
    _refuse_overlaps(launch)
    return copies(launch)


def copies(launch: Launch) -> dict[str, torch.Tensor]:
    return {name: tensor.clone(memory_format=torch.contiguous_format) for name, tensor in launch.values.items()}


def _holds_addresses(tensor: torch.Tensor) -> bool:
    if tensor.dtype not in (torch.int64, torch.uint64) or not torch.cuda.is_initialized():
        return False
    words = tensor.view(torch.int64).cpu()
    words = words[words >= LOWEST_ADDRESS]
    if not words.numel():
        return False
    # Memory that was never initialised may hold a stale address here and there; a table is full of them.
    inside = torch.zeros_like(words, dtype=torch.bool)
    for segment in torch.cuda.memory_snapshot():
        inside |= (words >= segment["address"]) & (words < segment["address"] + segment["total_size"])
    return bool(inside.all())


def _span(tensor: torch.Tensor) -> range:
    last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
    return range(tensor.data_ptr(), tensor.data_ptr() + (last + 1) * tensor.element_size() * (tensor.numel() > 0))


def _share_bytes(first: torch.Tensor, second: torch.Tensor) -> bool:
    """Slices of one tensor may interleave without sharing any."""
    spans = _span(first), _span(second)
    if max(span.start for span in spans) >= min(span.stop for span in spans):
        return False
    start = min(span.start for span in spans)
    marks = torch.zeros(max(span.stop for span in spans) - start, dtype=torch.bool, device=first.device)

    def bytes_of(tensor: torch.Tensor) -> torch.Tensor:
        width = tensor.element_size()
        strides = [stride * width for stride in tensor.stride()]
        return marks.as_strided((*tensor.shape, width), (*strides, 1), tensor.data_ptr() - start)

    bytes_of(first).fill_(True)
    return bool(bytes_of(second).any())


def _refuse_overlaps(launch: Launch) -> None:
    for name in sorted(launch.written):
        for other, tensor in launch.values.items():
            if other != name and _share_bytes(launch.values[name], tensor):
                raise UnrecordableError(f"it writes '{name}', which is a different view of some memory of '{other}'")


def bits(tensor: torch.Tensor) -> torch.Tensor:
    """A dense tensor's elements as integers, in a row."""
    return tensor.reshape(-1).view({1: torch.int8, 2: torch.int16, 4: torch.int32, 8: torch.int64}[tensor.itemsize])


def _notes(kernel: str, launch: Launch) -> dict[str, str]:
    notes = {name: repr(scalar.value) for name, scalar in launch.scalars.items()}
    for name, tensor in launch.tensors.items():
        layout = {"strides": tensor.strides, "offset": tensor.offset}
        if tensor.strides or tensor.offset:
            notes[f"layout.{name}"] = json.dumps({key: value for key, value in layout.items() if value})
    return {"kernel": kernel} | notes


def write(
    path: Path, kernel: str, launch: Launch, before: dict[str, torch.Tensor], after: dict[str, torch.Tensor]
) -> None:
    entries = [(name, name, tensor) for name, tensor in before.items()]
    entries += [(f"expected.{name}", name, tensor) for name, tensor in after.items()]
    entries.sort(key=lambda entry: -entry[2].itemsize)  # The format has no gaps, and this keeps each aligned.
    header: dict[str, object] = {"__metadata__": _notes(kernel, launch)}
    end = 0
    for key, name, tensor in entries:
        dtype, start, end = launch.tensors[name].dtype, end, end + tensor.nbytes
        stored = BY_NAME[dtype].safetensors_name
        header[key] = {"dtype": stored, "shape": list(tensor.shape), "data_offsets": [start, end]}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % HEADER_ALIGNMENT)
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        for _key, _name, tensor in entries:
            host = tensor.cpu()
            file.write((ctypes.c_char * host.nbytes).from_address(host.data_ptr()))
