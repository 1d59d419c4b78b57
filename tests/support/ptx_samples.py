"""Hand-written PTX."""

SCALE = """// out[i] = in[i] * factor
.version 6.0
.target sm_50
.address_size 64
.file 1 "scale.cu"
.visible .entry scale(.param .u64 in, .param .b64 out, .param .b32 factor, .param .b32 unused)
{
  .reg .b32 %r<4>; .reg .b64 %rd<5>;
  ld.param.u64 %rd1, [in];
  ld.param.b64 %rd2, [out];
  ld.param.b32 %r1, [factor];
  mov.u32 %r2, %tid.x;
  mul.wide.u32 %rd3, %r2, 4;
  add.s64 %rd1, %rd1, %rd3;
  add.s64 %rd2, %rd3, %rd2;
  .loc 1 2 3
  ld.global.b32 %r3, [%rd1];
  mul.f32   %r3, %r3, %r1;
  st.global.b32 [%rd2], %r3;
  ret;
}
"""

# Every construct of the language, whether or not it makes sense.
WHOLE_LANGUAGE = """
.version 8.4
.target sm_90a, debug
.address_size 64
#line 3 "x"
.file 1 "dir" "a.cu", 1700000000, 120
.pragma "nounroll";
.extern .func (.param .b32 result) vprintf(.param .b64 a, .param .b64 b);
.func stop() .noreturn;
.alias halt, stop;
.global .attribute(.managed) .align 4 .u32 table[2][2] = {{1, 2}, /* one */ {3, 4}}; // ;
.global .u64 pointers[] = {generic(table)+4, 0xff(table)};
.global .texref texture;
.global .samplerref sampler = { addr_mode_0 = clamp_to_border, filter_mode = nearest };
.extern .shared .align 16 .b8 dynamic[];
.const .f32 halves[2] = {0f3F000000, -.5e0}, other;
.weak .func (.reg .f64 y) twice(.reg .f64 x) { add.f64 y, x, 0d3FF0000000000000; ret; }
.entry old { .param .u32 n; exit; }
.visible .entry all(.param .u64 .ptr .global .align 16 p, .param .align 8 .b8 pair[16])
.maxntid 256, 1, 1 .minnctapersm 2 .explicitcluster .pragma "x";
{
  .reg .pred p, q; .reg.v4.f32 V; .local .align 8 .b8 __local_depot0[8];
$L__BB0_1:
  .loc 1 5 3, function_name $L__info_string0+4, inlined_at 1 10 5
  @!p bra.uni $L__BB0_1;
  setp.lt.and.s32 p|q, %r1, -1, !q;
  ld.global.L1::evict_last.v2.f32 {%f1, _}, [table+-8];
  mov.u32 %r1, (.u64)(1 << 4) + ~3U * (WARP_SZ > 2 ? 0b11 : 017) % 5 / 1;
  mov.f32 V.x, table[%r1 + 1];
  tex.2d.v4.f32.f32 {a, b, c, d}|p, [texture, sampler, {x, y}];
  cp.async.bulk.tensor.2d.shared::cluster.global.mbarrier::complete_tx::bytes [s], [map, {x, y}], [bar];
  tcgen05.ld.sync.aligned.32x32b.x2.b32 {a, b}, [t + 0];
  { .param .b32 r; proto: .callprototype (.param .b32 _) _ (.param .b64 _);
    call.uni (r), %rd1, (param0), proto; call stop, (); }
  cases: .branchtargets $L__BB0_1, N<3>;
  brx.idx %r1, cases;
}
.section .debug_str { $L__info_string0: .b8 95, 0 // }
}
@@DWARF .byte 0x1
"""
