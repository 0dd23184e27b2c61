package toolchain

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/kernflow/kernflow/internal/op"
)

// logFormats matches one line of each kind of compiler. It is built on first
// use, which a cache hit never makes.
var logFormats = sync.OnceValue(func() []*regexp.Regexp {
	const (
		severity = `(?:fatal |catastrophic |internal |command-line )?(?P<severity>error|warning|fatal)`
		place    = `(?P<file>.+?):(?P<line>\d+)(?::(?P<column>\d+))?`
		message  = `\s*: (?P<message>.*)$`
	)
	return []*regexp.Regexp{
		regexp.MustCompile(`^` + severity + `: ` + place + `(?: <Spelling=.*?>)?` + message),        // PoCL
		regexp.MustCompile(`^(?P<file>.+?)\((?P<line>\d+)\): ` + severity + `(?: #\S+)?` + message), // NVRTC
		regexp.MustCompile(`^` + place + `: ` + severity + message),                                 // gcc, clang
		regexp.MustCompile(`(?i)^(?:.+?[:;]? )?` + severity + message),                              // no place
	}
})

// ParseLog returns the errors and warnings in the output of NVRTC, hiprtc, gcc,
// clang or an OpenCL driver.
func ParseLog(log string) []op.Diagnostic {
	var diagnostics []op.Diagnostic
	for line := range strings.Lines(log) {
		// Quoted source is indented, and may hold anything.
		if hasAnyPrefix(line, " ", "\t") {
			continue
		}
		line = strings.TrimRight(line, "\r\n\x00")
		for _, format := range logFormats() {
			if match := format.FindStringSubmatch(line); match != nil {
				diagnostics = append(diagnostics, diagnosticOf(format, match))
				break
			}
		}
	}
	return diagnostics
}

func diagnosticOf(format *regexp.Regexp, match []string) op.Diagnostic {
	field := func(name string) string {
		if i := format.SubexpIndex(name); i >= 0 {
			return match[i]
		}
		return ""
	}
	d := op.Diagnostic{File: field("file"), Severity: "error", Message: field("message")}
	d.Line, _ = strconv.Atoi(field("line")) // An absent number gives 0.
	d.Column, _ = strconv.Atoi(field("column"))
	if strings.EqualFold(field("severity"), "warning") {
		d.Severity = "warning"
	}
	return d
}

func compileError(log string) *op.CompileError {
	return &op.CompileError{Log: log, Diagnostics: ParseLog(log)}
}

// Reject returns an *op.CompileError that is in no compiler's log. file may be empty.
func Reject(file, format string, args ...any) error {
	message := fmt.Sprintf(format, args...)
	diagnostic := op.Diagnostic{File: file, Severity: "error", Message: message}
	return &op.CompileError{Log: message, Diagnostics: []op.Diagnostic{diagnostic}}
}
