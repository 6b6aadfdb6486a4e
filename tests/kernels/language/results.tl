import triton
import triton.language as tl


@triton.jit
def give(out, *results):
    """Stores scalars and tiles one after the other."""
    for result in results:
        tl.store(out + tl.arange(0, result.numel), tl.ravel(tl.to_tensor(result)))
        out += result.numel
