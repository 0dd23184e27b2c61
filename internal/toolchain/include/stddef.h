// The compiler itself declares size_t, NULL, printf, malloc, memcpy, assert and clock.
#pragma once

#if defined(__clang__) && !defined(offsetof)
#define offsetof __builtin_offsetof
#elif !defined(offsetof)
#define offsetof(type, member) ((size_t)__INTADDR__(&((type*)0)->member))
#endif

namespace std {
using ::abs;
using ::clock;
using ::free;
using ::malloc;
using ::memcpy;
using ::memset;
using ::printf;
using ::ptrdiff_t;
using ::size_t;
typedef decltype(nullptr) nullptr_t;
}
