"""Concat against NumPy and ONNX's own cases, bit for bit, in every variant that a call may take."""

import importlib
import itertools
import math

import numpy as np
import pytest
import safetensors.torch
import torch
from safetensors.numpy import load_file, save_file

import commands
import tilecast

DTYPES = {1: torch.uint8, 2: torch.int16, 4: torch.int32, 8: torch.int64, 16: torch.complex128}  # By size.
MARGIN = 64  # Elements around an output, which must keep their contents.


@pytest.fixture(scope="module")
def concat():
    return tilecast.kernel("concat")


@pytest.fixture(autouse=True)
def _seed():
    torch.manual_seed(0)


def random_bits(count, size, device):
    return torch.randint(256, ((count + 1) * size,), dtype=torch.uint8, device=device).view(DTYPES[size])[:count]


def packed(shapes, size, device, gap=0):
    """Contiguous tensors cut from one buffer. With a gap of None each is aligned to 16 bytes."""
    counts = [math.prod(shape) for shape in shapes]
    steps = [-(-count // 16) * 16 if gap is None else count + gap for count in counts]
    buffer = random_bits(sum(steps) + 1, size, device)
    starts = itertools.accumulate(steps, initial=1 if gap else 0)
    return [
        buffer[start : start + count].view(shape) for start, count, shape in zip(starts, counts, shapes, strict=False)
    ]


def as_numpy(tensor):
    """With elements that compare by their bits."""
    return tensor.cpu().numpy().view(f"V{tensor.element_size()}")


def check_variants(concat, tensors, axis, place=None):
    """Gives the names of the variants that ran. `place` makes the output from a flat buffer and its shape."""
    shaped = [as_numpy(tensor) for tensor in tensors if tensor.shape != (0,)] or [as_numpy(tensors[0])]
    expected = np.concatenate(shaped, axis)
    place = place or (lambda flat, shape: flat[: math.prod(shape)].view(shape))
    before = random_bits(4 * expected.size + 2 * MARGIN, tensors[0].element_size(), tensors[0].device)
    after = before.cpu().clone()
    place(after[MARGIN:], expected.shape).numpy().view(expected.dtype)[...] = expected

    buffer = before.clone()
    output = place(buffer[MARGIN:], expected.shape)
    variants = {verdict.variant for verdict in concat.explain(tensors, axis, out=output) if verdict.holds}
    for variant in sorted(variants):
        buffer.copy_(before)
        concat(tensors, axis, out=output, variant=variant)
        assert as_numpy(buffer).tobytes() == as_numpy(after).tobytes(), variant
    assert "reference" in variants
    return variants


@pytest.mark.parametrize("count", [1, 2, 4, 5, 32, 33, 40, 64, 65, 512, 1024, 1025, 5000])
def test_any_number_of_inputs(concat, device, count):
    shapes = [(2, (3 + 5 * index) % 11) for index in range(count)]
    check_variants(concat, packed(shapes, 2, device, gap=1), 1)


@pytest.mark.parametrize("size", DTYPES)
@pytest.mark.parametrize("rank", range(1, 9))
def test_every_axis_of_every_rank(concat, device, size, rank):
    for axis in range(-rank, rank):
        shapes = [[2, 1, 3, 2, 1, 2, 2, 3][-rank:] for _ in range(3)]
        for shape, length in zip(shapes, (3, 0, 1), strict=True):
            shape[axis] = length
        check_variants(concat, packed(shapes, size, device, gap=1 if axis < 0 else None), axis)


@pytest.mark.parametrize("size", DTYPES)
@pytest.mark.parametrize("gap", [None, 1])
@pytest.mark.parametrize(
    ("rows", "widths", "variant"),
    [
        (7, (48, 48, 48), "equal_sizes_2"),
        (70, (5, 9, 7, 11, 6), "equal_sizes_8"),
        (17, (259, 301), "long_rows"),
        (1, (3, 9001, 0, 16, 1), "unequal"),
        (19, (1, 40, 0, 0, 17, 3, 64, 2), "short_rows"),
        (1555, (1, 2, 0, 3, 5), "interleave"),
        (67, (1, 7, 0, 3, 5) * 15, "interleave_groups"),
    ],
)
def test_rows_that_span_blocks(concat, device, size, gap, rows, widths, variant):
    variants = check_variants(concat, packed([(rows, width) for width in widths], size, device, gap), 1)
    assert variant in variants or (variant.startswith("interleave") and size == 16)


@pytest.mark.parametrize("shift", range(16))
def test_every_misalignment_of_input_and_output(concat, device, shift):
    tensors = packed([(16, 81), (16, 50)], 1, device, gap=3)
    check_variants(concat, tensors, 1, lambda flat, shape: flat[shift:][: math.prod(shape)].view(shape))


VIEWS = {
    "padded rows": lambda make, rows: make(3, rows + 3, 16)[:, 1 : rows + 1],
    "sliced last axis": lambda make, rows: make(3, rows, 32)[:, :, 16:],
    "sliced at an odd place": lambda make, rows: make(3, rows, 19)[:, :, 3:],
    "every other": lambda make, rows: make(3, rows, 32)[:, :, ::2],
    "transposed": lambda make, rows: make(16, 3, rows).permute(1, 2, 0),
    "broadcast rows": lambda make, rows: make(1, rows, 16).expand(3, rows, 16),
    "broadcast elements": lambda make, rows: make(3, rows, 1).expand(3, rows, 16),
}
OUTPUTS = {
    "contiguous": None,
    "padded": lambda flat, shape: flat.as_strided(shape, (shape[1] * shape[2] + 5, shape[2], 1)),
    "transposed": lambda flat, shape: flat[: math.prod(shape)].view(shape[::-1]).permute(2, 1, 0),
}


@pytest.mark.parametrize("size", [1, 4, 16])
@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("output", OUTPUTS)
def test_strides(concat, device, size, view, output):
    def make(*shape):
        return random_bits(math.prod(shape), size, device).view(shape)

    tensors = [VIEWS[view](make, 5), make(3, 2, 16), VIEWS[view](make, 0), VIEWS[view](make, 1)]
    variants = check_variants(concat, tensors, 1, OUTPUTS[output])
    assert "strided" in variants
    assert ("unequal" in variants) == (view.endswith("rows") and output != "transposed")


@pytest.mark.parametrize(
    ("shapes", "axis"),
    [
        ([(0,)], 0),
        ([(0,), (0,)], -1),
        ([(0,), (2, 3), (0,), (2, 1)], 1),
        ([(2, 3, 2), (0,)], -3),
        ([(0,), (5,), (0,)], 0),
        ([(0, 3), (0, 4)], 1),
        ([(3, 0), (4, 0)], 0),
        ([(3, 0), (3, 0)], 1),
        ([(2, 0)] * 1030 + [(2, 3)], 1),
    ],
)
def test_empty_inputs(concat, device, shapes, axis):
    tensors = packed(shapes, 4, device)
    check_variants(concat, tensors, axis)
    assert tilecast.cat(tensors, axis).shape == torch.cat(tensors, axis).shape


def test_onnx_backend_cases(device):
    # Importing an operator's module registers its cases. `collect_testcases` would compute those of every operator.
    importlib.import_module("onnx.backend.test.case.node.concat")
    cases = importlib.import_module("onnx.backend.test.case.node")._NodeTestCases
    assert len(cases) >= 12
    for case in cases:
        (node,) = case.model.graph.node
        (axis,) = (attribute.i for attribute in node.attribute if attribute.name == "axis")
        for inputs, (expected,) in case.data_sets:
            result = tilecast.cat([torch.tensor(array, device=device) for array in inputs], axis).cpu().numpy()
            assert (result.dtype, result.shape, result.tobytes()) == (
                expected.dtype,
                expected.shape,
                expected.tobytes(),
            )


@pytest.mark.parametrize("dtype", [torch.bool, torch.float8_e4m3fn, torch.bfloat16, torch.float64, torch.complex64])
def test_cat_keeps_the_dtype(device, dtype):
    tensors = tuple(torch.randn(rows, 3, device=device).to(dtype) for rows in (2, 5))
    result = tilecast.cat(tensors)
    assert result.dtype == dtype
    assert torch.equal(result.view(torch.uint8), torch.cat([tensor.view(torch.uint8) for tensor in tensors]))
    assert tilecast.cat(tensors, out=result) is result


@pytest.mark.parametrize(
    ("shapes", "axis", "message"),
    [
        ([(2, 3), (2, 3), (4, 1)], 1, "input 2 has size 4 on axis 0, but input 0 has size 2"),
        ([(0,), (2, 3), (0, 4)], 0, "input 2 has size 4 on axis 1, but input 1 has size 3"),
        ([(2, 3), (6,)], 0, "input 1 has rank 1, but input 0 has rank 2"),
        ([(2, 3), ()], 0, "input 1 has rank 0"),
        ([(), ()], 0, "input 0 has rank 0"),
        ([(2, 3), (2, 3)], 2, "axis 2 is out of range for inputs of rank 2: expected -2 to 1"),
        ([(2, 3), (2, 3)], -3, "axis -3 is out of range"),
        ([(1,) * 9], 0, r"inputs\[0\].*9"),
        ([(2, 3), (3, 3)], 0, "output"),
        ([], 0, "inputs.*empty"),
    ],
)
def test_bad_shapes_are_refused(device, shapes, axis, message):
    output = torch.zeros(4, 3, device=device)
    tensors = [torch.ones(shape, device=device) for shape in shapes]
    for out in (output,) if message == "output" else (output, None):
        with pytest.raises(tilecast.ArgumentError, match=message):
            tilecast.cat(tensors, axis, out=out)
    assert not output.any()


def test_a_lazy_conjugate_is_resolved(device):
    numbers = torch.randn(3, dtype=torch.complex64, device=device)
    assert torch.equal(tilecast.cat([numbers, numbers.conj()]), torch.cat([numbers, numbers.conj()]))
    assert torch.equal(tilecast.cat([numbers.imag, numbers.conj().imag]), torch.cat([numbers.imag, -numbers.imag]))


def test_cat_compiles_without_a_graph_break(device):
    tensors = [torch.randn(2, width, device=device) for width in (3, 1, 5)]
    joined = torch.compile(lambda parts: tilecast.cat(parts, -1) + 1, backend="aot_eager", fullgraph=True)
    assert torch.equal(joined(tensors), torch.cat(tensors, -1) + 1)


def test_the_command_runs_a_list(tmp_path):
    arrays = [
        np.arange(3 * (index % 4), dtype=np.int16).reshape(3, -1 if index % 4 else 0) + index for index in range(12)
    ]
    save_file({f"inputs.{index}": array for index, array in enumerate(arrays)}, tmp_path / "in.safetensors")
    bundle = tilecast.build({"kernels": {"concat": {"op": "concat", "with": {}}}}, targets=["sm_90a"])
    words = [bundle.path, "concat", tmp_path / "in.safetensors", "-o", tmp_path / "out.safetensors", "axis=-1"]
    commands.tilecast("run", *words, "--device", "sim")
    assert np.array_equal(load_file(tmp_path / "out.safetensors")["output"], np.concatenate(arrays, -1))


def test_a_late_fault_stops_every_launch(device):
    buffer = torch.ones(6001, device=device)
    output, tensors = buffer[3000:6000].zero_(), list(buffer[:2999].split(1))
    with pytest.raises(tilecast.ArgumentError, match=r"inputs\[2999\].*i32"):
        tilecast.cat([*tensors, buffer[:1].view(torch.int32)], out=output)
    with pytest.raises(tilecast.ArgumentError, match="the output overlaps input 2999"):
        tilecast.cat([*tensors, buffer[5999:6000]], out=output)
    assert not output.any()
    assert tilecast.cat([*tensors, buffer[6000:]], out=output).all()


def test_offsets_past_32_bits(concat, device):
    """Three rows that lie 2^31 bytes apart, in buffers that are otherwise never touched."""
    pitch = 2**31 + 3
    source, target = (torch.empty(2 * pitch + 200, dtype=torch.uint8, device=device) for _ in range(2))
    tensors = [source.as_strided((3, 70), (pitch, 1)), source.as_strided((3, 45), (pitch, 1), 80)]
    for tensor in tensors:
        tensor.random_()
    output = target.as_strided((3, 115), (pitch, 1))
    for verdict in concat.explain(tensors, 1, out=output):
        if verdict.holds:
            concat(tensors, 1, out=output.zero_(), variant=verdict.variant)
            assert torch.equal(output, torch.cat(tensors, 1)), verdict.variant


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("rows", "widths", "step"),
    [
        (1, (2**32 + 5, 77), 1),
        (2**21 + 1, (1024, 1040), 1),
        (2**21 + 1, (999, 1111), 1),
        (2**30 + 1, (1, 3), 1),
        (2**23 + 1, (100, 101, 102, 103, 104, 105), 1),
        (2**20 + 1, (1400, 1400, 1400), 2),
    ],
)
def test_outputs_past_32_bits(concat, rows, widths, step):
    tensors = [
        torch.randint(256, (rows, width * step), dtype=torch.uint8, device="cuda")[:, ::step] for width in widths
    ]
    output = torch.empty(rows, sum(widths), dtype=torch.uint8, device="cuda")
    assert output.numel() > 2**32
    for verdict in concat.explain(tensors, 1, out=output):
        if verdict.holds:
            concat(tensors, 1, out=output.zero_(), variant=verdict.variant)
            assert all(map(torch.equal, output.split(widths, 1), tensors)), verdict.variant


@pytest.mark.gpu
@pytest.mark.parametrize("count", [2, 33, 5000])
def test_a_torch_graph_replays_new_contents(count):
    buffer = torch.randn(4, 3 * count, device="cuda")
    tensors = buffer.split(3, 1)[::-1]
    tilecast.cat(tensors, 1)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        output = tilecast.cat(tensors, 1)
    for _ in range(2):
        buffer.normal_()
        tilecast.cat(torch.randn(count, 7, device="cuda").split(1))
        graph.replay()
        assert torch.equal(output, torch.cat(tensors, 1))


def test_a_wrong_list_is_named_even_if_its_output_could_not_be_allocated(device):
    one = torch.zeros(1, 1, device=device)
    with pytest.raises(tilecast.ArgumentError, match="input 1 has size 1 on axis 0"):
        tilecast.cat([one.expand(2**24, 1), one.expand(1, 2**24)], 1)


@pytest.mark.parametrize("axis", [0, 1, -2, 9])
def test_inputs_that_all_have_the_shape_0_join_on_any_axis(concat, device, axis):
    empty = torch.zeros(0, device=device)
    assert concat([empty, empty], axis).shape == (0,)


def test_an_output_whose_rows_overlap_is_refused(concat, device):
    inputs, buffer = [torch.ones(3, 2, device=device)] * 2, torch.zeros(12, device=device)
    with pytest.raises(tilecast.ArgumentError, match="must not share memory"):
        concat(inputs, 1, out=buffer.as_strided((3, 4), (3, 1)))


@pytest.mark.parametrize("name", ["float8_e8m0fnu", "float8_e4m3fnuz", "float8_e5m2fnuz", "float4_e2m1fn_x2"])
def test_files_and_tensors_of_narrow_floats(concat, device, request, tmp_path, name):
    parts = [torch.randint(256, (3, width), dtype=torch.uint8) for width in (2, 5)]
    inputs = {f"inputs.{index}": part.view(getattr(torch, name)) for index, part in enumerate(parts)}
    source, result, bundle = tmp_path / "in.safetensors", tmp_path / "out.safetensors", tmp_path / "concat.tcb"
    safetensors.torch.save_file(inputs, source)
    commands.tilecast("build", request.config.rootpath / "specs/concat.yaml", "-o", bundle, "--ptx-only")
    commands.tilecast("run", bundle, "concat", source, "-o", result, "axis=1", "--device", "sim")
    called = concat([tensor.to(device) for tensor in inputs.values()], 1)
    for joined in (safetensors.torch.load_file(result)["output"], called):
        assert joined.dtype == getattr(torch, name)
        assert torch.equal(joined.view(torch.uint8).cpu(), torch.cat(parts, 1))
