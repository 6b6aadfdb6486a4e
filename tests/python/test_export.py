"""`kernel.export`, which turns a jitted kernel into an operator's folder."""

import pytest
import torch

import tilecast
import tilecast.language as tl
from commands import tilecast as command
from test_jit import add
from tilecast.capture.recorder import CaptureWarning


@tilecast.jit
def scale_rows(x, y, factor, columns, BLOCK: tl.constexpr):
    at = tl.program_id(0) * columns + tl.arange(0, BLOCK)
    inside = tl.arange(0, BLOCK) < columns
    tl.store(y + at, tl.load(x + at, mask=inside) * factor, mask=inside)


def scaled(x, factor):
    return torch.mul(x, factor)


def test_an_exported_operator_serves_other_sizes(tmp_path, device):
    def added(x, y):
        return torch.add(x, y)

    def subtracted(x, y):
        return x - y

    x, y, out = torch.randn(3, 128, device=device)
    tuned = tilecast.autotune([tilecast.Config({"BLOCK": block}) for block in (64, 128)], ["n"])(add)
    spec = tuned.export(tmp_path / "add", x, y, out, 128, grid="cdiv(n, BLOCK)", require="n < 500", reference=added)
    command("check", spec)
    built = tilecast.build(spec).add
    assert [built.choose(x[:n], y[:n], out[:n], n).variant for n in (112, 77)] == ["specialised", "general"]
    built(x[:77], x[:77], out[:77], 77)
    assert torch.equal(out[:77], 2 * x[:77])
    with pytest.raises(tilecast.ArgumentError, match="n < 500 must hold"):
        built(*torch.zeros(3, 512, device=device), 512)
    spec = add.export(tmp_path / "wrong", x, y, out, 128, grid=(2,), reference=subtracted)
    assert "FAIL" in command("check", spec, status=1).stdout


def test_without_a_formula_an_export_serves_its_own_sizes(tmp_path, device):
    x, y = torch.randn(2, 3, 20, device=device)
    spec = scale_rows.export(tmp_path / "rows", x, y, 1.5, 20, BLOCK=32, grid=(3,), reference=scaled)
    command("check", spec)
    with pytest.raises(tilecast.ArgumentError, match="no recorded launch has these sizes"):
        tilecast.build(spec).scale_rows(x[:2], y[:2], 1.5, 20)


@tilecast.heuristics({"BLOCK": lambda named: tilecast.next_power_of_2(named["n"])})
@tilecast.jit
def total(x, out, n, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(out, tl.sum(tl.load(x + at, at < n, 0.0)))


@pytest.mark.parametrize("kernel", [total, tilecast.autotune([tilecast.Config({})], [])(total)], ids=["alone", "tuned"])
def test_a_heuristic_s_value_serves_only_where_the_user_says(tmp_path, device, kernel):
    x, out = torch.ones(1000, device=device), torch.zeros(1, device=device)
    with pytest.raises(tilecast.ArgumentError, match="would keep this launch's BLOCK"):
        kernel.export(tmp_path / "sum", x[:100], out, 100, grid=["1"], require="n > 0")
    with pytest.warns(CaptureWarning, match="can try only this launch's: it has no reference"):
        spec = kernel.export(tmp_path / "sum", x[:100], out, 100, grid=["1"], require="n <= BLOCK")
    built = tilecast.build(spec).total
    built(x[:128], out, 128)
    assert out.item() == 128
    with pytest.raises(tilecast.ArgumentError, match="n <= BLOCK must hold"):
        built(x, out, 1000)


@tilecast.jit
def fill(x, mask, out, n, VALUE: tl.constexpr, SHIFT: tl.constexpr):
    at = tl.program_id(0) * 128 + tl.arange(0, 128)
    kept = tl.load(x + (at >> SHIFT), at < n)
    tl.store(out + at, tl.where(tl.load(mask + at, at < n) != 0, VALUE, kept), at < n)


def filled(x, mask):
    return torch.where(mask != 0, 0.0, x)


@pytest.mark.parametrize(
    ("dtype", "level", "value", "shift"),
    [
        (torch.bool, 1, 0, 0),
        (torch.bool, 1, 7, 0),
        (torch.int32, 1, 7, 0),
        (torch.bool, 1, 0, 1),
        (torch.bool, 0, 0, 1),
    ],
    ids=["right", "under a true", "under the largest integer", "among ones", "among zeros"],
)
def test_random_inputs_show_a_fault(tmp_path, device, dtype, level, value, shift):
    x, out = torch.full([2, 100], float(level), device=device)
    mask = (torch.arange(100, device=device) % 2).to(dtype)
    spec = fill.export(tmp_path / "fill", x, mask, out, 100, value, shift, grid="cdiv(n, 128)", reference=filled)
    command("check", spec, status=int(bool(value or shift)))


@tilecast.jit
def copy_rows(x, y, rows, columns, pitch, step, STOP: tl.constexpr):
    for first in range(0, tl.minimum(columns, STOP), 32):
        at = first + tl.arange(0, 32)
        place = tl.program_id(0) * pitch + at * step
        tl.store(y + place, tl.load(x + place, at < columns), at < columns)


def copied(x):
    return x


@pytest.mark.parametrize(("stop", "status"), [(2**30, 0), (32, 1)])
def test_strides_follow_the_sizes_that_check_tries(tmp_path, device, stop, status):
    x, y = torch.randn(2, 3, 20, device=device)
    spec = copy_rows.export(tmp_path / "copy", x, y, 3, 20, 20, 1, stop, grid="rows", reference=copied)
    command("check", spec, status=status)


def test_an_integer_without_a_rule_is_named(tmp_path, device):
    x, y = torch.randn(2, 1, 20, device=device)
    with pytest.warns(CaptureWarning, match="nothing says how pitch would follow the sizes"):
        spec = copy_rows.export(tmp_path / "copy", x, y, 1, 20, 77, 1, 2**30, grid="rows", reference=copied)
    command("check", spec)
