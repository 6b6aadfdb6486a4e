"""Launches by Triton become operators that build, replay, and admit only what was recorded."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
import yaml
from safetensors.torch import load_file

import tilecast
from commands import tilecast as command
from tilecast.capture.inductor import launch_of
from triton_interpreter import in_interpreter, interpreted  # noqa: F401

CaptureWarning = pytest.importorskip("tilecast.capture.recorder", reason="needs Triton").CaptureWarning
with interpreted:
    import captured_kernels as kernels


def scale_rows(x, y=None, bias=None):
    y = torch.zeros(x.shape, device=x.device) if y is None else y
    rows, columns = x.shape
    kernels.scale_rows[rows, -(-columns // 64)](x, y, bias, x.stride(0), 0.5, columns, BLOCK=64)
    return y


def operator(recording, name):
    return yaml.safe_load((recording.folder / name / "op.yaml").read_text())


def test_launches_replay_and_only_their_sizes_are_served(tmp_path, device):
    small, large, other = (torch.randn(shape, device=device) for shape in ((3, 80), (5, 208), (7, 144)))
    with tilecast.capture(tmp_path / "out") as recording:
        expected = scale_rows(small)
        scale_rows(small + 1)
        scale_rows(large)
    torch.testing.assert_close(expected, small * 0.5 + 103)
    assert recording.kernels == ["scale_rows"]
    assert "scale_rows: ok, 2 examples" in command("check", recording.spec).stdout

    def call(x):
        y = torch.zeros_like(x)
        tilecast.build(recording.spec).scale_rows(x, y, x.stride(0), 2.0, x.shape[1])
        return y

    torch.testing.assert_close(call(large), large * 2 + 103)
    with pytest.raises(tilecast.ArgumentError, match="no recorded launch has these sizes"):
        call(other)

    path = recording.folder / "scale_rows/op.yaml"
    path.write_text("".join(line for line in path.read_text().splitlines(True) if "sample > 0" not in line))
    torch.testing.assert_close(call(other), other * 2 + 103)
    with pytest.raises(tilecast.ArgumentError, match="x must be aligned to 16 bytes"):
        call(torch.zeros(7 * 144 + 1, device=device)[1:].view(7, 144))


def test_a_kernel_that_differs_from_the_record_fails(tmp_path, device):
    with tilecast.capture(tmp_path) as recording:
        scale_rows(torch.randn(3, 80, device=device))
    path = tmp_path / "scale_rows/captured_kernels.tl"
    path.write_text(path.read_text().replace("offsets < columns", "offsets < columns - 1"))
    assert "y[0, 79] is 0" in command("check", recording.spec, status=1).stdout


def test_results_that_were_there_already_keep_a_tolerance(tmp_path, device):
    x = torch.randn(3, 80, device=device)
    y = scale_rows(x)
    with tilecast.capture(tmp_path / "out") as recording:
        scale_rows(x, y)
    (rule,) = operator(recording, "scale_rows")["compare"].values()
    assert float(rule["absolute"]) == pytest.approx(103e-4, rel=0.01)


def test_inductors_trials_leave_nothing_in_the_outputs():
    given, out = torch.ones(4), torch.zeros(8)
    tuner = mock.MagicMock(launchers=[mock.Mock(), mock.Mock()])
    tuner.fn.params = [SimpleNamespace(name=name, is_constexpr=False) for name in ("in_ptr0", "out_ptr0", "xnumel")]
    tuner.autotune_to_one_config.side_effect = lambda source, target, _count: target.copy_(source)
    tuner._interpret_args_grid.return_value = (), (1,)
    launch_of(tuner, (given, out[::2], 4), {"stream": 0})
    tuner.autotune_to_one_config.assert_called_once()
    assert not out.any()


def test_a_bundle_finds_its_samples_from_its_own_folder(tmp_path, device):
    with tilecast.capture(tmp_path / "out") as recording:
        scale_rows(torch.randn(3, 80, device=device))
    for folder in (recording.folder, tmp_path):
        command("build", recording.spec, "--ptx-only", "-o", folder / "rows.tcb")
    sample = recording.folder / "scale_rows/sample_1.safetensors"
    command("check", recording.folder / "rows.tcb")
    assert "scale_rows/sample_1.safetensors" in command("check", tmp_path / "rows.tcb", status=1).stderr
    command("check", tmp_path / "rows.tcb", "--expect", sample)
    sample.unlink()
    command("build", recording.spec, "--ptx-only", "-o", tmp_path / "rows.tcb")


def test_mistakes_in_a_recorded_case_are_named(tmp_path, device):
    with tilecast.capture(tmp_path) as recording:
        kernels.add[1,](torch.zeros(4, 6, device=device)[:, :3], 1)
    sample, path = tmp_path / "add/sample_1.safetensors", tmp_path / "add/op.yaml"
    sample.write_bytes(sample.read_bytes().replace(b"strides", b"strades"))
    assert "did you mean 'strides'" in command("check", recording.spec, status=1).stderr
    path.write_text(path.read_text().replace("timed: true", "inputs: {x: 1}"))
    assert "a recorded case takes no" in command("check", recording.spec, status=1).stderr


def test_each_specialisation_is_an_operator(tmp_path, device):
    x = torch.randn(3, 80, device=device)
    with tilecast.capture(tmp_path) as recording:
        scale_rows(x)
        scale_rows(x.int())
        scale_rows(x, bias=torch.randn(80, device=device))
        for amount in (1, 2):
            kernels.add[1,](x, amount)
    assert recording.kernels == ["scale_rows", "scale_rows_2", "scale_rows_3", "add", "add_2"]
    command("check", recording.spec)


def test_a_closure_keeps_its_values(tmp_path):
    """The interpreter cannot launch one."""
    from tilecast.capture.options import Semantics
    from tilecast.capture.sources import Sources

    sources = Sources(Semantics())
    for amount in (1234, 5678):
        template = sources.add_function(kernels.adder(amount).fn)
        (tmp_path / "add.tl").write_text(template.text())
        command("compile", tmp_path / "add.tl", "add", "--signature", "*i32", "-o", tmp_path / "add.ptx")
        assert str(amount) in (tmp_path / "add.ptx").read_text()


def test_strides_and_misalignment_are_replayed(tmp_path, device):
    x = torch.randn(4, 101, device=device)
    with tilecast.capture(tmp_path / "out") as recording:
        scale_rows(x[:, 1:81])
        scale_rows(x[:1, :80].expand(4, 80))
        scale_rows(x[:, :80].contiguous())
    assert "ok, 3 examples" in command("check", recording.spec).stdout
    with pytest.raises(tilecast.ArgumentError, match="no recorded launch"):
        tilecast.build(recording.spec).scale_rows(x[:, :80], torch.zeros(4, 80, device=device), 80, 1.0, 80)


def test_a_strided_result_is_stored_densely(tmp_path, device):
    x = torch.randn(4, 6, device=device)
    with tilecast.capture(tmp_path / "out") as recording:
        kernels.add[1,](x[:, :3], 5)
    command("build", recording.spec, "--ptx-only", "-o", tmp_path / "add.tcb")
    command(
        "run", tmp_path / "add.tcb", "add", recording.folder / "add/sample_1.safetensors", "-o", tmp_path / "result"
    )
    assert torch.equal(load_file(tmp_path / "result")["x"], x[:, :3].cpu())


def test_one_tensor_under_two_names_is_one_argument(tmp_path, device):
    x = torch.randn(3, 80, device=device)
    with tilecast.capture(tmp_path) as recording:
        scale_rows(x, x)
    arguments = operator(recording, "scale_rows")["arguments"]
    assert "y" not in arguments
    assert arguments["x"]["role"] == "in_place"
    command("check", recording.spec)


def test_a_store_that_no_sample_makes_still_counts(tmp_path, device):
    with tilecast.capture(tmp_path) as recording:
        kernels.flag_negatives[1,](torch.ones(32, device=device), torch.zeros(1, device=device))
    arguments = operator(recording, "flag_negatives")["arguments"]
    assert [argument.get("role") for argument in arguments.values()] == [None, "in_place"]


def test_tuples_and_functions_as_arguments(tmp_path, device):
    total, *parts = torch.randn(3, 64, device=device)
    with tilecast.capture(tmp_path) as recording:
        kernels.combine[1,](total, tuple(parts), kernels.Window(5, 20), kernels.double, (32, 2), float("-inf"))
    names = ["total", "parts_0", "parts_1", "window_0", "window_1"]
    assert list(operator(recording, "combine")["arguments"]) == names
    command("check", recording.spec)


def test_tensor_descriptors_as_arguments(tmp_path, device):
    from triton.tools.tensor_descriptor import TensorDescriptor

    source, target = torch.randn(20, 40, device=device), torch.ones(12, 32, device=device)
    with tilecast.capture(tmp_path) as recording:
        kernels.copy_block[1,](*(TensorDescriptor.from_tensor(each, [16, 32]) for each in (source, target)))
        ragged = TensorDescriptor.from_tensor(torch.ones(12, 32, device=device)[:, :30], [16, 32])
        if device == "cpu":  # On a GPU, Triton would store past the end of these rows.
            kernels.copy_block[1,](TensorDescriptor.from_tensor(source, [16, 32]), ragged)
    assert torch.equal(target[:, :24], source[8:, 16:])
    assert operator(recording, "copy_block")["reference"]["launch"]["args"]["target"]["box"] == [16, 32]
    command("check", recording.spec)


def test_integers_have_tritons_types(tmp_path, device):
    result = torch.zeros(1, dtype=torch.int64, device=device)
    with tilecast.capture(tmp_path) as recording:
        for value in (100_001, 2**33 + 1, 0.5):
            kernels.square[1,](value, result)
    types = [operator(recording, name)["arguments"]["value"]["scalar"] for name in recording.kernels]
    assert types == ["i32", "i64", "f32"]
    command("check", recording.spec)


def test_autotuning_becomes_a_sweep(tmp_path, device):
    with tilecast.capture(tmp_path / "out") as recording:
        for count in (192, 320):
            x, y = torch.randn(count, device=device), torch.zeros(count, device=device)
            kernels.negate[lambda meta, count=count: (-(-count // meta["BLOCK"]),)](x, y, count)
    (variant,) = operator(recording, "negate")["variants"]
    assert variant["sweep"] == {"BLOCK": [64, 32, 128], "num_warps": [2, 1, 4]}
    assert variant["launch"]["grid"] == ["cdiv(count, BLOCK)"]
    assert not load_file(recording.folder / "negate/sample_1.safetensors")["y"].any()
    report = command("check", recording.spec, "--sweep").stdout
    assert [line.split()[-2:] for line in report.splitlines() if "autotuned[" in line] == [["passed", "2"]] * 3
    assert len(json.loads(command("bench", recording.spec, "--json").stdout)["results"]) == 2
    command("tune", recording.spec)
    assert list(recording.folder.glob("spec.tuning/*.yaml"))
    command("check", recording.spec)


def test_other_threads_are_recorded_and_nothing_after_the_block(tmp_path, device):
    x = torch.randn(3, 80, device=device)
    with tilecast.capture(tmp_path, only=r"\.scale") as recording:
        thread = threading.Thread(target=scale_rows, args=(x,))
        thread.start()
        thread.join()
        kernels.add[1,](x, 1)
    scale_rows(x.half())
    assert recording.kernels == ["scale_rows"]


def test_what_cannot_be_recorded_runs_and_is_named(tmp_path, device):
    x = torch.randn(4, 80, device=device)
    with tilecast.capture(tmp_path, samples=1, sample_bytes=2000) as recording:
        scale_rows(x[:1])
        with pytest.warns(CaptureWarning, match="raise `samples`"):
            torch.testing.assert_close(scale_rows(x[:2]), x[:2] * 0.5 + 103)
        with pytest.warns(CaptureWarning, match="raise `sample_bytes`"):
            scale_rows(x, bias=x[0])
        with pytest.warns(CaptureWarning, match="writes 'y', which is a different view of some memory of 'bias'"):
            scale_rows(x[:1], x[1:3], x[2])
    assert list(recording.skipped) == ["captured_kernels.scale_rows"]
    command("check", recording.spec)


def test_an_error_keeps_what_was_recorded(tmp_path, device):
    with pytest.raises(KeyError), tilecast.capture(tmp_path) as recording:
        scale_rows(torch.randn(3, 80, device=device))
        raise KeyError
    command("check", recording.spec)


def test_nothing_is_overwritten_and_captures_do_not_nest(tmp_path):
    with (
        pytest.warns(CaptureWarning, match="no Triton launch"),
        tilecast.capture(tmp_path / "first"),
        pytest.raises(tilecast.Error, match="in progress"),
        tilecast.capture(tmp_path / "second"),
    ):
        pass
    with pytest.raises(tilecast.Error, match="new or an empty folder"), tilecast.capture(tmp_path):
        pass


def test_the_example_of_the_manual(tmp_path):
    program = Path(__file__).resolve().parents[2] / "examples/from_triton/record.py"
    environment = os.environ | {"PYTHONPATH": str(Path(tilecast.__file__).absolute().parents[1])}
    subprocess.run([sys.executable, program], cwd=tmp_path, env=environment, check=True)
    assert "softmax: ok, 2 examples" in command("check", tmp_path / "captured/spec.yaml").stdout


@pytest.mark.gpu
def test_graph_capture_and_tables_of_addresses_are_passed_over(tmp_path):
    x = torch.randn(3, 80, device="cuda")
    table = torch.tensor([x.data_ptr()], device="cuda")
    scale_rows(x)
    with tilecast.capture(tmp_path) as recording:
        with pytest.warns(CaptureWarning, match="CUDA graph"), torch.cuda.graph(torch.cuda.CUDAGraph()):
            scale_rows(x)
        with pytest.warns(CaptureWarning, match="holds addresses"):
            kernels.add[1,](table, 0)
        scale_rows(x)
    assert recording.kernels == ["scale_rows"]
