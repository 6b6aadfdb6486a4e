"""Whatever is past a limit is refused by name, in little time and memory."""

import subprocess

import pytest

from commands import OPERATORS, write_spec
from tilecast.command import executable

# Processor time, so that a busy machine does not matter. The slowest case takes about one second.
BOUNDS = 'ulimit -t 3 -d 500000 && exec "$@"'
STEPS = "more than 5000000 steps"
MEMORY = "more than 320 MiB"
INSTRUCTIONS = "more than 150000 instructions"
TOKENS = "at most 500000 tokens"
STRING = "at most 65536 bytes"
NESTED = "nested more than 200 deep"


def refusal(*words):
    command = ["bash", "-c", BOUNDS, "bounded", executable(), *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 1, done.stderr[-1000:]
    return done.stderr[-5000:]


def lines(form, count):
    return "".join(form.format(i=i) + "\n" for i in range(count))


def times(count, body):
    return f"for i in tl.static_range({count}):\n" + "".join(f" {line}\n" for line in body.splitlines())


def kernel(body, before=""):
    indented = "".join(f" {line}\n" for line in body.splitlines())
    return f"import triton\nimport triton.language as tl\n{before}@triton.jit\ndef k(out, n):\n{indented}"


LONG_STRING = "s = 'ab'\n" + times(14, "s = s + s")
LONG_TUPLE = "t = (1,) * 60000\n"
WIDE_TILE = "p = out + tl.arange(0, 2**19)\nx = tl.load(p)\n"
UNROLLED = "for j in tl.range(n, loop_unroll_factor=1000):\n"
TEMPLATES = {
    "file": (lambda: "#" * (17 << 20), "over the limit"),
    "tokens": (lambda: "a\n" * 8000000, TOKENS),
    "fields": (lambda: kernel("x = f'" + "{1}" * 5000000 + "'"), TOKENS),
    "name": (lambda: kernel("a" * 5000000), "a name has at most 1000"),
    "brackets": (lambda: kernel("x = " + "(" * 100000 + "1" + ")" * 100000), NESTED),
    "sum": (lambda: kernel("x = 1" + " + 1" * 100000), NESTED),
    "host code": (lambda: kernel("x = a", "a = {1}\n" * 50000), "dictionaries and sets"),
    "doubled string": (lambda: kernel("s = 'ab'\n" + times(60, "s = s + s")), STRING),
    "doubled f-string": (lambda: kernel("s = 'ab'\n" + times(60, "s = f'{s}{s}'")), STRING),
    "joined string": (lambda: kernel(LONG_STRING + "s.join([s] * 1000)"), STRING),
    "tuple as text": (lambda: kernel(LONG_STRING + "str((s,) * 10000)"), STRING),
    "printing": (lambda: kernel(LONG_STRING + times(60000, "tl.static_print(s)")), STEPS),
    "deep tuple": (lambda: kernel("t = 1\n" + times(60000, "t = (t,)")), NESTED),
    "long tuple": (lambda: kernel("t = [1 for a in range(60000) for b in range(60000)]"), "at most 65536 items"),
    "comparisons": (lambda: kernel(LONG_TUPLE + times(60000, "t == t")), STEPS),
    "searches": (lambda: kernel(LONG_TUPLE + times(60000, "2 in t")), STEPS),
    "carried tuple": (lambda: kernel(LONG_TUPLE + times(60000, "if n > 0:\n x = 1")), MEMORY),
    "variables": (lambda: kernel(lines("v{i} = n", 50000)), STEPS),
    "branches": (lambda: kernel(lines("v{i} = n", 3000) + lines("if n > {i}: v0 = n + 1", 3000)), MEMORY),
    "recursion": (lambda: kernel("f()", "def f():\n f()\n"), "nested more than 100 deep"),
    "operations": (lambda: kernel(times(60000, times(60000, "n = n * n"))), "more than 500000 operations"),
    "tile": (lambda: kernel("tl.zeros([2048, 2048], tl.int32)"), "more than 1048576 elements"),
    "wide unrolling": (lambda: kernel(WIDE_TILE + times(1000, "x = x * x") + "tl.store(p, x)"), INSTRUCTIONS),
    "wide sort": (lambda: kernel(WIDE_TILE + "tl.store(p, tl.sort(x))"), INSTRUCTIONS),
    "loops": (lambda: kernel(times(1000, "for j in range(n):\n tl.store(out + j, i)")), INSTRUCTIONS),
    "unroll factors": (lambda: kernel(f"{UNROLLED} {UNROLLED}  tl.store(out + j, 1)"), INSTRUCTIONS),
}


@pytest.mark.parametrize("name", TEMPLATES)
def test_template(tmp_path, name):
    make, message = TEMPLATES[name]
    (tmp_path / "k.tl").write_text(make())
    assert message in refusal("compile", tmp_path / "k.tl", "k", "-s", "*fp32:16, i32", "-o", tmp_path / "k.ptx")


def doubling(form, count):
    return "".join(form.format(this=i + 1, last=i) + "\n" for i in range(count))


WIDTHS = str(list(range(1, 3000)))
SPECS = {
    "file": (lambda: "#" * (5 << 20), "over the limit"),
    "nesting": (lambda: "[" * 1000000, "64"),
    "aliases": (lambda: "a0: &a0 1\n" + doubling("a{this}: &a{this} [*a{last}, *a{last}]", 60), "1000000"),
    "merges": (lambda: "a0: &a0 {x: 1}\n" + doubling("a{this}: &a{this} {{<<: [*a{last}, *a{last}]}}", 60), "1000000"),
    "values": (lambda: "[" + "1," * 2000000 + "]", "1000000"),
    "keys": (lambda: "kernels:\n" + lines(" k{i}:", 300000), "4096"),
    "anchors": (lambda: "kernels:\n" + lines(" k{i}: [&a{i} 1, *a0]", 120000), "4096"),
    "specialisations": (
        lambda: f"kernels:\n k: {{op: {OPERATORS / 'affine'}, with: {{width: {WIDTHS}, dtype: [f32, bf16]}}}}",
        "4096",
    ),
}


@pytest.mark.parametrize("name", SPECS)
def test_spec(tmp_path, name):
    make, message = SPECS[name]
    (tmp_path / "spec.yaml").write_text(make())
    assert message in refusal("build", tmp_path / "spec.yaml", "-j", 1, "-o", tmp_path / "out.tcb")


def test_a_huge_file_of_another_kind_is_no_tensor_file(tmp_path):
    with (tmp_path / "huge").open("wb") as file:
        file.truncate(4 << 30)
    spec = write_spec(tmp_path, "affine", "width: 8")
    assert "not a safetensors file" in refusal("check", spec, "--device", "sim", "--expect", tmp_path / "huge")


@pytest.mark.parametrize("command", ["check --sweep", "tune"])
def test_sweep(tmp_path, command):
    spec = write_spec(tmp_path, "planted", more=f"sweep: {{block: {WIDTHS}, unused: {WIDTHS}}}")
    assert "4096" in refusal(*command.split(), spec, "--device", "sim")


@pytest.mark.parametrize(
    ("form", "count", "message"),
    [("  d{this}: d{last} * d{last}", 60, "20000"), ("  d{this}: d{last} + 1", 1000, "too large")],
)
def test_definitions(tmp_path, form, count, message):
    text = (OPERATORS / "affine/op.yaml").read_text().replace("rows <= 4", f"d{count} <= 4")
    (tmp_path / "op.yaml").write_text(text.replace("define:\n", "define:\n  d0: rows\n" + doubling(form, count)))
    (tmp_path / "affine.tl").write_text((OPERATORS / "affine/affine.tl").read_text())
    assert message in refusal("build", write_spec(tmp_path, tmp_path, "width: 8"), "-o", tmp_path / "out.tcb")


THOUSAND = list(range(1000))
REPEATED = f"  - {{launch: {{kernel: affine.tl:affine, grid: 1}}, name: v, each: {{a: {THOUSAND}}}"
CASES = "examples:\n cases:\n"
# What goes after the operator's variants, and the spec's widths.
ADDITIONS = {
    "variants of many widths": (REPEATED + "}\n", WIDTHS, "128 MiB"),
    "hopeless sweeps": (REPEATED + f", sweep: {{b: {THOUSAND}}}, constraints: b < 0}}\n", 8, "128 MiB"),
    "cases": (CASES + lines("  c{i}:", 200000), 8, "more cases than the limit of 256"),
    "variables": ("examples:\n let:\n" + lines("  v{i}: 1", 200000), 8, "more variables than the limit of 256"),
    "shapes": (
        CASES + f"  first: &c {{shapes: {{rows: {WIDTHS}}}}}\n" + lines("  c{i}: *c", 200),
        8,
        "more shapes than the limit of 4096",
    ),
}


@pytest.mark.parametrize("name", ADDITIONS)
def test_operator(tmp_path, name):
    addition, widths, message = ADDITIONS[name]
    text = (OPERATORS / "affine/op.yaml").read_text()
    (tmp_path / "op.yaml").write_text(text.replace("reference:", addition + "reference:"))
    spec = write_spec(tmp_path, tmp_path, f"width: {widths}")
    assert message in refusal("build", spec, "-o", tmp_path / "out.tcb")
