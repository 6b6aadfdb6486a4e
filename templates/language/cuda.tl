"""`triton.language.extra.cuda`."""

import triton.language as tl
from tilecast.language import launch_dependents as gdc_launch_dependents
from tilecast.language import num_threads, num_warps
from tilecast.language import wait_for_predecessor as gdc_wait


def smid():
    return tl.inline_asm_elementwise("mov.u32 $0, %smid;", "=r", [], tl.int32, True, 1)


def globaltimer():
    return tl.inline_asm_elementwise("mov.u64 $0, %globaltimer;", "=l", [], tl.int64, False, 1)
