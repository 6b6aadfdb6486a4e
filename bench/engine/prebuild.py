"""Compiles the modules of FlashInfer that a decode step uses, and puts them where it looks for prebuilt ones.

`pack` runs this with FlashInfer on the path. On the GPU host each would take over two minutes, at its first use.
"""

import shutil

from flashinfer.jit.gemm.fp8_blockscale import gen_fp8_blockscale_gemm_sm90_module
from flashinfer.jit.sampling import gen_sampling_module

for module in (gen_sampling_module(), gen_fp8_blockscale_gemm_sm90_module()):
    module.build(verbose=False)
    module.aot_path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copyfile(module.jit_library_path, module.aot_path)
