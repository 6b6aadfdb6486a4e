"""Products of widened, scaled and large operands, and reductions over many loads, against NumPy in double precision."""

import itertools

import numpy as np
import pytest
import torch

import one_kernel
import tilecast

TORCH_TYPES = {"e4m3": torch.float8_e4m3fn, "e5m2": torch.float8_e5m2, "bf16": torch.bfloat16, "fp16": torch.float16}
TORCH_TYPES |= {"i8": torch.int8, "f32": torch.float32, "f64": torch.float64}
TYPES = {"e4m3": "float8e4nv", "e5m2": "float8e5", "bf16": "bfloat16", "fp16": "float16"}
TYPES |= {"i8": "int8", "f32": "float32", "f64": "float64"}
E2M1 = np.array([0, 0.5, 1, 1.5, 2, 3, 4, 6, -0.0, -0.5, -1, -1.5, -2, -3, -4, -6])


def encode(values, name):
    """The values' bits, as unsigned integers."""
    tensor = torch.tensor(np.ascontiguousarray(values)).to(TORCH_TYPES[name])
    return tensor.view(torch.uint8).numpy().view(f"u{tensor.element_size()}")


def decode(bits, name):
    return torch.tensor(bits.view(np.uint8)).view(TORCH_TYPES[name]).double().numpy()


def run(folder, device, source, arguments, **launch):
    flat = {name: value if isinstance(value, int) else value.ravel() for name, value in arguments.items()}
    kernel = one_kernel.build(folder, source, flat, **launch)
    return one_kernel.call(kernel, device, flat)["c"].reshape(arguments["c"].shape)


WIDENED = """
@triton.jit
def kernel(a, b, c, turns):
    m, n, k = tl.arange(0, {m}), tl.arange(0, {n}), tl.arange(0, {k})
    total = tl.zeros(({m}, {n}), c.dtype.element_ty)
    for turn in range(turns):
        x = tl.load(a + turn * {m} * {k} + {left}).to(tl.{a}, bitcast=True)
        y = tl.load(b + turn * {n} * {k} + {right}).to(tl.{b}, bitcast=True)
        total += tl.dot(x.to(tl.{common}), y.to(tl.{common}), input_precision="{precision}")
    tl.store(c + m[:, None] * {n} + n, total)
"""


@pytest.mark.parametrize("depth_first", list(itertools.product([False, True], repeat=2)), ids=str)
@pytest.mark.parametrize(
    ("a", "b", "common", "m", "n", "k", "warps", "stages", "precision"),
    [
        ("e4m3", "e4m3", "e4m3", 16, 64, 64, 2, 3, "tf32"),
        ("e5m2", "e4m3", "fp16", 32, 32, 32, 4, 1, "tf32"),
        ("bf16", "e4m3", "bf16", 16, 128, 128, 4, 2, "tf32"),
        ("bf16", "i8", "bf16", 32, 8, 16, 1, 3, "tf32"),
        ("e4m3", "bf16", "bf16", 32, 16, 64, 1, 3, "tf32"),
        ("f32", "e5m2", "f32", 16, 32, 32, 1, 3, "tf32"),
        ("bf16", "e4m3", "bf16", 64, 32, 64, 4, 3, "tf32"),
        ("e4m3", "bf16", "bf16", 64, 16, 32, 4, 1, "tf32"),
        ("f32", "f32", "f32", 64, 64, 64, 2, 3, "ieee"),
        ("f32", "bf16", "f32", 32, 128, 32, 1, 1, "ieee"),
        ("f32", "f32", "f32", 8, 64, 256, 1, 2, "ieee"),
        ("f64", "f64", "f64", 32, 32, 128, 1, 2, "ieee"),
    ],
)
def test_a_product_is_exact(a, b, common, m, n, k, warps, stages, precision, depth_first, tmp_path, device):
    random = np.random.default_rng(0)
    x, y = random.integers(-4, 5, (3, m, k)), random.integers(-4, 5, (3, n, k))
    source = WIDENED.format(
        left=f"m[:, None] + k * {m}" if depth_first[0] else f"m[:, None] * {k} + k",
        right=f"k[:, None] * {n} + n" if depth_first[1] else f"k[:, None] + n * {k}",
        a=TYPES[a],
        b=TYPES[b],
        common=TYPES[common],
        m=m,
        n=n,
        k=k,
        precision=precision,
    )
    arguments = {
        "a": encode(x.swapaxes(1, 2) if depth_first[0] else x, a),
        "b": encode(y.swapaxes(1, 2) if depth_first[1] else y, b),
        "c": np.zeros((m, n), np.float64 if common == "f64" else np.float32),
        "turns": 3,
    }
    # With pointers of the operands' own types, a product may read its pipeline's buffers in place.
    for name, kind in ("a", a), ("b", b):
        if kind in ("f32", "f64"):
            arguments[name] = arguments[name].view(TYPES[kind])
    actual = run(tmp_path, device, source, arguments, num_warps=warps, num_stages=stages)
    np.testing.assert_array_equal(actual, np.einsum("tmk,tnk->mn", x, y))


def test_an_epilogue_reuses_the_buffers_of_a_pipeline(tmp_path, device):
    source = """
@triton.jit
def kernel(a, b, c, turns):
    i, j, k = tl.arange(0, 128)[:, None], tl.arange(0, 256), tl.arange(0, 64)
    total = tl.zeros((128, 256), tl.float32)
    for turn in range(turns):
        total += tl.dot(tl.load(a + turn * 8192 + i * 64 + k), tl.load(b + turn * 16384 + k[:, None] * 256 + j))
    tl.store(c + i * 256 + j, total + tl.load(c + i * 256 + j))
"""
    random = np.random.default_rng(0)
    a, b, c = (random.integers(-2, 3, shape).astype(np.float16) for shape in [(2, 128, 64), (2, 64, 256), (128, 256)])
    actual = run(tmp_path, device, source, {"a": a, "b": b, "c": c, "turns": 2}, num_warps=8, num_stages=4)
    np.testing.assert_array_equal(actual, (a.astype(float) @ b.astype(float)).sum(0) + c)


@pytest.mark.parametrize("count", [0, 1, 3, 4, 9])
def test_an_unrolled_stream_takes_every_row(count, tmp_path, device):
    source = """
@triton.jit
def kernel(rows, index, c, count):
    j = tl.arange(0, 512)
    total = tl.zeros((512,), tl.float32)
    for i in range(count):
        total += tl.load(rows + tl.load(index + i) * 512 + j, mask=j < 400, other=0.0)
    tl.store(c + j, total)
"""
    random = np.random.default_rng(0)
    rows, index = random.integers(-9, 9, (16, 512)).astype(np.float32), random.integers(0, 16, 9, np.int32)
    actual = run(tmp_path, device, source, {"rows": rows, "index": index, "c": rows[0] * 0, "count": count})
    np.testing.assert_array_equal(actual, rows[index[:count]].sum(0) * (np.arange(512) < 400))


SCALED = """
@triton.jit
def whole(base, ROWS: tl.constexpr, COLUMNS: tl.constexpr):
    return tl.load(base + tl.arange(0, ROWS)[:, None] * COLUMNS + tl.arange(0, COLUMNS))

@triton.jit
def kernel(a, a_scale, b, b_scale, c):
    total = tl.dot_scaled({a}, {a_scale}, {formats[0]!r}, {b}.T, {b_scale}, {formats[1]!r}, {c}, {options})
    tl.store(c + tl.arange(0, {m})[:, None] * {n} + tl.arange(0, {n}), total)
"""


def multiply_scaled(folder, device, formats, operands, scales, shape, options="", scale_cast=""):
    """Both operands have the depth as their last axis. The sum starts at 1."""
    arguments = {"a": operands[0], "a_scale": scales[0], "b": operands[1], "b_scale": scales[1]}
    arguments["c"] = np.ones(shape, np.float32)
    loads = {
        name: "None" if array is None else f"whole({name}, {array.shape[0]}, {array.shape[1]})"
        for name, array in arguments.items()
    }
    loads |= {name: loads[name] + scale_cast for name in ("a_scale", "b_scale") if arguments[name] is not None}
    source = SCALED.format(formats=formats, options=options, m=shape[0], n=shape[1], **loads)
    arguments = {name: np.zeros(16, np.uint8) if array is None else array for name, array in arguments.items()}
    return run(folder, device, source, arguments)


def random_operand(random, name, rows, depth, k_pack=True):
    """Its bits, and the numbers that they stand for."""
    codes = random.integers(0, 16, (rows, depth), np.uint8)
    if name != "e2m1":
        return encode(E2M1[codes], name), E2M1[codes]
    packed = codes[:, ::2] | codes[:, 1::2] << 4 if k_pack else codes[::2] | codes[1::2] << 4
    return packed, E2M1[codes]


FORMATS = ["e2m1", "e4m3", "e5m2", "bf16", "fp16"]


@pytest.mark.parametrize("formats", list(itertools.product(FORMATS, repeat=2)), ids="-".join)
def test_scaled_products_take_every_format(formats, tmp_path, device):
    # Each format meets both engines, with and without scales, on both sides.
    m, scaled = [(16, (False, True)), (64, (True, True)), (32, (False, False))][sum(map(FORMATS.index, formats)) % 3]
    random = np.random.default_rng(0)
    (a, x), (b, y) = random_operand(random, formats[0], m, 64), random_operand(random, formats[1], 32, 64)
    # Scales far outside float16's range cancel each other.
    middles = (167, 87) if all(scaled) else (127, 127)
    scales = [
        random.integers(middle - 1, middle + 2, (rows, 2), np.uint8)
        for middle, rows in zip(middles, (m, 32), strict=True)
    ]
    scales = [scale if used else None for scale, used in zip(scales, scaled, strict=True)]
    x, y = (v if s is None else v * np.repeat(2.0 ** (s - 127.0), 32, 1) for v, s in zip((x, y), scales, strict=True))
    np.testing.assert_array_equal(multiply_scaled(tmp_path, device, formats, (a, b), scales, (m, 32)), x @ y.T + 1)


def test_e2m1_may_be_packed_across_the_depth(tmp_path, device):
    random = np.random.default_rng(0)
    (a, x), (b, y) = (random_operand(random, "e2m1", rows, 64, k_pack=False) for rows in (16, 32))
    scale = random.integers(126, 129, (32, 2), np.uint8)
    options = "lhs_k_pack=False, rhs_k_pack=False"
    actual = multiply_scaled(tmp_path, device, ("e2m1", "e2m1"), (a, b), (None, scale), (16, 32), options)
    np.testing.assert_array_equal(actual, x @ (y * np.repeat(2.0 ** (scale - 127.0), 32, 1)).T + 1)


@pytest.mark.parametrize("name", FORMATS)
def test_e4m3_scales_lose_no_bit(name, tmp_path, device):
    values = {"e2m1": 1.5, "e4m3": 1.875, "e5m2": 1.75, "bf16": 2 - 2**-7, "fp16": 2 - 2**-10}
    b = np.full((16, 16), 0x33, np.uint8) if name == "e2m1" else encode(np.full((16, 32), values[name]), name)
    scale = encode(np.tile([1.875, -0.6875], (16, 1)), "e4m3")
    a = encode(np.eye(32), "bf16")
    cast = ".to(tl.float8e4nv, bitcast=True)"
    actual = multiply_scaled(tmp_path, device, ("bf16", name), (a, b), (None, scale), (32, 16), scale_cast=cast)
    np.testing.assert_array_equal(actual, np.tile(np.repeat([1.875, -0.6875], 16)[:, None] * values[name] + 1, 16))


def test_every_e8m0_scale_is_decoded(tmp_path, device):
    # Row i of the left operand is scaled by 2^(127 - i), and column j of the right by 2^(j - 127).
    up = np.arange(256, dtype=np.uint8)[:, None]
    down = np.maximum(254 - up[:16].astype(int), 0).astype(np.uint8)
    a, b = encode(np.eye(1, 32).repeat(16, 0), "e4m3"), encode(np.eye(1, 32).repeat(256, 0), "e4m3")
    actual = multiply_scaled(tmp_path, device, ("e4m3", "e4m3"), (a, b), (down, up), (16, 256))
    with np.errstate(over="ignore"):
        expected = (2.0 ** (down - 254.0 + up.T) + 1).astype(np.float32)
    expected[:, 255] = np.nan
    np.testing.assert_allclose(actual, expected, rtol=2**-22)


@pytest.mark.parametrize("name", ["e4m3", "e5m2"])
@pytest.mark.parametrize("wide", ["bfloat16", "float16"])
def test_every_fp8_code_is_widened(name, wide, tmp_path, device):
    source = f"""
@triton.jit
def kernel(a, c):
    i = tl.arange(0, 256)
    tl.store(c + i, tl.load(a + i).to(tl.{TYPES[name]}, bitcast=True).to(tl.{wide}).to(tl.float32))
"""
    codes = np.arange(256, dtype=np.uint8)
    for warps in 1, 8:
        actual = run(tmp_path, device, source, {"a": codes, "c": np.zeros(256, np.float32)}, num_warps=warps)
        np.testing.assert_array_equal(actual, decode(codes, name))


@pytest.mark.parametrize(
    ("formats", "scale_columns", "options", "cause"),
    [
        (("e3m2", "e4m3"), 2, "", "lhs_format is 'e2m1'"),
        (("bf16", "e4m3"), 2, "", "an lhs in bf16 is"),
        (("e4m3", "e2m1"), 2, "", "depths of 64 and 128"),
        (("e4m3", "e4m3"), 4, "", "one scale for each 32"),
        (("e4m3", "e4m3"), 2, "rhs_k_pack=False", "only for e2m1"),
        (("e4m3", "e4m3"), 2, "out_dtype=tl.float16", "out_dtype"),
    ],
)
def test_a_scaled_product_names_what_is_wrong(formats, scale_columns, options, cause, tmp_path, device):
    a, b, scale = (np.zeros((16, columns), np.uint8) for columns in (64, 64, scale_columns))
    with pytest.raises(tilecast.Error, match=cause):
        multiply_scaled(tmp_path, device, formats, (a, b), (None, scale), (16, 16), options)


IN_PARTS = """
@triton.jit
def kernel(a, b, c):
    rows, k = tl.arange(0, 64), tl.arange(0, 128)
    total = tl.full((64, 64), 2.0**22, tl.float32)
    for start in range(0, 384, 128):
        x = tl.load(a.to(tl.pointer_type(tl.float8e4nv)) + rows[:, None] * 384 + start + k)
        y = tl.load(b.to(tl.pointer_type(tl.float8e4nv)) + rows * 384 + start + k[:, None])
        {statement}
    tl.store(c + rows[:, None] * 64 + rows, total)
"""


@pytest.mark.parametrize("every", [None, 0, 32, 96, 128])
def test_small_fp8_products_reach_a_large_sum(every, tmp_path, device):
    """Beside 2^22, wgmma's own sum would lose them."""
    x, y = np.random.default_rng(0).integers(-2, 3, (2, 64, 384))
    asked = f"total = tl.dot(x, y, total, max_num_imprecise_acc={every})"
    source = IN_PARTS.format(statement="total += tl.dot(x, y)" if every is None else asked)
    arguments = {"a": encode(x, "e4m3").ravel(), "b": encode(y, "e4m3").ravel(), "c": np.zeros(4096, np.float32)}
    one_kernel.build(tmp_path, source, arguments)
    for_hopper = tilecast.build({"targets": ["sm_90a"], "kernels": {"k": {"op": str(tmp_path)}}}).k
    assert (one_kernel.call(for_hopper, device, arguments)["c"] == 2**22 + (x @ y.T).ravel()).all()
