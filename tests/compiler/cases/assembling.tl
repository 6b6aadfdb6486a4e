"""Kernels that LLVM or ptxas would refuse as they stand."""

@triton.jit
def halves(x, y, COUNT: tl.constexpr, VIA: tl.constexpr):
    offsets = tl.arange(0, COUNT)
    value = tl.load(x + offsets)
    other: tl.constexpr = tl.float16 if value.dtype == tl.bfloat16 else tl.bfloat16
    value += value
    if VIA == 0:
        value = value.to(other, bitcast=True)
    elif VIA == 1:
        value = value.to(tl.int16, bitcast=True).to(other, bitcast=True)
    else:
        tl.store(x + offsets, value)
        value = tl.load(x.to(tl.pointer_type(other)) + offsets)
    tl.store(y + offsets, (value * value).to(tl.float32))

#= halves x=*bf16:16 y=*f32:16 COUNT=128 VIA=0
#  ptx: st.global
#= halves x=*f16:16 y=*f32:16 COUNT=128 VIA=0
#  ptx: st.global
#= halves x=*bf16:16 y=*f32:16 COUNT=1024 VIA=0
#  ptx: st.global
#= halves x=*bf16:16 y=*f32:16 COUNT=128 VIA=1
#  ptx: st.global
#= halves x=*f16:16 y=*f32:16 COUNT=128 VIA=1
#  ptx: st.global
#= halves x=*bf16:16 y=*f32:16 COUNT=1024 VIA=1
#  ptx: st.global
#= halves x=*bf16:16 y=*f32:16 COUNT=128 VIA=2
#  ptx: st.global
#= halves x=*f16:16 y=*f32:16 COUNT=128 VIA=2
#  ptx: st.global
#= halves x=*bf16:16 y=*f32:16 COUNT=1024 VIA=2
#  ptx: st.global

@triton.jit
def größe(x):
    tl.device_print("x", tl.sum(tl.load(x + tl.arange(0, 128))))

#= größe x=*i32
#  ptx: .entry gr_c3_b6_c3_9fe(

@triton.jit
def _(x):
    tl.device_print("x", tl.sum(tl.load(x + tl.arange(0, 128))))

#= _ x=*i32
#  ptx: .entry __kernel(

@triton.jit
def WARP_SZ(x):
    tl.device_print("x", tl.sum(tl.load(x + tl.arange(0, 128))))

#= WARP_SZ x=*i32
#  ptx: .entry WARP_SZ_kernel(

@triton.jit
def inlined_at(x):
    tl.device_print("x", tl.sum(tl.load(x + tl.arange(0, 128))))

#= inlined_at x=*i32
#  ptx: .entry inlined_at_kernel(

@triton.jit
def vprintf(x):
    tl.device_print("x", tl.sum(tl.load(x + tl.arange(0, 128))))

#= vprintf x=*i32
#  ptx: .entry vprintf_kernel(

@triton.jit
def tilecast_shared(x):
    tl.device_print("x", tl.sum(tl.load(x + tl.arange(0, 128))))

#= tilecast_shared x=*i32
#  ptx: .entry tilecast_shared_kernel(
