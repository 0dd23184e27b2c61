#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
{{if .Uses "printf"}}
#include <stdio.h>
// Go does not flush the C library's buffers when it exits.
#undef printf
#define printf(...) ({ const int kf_count = printf(__VA_ARGS__); fflush(stdout); kf_count; })
{{end}}

// C would only warn of these, and then compute nonsense.
#pragma GCC diagnostic error "-Wimplicit-function-declaration"
#pragma GCC diagnostic error "-Wincompatible-pointer-types"
#pragma GCC diagnostic error "-Wint-conversion"
#ifndef __clang__
#pragma GCC diagnostic error "-Wdiscarded-qualifiers"
#endif

// Hidden, a prelude's functions cannot be replaced at load time, so they inline.
#pragma GCC visibility push(hidden)
#define KF_KERNEL __attribute__((visibility("default"))) void
#define KF_PARTS static __attribute__((noinline, flatten))
#define KF_FUNCTION static __inline__ __attribute__((always_inline))
#define KF_GLOBAL
#define KF_CAST(type, pointer) ((type)(pointer))
#define KF_ZERO {0}
#define KF_ASSERT _Static_assert

// These choose among the functions f_<type> by the type of x.
#define KF_REAL(f, x) _Generic(x, float: f##_float, default: f##_double)
#define KF_NUMBER(f, x) \
  _Generic(x, int: f##_int32_t, unsigned: f##_uint32_t, long: f##_int64_t, unsigned long: f##_uint64_t, \
           long long: f##_int64_t, unsigned long long: f##_uint64_t, float: f##_float, default: f##_double)
