package tune

import (
	_ "embed"
	"fmt"
	"html"
	"io"
	"math"
	"text/template"
	"time"
)

//go:embed plot.svg.tmpl
var plotSource string

// The plot's frame, in pixels. Trials that did not pass lie in a row above it.
const plotLeft, plotRight, plotTop, plotBottom, plotRejects = 90.0, 770.0, 100.0, 400.0, 82.0

type mark struct {
	X, Y  float64
	Label string
}

type plot struct {
	Left, Right, Top, Bottom, RejectsY float64
	Title, Summary                     string
	Times, Counts                      []mark
	Passed, Rejected, Leaders          []mark
	Default                            *mark
}

// WritePlot draws the search as SVG: the time of each trial in order, on a log scale,
// with the best so far and the default. Each mark names its candidate in a tooltip.
func (r *Result) WritePlot(w io.Writer, title string) error {
	p := plot{Left: plotLeft, Right: plotRight, Top: plotTop, Bottom: plotBottom, RejectsY: plotRejects, Title: title}
	p.Summary = "No candidate passed."
	x := func(n int) float64 { return plotLeft + (plotRight-plotLeft)*float64(n)/float64(len(r.Trials)+1) }
	y, times := timeAxis(r.Trials)
	p.Times = times
	for n := 0; n <= len(r.Trials); n += tickSpacing(len(r.Trials)) {
		p.Counts = append(p.Counts, mark{X: x(n), Label: fmt.Sprint(n)})
	}
	for i, t := range r.Trials {
		if t.Status != Passed {
			p.Rejected = append(p.Rejected, mark{x(i + 1), plotRejects, fmt.Sprintf("%s: %s", t.Candidate, t.Status)})
			continue
		}
		m := mark{x(i + 1), y(t.Time), fmt.Sprintf("%s: %v", t.Candidate, t.Time)}
		p.Passed = append(p.Passed, m)
		if p.Leaders == nil || m.Y > p.Leaders[len(p.Leaders)-1].Y {
			p.Leaders = append(p.Leaders, m)
			p.Summary = "Best: " + m.Label
		}
	}
	if r.Speedup() > 0 {
		p.Default = &mark{Y: y(r.Default.Time)}
		p.Summary += fmt.Sprintf(", %.2f× the speed of the default", r.Speedup())
	}
	funcs := template.FuncMap{"text": html.EscapeString, "px": func(x float64) string { return fmt.Sprintf("%.1f", x) }}
	return template.Must(template.New("").Funcs(funcs).Parse(plotSource)).Execute(w, p)
}

// timeAxis returns a log scale between round times, and its ticks.
func timeAxis(trials []Trial) (y func(time.Duration) float64, ticks []mark) {
	var lo, hi time.Duration
	if best := fastest(trials); best != nil {
		lo = best.Time
	}
	for _, t := range trials {
		hi = max(hi, t.Time)
	}
	rounds := []time.Duration{1}
	for i := 1; rounds[len(rounds)-1] <= max(hi, 1); i++ {
		next := time.Duration([]float64{1, 2, 5}[i%3] * math.Pow10(i/3))
		if next <= lo {
			rounds = nil
		}
		rounds = append(rounds, next)
	}
	first, last := float64(rounds[0]), float64(rounds[len(rounds)-1])
	y = func(t time.Duration) float64 {
		return plotBottom - (plotBottom-plotTop)*math.Log(max(float64(t), first)/first)/math.Log(last/first)
	}
	for _, t := range rounds {
		ticks = append(ticks, mark{Y: y(t), Label: t.String()})
	}
	return y, ticks
}

func tickSpacing(n int) int {
	spacing := int(math.Pow10(int(math.Log10(float64(max(n, 1))))))
	if n/spacing < 3 {
		return max(spacing/5, 1)
	}
	return spacing
}
