package main

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"time"
)

// row is one figure of kernflow's, and those that it is compared with.
type row struct {
	name   string
	unit   unit
	ours   contender
	rivals []contender
	// headline, if set, labels the row's first ratio in the chart.
	headline string
}

// unit says how a figure is shown.
type unit string

const (
	perRound    unit = "µs/round"
	perStep     unit = "µs/step"
	perRun      unit = "µs"
	bandwidth   unit = "GB/s" // of a figure in microseconds for each byte
	allocations unit = "allocs"
)

func (u unit) show(figure float64) string {
	if u == bandwidth {
		figure = 1e-3 / figure
	}
	digits := 0
	if figure > 0 {
		digits = max(0, 2-int(math.Floor(math.Log10(figure))))
	}
	return strconv.FormatFloat(figure, 'f', digits, 64)
}

// tally is what the rows so far have come to.
type tally struct {
	met, missed int
	failed      []string
	bars        []bar
}

func (s *suite) print(name, ours string, u unit, rival, theirs, ratio, target, verdict string) {
	line := fmt.Sprintf("%-26s %9s %-8s  %-27s %9s %8s %7s  %s", name, ours, u, rival, theirs, ratio, target, verdict)
	fmt.Fprintln(s.out, strings.TrimRight(line, " "))
}

func (s *suite) report(rows []row) error {
	fmt.Fprintf(s.out, "%s: %s, %s, %s\n\n", s.info.Spec, s.info.Name, s.info.Driver, s.info.Compiler)
	s.print("work", "kernflow", "", "against", "theirs", "speed", "target", "")
	var t tally
	start := time.Now()
	for _, r := range rows {
		if err := s.ctx.Err(); err != nil {
			return err
		}
		s.reportRow(r, &t)
	}
	fmt.Fprintf(s.out, "\n%d targets met, %d missed, in %.1f s\n", t.met, t.missed, time.Since(start).Seconds())
	var err error
	if t.failed != nil {
		err = fmt.Errorf("failed: %s", strings.Join(t.failed, ", "))
	}
	if s.svg != "" {
		err = errors.Join(err, writeChart(s.svg, s.info.Name, t.bars))
	}
	return err
}

func (s *suite) reportRow(r row, t *tally) {
	ours, err := attempt(r.ours.measure)
	if err != nil {
		t.failed = append(t.failed, r.name)
		s.print(r.name, "FAILED", "", err.Error(), "", "", "", "")
		return
	}
	name, figure, u := r.name, r.unit.show(ours), r.unit
	for _, rival := range r.rivals {
		if rival.name == "" || rival.measure == nil && rival.target == 0 {
			continue
		}
		theirs, ratio, verdict := t.judge(&r, ours, rival)
		target := ""
		if rival.target > 0 {
			target = fmt.Sprintf("%.2f×", rival.target)
		}
		s.print(name, figure, u, rival.name, theirs, ratio, target, verdict)
		name, figure, u = "", "", ""
	}
	if name != "" {
		s.print(name, figure, u, "", "", "", "", "")
	}
}

func (t *tally) judge(r *row, ours float64, rival contender) (theirs, ratio, verdict string) {
	if rival.measure == nil {
		return "", "", rival.hint
	}
	figure, err := attempt(rival.measure)
	if err != nil {
		t.failed = append(t.failed, r.name+" ("+rival.name+")")
		return "FAILED", "", err.Error()
	}
	speed := figure / ours
	if r.headline != "" {
		t.bars = append(t.bars, bar{Work: r.headline, Rival: rival.name, Speed: speed})
		r.headline = ""
	}
	switch {
	case rival.target == 0:
	case speed >= rival.target:
		t.met, verdict = t.met+1, "met"
	default:
		t.missed, verdict = t.missed+1, "MISSED"
	}
	return r.unit.show(figure), fmt.Sprintf("%.2f×", speed), verdict
}
