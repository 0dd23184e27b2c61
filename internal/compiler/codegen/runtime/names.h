{{/* The names that users see. They come last, as they hide the dialect's own. */ -}}
{{range .Functions}}
{{- $args := .List "@" ", "}}
#undef {{.Name}}
{{- if $.Is "CUDA"}}
#define {{.Name}}({{$args}}) kf_{{.Name}}({{$args}})
{{- else if $.Is "OpenCL"}}
#define {{.Name}}({{$args}}) kf_{{.Name}}_as({{$args}}, {{if .Real}}kf_real{{else}}kf_number{{end}}(0 ? {{.List "(@)" " + "}} : 0))
{{- else}}
#define {{.Name}}({{$args}}) ({ {{.List "__auto_type kf_@ = (@);" " "}} \
  {{if .Real}}KF_REAL{{else}}KF_NUMBER{{end}}(kf_{{.Name}}, +{{.List "kf_@" " + "}})({{.List "kf_@" ", "}}); })
{{- end}}
{{- if .Real}}
#undef {{.Name}}f
#define {{.Name}}f({{$args}}) kf_{{.Name}}_float({{$args}})
{{- end}}
{{end}}

{{range .Atomics}}
#undef atomic_{{.}}
{{- if $.Is "C"}}
#define atomic_{{.}}(p, value) KF_NUMBER(kf_atomic_{{.}}, +*(p))(p, value)
{{- else}}
#define atomic_{{.}}(p, value) kf_atomic_{{.}}(p, value)
{{- end}}
{{end}}

// In a body a half is a float. A typedef leaves the word free for a variable.
typedef float kf_name_half;
#undef half
#define half kf_name_half

{{if .Is "OpenCL"}}
#define ldexpf(x, e) ldexp((float)(x), e)
#define frexpf(x, e) frexp((float)(x), e)
#define modff(x, whole) modf((float)(x), whole)
#define lround(x) ((long)round(x))
#define lroundf(x) ((long)round((float)(x)))
#define lrint(x) ((long)rint(x))
#define lrintf(x) ((long)rint((float)(x)))
#define llround lround
#define llroundf lroundf
#define llrint lrint
#define llrintf lrintf

// These are ordinary words in C.
#undef kernel
#define kernel kf_name_kernel
#define global kf_name_global
#define local kf_name_local
#define constant kf_name_constant
#define private kf_name_private
#define generic kf_name_generic
#define pipe kf_name_pipe
{{else}}
typedef uint8_t uchar;
typedef uint16_t ushort;
typedef uint32_t uint;
typedef unsigned long ulong;
{{end}}

{{if .Is "CUDA"}}
// These are ordinary words in C.
#define new kf_name_new
#define delete kf_name_delete
#define this kf_name_this
#define class kf_name_class
#define try kf_name_try
#define catch kf_name_catch
#define throw kf_name_throw
#define friend kf_name_friend
#define virtual kf_name_virtual
#define export kf_name_export
#define public kf_name_public
#define private kf_name_private
#define protected kf_name_protected
#define restrict __restrict__
{{else}}
// In C, inline alone would leave a function without a definition.
#undef inline
#define inline
#define __device__
#define __host__
#define __forceinline__
{{end}}
