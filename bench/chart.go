package main

import (
	"bytes"
	_ "embed"
	"errors"
	"html/template"
	"os"
)

//go:embed chart.svg.tmpl
var chartTemplate string

// bar is one headline ratio. Y and Width are in pixels.
type bar struct {
	Work, Rival string
	Speed       float64
	Y, Width    int
}

func writeChart(path, device string, bars []bar) error {
	const (
		top, pitch = 44, 40
		// One pixel stands for the same ratio in every bar, but a bar that would
		// dwarf the rest is cut short at widest, and drawn with a break.
		unit, widest = 64, 352
	)
	if len(bars) == 0 {
		return errors.New("no headline row was timed, so there is no chart")
	}
	for i := range bars {
		bars[i].Y, bars[i].Width = top+i*pitch, min(int(unit*bars[i].Speed), widest)
	}
	var svg bytes.Buffer
	bottom := top + len(bars)*pitch
	err := template.Must(template.New("chart").Parse(chartTemplate)).Execute(&svg, struct {
		Device                       string
		Bars                         []bar
		Unit, Widest, Bottom, Height int
	}{device, bars, unit, widest, bottom, bottom + 24})
	if err != nil {
		return err
	}
	return os.WriteFile(path, svg.Bytes(), 0o644)
}
