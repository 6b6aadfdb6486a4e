"""Sorts Triton's launch options and knobs: an operator follows each that bears on a result, or is not recorded."""

import filecmp
import os
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

DEFAULT_WARPS = 4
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
    "num_consumer_groups",
    "num_buffers_warp_spec",
    "waves_per_eu",
    "matrix_instr_nonkdim",
    "kpack",
}
# Any other option must be off, or have this value.
_DEFAULTS = {"warp_size": 32, "enable_reflect_ftz": True, "default_dot_input_precision": "tf32"}
_OFF = {"ptx_options", "extern_libs", "launch_cooperative_grid", "ir_override", "arch"}
_HARMLESS_PTXAS_WORDS = {"-v", "--verbose", "-lineinfo", "--generate-line-info"}
_CHECKING_MODES = {"", "consan"}  # Of instrumentation. Another may replace the arithmetic.


class Semantics(NamedTuple):
    """The settings that change what a kernel's text means."""

    asserts: bool = True  # Without `debug`, Triton drops `assert` and `tl.device_assert`.
    dot_precision: str | None = None  # What `tl.dot` takes in place of `allow_tf32`, unless it has `input_precision`.


def _knobs() -> Any:
    """Triton's, if the program has imported it. Otherwise only the variables of the environment count."""
    return sys.modules.get("triton.knobs")


def _is_on(variable: str, default: str = "") -> bool:
    return os.environ.get(variable, default).lower() in ("1", "true", "on", "yes", "y")


def semantics_of(kernel: Any, keywords: Mapping[str, Any]) -> Semantics:
    knobs = _knobs()
    debug = keywords.get("debug", kernel.debug) or (knobs.runtime.debug if knobs else _is_on("TRITON_DEBUG"))
    precision = knobs.language.fp32_default if knobs else os.environ.get("TRITON_F32_DEFAULT")
    allowed = keywords.get("allowed_dot_input_precisions")
    without_tf32 = allowed is not None and "tf32" not in allowed
    return Semantics(bool(debug), precision or ("ieee" if without_tf32 else None))


def chosen_options(keywords: Mapping[str, Any]) -> dict[str, Any]:
    """Those of OPTIONS that have a value."""
    knobs = _knobs()
    fuse = knobs.language.default_fp_fusion if knobs else _is_on("TRITON_DEFAULT_FP_FUSION", "1")
    chosen = {"num_warps": DEFAULT_WARPS, "enable_fp_fusion": fuse}
    chosen |= {name: keywords[name] for name in OPTIONS if keywords.get(name) is not None}
    if knobs and getattr(knobs.language, "force_disable_fp_fusion", False):  # Triton 3.6 lacks this knob.
        chosen["enable_fp_fusion"] = False
    return chosen


def _is_other_libdevice(path: str | None) -> bool:
    if not path or not _knobs():
        return bool(path)
    own = Path(_knobs().__file__).parent / "backends/nvidia/lib/libdevice.10.bc"
    return not (Path(path).is_file() and filecmp.cmp(path, own))


def is_option(name: str) -> bool:
    return any(name in names for names in (OPTIONS, _IN_SEMANTICS, _HARMLESS, _DEFAULTS, _OFF))


def _matters(name: str, value: Any) -> bool:
    if value is None or name in OPTIONS or name in _IN_SEMANTICS or name in _HARMLESS:
        return False
    if name == "ptx_options":
        return not _HARMLESS_PTXAS_WORDS.issuperset(value.split())
    if name == "extern_libs":  # The build refuses a call into any library but libdevice.
        return _is_other_libdevice(dict(value).get("libdevice"))
    return bool(value != _DEFAULTS[name] if name in _DEFAULTS else value)


def unfollowed(kernel: Any, keywords: Mapping[str, Any]) -> Iterator[str]:
    """The settings of a launch that may change its result, and that an operator cannot have."""
    for name, value in keywords.items():
        if name not in kernel.arg_names and _matters(name, value):
            yield f"{name}={value!r}"
    knobs = _knobs()
    if not knobs:
        return
    variables = {
        "PTXAS_OPTIONS": _matters("ptx_options", knobs.nvidia.ptxas_options),
        "TRITON_INSTRUMENTATION_MODE": knobs.compilation.instrumentation_mode not in _CHECKING_MODES,
        "TRITON_KERNEL_OVERRIDE": knobs.compilation.override,
        "TRITON_LIBDEVICE_PATH": _is_other_libdevice(knobs.nvidia.libdevice_path),
        "TRITON_OVERRIDE_ARCH": knobs.runtime.override_arch,
        "knobs.runtime.add_stages_inspection_hook": knobs.runtime.add_stages_inspection_hook,
    }
    yield from (name for name, is_set in variables.items() if is_set)
