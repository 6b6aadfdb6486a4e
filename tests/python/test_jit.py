"""`@tilecast.jit` in place of `@triton.jit`."""

import collections
import enum
import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from tilecast.language.extra import libdevice

import tilecast
import tilecast.language as tl
from commands import tilecast as command

SCALE = tl.constexpr(2)


@tilecast.jit
def add(x, y, out, n, BLOCK: tl.constexpr = 64):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at, mask=at < n) + tl.load(y + at, mask=at < n), mask=at < n)


@tilecast.jit
def put(out, value):
    tl.store(out, value)


def test_the_first_example_of_the_page_runs_without_triton_or_pytorch(tmp_path):
    page = (Path(__file__).parents[2] / "docs/jit.md").read_text()
    example = re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0]
    example = re.sub(r"(?m)^device = .*\n", "", example).replace("import torch", "import numpy")
    example = re.sub(r"torch\.(\w+)\((\d+), device=device\)", r"numpy.\1(\2, dtype='f')", example).replace(
        "torch.", "numpy."
    )
    (tmp_path / "example.py").write_text("import sys; sys.modules['triton'] = sys.modules['torch'] = None\n" + example)
    environment = {name: value for name, value in os.environ.items() if name != "TILECAST_DEVICE"}
    assert subprocess.check_output([sys.executable, "example.py"], cwd=tmp_path, env=environment) == b"1000.0\n"


def test_calls_specialise_as_in_triton(device):
    x, out = torch.arange(200.0, device=device), torch.zeros(200, device=device)
    wide = add[(2,)](x, x, out, 128, num_warps=1, BLOCK=128)
    assert add[lambda meta: (tilecast.cdiv(meta["n"], meta["BLOCK"]),)](x, x, out, 192, num_warps=1, BLOCK=128) is wide
    assert torch.equal(out[:192], 2 * x[:192]) and not out[192:].any()
    assert "ld.global.v4" in wide.asm["ptx"] and ".entry add(" in wide.asm["ptx"]
    for source, count in ((x[1:], 128), (x, 127), (x, 1)):
        out.zero_()
        narrow = add[(1,)](source, source, out, count, num_warps=1, BLOCK=128)
        assert "ld.global.v4" not in narrow.asm["ptx"]
        assert torch.equal(out[:count], 2 * source[:count]) and not out[count:].any()
    wide[(1, 1, 1)](x[3:], x, out, 5, 128)  # A compiled kernel is specialised again if need be.
    assert out[:5].tolist() == [3, 5, 7, 9, 11]


@pytest.mark.parametrize("value", [True, 1, -5, 2**31, -(2**63), 2**64 - 16, np.int16(7)])
def test_integers_keep_their_value(device, value):
    out = torch.zeros(1, dtype=torch.int64, device=device)
    put[(1,)](out, value)
    assert out.item() % 2**64 == int(value) % 2**64


def test_annotations_and_exclusions(device):
    @tilecast.jit(do_not_specialize=["n"])
    def widths(out, n, N: tl.int64, exact: "tl.float64", flag):
        tl.store(out + tl.arange(0, 1), n.dtype.primitive_bitwidth * n + N.dtype.primitive_bitwidth * N + exact + flag)

    out = torch.zeros(1, dtype=torch.float64, device=device)
    first = widths[(1,)](out, 1, 1, 0.1, False)
    assert out.item() == 96.1
    assert widths[(1,)](out, 32, 3, 0.1, True).build() is first.build()
    assert out.item() == 1217.1


def test_constants_that_compare_equal_are_told_apart(device):
    @tilecast.jit
    def inverse(out, values: tl.constexpr):
        tl.store(out, 1 / tl.to_tensor(values[0]).to(tl.float32) + tl.to_tensor(values[0]).dtype.primitive_bitwidth)

    out = torch.zeros(1, device=device)
    for value, expected in ((0.0, np.inf), (-0.0, -np.inf), (1, 33), (True, 2)):
        inverse[(1,)](out, (value,))
        assert out.item() == expected


def test_tuples_functions_dtypes_and_none(device):
    Pair = collections.namedtuple("Pair", "source step")

    @tilecast.jit
    def halve(x):
        return libdevice.floor(x / 2)

    @tilecast.jit
    def kernel(out, pair, bias, function: tl.constexpr, dtype: tl.constexpr):
        value = function(tl.load(pair.source + pair.step * tl.arange(0, 4))).to(dtype)
        tl.store(out + tl.arange(0, 4), value if bias is None else value + tl.load(bias))

    x, out = torch.arange(8.0, device=device) + 600, torch.zeros(4, device=device)
    kernel[(1,)](out, Pair(x, 2), None, halve, tl.bfloat16)
    assert out.tolist() == [300, 300, 302, 304]
    kernel[(1,)](out, Pair(x, 1), x[1:], tl.abs, tl.int32)
    assert out.tolist() == [1201, 1202, 1203, 1204]


def test_enumerations(device):
    Mode = enum.Enum("Mode", {"PLAIN": "plain", "TWICE": 2})

    @tilecast.jit
    def kernel(out, mode: tl.constexpr):
        tl.store(out, 5 * Mode.TWICE.value if mode == Mode.TWICE else 5)

    out = torch.zeros(2, device=device)
    kernel[(1,)](out, Mode.PLAIN)
    kernel[(1,)](out[1:], Mode.TWICE)
    assert out.tolist() == [5, 10]


def test_a_changed_global_rebuilds(device, monkeypatch):
    @tilecast.jit
    def scale(out):
        tl.store(out, SCALE)

    out = torch.zeros(1, device=device)
    scale[(1,)](out)
    monkeypatch.setitem(globals(), "SCALE", SCALE * 3 + 1)
    scale[(1,)](out)
    assert out.item() == 7


def test_a_pointer_reaches_its_whole_storage(device):
    @tilecast.jit
    def neighbours(middle):
        tl.store(middle, tl.load(middle - 1) + tl.load(middle + 1))

    x = torch.tensor([1.0, 0, 4], device=device)
    neighbours[(1,)](x[1:2])
    assert x.tolist() == [1, 5, 4]
    bits = torch.zeros(1, dtype=torch.int32, device=device)
    put[(1,)](tilecast.reinterpret(bits, tl.float32), 1.0)
    assert bits.item() == 0x3F800000


def test_descriptors_and_thread_code(device):
    @tilecast.jit
    def double(source, target):
        target.store([0, 0], source.load([8, 0]) * 2)

    @tl.thread
    def lanes(out):
        tl.store(out + tl.thread_id(), tl.shuffle_xor(tl.lane_id(), 1))

    x, y = torch.randn(12, 32, device=device), torch.ones(8, 32, device=device)
    double[(1,)](*(tilecast.TensorDescriptor.from_tensor(each, [8, 32]) for each in (x, y)))
    assert torch.equal(y[:4], 2 * x[8:]) and not y[4:].any()
    lanes[(1,)](y, num_warps=1)
    assert y[0].tolist() == [lane ^ 1 for lane in range(32)]


def test_errors_name_the_users_line_and_argument(device):
    @tilecast.jit
    def wrong(out):
        assert (
            out is not None
        ), "dropped"  # fmt: skip
        tl.stor(out, 1)

    out = torch.zeros(1, device=device)
    line = wrong.fn.__code__.co_firstlineno + 5
    with pytest.raises(tilecast.BuildError, match=rf"^{__file__}:{line}:\d+: error: .*did you mean 'store'") as caught:
        wrong[(1,)](out)
    assert "entry" not in str(caught.value)
    for call, message in [
        (lambda: put[(1,)](out), "missing a required argument: 'value'"),
        (lambda: put[(1,)](out, 1, 2), "too many"),
        (lambda: put[(1,)](out, valeu=1), "did you mean 'value'"),
        (lambda: put[(1,)](out, {}), "'value' is a dict"),
        (lambda: put[(1,)](out, 2**64), "does not fit 64 bits"),
        (lambda: put[(1,)](out, (2,) * 61), "62 pointers and scalars"),
        (lambda: put[1](out, 1), "a grid is a tuple"),
        (lambda: put[(1,)](out, 1, launch_cooperative_grid=True), "launch_cooperative_grid"),
        (lambda: put[(1,)](out.to("meta"), 1), "'out' is in meta memory"),
    ]:
        with pytest.raises(tilecast.ArgumentError, match=message):
            call()


@pytest.mark.parametrize("way", ["store", "atomic", "choice", "loop", "descriptor", "cast", "read"])
def test_a_constant_pointer_is_not_written(device, way):
    @tilecast.jit(do_not_specialize=["n"])
    def kernel(source: tl.const, out, n, WAY: tl.constexpr):
        i = tl.arange(0, 16)
        first, second = out, out
        if WAY == "store":
            first = source
        elif WAY == "atomic":
            tl.atomic_add(source + i, 1)
        elif WAY == "choice":
            first = source if n > 2 else out
        elif WAY == "loop":
            for _ in range(n):
                first, second = second, source
        elif WAY == "descriptor":
            tl.make_tensor_descriptor(source, [1, 16], [16, 1], [1, 16]).store([0, 0], i[None, :])
        elif WAY == "cast":
            first = source.to(tl.pointer_type(tl.uint32))
        tl.store(first + i, tl.load(source + i) + 1)

    source, out = torch.ones(2, 16, dtype=torch.int32, device=device)
    if way in ("cast", "read"):
        kernel[(1,)](source, out, 2, way)
        assert (source if way == "cast" else out).tolist() == [2] * 16
    else:
        with pytest.raises(tilecast.BuildError, match=rf"^{__file__}:.*may write to 'source'"):
            kernel[(1,)](source, out, 2, way)


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs the simulator")
def test_the_simulator_names_the_line_of_a_fault():
    x = np.zeros(10, np.float32)
    with pytest.raises(tilecast.KernelError, match=f"{__file__}:{add.fn.__code__.co_firstlineno + 3}"):
        add[(1,)](x, x, x, 11)
    x.flags.writeable = False
    with pytest.raises(tilecast.ArgumentError, match="'out' is read-only"):
        add[(1,)](x, x, x, 10)


def increment(x, n, BLOCK: tl.constexpr, EVEN: tl.constexpr):
    tl.static_assert(BLOCK != 8)
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + at, tl.load(x + at, mask=at < n) + 1 + EVEN, mask=at < n)


@pytest.mark.parametrize("library", ["tilecast", "triton"])
def test_autotune_and_heuristics(device, library):
    home = pytest.importorskip(library)
    configs = [home.Config({"BLOCK": block}, num_warps=1) for block in (8, 16, 32)]
    kernel = home.heuristics({"EVEN": lambda given: given["n"] % given["BLOCK"] == 0})(tilecast.jit(increment))
    times = iter([2.0, 1.0, 1.0, 2.0])

    def bench(run, quantiles):
        run()
        return next(times)

    def grid(meta):
        return (tilecast.cdiv(meta["n"], meta["BLOCK"]),)

    tuned = home.autotune(configs, ["n"], do_bench=bench)(kernel)
    x = torch.zeros(48, device=device)
    for count, block, total in ((48, 32, 1), (48, 32, 2), (16, 16, 4)):
        tuned[grid](x, count)
        assert (tuned.best_config.kwargs["BLOCK"], x[0].item()) == (block, total)  # Trials leave nothing behind.
    home.autotune(configs, ["n"], cache_results=True)(kernel)[grid](x, 32)
    assert x[0].item() == 6
    with pytest.raises(tilecast.BuildError, match="BLOCK != 8"):
        home.autotune(configs[:1] * 2, ["n"])(kernel)[grid](x, 48)


def test_source_that_imports_triton(device):
    triton = pytest.importorskip("triton")
    language = triton.language

    @tilecast.jit
    def kernel(out, size: language.constexpr, dtype: language.constexpr):
        language.store(out, language.sum(language.arange(0, triton.next_power_of_2(size))).to(dtype))

    out = torch.zeros(1, device=device)
    kernel[(1,)](out, 5, language.float16)
    assert out.item() == 28
    with pytest.raises(triton.CompilationError):
        kernel[(1,)](out, "five", language.float16)


@pytest.mark.gpu
def test_launches_follow_the_stream_and_can_be_captured():
    x, out = torch.ones(64, device="cuda"), torch.zeros(64, device="cuda")
    add[(1,)](x, x, out, 64)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        add[(1,)](x, out, out, 64)
    graph.replay()
    assert out.tolist() == [3] * 64
    with pytest.raises(tilecast.ArgumentError, match="'x' is in host memory"):
        add[(1,)](x.cpu(), x, out, 64)


def test_a_numpy_bool_is_a_constant(device):
    @tilecast.heuristics({"EVEN": lambda named: named["n"] % 2 == 0})
    @tilecast.jit
    def parity(out, n, EVEN: tl.constexpr):
        tl.store(out, 10 if EVEN else 11)

    out = torch.zeros(2, device=device)
    parity[(1,)](out, np.int64(4))
    parity[(1,)](out[1:], np.int64(5))
    assert out.tolist() == [10, 11]


def test_capture_sees_these_launches_and_objects_that_point(tmp_path, device):
    class Pointer:
        def __init__(self, tensor):
            self.dtype, self.data_ptr, self.untyped_storage = tensor.dtype, tensor.data_ptr, tensor.untyped_storage

    out = torch.zeros(4, device=device)
    with tilecast.capture(tmp_path / "out") as recording:
        put[(1,)](Pointer(out[2:]), 2.5)
    assert (recording.kernels, out.tolist()) == (["put"], [0, 0, 2.5, 0])
    command("check", recording.spec)


@pytest.mark.parametrize("library", ["tilecast", "triton.language.core"])
def test_aggregates(device, library):
    home = pytest.importorskip(library)

    @(getattr(home, "aggregate", None) or home._aggregate)
    class Window:
        start: tl.tensor
        size: tl.constexpr

        def __init__(self, start, half):
            self.start, self.size = start, 2 * half

        @tilecast.jit
        def following(self):
            return Window(self.start + self.size, self.size // 2)

    @tilecast.jit
    def kernel(out):
        window = Window(out, 1).following()
        tl.store(window.start + tl.arange(0, window.size), 1)

    out = torch.zeros(5, device=device)
    kernel[(1,)](out)
    assert out.tolist() == [0, 0, 1, 1, 0]


def test_inductors_own_helpers(device):
    helpers = pytest.importorskip("torch._inductor.runtime.triton_helpers")

    @tilecast.jit
    def kernel(x, order, found, edges):
        at = tl.arange(0, helpers.constexpr_next_power_of_2(7))[None, :]
        values = tl.load(x + at, None, helpers.if_mask(None, 0))
        tl.store(order + at, helpers.sort_with_index(values, at, None, 1, stable=True)[1])
        tl.store(
            found + at, helpers.bucketize_binary_search(values, edges, 3, 3, 1, 0, tl.int32, False, None, None, None)
        )

    x, edges = torch.randn(8, device=device), torch.tensor([-0.5, 0, 0.5], device=device)
    order, found = torch.zeros(2, 8, dtype=torch.int64, device=device)
    kernel[(1,)](x, order, found, edges)
    assert torch.equal(order, x.argsort()) and torch.equal(found, torch.bucketize(x, edges))


@pytest.mark.gpu
def test_capture_sees_torch_compile(tmp_path):
    x = torch.randn(5, 300, device="cuda")
    with tilecast.capture(tmp_path / "out") as recording:
        torch.compile(lambda x: x.softmax(-1).sin())(x)
    assert recording.kernels and not recording.skipped
    command("check", recording.spec)


def test_host_values_are_named(device):
    table = {"size": 4}

    @tilecast.jit
    def kernel(out, dtype: tl.constexpr):
        tl.store(out, tl.full([], table["size"], dtype))

    out = torch.zeros(1, device=device)
    with pytest.raises(tilecast.BuildError, match="table holds a dict, which exists only in Python"):
        kernel[(1,)](out, tl.int8)
    with pytest.raises(tilecast.BuildError, match="dtype holds a dtype, which exists only in Python"):
        kernel[(1,)](out, torch.int8)


def test_a_launch_inside_torch_compile(device):
    @torch.compile(backend="eager")
    def step(x):
        out = x * 0
        add[(1,)](x, x + 1, out, len(x))
        return out * 2

    for size in (4, 5):
        assert step(torch.ones(size, device=device)).tolist() == [6] * size


@pytest.mark.gpu
def test_registers_are_known_without_ptxas(monkeypatch):
    monkeypatch.delenv("TILECAST_PTXAS", raising=False)
    for variable in ("PATH", "CUDA_HOME"):
        monkeypatch.setenv(variable, "/nowhere")
    assert 0 < tilecast.jit(put.fn).warmup(torch.int16, 5, grid=(1,)).n_regs < 64
