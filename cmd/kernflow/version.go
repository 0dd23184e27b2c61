package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"
)

func init() { register("version", "Print the version.", &versionCmd{}) }

// release is set by the linker, with -X main.release=VERSION.
var release string

// version prefers the release to what the go command worked out from the checkout.
func version() string {
	built := ""
	if info, ok := debug.ReadBuildInfo(); ok {
		built = info.Main.Version
	}
	return cmp.Or(release, built, "(devel)")
}

type versionCmd struct{ reportFlags }

func (c *versionCmd) Run(_ context.Context, out *console) error {
	report := struct {
		Version  string `json:"version"`
		Go       string `json:"go"`
		Platform string `json:"platform"`
	}{version(), runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
	return out.report(c.reportFlags, report, func(w io.Writer) {
		fmt.Fprintln(w, "kernflow", report.Version, report.Go, report.Platform)
	})
}
