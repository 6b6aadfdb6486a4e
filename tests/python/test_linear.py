"""`linear` against PyTorch in float64."""

import functools

import pytest
import torch

import tilecast

BF16, F16 = torch.bfloat16, torch.float16
EPSILON = 1e-5
ROUNDING = {BF16: 2**-8, F16: 2**-11}
gpu = pytest.mark.gpu


@functools.cache
def built(width, outputs, weight_format, norm, dtype=BF16, target="sm_90a", batch_invariant=False):
    if torch.cuda.is_available() and torch.cuda.get_device_capability() != (9, 0):
        target = "sm_80"
    constants = {"width": width, "outputs": outputs, "weight_format": weight_format, "norm": norm, "dtype": dtype}
    constants |= {"epsilon": EPSILON, "batch_invariant": batch_invariant}
    return tilecast.build({"kernels": {"linear": {"with": constants}}}, targets=[target]).linear


def random_inputs(tokens, width, outputs, weight_format, norm, dtype=BF16, *_, device):
    torch.manual_seed(tokens)
    normal = functools.partial(torch.randn, device=device)
    inputs = {"x": normal(tokens, width), "w": normal(outputs, width) * width**-0.5, "bias": normal(outputs) / 4}
    if norm:
        inputs |= {"residual": 3 * normal(tokens, width), "norm_weight": 1 + normal(width) / 4}
    inputs = {name: tensor.to(dtype) for name, tensor in inputs.items()}
    if weight_format != "plain":
        blocks = (-(-outputs // 128), -(-width // 128)) if weight_format == "fp8_block" else (outputs, 1)
        inputs["w"] = (64 * normal(outputs, width)).to(torch.float8_e4m3fn)
        inputs["w_scales"] = 2 ** normal(blocks) * width**-0.5 / 64
    return inputs


def as_the_engines_quantise(rows):
    groups = [(each, each.abs().amax(1, keepdim=True).clamp(min=1e-10) / 448) for each in rows.split(128, 1)]
    return torch.cat([(each / scale).to(torch.float8_e4m3fn).double() * scale for each, scale in groups], 1)


def exact(x, w, w_scales=None, bias=None, norm_weight=None, residual=None, rounded=lambda rows: rows):
    rows, matrix = x.double(), w.double()
    if residual is not None:
        rows = rows + residual
    if norm_weight is not None:
        rows = rows / (rows.square().mean(1, keepdim=True) + EPSILON).sqrt() * norm_weight
    if w_scales is not None and w_scales.shape != (len(w), 1):
        w_scales = w_scales.repeat_interleave(128, 0).repeat_interleave(128, 1)[: len(w), : w.shape[1]]
    if w_scales is not None:
        matrix *= w_scales
    return rounded(rows) @ matrix.T + (0 if bias is None else bias)


def call(kernel, **arguments):
    result = kernel(**arguments)
    return result if isinstance(result, tuple) else (result, None)


def errors(result, expected):
    return (result - expected).norm(dim=1) / expected.norm(dim=1)


def assert_right(kernel, inputs, **more):
    """No row is further off than rounding explains, or than the engines' quantisation puts the batch."""
    y, summed = call(kernel, **inputs, **more)
    expected = exact(**inputs)
    limit = ROUNDING[y.dtype]
    if "w_scales" in inputs and kernel.choose(**inputs, **more).variant.startswith("many"):
        engines = exact(**inputs, rounded=as_the_engines_quantise).to(y.dtype)
        assert (y - expected).norm() <= 1.1 * (engines - expected).norm()
        limit += 1.2 * errors(engines, expected)
    assert (errors(y, expected) <= limit).all()
    if summed is not None:
        assert torch.equal(summed, (inputs["x"].float() + inputs.get("residual", 0)).to(y.dtype))


# The small ones have a partial slice, group and tile. A block of the second has two tiles.
BLOCKS = (656, 152, "fp8_block", True)
PLAIN = (264, 2204, "plain", True, F16, "sm_80")
# Tiles of 48 outputs, in which two blocks share the weights, and of 32, in which they split the width.
FITTED = [(72, 2204, "plain", True, F16), (248, 76, "plain", False)]
INVARIANT = (384, 64, "fp8_channel", False, BF16, "sm_90a", True)
MODELS = [(3072, 2048, "fp8_block", True), (1536, 3072, "fp8_block", False), (2048, 5120, "plain", True)]
MODELS += [(12288, 4096, "plain", False), (4096, 24576, "fp8_channel", True, F16), (7168, 2112, "fp8_block", True)]
MODELS += [(4096, 2048, "plain", False), (4096, 24576, "plain", True, F16), (2880, 2884, "plain", True)]
MODELS += [(2880, 5120, "fp8_block", True, BF16, "sm_80"), (4096, 2048, "plain", False, BF16, "sm_80")]


@pytest.mark.parametrize(
    ("shape", "batches"),
    [
        (BLOCKS, (1, 3, 8, 19, 70)),
        (PLAIN, (1, 7, 33)),
        (FITTED[0], (129,)),
        (FITTED[1], (1, 65, 256)),
        *(pytest.param(shape, (1, 2, 4, 7, 9, 32, 50, 128, 256, 1000), marks=gpu) for shape in MODELS),
    ],
    ids=str,
)
def test_every_batch_is_right_and_has_a_fast_variant(shape, batches, device):
    for tokens in batches:
        inputs = random_inputs(tokens, *shape, device=device)
        assert built(*shape).choose(**inputs).variant != "reference"
        assert_right(built(*shape), inputs)


def test_a_wide_matrix_takes_tiles_from_two_tokens_on(device):
    shape = (4352, 64, "fp8_block", True)
    for tokens, variant in ((1, "few_1"), (2, "many_16")):
        inputs = random_inputs(tokens, *shape, device=device)
        assert built(*shape).choose(**inputs).variant == variant
        assert_right(built(*shape), inputs)


@pytest.mark.parametrize("shape", [BLOCKS, PLAIN, INVARIANT], ids=str)
def test_the_reference_and_absent_tensors(shape, device):
    inputs = random_inputs(5, *shape, device=device)
    assert_right(built(*shape), inputs, variant="reference")
    inputs.pop("bias")
    inputs.pop("residual", None)
    assert_right(built(*shape), inputs)
    assert call(built(*shape), **random_inputs(0, *shape, device=device))[0].shape == (0, shape[1])


@pytest.mark.parametrize("tokens", [4, 12])
def test_a_bad_row_spoils_no_other(tokens, device):
    inputs = random_inputs(tokens, *BLOCKS, device=device)
    clean = built(*BLOCKS)(**inputs)[0]
    inputs["x"][1] = torch.nan
    inputs["residual"][2, 300] = torch.inf
    spoilt = built(*BLOCKS)(**inputs)[0]
    assert spoilt[1:3].isnan().all()
    assert torch.equal(spoilt[0], clean[0])
    assert torch.equal(spoilt[3:], clean[3:])


def test_values_beyond_the_range_of_float16(device):
    inputs = random_inputs(4, *BLOCKS, device=device)
    inputs.pop("bias")
    sizes = torch.tensor([1e-25, 1e-6, 1e6, 1e15], device=device)[:, None]
    inputs |= {name: (inputs[name] * sizes).to(BF16) for name in ("x", "residual")}
    assert_right(built(*BLOCKS), inputs)


@pytest.mark.parametrize("padding", [1, 8, 16])
@pytest.mark.parametrize("tokens", [2, 11])
def test_padded_rows(tokens, padding, device):
    def padded(tensor):
        return torch.cat([tensor, tensor[:, :padding]], 1)[:, : tensor.shape[1]] if tensor.dim() == 2 else tensor

    inputs = {name: padded(tensor) for name, tensor in random_inputs(tokens, *PLAIN, device=device).items()}
    y = torch.zeros(tokens, PLAIN[1] + padding, dtype=F16, device=device)
    assert_right(built(*PLAIN), inputs, y=y[:, : PLAIN[1]])
    assert not y[:, PLAIN[1] :].any()


@pytest.mark.parametrize(
    "shape", [INVARIANT, *(pytest.param((*shape, BF16, "sm_90a", True), marks=gpu) for shape in MODELS[:3])], ids=str
)
def test_batch_invariance(shape, device):
    inputs = random_inputs(140, *shape, device=device)
    assert_right(built(*shape), inputs)
    whole = call(built(*shape), **inputs)[0]
    for rows in (slice(0, 1), slice(130, 139), slice(7, 30), slice(60, 100)):
        part = inputs | {name: inputs[name][rows] for name in ("x", "residual") if name in inputs}
        assert torch.equal(call(built(*shape), **part)[0], whole[rows])


def test_an_output_may_not_overlap_an_input(device):
    inputs = random_inputs(2, *BLOCKS, device=device)
    with pytest.raises(tilecast.ArgumentError, match="residual_out overlaps an input"):
        built(*BLOCKS)(**inputs, residual_out=inputs["residual"])
    with pytest.raises(tilecast.ArgumentError, match="y overlaps an input"):
        built(*BLOCKS)(**inputs, y=inputs["x"][:, : BLOCKS[1]])


@gpu
@pytest.mark.parametrize("tokens", [3, 9])
def test_rows_past_four_gib(tokens, device):
    inputs = random_inputs(tokens, *BLOCKS, device=device)
    far = torch.empty(tokens, (1 << 32) // (tokens - 1) + 4096, dtype=BF16, device=device)
    inputs["x"] = far[:, : BLOCKS[0]].copy_(inputs["x"])
    assert_right(built(*BLOCKS), inputs)
