// The families of instructions; forms.h explains the notation.
#include "forms.h"

#define ROUND "<rn|rz|rm|rp>"
#define WHOLE "<rni|rzi|rmi|rpi>"
#define COMPARE "<eq|ne|lt|le|gt|ge|equ|neu|ltu|leu|gtu|geu|num|nan>"
// The payload of an f64 NaN is not simulated.
#define ANY_NAN " testp.notanumber.f64 %p1, %L; @%p1 mov.b64 %L, 1;"
#define ANY_NAN_32 " testp.notanumber.f32 %p1, %R; @%p1 mov.b32 %R, 1;"
// Folds a register into the result, for instructions that have many.
#define MIX(r) " cvt.u64.u32 %d1, %r" #r "; mad.lo.u64 %L, %L, 0x9e3779b97f4a7c15, %d1;"
#define MIX_2 MIX(20) MIX(21)
#define MIX_4 MIX_2 MIX(22) MIX(23)
#define MIX_8 MIX_4 MIX(24) MIX(25) MIX(26) MIX(27)
#define D_2 "{%r20,%r21}"
#define D_4 "{%r20,%r21,%r22,%r23}"
#define D_8 "{%r20,%r21,%r22,%r23,%r24,%r25,%r26,%r27}"
#define A_2 "{%r10,%r11}"
#define A_4 "{%r10,%r11,%r12,%r13}"

// Matrix elements have so few bits that every sum is exact. Each pair is a mask of random bits and the bits then set.
#define F16 "0x87008700, 0x38003800"
#define BF16 "0x80e080e0, 0x3f003f00"
#define TF32 "0x80e01fff, 0x3f000000"
#define E4M3 "0x8c8c8c8c, 0x30303030"
#define E5M2 "0x86868686, 0x38383838"
#define F32 "0x80e00000, 0x3f000000"
#define BYTES "0xffffffff, 0"
#define DRAW(r, kind) \
  " mad.lo.u32 %r9, %r9, 0x2c9277b5, 12345; shf.l.wrap.b32 %r9, %r9, %r9, 13; lop3.b32 %r" #r ", %r9, " kind ", 0xea;"
#define DRAW_A(kind) DRAW(10, kind) DRAW(11, kind) DRAW(12, kind) DRAW(13, kind)
#define DRAW_D(kind) \
  DRAW(20, kind)     \
  DRAW(21, kind) DRAW(22, kind) DRAW(23, kind) DRAW(24, kind) DRAW(25, kind) DRAW(26, kind) DRAW(27, kind)
#define OPERANDS(a, b, d) DRAW_A(a) DRAW(14, b) DRAW(15, b) DRAW_D(d)
#define MMA " mma.sync.aligned."
#define FILL(kind)                                                 \
  " bar.sync 0; mov.u32 %r1, %slot; fill:" DRAW(                   \
      2, kind) " st.shared.u32 [%r1], %r2; add.u32 %r1, %r1, 512;" \
               " sub.u32 %r2, %r1, %slot; setp.lt.u32 %p1, %r2, 16384; @%p1 bra fill; fence.proxy.async; bar.sync 0;"
// Descriptors for A and B, with leading and stride offsets that differ from each other and from any default.
#define DESCRIBE(mode, start)                                                                     \
  " shr.u32 %r1, %smem, 4; add.u32 %r1, %r1, " start "; cvt.u64.u32 %d2, %r1; mov.b64 %d4, " mode \
  "; shl.b64 %d4, %d4, 62;"                                                                       \
  " or.b64 %d2, %d2, %d4; add.u64 %d3, %d2, 0x8000400040; add.u64 %d2, %d2, 0x4000800000;"
#define WGMMA(text)                                               \
  " wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned." text \
  "; wgmma.commit_group.sync.aligned; wgmma.wait_group.sync.aligned 0;"
#define ROW_ADDRESS " mul.lo.u32 %r1, %t, 37; and.b32 %r1, %r1, 127; mad.lo.u32 %r1, %r1, 16, %smem;"
#define ON_GLOBAL(type, a, result, text) \
  "st.global." type " [%mine], " a "; " text " ld.global." type " " result ", [%mine];"
#define ON_SHARED(a, text) "st.shared.b32 [%slot], " a "; " text " ld.shared.b32 %R, [%slot];"

const Family families[] = {
    {"arithmetic_16", "<add|sub|mul.lo|mul.hi|min|max>.<u16|s16> %H, %sa, %sb;"},
    {"arithmetic_32", "<add|sub|mul.lo|mul.hi|min|max|mul24.lo|mul24.hi>.<u32|s32> %R, %ia, %ib;"},
    {"arithmetic_64", "<add|sub|mul.lo|mul.hi|min|max>.<u64|s64> %L, %la, %lb;"},
    {"division_16", "setp.ne.u16 %p1, %sb, 0; @%p1 <div|rem>.<u16|s16> %H, %sa, %sb;"},
    {"division_32", "<div|rem>.<u32|s32> %R, %ia, %ib;"},
    {"division_64", "setp.ne.u64 %p1, %lb, 0; @%p1 <div|rem>.<u64|s64> %L, %la, %lb;"},
    {"multiply_add", "<mad.lo|mad.hi|sad|mad24.lo|mad24.hi>.<u32|s32> %R, %ia, %ib, %ic;"},
    {"multiply_add_64", "<mad.lo|mad.hi|sad>.<u64|s64> %L, %la, %lb, %lc;"},
    {"widening", "mad.wide.<u|s>16 %R, %sa, %sb, %ic; mad.wide.<=u|s>32 %L, %ia, %ib, %lc;"},
    {"unary", "<abs.s|neg.s|not.b|cnot.b>16 %H, %sa; <=abs.s|neg.s|not.b|cnot.b>32 %R, %ib; "
              "<=abs.s|neg.s|not.b|cnot.b>64 %L, %lc;"},
    {"saturating", "<add.sat.s32|sub.sat.s32|min.relu.s32|max.relu.s32> %R, %ia, %ib;"},
    {"packed_integers", "<add.u|add.s|min.u|min.s|max.u|max.s|min.relu.s|max.relu.s>16x2 %R, %ia, %ib;"},
    {"dot_products", "<dp4a|dp2a.lo|dp2a.hi>.<u32|s32>.<u32|s32> %R, %ia, %ib, %ic;"},
    {"carries_32", "<add|sub>.cc.u32 %r1, %ia, %ib; <=addc|subc>.cc.u32 %r2, %ib, %ic; <=addc|subc>.u32 %R, 0, 0; "
                   "mov.b64 %L, {%r1, %r2};"},
    {"carries_64", "<add|sub>.cc.u64 %d1, %la, %lb; <=addc|subc>.u64 %L, %d1, %lc;"},
    {"carried_products", "mad.lo.cc.<u32|s32> %r1, %ia, %ib, %ic; madc.hi.cc.<=u32|s32> %r2, %ia, %ib, %ic; addc.u32 "
                         "%R, 0, 0; mov.b64 %L, {%r1, %r2};"},
    {"logic", "<and|or|xor>.b32 %R, %ia, %ib; <=and|or|xor>.b64 %L, %la, %lc; <=and|or|xor>.pred %P, %qa, %qb;"},
    {"lookup_logic", "lop3.b32 %R, %ia, %ib, %ic, <0x1b|0xca|0x96|0xe8>;"},
    {"shifts",
     "<shl.b|shr.u|shr.s>16 %H, %sa, %na; <=shl.b|shr.u|shr.s>32 %R, %ia, %nb; <=shl.b|shr.u|shr.s>64 %L, %la, %nc;"},
    {"funnel_shifts", "shf.<l|r>.<clamp|wrap>.b32 %R, %ia, %ib, %na;"},
    {"permutes", "prmt.b32<|.f4e|.b4e|.rc8|.ecl|.ecr|.rc16> %R, %ia, %ib, %ic;"},
    {"bit_counts", "<popc.b|clz.b|bfind.u|bfind.s|bfind.shiftamt.u|bfind.shiftamt.s><32|64> %R, <=%ia|%la>;"},
    {"bit_reversal", "brev.b32 %R, %ia; brev.b64 %L, %lb;"},
    {"bit_fields", "bfe.<u|s><32|64> <=%R, %ia|%L, %la>, %na, %nb;"},
    {"bit_insertion", "bfi.b<32|64> <=%R, %ia, %ib|%L, %la, %lb>, %na, %nb;"},
    {"bit_masks", "bmsk.<clamp|wrap>.b32 %R, %na, %nb;"},
    {"extension", "szext.<clamp|wrap>.<u32|s32> %R, %ia, %na;"},
    {"nth_bit", "and.b32 %r1, %na, 31; and.b32 %r2, %nb, 15; sub.s32 %r2, %r2, 7; fns.b32 %R, %ia, %r1, %r2;"},
    {"packing", "mov.b32 %R, {%sa, %sb}; mov.b64 {%h1, %h2, %H, %h3}, %la; mov.b64 %L, {%h3, %h1, %sc, %h2};"},
    {"integer_comparisons", "setp.<eq|ne|lt|le|gt|ge>.<u|s><16|32|64> %P, <=%sa, %sb|%ia, %ib|%la, %lb>;"},
    {"combined_comparisons", "setp.lt.<and|or|xor>.s32 %P|%p1, %ia, %ib, !%qa; selp.b64 %L, %la, %lb, %p1;"},
    {"float_comparisons",
     "setp." COMPARE "<.f32|.ftz.f32|.f64|.f16|.bf16> %P, <=%fa, %fb|%fa, %fb|%ga, %gb|%ua, %ub|%va, %vb>;"},
    {"packed_comparisons",
     "setp.<lt|equ>.<f16x2|ftz.f16x2|bf16x2> %P|%p1, <=%xa, %xb|%xa, %xb|%ya, %yb>; selp.u32 %R, 1, 0, %p1;"},
    {"set", "set.<lt|neu>.<u32.f32|f32.f32|f16x2.f16x2|u32.f16x2|bf16x2.bf16x2> %R, <=%fa, %fb|%fa, %fb|%xa, %xb|%xa, "
            "%xb|%ya, %yb>;"},
    {"select_by_sign", "slct.<b32.s32|b32.f32|ftz.b32.f32> %R, %ia, %ib, <=%ic|%fc|%fc>;"},
    {"classes", "testp.<finite|infinite|number|notanumber|normal|subnormal>.<f32|f64> %P, <=%fa|%ga>;"},

    {"f32_arithmetic", "<add|sub|mul>." ROUND "<|.ftz|.sat>.f32 %R, %fa, %fb;"},
    {"f32_fused", "fma." ROUND "<|.ftz|.sat>.f32 %R, %fa, %fb, %fc;"},
    {"f32_division", "div." ROUND "<|.ftz>.f32 %R, %fa, %fb;"},
    {"f32_roots", "<rcp|sqrt>." ROUND "<|.ftz>.f32 %R, %fa;"},
    {"f32_extremes", "<min|max><|.ftz|.NaN|.xorsign.abs|.NaN.xorsign.abs>.f32 %R, %fa, %fb;"},
    {"f32_signs", "<abs|neg><|.ftz>.f32 %R, %fa;"},
    {"copy_sign", "copysign.f32 %R, %fa, %fb; copysign.f64 %L, %ga, %gb;"},
    {"f64_arithmetic", "<add|sub|mul|div>." ROUND ".f64 %L, %ga, %gb;" ANY_NAN},
    {"f64_others", "<fma.rn|fma.rm|min|max|rcp.rn|sqrt.rn|sqrt.rp|abs|neg>.f64 %L, %ga<=, %gb, %gc|, %gb, %gc|, %gb|, "
                   "%gb|||||>;" ANY_NAN},
    {"f16_arithmetic", "<add|sub|mul><|.ftz|.sat>.<f16|f16x2> <=%H, %ua, %ub|%R, %xa, %xb>;"},
    {"f16_fused", "fma.rn<|.ftz|.sat|.relu>.<f16|f16x2> <=%H, %ua, %ub, %uc|%R, %xa, %xb, %xc>;"},
    {"bf16_arithmetic", "<add|sub|mul>.<bf16|bf16x2> <=%H, %va, %vb|%R, %ya, %yb>;"},
    {"bf16_fused", "fma.rn<|.relu>.<bf16|bf16x2> <=%H, %va, %vb, %vc|%R, %ya, %yb, %yc>;"},
    {"half_extremes", "<min|max><|.NaN|.xorsign.abs>.<f16x2|bf16x2|bf16> <=%R, %xa, %xb|%R, %ya, %yb|%H, %va, %vb>;"},
    {"half_signs", "<abs|neg>.<f16x2|ftz.f16x2|bf16x2> %R, <=%xa|%xa|%ya>;"},

    {"integer_conversions", "cvt.<u8|s8|u16|s16|u32|s32|u64|s64>.<s8|u16|s16|u32|s32|s64> %L, %la;"},
    {"saturating_conversions", "cvt.sat.<u8|s8|u16|s16|u32|s32>.<u64|s64> %R, %la;"},
    {"saturating_packs", "cvt.pack.sat.<u8.s32.b32|s8.s32.b32|u16.s32|s16.s32> %R, %ia, %ib<=, %ic|, %ic||>;"},
    {"f32_to_integers", "cvt." WHOLE "<|.ftz>.<s8|u16|s32|u32|s64|u64>.f32 <=%H|%H|%R|%R|%L|%L>, %fa;"},
    {"f64_to_integers", "cvt.<rni|rzi>.<s16|u16|s32|u32|s64|u64>.f64 <=%H|%H|%R|%R|%L|%L>, %ga;"},
    {"halves_to_integers", "cvt.<rni|rzi>.<s16|s32|u32|s64>.f16 <=%H|%R|%R|%L>, %ua;"},
    {"integers_to_f32", "cvt." ROUND ".f32.<s16|s32|u32|s64|u64> %R, <=%sa|%ia|%ia|%la|%la>;"},
    {"integers_to_f64", "cvt." ROUND ".f64.<s32|s64|u64> %L, <=%ia|%la|%la>;"},
    {"integers_to_halves", "cvt.<rn|rz>.<f16|bf16>.<s16|s32|u64> %H, <=%sa|%ia|%la>;"},
    {"whole_f32", "cvt." WHOLE "<|.ftz>.f32.f32 %R, %fa;"},
    {"whole_others", "cvt." WHOLE ".<f16.f16|bf16.bf16|f64.f64> <=%H, %ua|%H, %va|%L, %ga>;" ANY_NAN},
    {"f32_clamps", "cvt.<sat|ftz.sat>.f32.f32 %R, %fa;"},
    {"f32_to_halves", "cvt." ROUND ".<f16|bf16>.f32 %H, %fa;"},
    {"f32_to_half_pairs", "cvt.<rn|rz><|.relu|.satfinite|.relu.satfinite>.<f16x2|bf16x2>.f32 %R, %fa, %fb;"},
    {"f64_to_f32", "cvt." ROUND ".f32.f64 %R, %ga;" ANY_NAN_32},
    {"f64_to_halves", "testp.number.f64 %p1, %ga; @%p1 cvt.<rn|rz>.<f16|bf16>.f64 %H, %ga;"},
    {"halves_to_f32", "cvt.f32.<f16|bf16> %R, <=%ua|%va>;"},
    {"floats_to_f64", "cvt.f64.<f16|bf16|f32> %L, <=%ua|%va|%fa>;" ANY_NAN},
    {"between_halves", "cvt.rn.<f16.bf16|bf16.f16> %H, <=%va|%ua>;"},
    {"to_tf32", "testp.number.f32 %p1, %fa; @%p1 cvt.<rna|rna.satfinite|rn|rz|rn.relu>.tf32.f32 %R, %fa;"},
    {"to_fp8", "cvt.rn.satfinite<|.relu>.<e4m3x2|e5m2x2>.<f32|f16x2> %H, <=%fa, %fb|%xa>;"},
    {"from_fp8", "cvt.rn<|.relu>.f16x2.<e4m3x2|e5m2x2> %R, %sa;"},

    {"shuffles", "shfl.sync.<up|down|bfly|idx>.b32 %R|%P, %ia, %na, <0|31|0x1807|0x101f|0x1800>, -1;"},
    {"votes", "setp.gt.u32 %p1, %na, 0; vote.sync.<all|any|uni>.pred %P, %p1, -1; vote.sync.ballot.b32 %R, !%qa, -1;"},
    {"matches", "match.any.sync.<b32|b64> %R, <=%na|%la>, -1; match.all.sync.b32 %r1|%P, <%na|%warp>, -1;" MIX(1)},
    {"warp_reductions",
     "and.b32 %r1, %lane, 24; shl.b32 %r1, 255, %r1; "
     "redux.sync.<add.s32|min.s32|max.s32|min.u32|max.u32|and.b32|or.b32|xor.b32> %R, %ia, <-1|%r1>;"},
    {"block_reductions",
     "bar.red.popc.u32 %R, 0, %qa; setp.ne.u32 %p1, %ia, 1; bar.red.<and|or>.pred %P, 1, 128, <%p1|!%p1>;"},
    {"lane_masks", "mov.u32 %R, %lanemask_<eq|lt|le|gt|ge>;"},
    {"atomics",
     ON_GLOBAL("b32", "%ia", "%R",
               "atom.global.<add.u32|min.s32|max.u32|inc.u32|dec.u32|and.b32|xor.b32|exch.b32> %r1, [%mine], %ib;")
         MIX(1)},
    {"atomics_64",
     ON_GLOBAL("b64", "%la", "%L", "atom.global.<add.u64|min.s64|max.u64|cas.b64> %d1, [%mine], %lb<=|||, %lc>;")},
    {"float_atomics", ON_GLOBAL("b32", "<%fa|%xa|%ya>", "%R",
                                "red.global.add.<=f32|noftz.f16x2|noftz.bf16x2> [%mine], <=%fb|%xb|%yb>;")},
    {"shared_float_atomics", ON_SHARED("%fa", "red.shared.add.f32 [%slot], %fb;")},
    {"extending_loads", "st.global.b64 [%mine], %la; ld.global.<s8|u8|s16|u16|s32|u32> %L, [%mine+4];"},

    {"ldmatrix",
     FILL(BYTES) ROW_ADDRESS DRAW_D(BYTES) " ldmatrix.sync.aligned.m8n8<|.trans>.<x1|x2|x4>.shared.b16 <={%r20}|" D_2
                                           "|" D_4 ">, [%r1];" MIX_4},
    {"stmatrix",
     FILL(BYTES) ROW_ADDRESS DRAW_D(
         BYTES) " stmatrix.sync.aligned.m8n8<|.trans>.<x1|x2|x4>.shared.b16 [%r1], <={%r20}|" D_2 "|" D_4 ">;"
                " bar.sync 0; mad.lo.u32 %r1, %t, 16, %smem; ld.shared.v4.b32 " D_4 ", [%r1];" MIX_4},
    {"movmatrix", "movmatrix.sync.aligned.m8n8.trans.b16 %R, %ia;"},
    {"mma_f16", OPERANDS(F16, F16, F32) MMA "m16n8<k8|k16>.row.col.f32.f16.f16.f32 " D_4 ", <=" A_2 ", {%r14}|" A_4
                                            ", {%r14,%r15}>, " D_4 ";" MIX_4},
    {"mma_f16_sums",
     OPERANDS(F16, F16, F16) MMA "m16n8k16.row.col.f16.f16.f16.f16 " D_2 ", " A_4 ", {%r14,%r15}, " D_2 ";" MIX_2},
    {"mma_bf16", OPERANDS(BF16, BF16, F32) MMA "m16n8<k8|k16>.row.col.f32.bf16.bf16.f32 " D_4 ", <=" A_2 ", {%r14}|" A_4
                                               ", {%r14,%r15}>, " D_4 ";" MIX_4},
    {"mma_tf32", OPERANDS(TF32, TF32, F32) MMA "m16n8<k4|k8>.row.col.f32.tf32.tf32.f32 " D_4 ", <=" A_2 ", {%r14}|" A_4
                                               ", {%r14,%r15}>, " D_4 ";" MIX_4},
    {"mma_fp8",
     OPERANDS(E4M3, E5M2, F32) MMA "m16n8k32.row.col.f32.e4m3.e5m2.f32 " D_4 ", " A_4 ", {%r14,%r15}, " D_4 ";" MIX_4},
    {"mma_bytes", OPERANDS(BYTES, BYTES, BYTES) MMA "m16n8<k16|k32>.row.col.s32.<=s8.u8|u8.s8>.s32 " D_4 ", <=" A_2
                                                    ", {%r14}|" A_4 ", {%r14,%r15}>, " D_4 ";" MIX_4},
    {"wgmma_layouts", FILL(F16) DRAW_D(F32) DESCRIBE("<0|1|2|3>", "0")
                          WGMMA("m64n16k16.f32.f16.f16 " D_8 ", %d2, %d3, 1, 1, 1, <0|1>, <0|1>") MIX_8},
    {"wgmma_offsets", FILL(BF16) DRAW_D(F32) DESCRIBE("<1|2>", "<2|8>")
                          WGMMA("m64n16k16.f32.bf16.bf16 " D_8 ", %d2, %d3, 1, 1, 1, 0, 0") MIX_8},
    {"wgmma_base_offset", FILL(BF16) DRAW_D(F32) DESCRIBE("1", "24") " add.u64 %d3, %d3, 0x6000000000000;" WGMMA(
                              "m64n16k16.f32.bf16.bf16 " D_8 ", %d2, %d3, 1, 1, 1, 0, 0") MIX_8},
    {"wgmma_registers", FILL(BF16) OPERANDS(BF16, BF16, F32) DESCRIBE("1", "0")
                            WGMMA("m64n16k16.f32.bf16.bf16 " D_8 ", " A_4
                                  ", %d3, <0|1>, <1|-1>, 1, <0|1>") " add.f32 %r20, %r20, 0f3F800000;" MIX_8},
    {"wgmma_f16_sums", FILL(F16) DRAW_D(F16) DESCRIBE("2", "0")
                           WGMMA("m64n32k16.f16.f16.f16 " D_8 ", %d2, %d3, 1, 1, 1, 0, <0|1>") MIX_8},
    {"wgmma_tf32", FILL(TF32) OPERANDS(TF32, TF32, F32) DESCRIBE("<0|1>", "0")
                       WGMMA("m64n16k8.f32.tf32.tf32 " D_8 ", <%d2|" A_4 ">, %d3, 1, 1, 1") MIX_8},
    {"wgmma_fp8", FILL(E4M3) OPERANDS(E5M2, E5M2, F32) DESCRIBE("<0|1|2|3>", "0")
                      WGMMA("m64n16k32.f32.<e4m3|e5m2>.e4m3 " D_8 ", <=%d2|" A_4 ">, %d3, 1, 1, 1") MIX_8},
    {"wgmma_bytes", FILL(BYTES) OPERANDS(BYTES, BYTES, BYTES) DESCRIBE("1", "0")
                        WGMMA("m64n16k32.s32.<s8.s8|u8.u8> " D_8 ", <%d2|" A_4 ">, %d3, 1") MIX_8},
};

const size_t family_count = sizeof families / sizeof families[0];
