{{/* All that precedes the users' text. These files are templates over a unit. */ -}}
{{if .Is "CUDA"}}{{template "cuda.h" .}}{{else if .Is "OpenCL"}}{{template "opencl.h" .}}{{else}}{{template "c.h" .}}{{end}}
{{template "limits.h" .}}
{{range .Aggregates}}
typedef struct { {{.Word}} kf_words[{{.Words}}]; } {{.Name}};
{{end}}
{{template "functions.h" .}}
{{if .Halves}}{{template "half.h" .}}{{end}}
{{if .Atomics}}{{template "atomics.h" .}}{{end}}
{{if .Checks}}{{template "checks.h" .}}{{end}}
{{range .Reducers}}
KF_FUNCTION {{.Type}} {{.Name}}_identity(void) { return {{.Identity}}; }
KF_FUNCTION {{.Type}} {{.Name}}({{.Type}} a, {{.Type}} b) { return {{.Combined}}; }
{{end}}
{{if .Threads}}{{template "gpu.h" .}}{{else}}{{template "processor.h" .}}{{end}}
{{template "names.h" .}}
