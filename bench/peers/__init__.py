"""Other projects' kernels, taken from pinned releases and run without installing those projects.

`python -m bench fetch` fills the peers' folder:

    sources/   the unpacked releases, needed only to fetch
    kit/       the Python files that the kernels need and their CUDA code, compiled; an offline host needs only this
"""
