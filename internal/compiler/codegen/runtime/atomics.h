{{/* Atomics return the old value. What a dialect lacks is a loop around kf_swap. */ -}}
{{if .Is "CUDA"}}
#define kf_swap32 atomicCAS
#define kf_swap64 atomicCAS
{{else if .Is "OpenCL"}}
#ifdef cl_khr_int64_base_atomics
#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable
#endif
#define kf_swap32 atomic_cmpxchg
#define kf_swap64 atom_cmpxchg
{{else}}
#define kf_swap32 __sync_val_compare_and_swap
#define kf_swap64 __sync_val_compare_and_swap
{{end}}

{{range $op := .Atomics}}{{range $type := $.WordTypes}}
{{- $bits := 64}}{{if eq . "int32_t" "uint32_t" "float"}}{{$bits = 32}}{{end}}
{{- $whole := not (eq . "float" "double")}}
{{- template "begin type" .}}
#if {{$bits}} == 32 || !defined(KF_OPENCL) || defined(cl_khr_int64_base_atomics)
KF_FUNCTION {{.}} kf_atomic_{{$op}}_{{.}}(KF_GLOBAL {{.}}* p, {{.}} value) {
{{- if and ($.Is "CUDA") (eq $op "add") (eq . "int64_t")}}
  return atomicAdd((uint64_t*)p, (uint64_t)value);
{{- else if and ($.Is "CUDA") (eq $op "add")}}
  return atomicAdd(p, value);
{{- else if and ($.Is "CUDA") $whole}}
  return {{if eq $op "min"}}atomicMin{{else}}atomicMax{{end}}(p, value);
{{- else if and ($.Is "OpenCL") $whole (eq $bits 32)}}
  return atomic_{{$op}}(p, value);
{{- else if and $whole (eq $op "add")}}
  return {{if $.Is "C"}}__sync_fetch_and_add{{else}}atom_add{{end}}(p, value);
{{- else}}
  union { uint{{$bits}}_t bits; {{.}} value; } old = {*(volatile KF_GLOBAL uint{{$bits}}_t*)p}, next;
  for (;;) {
    next.value = {{if eq $op "add"}}old.value + value{{else}}kf_{{$op}}_{{.}}(old.value, value){{end}};
    if (next.bits == old.bits) return old.value;
    const uint{{$bits}}_t seen = kf_swap{{$bits}}((KF_GLOBAL uint{{$bits}}_t*)p, old.bits, next.bits);
    if (seen == old.bits) return old.value;
    old.bits = seen;
  }
{{- end}}
}
{{- if not ($.Is "C")}}
KF_OVERLOAD {{.}} kf_atomic_{{$op}}({{.}}* p, {{.}} value) {
  return kf_atomic_{{$op}}_{{.}}(KF_CAST(KF_GLOBAL {{.}}*, p), value);
}
{{- end}}
{{- if $.Is "OpenCL"}}
KF_OVERLOAD {{.}} kf_atomic_{{$op}}(__global {{.}}* p, {{.}} value) { return kf_atomic_{{$op}}_{{.}}(p, value); }
{{- end}}
#endif
#endif
{{end}}{{end}}
