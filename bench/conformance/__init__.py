"""Runs Triton's own tests and tutorials, and Inductor's kernels, on tilecast. See docs/jit.md."""
