"""What would otherwise be passed over, or read from the wrong place, is refused."""

#---
#= kernel p=*f32 n=i32
#  error: 'count' counted the iterations of a loop that has ended
count = tl.constexpr(77)
@triton.jit
def kernel(p, n):
    for count in range(n):
        pass
    tl.store(p, count)

#---
#= kernel p=*f32 n=i32
#  error: 'last' is not set on every path to here
last = tl.constexpr(77)
@triton.jit
def kernel(p, n):
    for i in range(n):
        last = i
    tl.store(p, last)

#---
#= kernel p=*f32 n=i32
#  error: 'last' is not set on every path to here
last = tl.constexpr(77)
@triton.jit
def kernel(p, n):
    while n > 0:
        tl.store(p, last)
        last, n = n, n - 1

#---
#= kernel p=*f32 n=i32
#  error: 'boundary_check' is for block pointers
@triton.jit
def kernel(p, n):
    tl.load(p, boundary_check=0)

#---
#= kernel p=*f32 n=i32
#  error: 'padding_option' is for block pointers
@triton.jit
def kernel(p, n):
    tl.load(p, padding_option="nan")

#---
#= kernel p=*f32 n=i32
#  error: 'boundary_check' is for block pointers
@triton.jit
def kernel(p, n):
    tl.store(p, 1, boundary_check=(0,))

#---
#= kernel p=*f32 n=i32
#  error: a block pointer takes no 'mask'
@triton.jit
def kernel(p, n):
    tl.load(tl.make_block_ptr(p, (n,), (1,), (0,), (8,), (0,)), mask=n > 0)

#---
#= kernel p=*f32 n=i32
#  error: a block pointer takes no 'other'
@triton.jit
def kernel(p, n):
    tl.load(tl.make_block_ptr(p, (n,), (1,), (0,), (8,), (0,)), other=1)

#---
#= kernel p=*f32 n=i32
#  error: a block pointer takes no 'mask'
@triton.jit
def kernel(p, n):
    tl.store(tl.make_block_ptr(p, (n,), (1,), (0,), (8,), (0,)), 1, mask=n > 0)

#---
#= kernel p=*f32 n=i32
#  error: boundary_check is (1), but the block has 1 axes
@triton.jit
def kernel(p, n):
    tl.load(tl.make_block_ptr(p, (n,), (1,), (0,), (8,), (0,)), boundary_check=(1,))

#---
#= kernel p=*f32 n=i32
#  error: a block needs one offset for each of its axes
@triton.jit
def kernel(p, n):
    tl.advance(tl.make_block_ptr(p, (n,), (1,), (0,), (8,), (0,)), (0, 8))

#---
#= kernel p=*f32 n=i32
#  error: integers cannot be padded with NaN
@triton.jit
def kernel(p, n):
    tl.make_tensor_descriptor(p.to(tl.pointer_type(tl.int32)), [n], [1], [8], "nan").load([0])

#---
#= kernel p=*f32 n=i32
#  error: fp_downcast_rounding is for casts between floats
@triton.jit
def kernel(p, n):
    tl.load(p).to(tl.int32, fp_downcast_rounding="rtne")

#---
#= kernel p=*f32 n=i32
#  error: address_space must be 1
@triton.jit
def kernel(p, n):
    tl.pointer_type(tl.int32, 3)

#---
#= kernel p=*f32 n=i32
#  error: tl.dot of bfloat16 cannot have the out_dtype bf16
@triton.jit
def kernel(p, n):
    x = tl.zeros((16, 16), tl.bfloat16)
    tl.dot(x, x, out_dtype=tl.bfloat16)

#---
#= kernel p=*f32 n=i32
#  error: sums in int32, which cannot hold an acc of float32
@triton.jit
def kernel(p, n):
    x = tl.zeros((32, 32), tl.int8)
    tl.dot(x, x, x.to(tl.float32))

#---
#= kernel p=*f32 n=i32
#  error: sums in int32, which cannot hold operands of int64
@triton.jit
def kernel(p, n):
    x = tl.zeros((16, 16), tl.int64)
    tl.dot(x, x)

#---
#= kernel p=*f32 n=i32
#  error: input_precision or allow_tf32, but not both
@triton.jit
def kernel(p, n):
    x = tl.zeros((16, 16), tl.float32)
    tl.dot(x, x, input_precision="tf32", allow_tf32=False)

#---
#= kernel p=*f32 n=i32
#  error: two tiles of one shape
@triton.jit
def kernel(p, n):
    tl.cat(tl.arange(0, 1), tl.arange(0, 4))

#---
#= kernel p=*f32 n=i32
#  error: tl.sort works along the last axis
@triton.jit
def kernel(p, n):
    tl.sort(tl.arange(0, 4), dim=1)

#---
#= kernel p=*f32 n=i32
#  error: the shape (4) has no axis 1
@triton.jit
def kernel(p, n):
    tl.flip(tl.arange(0, 4), 1)

#---
#= kernel p=*f32 n=i32
#  error: tl.topk needs a k that is a power of two up to 4
@triton.jit
def kernel(p, n):
    tl.topk(tl.arange(0, 4), 3)

#---
#= kernel p=*f32 n=i32
#  error: tl.arange counts in int32
@triton.jit
def kernel(p, n):
    tl.arange(2**31 - 2, 2**31 + 2)

#---
#= kernel p=*f32 n=i32
#  error: tl.static_print has no parameter 'colour'
@triton.jit
def kernel(p, n):
    tl.static_print(1, colour=2)

#---
#= kernel p=*f32 n=i32
#  error: the format ':,' is not supported for the integer 1000
@triton.jit
def kernel(p, n):
    f"{1000:,}"

#---
#= kernel p=*f32 n=i32
#  error: 'count' is not set on every path to here
count = tl.constexpr(77)
@triton.jit
def kernel(p, n):
    for count in tl.static_range(0):
        pass
    tl.store(p, count)
