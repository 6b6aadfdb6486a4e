import triton
import triton.language as tl


@triton.jit
def scale(sources, places, factor, output):
    item = tl.program_id(0)
    source = tl.load(sources + item).to(tl.pointer_type(tl.float32))
    tl.store(output + tl.load(places + item), tl.load(source) * factor)
