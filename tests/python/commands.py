"""Runs the `tilecast` command on specs of the test operators."""

import subprocess
from pathlib import Path

from tilecast.command import executable

OPERATORS = Path(__file__).parent / "operators"
# Low enough that a hang is found at once.
SIMULATOR = ["--device", "sim", "--limit", "50000"]


def tilecast(*words, status=0):
    done = subprocess.run([executable(), *map(str, words)], capture_output=True, text=True, check=False)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def write_spec(folder, operator, constants="", more="", model="toy"):
    """A spec with one kernel, `k`. The operator is one of the tests' or a path."""
    folder.mkdir(exist_ok=True)
    spec = folder / "toy.yaml"
    kernel = f"{{op: {OPERATORS / operator}, with: {{{constants}}}, {more}}}"
    spec.write_text(f"model: {model}\ntargets: [sm_90a]\nkernels:\n  k: {kernel}\n")
    return spec
