"""What LLVM's versions emit differently, and must not."""

@tc.thread
def kernel(x, table):
    if tc.thread_id() < 7:
        tl.store(x, 1)
    tc.barrier()
    tl.atomic_add(x + 1, tl.load(table + tc.thread_id()))

#= kernel x=*i64 table=i64[4000] warps=3 min_blocks=2
#  ptx: .version 8.1
#  ptx: .target sm_90a
#  ptx 0: , debug
#  ptx: .visible .entry kernel(
#  ptx: .reqntid 96
#  ptx: .minnctapersm 2
#  ptx 1: bar.sync
#  ptx: atom.acq_rel.gpu.global.add.u64
#  ptx: .b8 kernel_param_1[32000]
#  ptx 0: .local
#  ptx: "case.tl"
#  ptx 0: griddepcontrol
#= kernel x=*i64 table=i64[4] max_registers=40 target=sm_80 dependent=1
#  ptx: .target sm_80
#  ptx: .reqntid 128
#  ptx: .maxnreg 40
#  ptx 0: griddepcontrol
#= kernel x=*i64 table=i64[4] dependent=1
#  ptx 1: griddepcontrol.wait

@triton.jit
def arithmetic(x):
    pair = x + tl.arange(0, 1024)
    values = tl.load(pair)
    tl.store(pair, values * values + values)

#= arithmetic x=*f32:16
#  ptx 8: mul.rn.f32
#  ptx 0: fma
#= arithmetic x=*bf16:16
#  ptx: bf16x2
#= arithmetic x=*bf16:16 target=sm_80
#  ptx 0: mul.rn.bf16x2

@triton.jit
def through_math(x):
    tl.store(x, tl.math.fma(tl.load(x), tl.load(x + 1), tl.load(x + 2)))

#= through_math x=*f32
#  ptx 1: fma.rn.f32

@triton.jit
def by_feature(x, MISSPELT: tl.constexpr):
    if tc.supports("cluster" if MISSPELT else "wgmma"):
        tl.store(x, 1)
#= by_feature x=*i32 MISSPELT=0 target=sm_90a
#  ptx 1: st.global
#= by_feature x=*i32 MISSPELT=0 target=sm_90
#  ptx 0: st.global
#= by_feature x=*i32 MISSPELT=1
#  error: unknown feature 'cluster'; the features are fp8_conversion, fp8_mma, clusters

@triton.jit
def waits_late(x):
    tc.wait_for_predecessor()
    tl.store(x, 1)

@triton.jit
def waits_in_a_partition(x):
    tc.warp_specialize([tc.partition(waits_late, (x,))])

#= waits_in_a_partition x=*i32 dependent=1
#  ptx 1: griddepcontrol.wait
