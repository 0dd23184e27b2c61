{{/* Math functions for each type. names.h gives them the names that users call. */ -}}
{{define "begin type"}}{{if eq . "double"}}
#if !defined(KF_OPENCL) || defined(cl_khr_fp64)
{{else}}
#if 1
{{end}}{{end}}

{{if not (.Is "C")}}
// A null pointer of the type to compute in picks one overload, where the
// arguments alone would be ambiguous.
#if defined(KF_OPENCL) && !defined(cl_khr_fp64)
#define KF_WIDEST float
#else
#define KF_WIDEST double
#endif
{{range .WordTypes}}{{template "begin type" .}}
KF_OVERLOAD {{.}}* kf_number({{.}} x) { return 0; }
KF_OVERLOAD {{if eq . "float"}}float{{else}}KF_WIDEST{{end}}* kf_real({{.}} x) { return 0; }
#endif
{{end}}{{end}}
{{if .Is "CUDA"}}
KF_OVERLOAD int64_t* kf_number(long) { return 0; }
KF_OVERLOAD uint64_t* kf_number(unsigned long) { return 0; }
KF_OVERLOAD double* kf_real(long) { return 0; }
KF_OVERLOAD double* kf_real(unsigned long) { return 0; }
{{end}}

{{range $f := .Functions}}
{{range $type := .Types}}{{template "begin type" .}}
{{- $params := $f.List (print $type " @") ", "}}
KF_FUNCTION {{.}} kf_{{$f.Name}}_{{.}}({{$params}}) { return {{$f.Result $.Language .}}; }
{{- if not ($.Is "C")}}
KF_OVERLOAD {{.}} kf_{{$f.Name}}_as({{$params}}, {{.}}* tag) { return kf_{{$f.Name}}_{{.}}({{$f.List "@" ", "}}); }
{{- end}}
#endif
{{- end}}
{{if $.Is "CUDA"}}
template <{{.List "class T@" ", "}}> KF_FUNCTION auto kf_{{.Name}}({{.List "T@ @" ", "}}) {
  return kf_{{.Name}}_as({{.List "@" ", "}}, {{if .Real}}kf_real{{else}}kf_number{{end}}(+{{.List "@" " + "}}));
}
{{end}}
{{end}}
