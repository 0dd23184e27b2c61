{{if .Is "CUDA"}}
KF_FUNCTION float kf_from_half(uint16_t h) {
  float x;
  asm("cvt.f32.f16 %0, %1;" : "=f"(x) : "h"(h));
  return x;
}

KF_FUNCTION uint16_t kf_to_half(float x) {
  uint16_t h;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(h) : "f"(x));
  return h;
}
{{else}}
typedef union { float value; uint32_t bits; } kf_float_bits;

KF_FUNCTION float kf_from_half(uint16_t h) {
  const uint32_t size = h & 0x7fff;
  kf_float_bits x = {(float)(int32_t)size * 0x1p-24f};
  if (size >= 0x400) x.bits = (size << 13) + (size >= 0x7c00 ? 0x70000000 : 0x38000000);
  x.bits |= (uint32_t)(h & 0x8000) << 16;
  return x.value;
}

// Rounds to nearest, ties to even. Floats near 0.5 are as far apart as
// subnormal halves, so adding 0.5 rounds those.
KF_FUNCTION uint16_t kf_to_half(float value) {
  kf_float_bits x = {value};
  const uint32_t sign = x.bits >> 16 & 0x8000, size = x.bits & 0x7fffffff;
  x.bits = size;
  x.value += 0.5f;
  uint32_t h = (size - 0x38000000 + 0xfff + (size >> 13 & 1)) >> 13;
  if (size < 0x38800000) h = x.bits - 0x3f000000;
  if (size >= 0x47800000) h = size > 0x7f800000 ? 0x7e00 : 0x7c00;
  return sign | h;
}
{{end}}

// What a half* points to. As a struct, it cannot be taken for a number.
typedef struct { uint16_t bits; } kf_half;

KF_FUNCTION float kf_half_set(KF_GLOBAL kf_half* p, float x) { return kf_from_half(p->bits = kf_to_half(x)); }
KF_FUNCTION float kf_half_add(KF_GLOBAL kf_half* p, float x) { return kf_half_set(p, kf_from_half(p->bits) + x); }
KF_FUNCTION float kf_half_subtract(KF_GLOBAL kf_half* p, float x) { return kf_half_set(p, kf_from_half(p->bits) - x); }
KF_FUNCTION float kf_half_multiply(KF_GLOBAL kf_half* p, float x) { return kf_half_set(p, kf_from_half(p->bits) * x); }
KF_FUNCTION float kf_half_divide(KF_GLOBAL kf_half* p, float x) { return kf_half_set(p, kf_from_half(p->bits) / x); }
