"""Sorts Triton's launch options and knobs: an operator follows each that bears on a result, or is not recorded."""

import filecmp
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import triton
from triton import knobs

from tilecast.capture.hooks import Call

# Triton's launch options that op.yaml has too, with its names for them.
OPTIONS = {"num_warps": "num_warps", "num_stages": "num_stages", "maxnreg": "max_registers", "launch_pdl": "dependent"}
OPTIONS |= {"enable_fp_fusion": "fuse"}
_IN_SEMANTICS = {"debug", "allowed_dot_input_precisions"}
# These choose a layout or a schedule, add a check, or are overwritten by Triton. The last three are for AMD's GPUs.
_HARMLESS = {
    "num_ctas",
    "min_shared_mem",
    "sched4reg",
    "ptx_version",
    "sanitize_overflow",
    "supported_fp8_dtypes",
    "deprecated_fp8_dot_operand_dtypes",
    "max_num_imprecise_acc_default",
    "instrumentation_mode",
    "backend_name",
    "waves_per_eu",
    "matrix_instr_nonkdim",
    "kpack",
}
# Any other option must be off, or have this value.
_DEFAULTS = {"warp_size": 32, "enable_reflect_ftz": True, "default_dot_input_precision": "tf32"}
_HARMLESS_PTXAS_WORDS = {"-v", "--verbose", "-lineinfo", "--generate-line-info"}
_CHECKING_MODES = {"", "consan"}  # Of instrumentation. Another may replace the arithmetic.


class Semantics(NamedTuple):
    """The settings that change what a kernel's text means."""

    asserts: bool = True  # Without `debug`, Triton drops `assert` and `tl.device_assert`.
    dot_precision: str | None = None  # What `tl.dot` takes in place of `allow_tf32`, unless it has `input_precision`.


def semantics_of(call: Call) -> Semantics:
    debug = call.keywords.get("debug", call.kernel.debug) or knobs.runtime.debug
    allowed = call.keywords.get("allowed_dot_input_precisions")
    without_tf32 = allowed is not None and "tf32" not in allowed
    return Semantics(bool(debug), knobs.language.fp32_default or ("ieee" if without_tf32 else None))


def _is_other_libdevice(path: str | None) -> bool:
    own = Path(triton.__file__).parent / "backends/nvidia/lib/libdevice.10.bc"
    return bool(path) and not (Path(str(path)).is_file() and filecmp.cmp(str(path), own))


def _matters(name: str, value: Any) -> bool:
    if value is None or name in OPTIONS or name in _IN_SEMANTICS or name in _HARMLESS:
        return False
    if name == "ptx_options":
        return not _HARMLESS_PTXAS_WORDS.issuperset(value.split())
    if name == "extern_libs":  # The build refuses a call into any library but libdevice.
        return _is_other_libdevice(dict(value).get("libdevice"))
    return bool(value != _DEFAULTS[name] if name in _DEFAULTS else value)


def unfollowed(call: Call) -> Iterator[str]:
    """The settings of a launch that may change its result, and that an operator cannot have."""
    for name, value in call.keywords.items():
        if name not in call.kernel.arg_names and _matters(name, value):
            yield f"{name}={value!r}"
    variables = {
        "PTXAS_OPTIONS": _matters("ptx_options", knobs.nvidia.ptxas_options),
        "TRITON_INSTRUMENTATION_MODE": knobs.compilation.instrumentation_mode not in _CHECKING_MODES,
        "TRITON_KERNEL_OVERRIDE": knobs.compilation.override,
        "TRITON_LIBDEVICE_PATH": _is_other_libdevice(knobs.nvidia.libdevice_path),
        "TRITON_OVERRIDE_ARCH": knobs.runtime.override_arch,
        "knobs.runtime.add_stages_inspection_hook": knobs.runtime.add_stages_inspection_hook,
    }
    yield from (name for name, is_set in variables.items() if is_set)
