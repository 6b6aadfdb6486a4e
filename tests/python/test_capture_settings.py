"""A captured operator follows each of Triton's options and knobs that bears on a result, or is not recorded."""

import os
from unittest import mock

import pytest
import torch

import tilecast
from commands import tilecast as command
from triton_interpreter import in_interpreter, interpreted  # noqa: F401

CaptureWarning = pytest.importorskip("tilecast.capture.recorder", reason="needs Triton").CaptureWarning
with interpreted:
    import captured_settings as kernels


@pytest.mark.parametrize("how", ["call", "statement"])
def test_assertions_are_checked_only_with_debug(tmp_path, device, how):
    ids = torch.arange(4, device=device)
    with tilecast.capture(tmp_path) as recording:
        kernels.double[1,](ids, torch.zeros_like(ids), how)
        kernels.double[1,](ids, torch.zeros_like(ids), how, debug=True)
    plain, debugged = tilecast.build(recording.spec, device="sim")
    negative, out = -ids.cpu(), torch.zeros(4, dtype=ids.dtype)
    plain(negative, out)
    assert out.tolist() == [0, -2, -4, -6]
    with pytest.raises(tilecast.KernelError):
        debugged(negative, out)


def test_products_have_the_default_precision_of_their_launch(tmp_path, device, monkeypatch):
    x = torch.randn(32, 32, device=device)
    with tilecast.capture(tmp_path) as recording:
        kernels.square[1,](x, torch.zeros_like(x), "call")
        kernels.square[1,](x, torch.zeros_like(x), "sum", allowed_dot_input_precisions=("ieee",))
        monkeypatch.setenv("TRITON_F32_DEFAULT", "ieee")
        for how in ("call", "allow_tf32", "tf32"):
            kernels.square[1,](x, torch.zeros_like(x), how)

    def is_precise(kernel):
        y = torch.zeros_like(x)
        kernel(x, y)
        return bool((y - x.double() @ x.double()).abs().max() < 1e-4)

    assert [is_precise(kernel) for kernel in tilecast.build(recording.spec)] == [False, True, True, True, False]


@pytest.mark.parametrize(("asserts", "precision"), [(True, None), (False, "ieee")])
def test_imported_functions_follow_the_settings(tmp_path, asserts, precision):
    """The interpreter cannot launch such a kernel."""
    from tilecast.capture.options import Semantics
    from tilecast.capture.sources import Sources

    sources = Sources(Semantics(asserts, precision))
    sources.add_function(kernels.imported.fn)
    for name, text in sources.files().items():
        (tmp_path / name).write_text(text)
    command("compile", tmp_path / "captured_settings.tl", "imported", "--signature", "*fp32", "-o", tmp_path / "k.ptx")
    ptx = (tmp_path / "k.ptx").read_text()
    assert ("assertion fails" in ptx or "trap" in ptx, "tf32" in ptx) == (asserts, precision is None)


@pytest.mark.parametrize(
    ("options", "environment", "cause"),
    [
        ({"launch_cooperative_grid": True}, {}, "launch_cooperative_grid=True"),
        ({"enable_reflect_ftz": False}, {}, "enable_reflect_ftz=False"),
        ({"ptx_options": "-v --fmad=false"}, {}, "ptx_options"),
        ({"extern_libs": {"libdevice": __file__}}, {}, "extern_libs"),
        ({}, {"TRITON_OVERRIDE_ARCH": "sm80"}, "TRITON_OVERRIDE_ARCH"),
        ({}, {"TRITON_KERNEL_OVERRIDE": "1"}, "TRITON_KERNEL_OVERRIDE"),
    ],
)
def test_a_setting_that_cannot_be_followed_is_named(tmp_path, device, options, environment, cause):
    ids = torch.arange(4, device=device)
    harmless = {"num_ctas": 1, "launch_cooperative_grid": False, "enable_reflect_ftz": True, "ptx_options": "-v"}
    with tilecast.capture(tmp_path) as recording:
        kernels.double[1,](ids, torch.zeros_like(ids), "call", **harmless)
        with mock.patch.dict(os.environ, environment), pytest.warns(CaptureWarning, match=cause):
            kernels.double[1,](ids, torch.zeros_like(ids), "statement", **options)
    assert recording.kernels == ["double"]
