package main

import (
	"context"
	"fmt"
	"io"
	"runtime"
	"runtime/debug"
)

func init() { register("version", "Print the version.", &versionCmd{}) }

type versionCmd struct{ reportFlags }

func (c *versionCmd) Run(_ context.Context, out *console) error {
	report := struct {
		Version  string `json:"version"`
		Go       string `json:"go"`
		Platform string `json:"platform"`
	}{"(devel)", runtime.Version(), runtime.GOOS + "/" + runtime.GOARCH}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		report.Version = info.Main.Version
	}
	return out.report(c.reportFlags, report, func(w io.Writer) {
		fmt.Fprintln(w, "kernflow", report.Version, report.Go, report.Platform)
	})
}
