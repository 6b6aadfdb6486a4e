"""Templates as editors save them, and rules of the language that need many inputs or a parameter's type."""

import numpy as np
import pytest
import yaml

import tilecast

HEAD = "import triton\nimport triton.language as tl\n@triton.jit\n"
COMMENTED = (
    "def kernel(out):  # A comment.\n"
    "    total = 1 + \\\n"
    '        len("""a\nb""") + len("c\\\nd")\n'
    "    tl.store(out, total)\n"
)


def run(folder, source, line_end="\n", **arguments):
    declared = {
        name: {"scalar": "i32"}
        if isinstance(value, int)
        else {"role": "in_place", "dtype": value.dtype.name, "shape": list(value.shape)}
        for name, value in arguments.items()
    }
    operator = {"arguments": declared, "reference": {"launch": {"kernel": "kernel.py:kernel", "grid": 1}}}
    (folder / "kernel.py").write_bytes((HEAD + source).replace("\n", line_end).encode())
    (folder / "op.yaml").write_text(yaml.safe_dump(operator))
    spec = {"targets": ["sm_90a"], "kernels": {"run": {"op": str(folder)}}}
    tilecast.build(spec, device="sim")["run"](**arguments)
    return arguments["out"]


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_line_ends_do_not_matter(tmp_path, line_end):
    assert run(tmp_path, COMMENTED, line_end, out=np.zeros(1, np.int32)) == 6


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("    x = 1\n    missing\n", "kernel.py:6:5: error: 'missing' is not defined"),
        ("    if True:\n        x = 1\n\tx = 2\n", "kernel.py:7:2: .* the width of a tab"),
        ("    x =\u00a01\n", "a no-break space"),
    ],
)
def test_a_message_names_the_line_and_the_cause(tmp_path, body, message):
    with pytest.raises(tilecast.BuildError, match=message):
        run(tmp_path, "def kernel(out):\n" + body, "\r", out=np.zeros(1, np.int32))


def test_an_annotation_widens_a_parameter(tmp_path):
    source = "def kernel(out, size: tl.int64):\n    tl.store(out, size * size)\n"
    assert run(tmp_path, source, out=np.zeros(1, np.int64), size=2**20) == 2**40


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_remainders_of_any_bits_are_fmods(tmp_path, dtype):
    x, y = np.random.default_rng(0).integers(0, 256, (2, 2048 * dtype().itemsize), np.uint8).view(dtype)
    limits = np.finfo(dtype)
    edges = np.array([0, -0.0, 1, -3, limits.smallest_subnormal, limits.max, np.inf, np.nan], dtype)
    x[:64], y[:64] = np.repeat(edges, 8), np.tile(edges, 8)
    source = (
        "def kernel(x, y, out):\n"
        "    for first in range(0, 2048, 128):\n"
        "        i = first + tl.arange(0, 128)\n"
        "        tl.store(out + i, tl.load(x + i) % tl.load(y + i))\n"
    )
    with np.errstate(invalid="ignore"):
        expected = np.fmod(x, y)
    actual = run(tmp_path, source, x=x, y=y, out=np.zeros_like(x))
    np.testing.assert_array_equal(actual, expected)
    numbers = ~np.isnan(expected)
    np.testing.assert_array_equal(np.signbit(actual[numbers]), np.signbit(expected[numbers]))
