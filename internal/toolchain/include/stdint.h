// The types are those that libcu++ chooses, so that a program may include both.
#pragma once

#define __KF_INTEGERS(name, type) \
  typedef signed type name;       \
  typedef unsigned type u##name;  \
  namespace std {                 \
  using ::name;                   \
  using ::u##name;                \
  }
__KF_INTEGERS(int8_t, char)
__KF_INTEGERS(int16_t, short)
__KF_INTEGERS(int32_t, int)
__KF_INTEGERS(int64_t, long long)
__KF_INTEGERS(int_least8_t, char)
__KF_INTEGERS(int_least16_t, short)
__KF_INTEGERS(int_least32_t, int)
__KF_INTEGERS(int_least64_t, long long)
__KF_INTEGERS(int_fast8_t, char)
__KF_INTEGERS(int_fast16_t, short)
__KF_INTEGERS(int_fast32_t, int)
__KF_INTEGERS(int_fast64_t, long long)
__KF_INTEGERS(intptr_t, long long)
__KF_INTEGERS(intmax_t, long long)

#pragma nv_diagnostic push
#pragma nv_diag_suppress 47  // libcu++ spells the same values differently
#define INT8_MIN (-INT8_MAX - 1)
#define INT8_MAX 127
#define UINT8_MAX 255
#define INT8_C(n) n
#define UINT8_C(n) n
#define INT16_MIN (-INT16_MAX - 1)
#define INT16_MAX 32767
#define UINT16_MAX 65535
#define INT16_C(n) n
#define UINT16_C(n) n
#define INT32_MIN (-INT32_MAX - 1)
#define INT32_MAX 2147483647
#define UINT32_MAX 4294967295U
#define INT32_C(n) n
#define UINT32_C(n) n##U
#define INT64_MIN (-INT64_MAX - 1)
#define INT64_MAX 9223372036854775807LL
#define UINT64_MAX 18446744073709551615ULL
#define INT64_C(n) n##LL
#define UINT64_C(n) n##ULL
#define INTPTR_MIN INT64_MIN
#define INTPTR_MAX INT64_MAX
#define UINTPTR_MAX UINT64_MAX
#define INTMAX_MIN INT64_MIN
#define INTMAX_MAX INT64_MAX
#define UINTMAX_MAX UINT64_MAX
#define PTRDIFF_MIN INT64_MIN
#define PTRDIFF_MAX INT64_MAX
#define SIZE_MAX UINT64_MAX
#pragma nv_diagnostic pop
