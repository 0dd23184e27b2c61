// The compiler itself declares the functions.
#pragma once

#pragma nv_diagnostic push
#pragma nv_diag_suppress 47  // libcu++ spells the same values differently
#define INFINITY __builtin_bit_cast(float, 0x7f800000)
#define NAN __builtin_bit_cast(float, 0x7fc00000)
#define HUGE_VALF INFINITY
#define HUGE_VAL ((double)INFINITY)
#define M_E 2.718281828459045
#define M_LOG2E 1.4426950408889634
#define M_LOG10E 0.4342944819032518
#define M_LN2 0.6931471805599453
#define M_LN10 2.302585092994046
#define M_PI 3.141592653589793
#define M_PI_2 1.5707963267948966
#define M_PI_4 0.7853981633974483
#define M_1_PI 0.3183098861837907
#define M_2_PI 0.6366197723675814
#define M_2_SQRTPI 1.1283791670955126
#define M_SQRT2 1.4142135623730951
#define M_SQRT1_2 0.7071067811865476
#pragma nv_diagnostic pop

#define __KF_BOTH(name) using ::name; using ::name##f;
namespace std {
using ::abs; using ::isfinite; using ::isinf; using ::isnan; using ::signbit;
__KF_BOTH(acos) __KF_BOTH(acosh) __KF_BOTH(asin) __KF_BOTH(asinh) __KF_BOTH(atan) __KF_BOTH(atan2)
__KF_BOTH(atanh) __KF_BOTH(cbrt) __KF_BOTH(ceil) __KF_BOTH(copysign) __KF_BOTH(cos) __KF_BOTH(cosh)
__KF_BOTH(erf) __KF_BOTH(erfc) __KF_BOTH(exp) __KF_BOTH(exp2) __KF_BOTH(expm1) __KF_BOTH(fabs)
__KF_BOTH(fdim) __KF_BOTH(floor) __KF_BOTH(fma) __KF_BOTH(fmax) __KF_BOTH(fmin) __KF_BOTH(fmod)
__KF_BOTH(frexp) __KF_BOTH(hypot) __KF_BOTH(ilogb) __KF_BOTH(ldexp) __KF_BOTH(lgamma)
__KF_BOTH(llrint) __KF_BOTH(llround) __KF_BOTH(log) __KF_BOTH(log10) __KF_BOTH(log1p)
__KF_BOTH(log2) __KF_BOTH(logb) __KF_BOTH(lrint) __KF_BOTH(lround) __KF_BOTH(modf) __KF_BOTH(nan)
__KF_BOTH(nearbyint) __KF_BOTH(nextafter) __KF_BOTH(pow) __KF_BOTH(remainder) __KF_BOTH(remquo)
__KF_BOTH(rint) __KF_BOTH(round) __KF_BOTH(scalbln) __KF_BOTH(scalbn) __KF_BOTH(sin) __KF_BOTH(sinh)
__KF_BOTH(sqrt) __KF_BOTH(tan) __KF_BOTH(tanh) __KF_BOTH(tgamma) __KF_BOTH(trunc)
}
