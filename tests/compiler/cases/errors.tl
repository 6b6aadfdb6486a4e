"""Each mistake is named at its place."""

#---
#= kernel p=*f32 n=i32
#  error: 4:12: error: 'triton.language.lod' does not exist or is not supported; did you mean 'load'?
@triton.jit
def kernel(p, n):
    x = tl.lod(p)

#---
#= kernel p=*f32 n=i32
#  error: 5:17: error: 'cuont' is not defined; did you mean 'count'?
@triton.jit
def kernel(p, n):
    count = 1
    tl.store(p, cuont)

#---
#= kernel p=*f32 n=i32
#  error: 4:8: error: tl.load has no parameter 'msk'; did you mean 'mask'?
@triton.jit
def kernel(p, n):
    tl.load(p, msk=True)

#---
#= kernel p=*f32 n=i32
#  error: 4:8: error: a tile's sizes must be powers of two
@triton.jit
def kernel(p, n):
    tl.arange(0, 48)

#---
#= kernel p=*f32 n=i32
#  error: 4:8: error: the end of tl.arange must be an integer that is known at compile time, but it is a run-time i32
@triton.jit
def kernel(p, n):
    tl.arange(0, n)

#---
#= kernel p=*f32 n=i32
#  error: 4:21: error: the shapes [4] and [8] do not broadcast together
@triton.jit
def kernel(p, n):
    tl.arange(0, 4) + tl.arange(0, 8)

#---
#= kernel p=*f32 n=i32
#  error: 4:8: error: a value or mask of shape [4] cannot be stored through pointers of shape []
@triton.jit
def kernel(p, n):
    tl.store(p, tl.arange(0, 4))

#---
#= kernel p=*f32 n=i32
#  error: 4:21: error: '//' has a signed and an unsigned operand
@triton.jit
def kernel(p, n):
    n.to(tl.uint32) // n

#---
#= kernel p=*f32 n=i32
#  error: 4:19: error: the integer 300 is out of range for int8
@triton.jit
def kernel(p, n):
    n.to(tl.int8) + 300

#---
#= kernel p=*f32 n=i32
#  error: 4:8: error: tl.exp needs float32, not fp16
@triton.jit
def kernel(p, n):
    tl.exp(n.to(tl.float16))

#---
#= kernel p=*f32 n=i32
#  error: 4:24: error: a branch needs one truth value
@triton.jit
def kernel(p, n):
    if tl.arange(0, 4) > n:
        pass

#---
#= kernel p=*f32 n=i32
#  error: 6:17: error: 'x' is not set on every path to here
@triton.jit
def kernel(p, n):
    if n > 0:
        x = 1
    tl.store(p, x)

#---
#= kernel p=*f32 n=i32
#  error: 6:17: error: 'x' is a run-time *f32 on one path to here and the float 1.5 on another
@triton.jit
def kernel(p, n):
    x = p
    for i in range(n):
        tl.load(x)
        x = 1.5

#---
#= kernel p=*f32 n=i32
#  error: 4:20: error: a tile takes only ':' and 'None' as indices
@triton.jit
def kernel(p, n):
    tl.arange(0, 4)[1]

#---
#= kernel p=*f32 n=i32
#  error: 4:8: error: a thread's position is for thread code
@triton.jit
def kernel(p, n):
    tc.lane_id()

#---
#= kernel p=*f32 n=i32
#  error: 4:8: error: 3 is too few
@triton.jit
def kernel(p, n):
    tl.static_assert(1 > 2, f'{3} is too few')

#---
#= kernel p=*f32 n=i32
#  error: 4:8: error: this PTX names $2
@triton.jit
def kernel(p, n):
    tl.inline_asm_elementwise('mov.b32 $0, $2;', '=r,r', [n], tl.int32, True, 1)

#---
#= kernel p=*f32 n=i32
#  error: 4:8: error: the constraint 'x' is not supported
@triton.jit
def kernel(p, n):
    tl.inline_asm_elementwise('mov.b32 $0, $1;', '=r,x', [n], tl.int32, True, 1)

#---
#= kernel p=*f32 n=i32
#  error: error: the kernel needs 400000 bytes of shared memory, but a block on sm_90a can have 232448
@triton.jit
def kernel(p, n):
    tl.store(tc.shared(tl.float32, 100000), 1)

#---
#= kernel p=*f32 n=i32
#  error: 4:5: error: 'with' is not supported inside a kernel
@triton.jit
def kernel(p, n):
    with p:
        pass

#---
#= kernel p=*f32 n=i32
#  error: 4:12: error: expected an expression, but found the end of the line
@triton.jit
def kernel(p, n):
    x = 1 +

#---
#= kernel p=*f32 n=i32
#  error: error: calls are nested more than 100 deep
@triton.jit
def kernel(p, n):
    kernel(p, n)

#---
#= kernel p=*f32 n=i32
#  error: unroll less
@triton.jit
def kernel(p, n):
    for i in tl.static_range(60000):
        for j in tl.static_range(60000):
            n += 1

#---
#= kernel p=*f32 n=i32
#  error: error: a tile of shape [1048576] puts more than 4096 elements in each thread
@triton.jit
def kernel(p, n):
    tl.store(p + tl.arange(0, 1 << 20), 0)

#---
#= kernel p=*f32 n=i32
#  error: error: a tuple holds at most 65536 items in all
@triton.jit
def kernel(p, n):
    x = (1,)
    for i in tl.static_range(40):
        x = (x, x)

#---
#= kernel p=*f32 n=i32
#  error: error: this is nested more than 200 deep
@triton.jit
def kernel(p, n):
    x = (((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((((1)))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))))

#---
#= kernel
#  error: 2:5: error: this '(' is never closed
x = (1,

#---
#= kernel
#  error: 2:5: error: this string is never closed
x = "text

#---
#= kernel p=*f32 size=i32
#  error: 3:15: error: no argument, dimension, stride or constant is named 'sise'; did you mean 'size'?
@triton.jit
def kernel(p, sise):
    pass

#---
#= kernel
#  error: error: 'kernel' is not a kernel
def kernel():
    pass

#---
#= kernel
#  error: 3:22: error: 'helper' comes from the module 'nowhere'
#  error: 7:5: note: needed here
from nowhere import  helper

@triton.jit
def kernel():
    helper()

#---
#= kernel
#  error: 5:5: error: whether 'SIZE' is this or the one on line
if on_this_host():
    SIZE = 1
else:
    SIZE = 2

@triton.jit
def kernel():
    tl.arange(0, SIZE)

@triton.jit
def unsupported(x, ATOMIC: tl.constexpr):
    rows = tl.make_tensor_descriptor(x, [8, 8], [8, 1], [8, 8])
    if ATOMIC:
        rows.atomic_add([0, 0], rows.load([0, 0]))
    rows.store([0, 0], rows.load([0, 0]).to(tl.float8e4b15))

#= unsupported x=*f32:16 ATOMIC=1
#  error: a tensor descriptor's atomic_add is not supported
#= unsupported x=*f32:16 ATOMIC=0
#  error: tl.float8e4b15 is not supported
