// Follows the user's source and reports the types of kernels' parameters, as
// lines of text in the compiler's assembly. It adds no code to the binary.
// Every name is reserved, because the user's macros are in force.

#undef x

// ::__half finds one of these only if the program has none of its own.
namespace __kf_absent {
struct __half;
struct __half2;
struct __nv_bfloat16;
struct __nv_bfloat162;
struct __hip_bfloat16;
struct __hip_bfloat162;
struct double4_16a;
struct double4_32a;
}
using namespace __kf_absent;

#ifdef __CUDACC_RTC__
#pragma nv_diag_suppress 1215, 1444  // double4 and long4 are deprecated
#define __KF_REPORT(text) "// __kf_report " text ";"
#else
#define __KF_REPORT(text) ".pushsection .kernflow\n.ascii \"__kf_report " text ";\"\n.popsection"
#endif

// The values of op.Class, and of op.ParamKind.
enum { __kf_void, __kf_int, __kf_uint, __kf_float, __kf_bfloat, __kf_struct };
enum { __kf_scalar = 1, __kf_pointer };

template <class _T, class... _List> struct __kf_among { enum { __yes = 0 }; };
template <class _T, class... _List> struct __kf_among<_T, _T, _List...> { enum { __yes = 1 }; };
template <class _T, class _U, class... _List> struct __kf_among<_T, _U, _List...> : __kf_among<_T, _List...> {};

// The size of an incomplete type is 0.
template <class _T, class = decltype(sizeof(0))> struct __kf_sizeof { enum : long long { __size = 0 }; };
template <class _T> struct __kf_sizeof<_T, decltype(sizeof(_T))> { enum : long long { __size = sizeof(_T) }; };

template <class _T, bool = __is_enum(_T)> struct __kf_type : __kf_sizeof<_T> {
  enum {
    __class = __kf_among<_T, float, double>::__yes ? __kf_float
        : __kf_among<_T, char, wchar_t>::__yes ? (char(-1) < 0 ? __kf_int : __kf_uint)
        : __kf_among<_T, signed char, short, int, long, long long>::__yes ? __kf_int
        : __kf_among<_T, bool, unsigned char, unsigned short, unsigned, unsigned long, unsigned long long,
                     char16_t, char32_t>::__yes ? __kf_uint
        : __kf_among<_T, ::__half>::__yes ? __kf_float
        : __kf_among<_T, ::__nv_bfloat16, ::__hip_bfloat16>::__yes ? __kf_bfloat
        : __kf_struct
  };
};
template <class _T> struct __kf_type<_T, true> : __kf_type<__underlying_type(_T)> {};
template <class _T> struct __kf_type<_T*, false> : __kf_type<unsigned long long> {};
template <> struct __kf_type<void, false> { enum { __class = __kf_void, __size = 0 }; };

#define __KF_VECTORS(_T) ::_T##1, ::_T##2, ::_T##3, ::_T##4
template <class _T, bool = __is_class(_T)> struct __kf_is_vector { enum { __yes = 0 }; };
template <class _T> struct __kf_is_vector<_T, true>
    : __kf_among<_T, __KF_VECTORS(float), __KF_VECTORS(double), __KF_VECTORS(int), __KF_VECTORS(uint),
                 __KF_VECTORS(char), __KF_VECTORS(uchar), __KF_VECTORS(short), __KF_VECTORS(ushort),
                 __KF_VECTORS(long), __KF_VECTORS(ulong), __KF_VECTORS(longlong), __KF_VECTORS(ulonglong),
                 ::double4_16a, ::double4_32a, ::__half2, ::__nv_bfloat162, ::__hip_bfloat162> {};

template <class _T, bool = __kf_is_vector<_T>::__yes != 0 && __kf_sizeof<_T>::__size != 0>
struct __kf_component : __kf_type<void> {};
template <class _T> struct __kf_component<_T, true> : __kf_type<decltype(_T::x)> {};
template <class _T, decltype(sizeof(0)) _N> struct __kf_component<_T[_N], false> : __kf_type<_T> {};

template <class _T, int _Const = 0> struct __kf_target {
  typedef _T __type;
  enum { __kind = __kf_pointer, __readonly = _Const };
};
template <class _T> struct __kf_target<const _T> : __kf_target<_T, 1> {};
template <class _T> struct __kf_target<volatile _T> : __kf_target<_T> {};
template <class _T> struct __kf_target<const volatile _T> : __kf_target<_T, 1> {};

template <class _T> struct __kf_param {
  typedef _T __type;
  enum { __kind = __kf_scalar, __readonly = 0 };
};
template <class _T> struct __kf_param<_T*> : __kf_target<_T> {};
template <class _T> struct __kf_param<_T&> : __kf_target<_T> {};
template <class _T> struct __kf_param<_T* __restrict__> : __kf_target<_T> {};

// A line gives: kernel, position, kind, const, class, size, the component's class
// and size, and alignment. The list ends with a line of kind 0.
template <int _Kernel, int _At, class... _Params> struct __kf_list {
  static __device__ __attribute__((always_inline)) void __report() {
    asm volatile(__KF_REPORT("%0 %1 0 0 0 0 0 0 0") ::"n"(_Kernel), "n"(_At));
  }
};
template <int _Kernel, int _At, class _T, class... _Params> struct __kf_list<_Kernel, _At, _T, _Params...> {
  static __device__ __attribute__((always_inline)) void __report() {
    typedef __kf_param<_T> _P;
    typedef __kf_type<typename _P::__type> _Type;
    typedef __kf_component<typename _P::__type> _Component;
    asm volatile(__KF_REPORT("%0 %1 %2 %3 %4 %5 %6 %7 %8") ::"n"(_Kernel), "n"(_At), "n"(int(_P::__kind)),
                 "n"(int(_P::__readonly)), "n"(int(_Type::__class)), "n"(int(_Type::__size)),
                 "n"(int(_Component::__class)), "n"(int(_Component::__size)),
                 "n"(int(int(_P::__kind) == int(__kf_pointer) ? 8 : alignof(_T))));
    __kf_list<_Kernel, _At + 1, _Params...>::__report();
  }
};
template <int _Kernel, class... _Params>
__device__ __kf_list<_Kernel, 0, _Params...> __kf_params(void (*)(_Params...));

#define __KF_PROBE(_Kernel, ...)                                         \
  extern "C" __device__ __attribute__((used)) void __kf_probe##_Kernel() { \
    decltype(__kf_params<_Kernel>(&__VA_ARGS__))::__report();              \
  }
