"""Other projects' Triton kernels, captured from their own wrappers, then built, checked and timed beside Triton.

The corpus is every kernel in the folders that `projects` names, whether it passes or not.
"""
