"""What PyTorch keeps beside a tensor's memory: gradients, versions, traces, subclasses and lazy views.

A call honours each of them, or is refused with the cause.
"""

import contextlib
import functools

import pytest
import torch
from torch._subclasses import FakeTensorMode
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils._python_dispatch import TorchDispatchMode

import tilecast
from tilecast.moe import vllm

pytestmark = pytest.mark.filterwarnings("ignore:.*(deprecated|performance drop)")
NO_DERIVATIVE = functools.partial(pytest.raises, tilecast.ArgumentError, match="no derivative")


@pytest.fixture
def x(device):
    return torch.arange(12.0, device=device).view(2, 6)


@pytest.fixture
def counts(device):
    return torch.tensor([5, 6, 7], dtype=torch.int32, device=device)


@pytest.fixture(params=["kernel", "operator"])
def affine(request, toys):
    return toys.affine if request.param == "kernel" else tilecast.register(toys).affine


def test_a_gradient_through_an_output_is_refused(affine, x):
    x.requires_grad_()
    y = affine(x)
    assert torch.equal(y, 2 * x)
    with NO_DERIVATIVE():
        (y.sum() + x.sum()).backward()
    with NO_DERIVATIVE():
        affine(x.detach(), x[0]).sum().backward()


def test_a_gradient_through_a_given_output_is_refused(affine, x):
    leaf, buffer = x.clone().requires_grad_(), x.new_zeros(4, 6)
    affine(leaf, y=buffer[2:])
    with NO_DERIVATIVE():
        (buffer.sum() + leaf.sum()).backward()
    overwritten = leaf * 3
    affine(x, y=overwritten)
    with NO_DERIVATIVE():
        overwritten.sum().backward()


def test_a_leaf_is_not_overwritten(affine, x):
    leaf = torch.zeros_like(x, requires_grad=True)
    for y in (leaf, leaf[:]):
        with pytest.raises(tilecast.ArgumentError, match="'y' is a leaf"):
            affine(x, y=y)
    assert not leaf.any()


def test_gradients_pass_around_a_kernel(x):
    x.requires_grad_()
    ids = tilecast.moe.route(x, 2, "softmax")[1]
    x.gather(1, ids.long()).sum().backward()
    assert x.grad.tolist() == [[0, 0, 0, 0, 1, 1]] * 2


def test_gradients_through_lists_wrappers_and_scalars_are_refused(toys, x):
    leaf = x.clone().requires_grad_()
    for y in (tilecast.cat([x, leaf]), tilecast.apply_top_k_top_p(leaf + 0, x.new_ones(2, dtype=torch.int32), None)):
        with NO_DERIVATIVE():
            y.sum().backward()
    with pytest.raises(tilecast.ArgumentError, match=r"'scale' must be a number.*gradient"):
        toys.affine(x, scale=leaf[0, 1])


def test_forward_mode_and_transforms_are_refused(affine, x):
    with forward_ad.dual_level():
        assert torch.equal(affine(x), 2 * x)
        with torch.no_grad(), NO_DERIVATIVE():
            affine(forward_ad.make_dual(x, x))
    with NO_DERIVATIVE():
        torch.func.jvp(affine, (x,), (x,))
    with NO_DERIVATIVE():
        torch.func.grad(lambda x: affine(x).sum() + x.sum())(x)
    assert torch.equal(torch.func.grad(lambda x: (affine(x.detach()) * x).sum())(x), 2 * x)


class EngineParameter(torch.nn.Parameter):
    @classmethod
    def __torch_function__(cls, function, types, arguments=(), keywords=None):
        return super().__torch_function__(function, types, arguments, keywords or {})


@pytest.mark.parametrize("kind", [torch.nn.Parameter, EngineParameter])
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_parameters_serve_for_inference(affine, x, kind, mode):
    shift, y = kind(x[0].clone()), kind(torch.zeros_like(x))
    with mode():
        result = affine(x, shift)
        affine(x, shift, y=y)
    assert not result.requires_grad
    assert result.tolist() == y.tolist() == (2 * x + x[0]).tolist()


@pytest.mark.parametrize("mode", [contextlib.nullcontext, torch.no_grad, torch.inference_mode])
def test_what_is_written_gets_a_new_version(toys, x, counts, mode):
    y, largest, workspace, joined = torch.zeros_like(x), x.new_zeros(2), x.new_zeros(64), x.new_zeros(8, 6)
    other = counts.clone()
    with mode():
        toys.affine(x, out=y, largest=largest)
        toys.tally(counts, 1, workspace=workspace)
        tilecast.register(toys).tally(other, 1)
        tilecast.cat([x, x], out=joined[4:])
        toys.affine.choose(x, out=x)
    assert [tensor._version for tensor in (y, largest, counts, workspace, other, joined)] == [1] * 6
    assert x._version == 0


def test_inference_tensors_are_written(toys, counts):
    with torch.inference_mode():
        counts = counts.clone()
        toys.tally(counts, 1)
    assert counts.tolist() == [6, 7, 8]


class Wrapped(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x, counts):
        return self.function(x, counts)


TRACERS = {
    "jit": lambda function, *inputs: torch.jit.trace(function, inputs, check_trace=False),
    "make_fx": lambda function, *inputs: make_fx(function)(*inputs),
    "symbolic": lambda function, *inputs: make_fx(function, tracing_mode="symbolic")(*inputs),
    "pre_dispatch": lambda function, *inputs: make_fx(function, pre_dispatch=True)(*inputs),
    "export": lambda function, *inputs: torch.export.export(Wrapped(function), inputs, strict=False).module(),
    "compile": lambda function, *_: torch.compile(function, backend="aot_eager"),
}


@pytest.mark.filterwarnings("ignore:Converting a tensor", "ignore:Dynamo does not know")
@pytest.mark.parametrize("tracer", TRACERS)
def test_a_trace_holds_the_launches(toys, x, counts, tracer):
    if tracer == "jit" and not hasattr(torch.jit, "trace"):
        pytest.skip("this PyTorch has no torch.jit.trace")

    def step(x, counts):
        y, largest = toys.affine(x, scale=3.0, largest=True)
        backwards, _ = toys.tally(counts, 4)
        ids = tilecast.moe.route(y, 2, "softmax")[1]
        return tilecast.cat([y, x], 1), largest + 0, backwards, ids

    traced = TRACERS[tracer](step, x, counts.clone())
    inputs, copies = (-x, counts + 10), (-x, counts + 10)
    for actual, expected in zip((*traced(*inputs), *inputs), (*step(*copies), *copies), strict=True):
        assert torch.equal(actual, expected)


def test_fake_tensors_give_fake_outputs_and_leave_nothing_behind(toys, x, monkeypatch):
    monkeypatch.setattr(vllm, "_counting", {})
    with FakeTensorMode() as mode:
        fake = mode.from_tensor(x)
        assert toys.affine(fake).shape == (2, 6)
        assert vllm.fused_topk(fake, fake, 2, True)[1].shape == (2, 2)
        with pytest.raises(tilecast.ArgumentError, match="operator takes no 'variant'"):
            toys.affine(fake, variant="reference")
    assert type(toys.affine(fake)) is type(fake)
    assert vllm.fused_topk(x, x, 2, True)[2].tolist() == [[0, 2], [1, 3]]


def test_a_dispatch_mode_sees_the_launch(toys, x, counts):
    seen = []

    class Watching(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
            seen.append(function.__name__)
            return function(*arguments, **keywords or {})

    given = counts.new_zeros(5)
    with Watching():
        y = toys.affine(x)
        backwards, length = toys.tally(counts, 4, out=(given, None), workspace=y)
    assert (seen[0], seen[-1]) == ("affine.default", "tally.out")
    assert backwards is given
    assert (y.tolist(), given.tolist(), length.tolist()) == ((2 * x).tolist(), [7, 6, 5, -1, -1], [3])


def test_a_default_device_changes_nothing(toys, x):
    with torch.device("meta"):
        y = toys.affine(x, variant="reference")
    assert torch.equal(y, 2 * x)


def test_vmap_and_functionalize(toys, affine, x, counts):
    batch = torch.stack([x, -x])
    assert torch.equal(torch.vmap(affine)(batch), 2 * batch)
    assert torch.equal(torch.func.functionalize(lambda x: affine(x[1:]))(x), 2 * x[1:])
    with pytest.raises(RuntimeError, match="Batching rule"):
        torch.vmap(lambda counts: toys.tally(counts, 1))(torch.stack([counts, counts]))
    with pytest.raises(RuntimeError, match="functionaliz"):
        torch.func.functionalize(lambda counts: toys.tally(counts, 1))(counts)


def test_subclasses_see_the_launch(toys, x):
    class Tagged(torch.Tensor):
        pass

    assert type(toys.affine(x.as_subclass(Tagged))) is Tagged
    pair = toys.affine(TwoTensor(x, -x))
    assert (pair.a.tolist(), pair.b.tolist()) == ((2 * x).tolist(), (-2 * x).tolist())


@pytest.mark.parametrize("mode", [contextlib.nullcontext, torch.inference_mode])
def test_lazy_inputs_have_their_values(affine, x, counts, mode):
    numbers, zeros = torch.complex(x, x), torch._efficientzerotensor(3, 6, device=x.device)
    with mode():
        assert torch.equal(affine(torch._neg_view(x)), -2 * x)
        assert torch.equal(affine(zeros[1:], x[1]), x[1].expand(2, 6))
        assert torch.equal(tilecast.cat([numbers, numbers.conj()]), torch.complex(x.repeat(2, 1), torch.cat([x, -x])))
        assert tilecast.cat([counts, torch._neg_view(counts)]).tolist() == [5, 6, 7, -5, -6, -7]


@pytest.mark.parametrize("mode", [contextlib.nullcontext, torch.inference_mode])
def test_lazy_tensors_are_not_written(affine, x, mode):
    numbers = torch.complex(x, x)
    with mode():
        with pytest.raises(tilecast.ArgumentError, match="'y' is lazily"):
            affine(x, y=torch._neg_view(x.clone()))
        with pytest.raises(tilecast.ArgumentError, match="'output' is lazily"):
            tilecast.cat([numbers], out=numbers.clone().conj())
        with pytest.raises(tilecast.ArgumentError, match="'y' is lazily"):
            affine(x, y=torch._efficientzerotensor(2, 6, device=x.device))


def test_freed_memory_is_not_read(affine, x):
    x = x.clone()
    row = x[1:]
    x.untyped_storage().resize_(0)
    with pytest.raises(tilecast.ArgumentError, match=r"'x'.*(no memory|not allocated)"):
        affine(row)


def test_a_copy_on_write_is_made_before_the_write(toys, counts):
    copy = torch._lazy_clone(counts)
    toys.tally(copy, 1)
    assert (counts.tolist(), copy.tolist()) == ([5, 6, 7], [6, 7, 8])
