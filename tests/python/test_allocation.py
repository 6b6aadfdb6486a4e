"""Allocating PyTorch's tensors. Outputs must be like any that PyTorch makes itself."""

import weakref

import pytest
import torch

import tilecast


def _traits(tensor):
    storage = tensor.untyped_storage()
    kind = type(tensor), tensor.dtype, tensor.device, str(torch._C._dispatch_keys(tensor)), tensor.is_inference()
    layout = tensor.shape, tensor.stride(), tensor.storage_offset(), storage.nbytes(), storage.resizable()
    return kind, layout, tensor._base, tensor.requires_grad, tensor._use_count()


@pytest.mark.parametrize("inference", [False, True])
@pytest.mark.parametrize(("rows", "dtype"), [(3, torch.float32), (1, torch.bfloat16), (0, torch.float32)])
def test_an_output_is_like_any_new_tensor(toys, device, rows, dtype, inference):
    x = torch.ones(rows, 6, dtype=dtype, device=device)
    with torch.inference_mode(inference):
        y = toys.affine(x)
        assert _traits(y) == _traits(torch.empty(rows, 6, dtype=y.dtype, device=device))
    assert y.tolist() == [[2] * 6] * rows
    storage = weakref.ref(y.untyped_storage())
    del y
    assert storage() is None


def test_a_lack_of_memory_raises_and_does_no_harm(toys, device):
    x = torch.ones(1, 6, device=device)
    with pytest.raises(torch.OutOfMemoryError if device == "cuda" else RuntimeError, match="allocate"):
        toys.affine(x.expand(2**44, 6))
    assert toys.affine(x).tolist() == [[2] * 6]


def test_a_tensor_without_memory_is_named(toys, device):
    x = torch.ones(3, 6, device=device)
    toys.affine(x)
    with pytest.raises(tilecast.ArgumentError, match="'shift' must be a tensor that DLPack can describe"):
        toys.affine(x, x[0].to_sparse())


@pytest.mark.gpu
def test_an_output_belongs_to_the_current_stream_and_is_freed(toys):
    x, side = torch.ones(3, 6, device="cuda"), torch.cuda.Stream()
    side.wait_stream(torch.cuda.current_stream())
    before = torch.cuda.memory_allocated()
    with torch.cuda.stream(side):
        y = toys.affine(x)
    segments = torch.cuda.memory_snapshot()
    owners = [each["stream"] for each in segments if 0 <= y.data_ptr() - each["address"] < each["total_size"]]
    assert owners == [side.cuda_stream]
    assert torch.cuda.memory_allocated() > before
    side.synchronize()
    del y
    assert torch.cuda.memory_allocated() == before
