"""Calling a kernel: arguments, outputs, the workspace, and what a wrong call is told."""

import sys

import ml_dtypes
import numpy as np
import pytest
import torch

import tilecast


@pytest.fixture
def x(device):
    return torch.arange(18.0, device=device).view(3, 6)


@pytest.fixture
def counts(device):
    return torch.tensor([5, 6, 7], dtype=torch.int32, device=device)


@pytest.fixture(scope="module")
def simulated(toys):
    return tilecast.load(toys.path, device="sim")


def test_inputs_go_by_position_or_name_and_have_defaults(toys, x):
    shift = x[1]
    assert torch.equal(toys.affine(x), x * 2)
    assert torch.equal(toys.affine(x, shift, 3), x * 3 + shift)
    assert torch.equal(toys.affine(scale=0.5, x=x, shift=None), x / 2)


def test_the_dtype_picks_the_specialisation(toys, x):
    y = toys.affine(x.bfloat16())
    assert y.dtype == torch.bfloat16
    assert torch.equal(y.float(), x * 2)


def test_views_and_empty_tensors(toys, device):
    wide = torch.arange(90.0, device=device).view(9, 10)
    assert torch.equal(toys.affine(wide[1:, 3:9]), wide[1:, 3:9] * 2)
    assert toys.affine(wide[:0, :6]).shape == (0, 6)


def test_given_outputs_are_written_and_returned(toys, x):
    for keyword in ("out", "y"):
        y = torch.zeros_like(x)
        assert toys.affine(x, **{keyword: y}) is y
        assert torch.equal(y, x * 2)


def test_an_optional_output_is_given_or_asked_for(toys, x):
    assert toys.affine(x, largest=True)[1].tolist() == [10, 22, 34]
    largest = x.new_zeros(3)
    assert toys.affine(x, largest=largest)[1] is largest
    assert largest.tolist() == [10, 22, 34]
    assert isinstance(toys.affine(x, largest=False), torch.Tensor)


def test_in_place_arguments_and_default_dimensions(toys, counts):
    backwards, length = toys.tally(counts, 4)
    assert (counts.tolist(), backwards.tolist(), length.tolist()) == ([6, 7, 8], [7, 6, 5, -1], [3])
    assert length.dtype == torch.int64
    backwards, length = toys.tally(counts, 4, out=(counts.new_empty(5), None))
    assert (backwards.tolist(), length.tolist()) == ([8, 7, 6, -1, -1], [3])


def test_a_given_workspace_is_the_one_used(toys, counts):
    needed = toys.tally.choose(counts, 4).workspace_bytes
    assert 12 <= needed <= toys.tally.workspace_bound(n=3)
    workspace = counts.new_zeros(needed // 4)
    toys.tally(counts, 4, workspace=workspace)
    assert workspace[:3].tolist() == [5, 6, 7]
    with pytest.raises(tilecast.ArgumentError, match="workspace"):
        toys.tally(counts, 4, workspace=workspace[:2])
    with pytest.raises(tilecast.ArgumentError, match="'workspace' must be contiguous"):
        toys.tally(counts, 4, workspace=counts.new_zeros(needed)[::2])


def test_questions_about_a_call(toys, x):
    many = x.repeat(3, 1)
    shapes = {name: (output.dtype, output.shape) for name, output in toys.affine.output_shapes(x).items()}
    assert shapes == {"y": ("f32", (3, 6)), "largest": ("f32", (3,))}
    assert [toys.affine.choose(rows).variant for rows in (x, many)] == ["few_rows", "reference"]
    assert toys.affine.choose(x, variant="reference").variant == "reference"
    few_rows, reference = toys.affine.explain(many)
    assert (few_rows.holds, reference.chosen) == (False, True)
    assert "rows" in few_rows.reason
    assert repr(toys.affine) == "<kernel affine(x, shift, scale) -> (y, largest)>"


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda affine, x: affine(x.double()), r"'x'.*f32.*"),
        (lambda affine, x: affine(x, x[0].half()), r"'shift'.*f32"),
        (lambda affine, x: affine(x[:, :5]), r"'x'.*6"),
        (lambda affine, x: affine(x[0]), r"'x'.*(rank|dimensions|axes|shape)"),
        (lambda affine, x: affine(x, out=x[:2].clone()), r"'y'.*rows"),
        (lambda affine, x: affine(), r"'x'"),
        (lambda affine, x: affine([1.0]), r"'x' must be a tensor.*list"),
        (lambda affine, x: affine(x.to("meta")), r"'x' must be a tensor"),
        (lambda affine, x: affine(x, scale="2"), r"'scale' must be a number"),
        (lambda affine, x: affine(x, scael=2), r"no argument 'scael'; did you mean 'scale'"),
        (lambda affine, x: affine(x, x=x), r"'x' is given twice"),
        (lambda affine, x: affine(x, y=x, out=x), r"'y' is given twice"),
        (lambda affine, x: affine(x, None, 1, x), r"at most 3 positional arguments, not 4"),
        (lambda affine, x: affine(x, out=(x, x)), r"'out' must hold 1 tensors, not 2"),
        (lambda affine, x: affine(x, variant="few"), r"few"),
        (lambda affine, x: affine(x, variant=1), r"'variant' must be"),
        (lambda affine, x: affine(x, stream="side"), r"'stream' must be"),
    ],
)
def test_a_wrong_call_names_the_argument(toys, x, call, message):
    with pytest.raises(tilecast.ArgumentError, match=message):
        call(toys.affine, x)


@pytest.mark.parametrize(
    ("step", "message"), [(0, "must be positive, not 0"), (1.5, "'step'"), (2**40, "'step'"), (2**70, "'step'")]
)
def test_a_wrong_scalar_changes_nothing(toys, counts, step, message):
    with pytest.raises(tilecast.ArgumentError, match=message):
        toys.tally(counts, step)
    assert counts.tolist() == [5, 6, 7]


def test_host_memory_is_not_simulated_unasked(toys):
    with pytest.raises(tilecast.ArgumentError, match=r"'x' is in host memory.*device='sim'"):
        tilecast.load(toys.path, device="cuda").affine(torch.zeros(1, 6))


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_numpy_arrays_run_on_the_simulator(simulated, dtype):
    x = np.arange(12).reshape(2, 6).astype(dtype)
    x.flags.writeable = False
    y = simulated.affine(x)
    assert isinstance(y, np.ndarray)
    assert y.dtype == dtype
    np.testing.assert_array_equal(y, x + x)
    with pytest.raises(tilecast.ArgumentError, match=r"'y'.*read-only"):
        simulated.affine(y, out=x)


def test_any_dlpack_tensor_works(simulated):
    class Bare:
        """Speaks only the first version of the protocol."""

        def __init__(self, array):
            self.array = array

        def __dlpack__(self, stream=None):
            return self.array.__dlpack__()

        def __dlpack_device__(self):
            return self.array.__dlpack_device__()

    x, y = np.ones((1, 6), np.float32), np.zeros((1, 6), np.float32)
    simulated.affine(Bare(x), out=Bare(y))
    assert y.tolist() == [[2] * 6]
    with pytest.raises(tilecast.ArgumentError, match="pass 'y'"):
        simulated.affine(Bare(x))


def test_calls_hold_no_references(simulated):
    counts, backwards = np.zeros(3, np.int32), np.zeros(3, np.int32)
    before = sys.getrefcount(counts), sys.getrefcount(backwards)
    for _ in range(20):
        length = simulated.tally(counts, 1, out=[backwards, None])[1]
        with pytest.raises(tilecast.ArgumentError):
            simulated.tally(counts, 0, backwards=backwards)
    assert (sys.getrefcount(counts), sys.getrefcount(backwards)) == before
    only_named = np.zeros(1)
    assert sys.getrefcount(length) == sys.getrefcount(only_named)


def test_bundles(toys, tmp_path):
    assert (toys.model, [kernel.name for kernel in toys]) == ("toys", ["affine", "tally"])
    assert toys["tally"] is toys.tally
    assert tilecast.load(toys.path) is toys
    with pytest.raises(AttributeError, match="did you mean 'affine'"):
        toys.afine()
    with pytest.raises(tilecast.BundleError, match="absent"):
        tilecast.load(tmp_path / "absent.tcb")
    (tmp_path / "cut.tcb").write_bytes(toys.path.read_bytes()[:-1])
    with pytest.raises(tilecast.BundleError, match="cut"):
        tilecast.load(tmp_path / "cut.tcb")
    with pytest.raises(ValueError, match="'cuda' or 'sim'"):
        tilecast.load(toys.path, device="cpu")


def test_a_closed_bundle_refuses_calls_and_can_be_loaded_again(toys):
    x = np.ones((1, 6), np.float32)
    bundle = tilecast.load(toys.path, device="sim", target="sm_80")
    assert bundle.affine.choose(x).target == "sm_80"
    bundle.close()
    bundle.close()
    with pytest.raises(tilecast.ArgumentError, match="closed"):
        bundle.affine(x)
    assert tilecast.load(toys.path, device="sim", target="sm_80").affine(x).sum() == 12
