"""Kernels as PyTorch operators."""

import pytest
import torch
from torch._dynamo.testing import CompileCounterWithBackend
from torch._subclasses import FakeTensorMode

import tilecast


@pytest.fixture(scope="module")
def ops(toys):
    return tilecast.register(toys)


@pytest.fixture
def backend(device):
    """Counts compilations. On the host Inductor would need a C++ compiler and a minute."""
    torch.compiler.reset()
    return CompileCounterWithBackend("inductor" if device == "cuda" else "aot_eager")


def test_schemas_mark_what_is_written(ops):
    def written(overload):
        return [argument.name for argument in overload._schema.arguments if argument.is_write]

    assert (written(ops.affine.default), written(ops.affine.extra)) == ([], ["largest"])
    assert written(ops.tally.default) == ["counts"]
    assert written(ops.tally.out) == ["counts", "backwards", "length"]


def test_opcheck(ops, device):
    x, counts = torch.randn(3, 6, device=device), torch.arange(5, dtype=torch.int32, device=device)
    torch.library.opcheck(ops.affine.default, (x.bfloat16(), x[0], 3.0))
    torch.library.opcheck(ops.affine.extra, (x,), {"largest": x.new_zeros(3)})
    torch.library.opcheck(ops.affine.out, (x,), {"y": torch.zeros_like(x)})
    torch.library.opcheck(ops.tally.default, (counts, 4))


def test_opcheck_of_the_router(device):
    route = tilecast.register(tilecast.build({"kernels": {"route": ROUTER}}, targets=["sm_80"])).route
    torch.library.opcheck(route.default, (torch.randn(3, 256, device=device), torch.randn(256, device=device)))


ROUTER = {"op": "moe_route", "with": {"experts": 256, "topk": 8, "scoring": "sigmoid", "has_bias": True}}


def test_one_whole_graph_serves_every_size(ops, backend, device):
    @torch.compile(fullgraph=True, dynamic=True, backend=backend)
    def step(counts):
        backwards, length = ops.tally(counts, 4)
        return backwards + counts[0], length

    for n in (5, 7, 10):
        counts = torch.arange(n, dtype=torch.int32, device=device)
        backwards, length = step(counts)
        assert backwards.tolist() == [*range(n, 0, -1), *[0] * (-n % 4)]
        assert (counts.tolist(), length.item()) == (list(range(1, n + 1)), n)
    assert backend.frame_count == 1


def test_kernel_is_traced_as_an_operator(toy_folder, backend, device):
    op = str(toy_folder / "affine")

    @torch.compile(fullgraph=True, dynamic=True, backend=backend)
    def twice(x, y):
        affine = tilecast.kernel(op, width=x.shape[1], dtype=x.dtype)
        return affine(affine(x, scale=3.0), out=y) + 1

    for width in (4, 5):
        x, y = torch.ones(2, width, device=device), torch.zeros(2, width, device=device)
        assert (twice(x, y).tolist(), y.tolist()) == ([[7] * width] * 2, [[6] * width] * 2)


def test_an_optional_output_is_written_under_compile(ops, backend, device):
    @torch.compile(fullgraph=True, backend=backend)
    def both(x, largest):
        return ops.affine(ops.affine(x), largest=largest)

    largest = torch.zeros(2, device=device)
    assert both(torch.ones(2, 6, device=device), largest).tolist() == [[4] * 6] * 2
    assert largest.tolist() == [4, 4]


def test_lists_are_traced(backend, device):
    concat = tilecast.register(tilecast.build("concat", targets=["sm_80"])).concat
    parts = [torch.randn(2, width, 3, device=device) for width in (4, 1, 5)]
    joined = torch.compile(lambda parts: concat(parts, -2).flatten(), fullgraph=True, dynamic=True, backend=backend)
    assert torch.equal(joined(parts), torch.cat(parts, 1).flatten())


def test_tracing_refuses_what_a_call_would(ops):
    with FakeTensorMode():
        with pytest.raises(tilecast.ArgumentError, match="'x' must be f32, not f64"):
            ops.affine(torch.zeros(2, 6, dtype=torch.float64))
        with pytest.raises(tilecast.ArgumentError, match=r"'x' must have shape \[rows, 6\], not \[2, 5\]"):
            ops.affine(torch.zeros(2, 5, dtype=torch.bfloat16))


def test_a_namespace_holds_one_bundle(toys):
    assert tilecast.register(toys, "toys") is tilecast.register(toys, "toys") is torch.ops.toys
    with pytest.raises(ValueError, match="already holds"):
        tilecast.register(tilecast.load(toys.path, target="sm_80"), "toys")


def test_a_bundle_that_was_closed_can_be_registered_again(toys, device):
    for _ in range(2):
        bundle = tilecast.load(toys.path, target="sm_80")
        assert tilecast.register(bundle).affine(torch.ones(1, 6, device=device)).sum().item() == 12
        bundle.close()


def test_a_traced_kernel_returns_its_optional_output(toy_folder, backend, device):
    op = str(toy_folder / "affine")

    @torch.compile(fullgraph=True, backend=backend)
    def both(x, largest):
        return tilecast.kernel(op, width=4, dtype=x.dtype)(x, largest=largest)

    y, largest = both(torch.ones(2, 4, device=device), torch.zeros(2, device=device))
    assert (y.tolist(), largest.tolist()) == ([[2] * 4] * 2, [2, 2])


def test_a_compiled_forward_pass_runs_and_its_backward_pass_is_refused(ops, backend, device):
    x = torch.ones(2, 6, device=device, requires_grad=True)
    y = torch.compile(lambda x: ops.affine(x) + x, fullgraph=True, backend=backend)(x)
    assert y.tolist() == [[3] * 6] * 2
    with pytest.raises(tilecast.ArgumentError, match=r"affine: .* no derivative"):
        y.sum().backward()
