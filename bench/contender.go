package main

import (
	"slices"
	"sync"

	kf "github.com/kernflow/kernflow"
)

// contender is one side of a comparison. The zero value takes no part.
type contender struct {
	name string
	// target is the least speed of kernflow over this rival's, or 0 for none.
	target      float64
	preparation []func()
	// measure returns microseconds for each unit of work. It is nil if the rival
	// is absent, and hint then says how to get it.
	measure func() float64
	hint    string
}

func (c contender) as(name string, target float64) contender {
	if c.name != "" {
		c.name, c.target = name, target
	}
	return c
}

func (w workload) preparation() []func() {
	if w.want == nil {
		return nil
	}
	return []func(){func() { w.want() }}
}

// kernflow times w once, however many rows show the figure.
func (s *suite) kernflow(w workload, how setup) contender {
	return contender{
		name:        "kernflow",
		preparation: w.preparation(),
		measure:     sync.OnceValue(func() float64 { return s.time(w, how) }),
	}
}

func (s *suite) ours(w workload) contender { return s.kernflow(w, s.optimised()) }

// onGPU is the peer of that name. It takes part only on CUDA devices.
func (s *suite) onGPU(name string, w workload, r request) contender {
	switch {
	case s.info.Backend != "cuda":
		return contender{}
	case name != cpp && !slices.Contains(s.python, name):
		return contender{name: name, hint: "needs -python " + name}
	}
	p := s.peer(name)
	return contender{
		name:        name,
		preparation: append(w.preparation(), func() { _ = p.start() }),
		measure:     sync.OnceValue(func() float64 { return p.time(w, r) }),
	}
}

// onPoCL is the rivals of the cpu device: the same kernels one by one, as
// hand-written OpenCL runs them, and with kernflow's optimiser.
func (s *suite) onPoCL(w workload, target float64) []contender {
	if s.info.Backend != "cpu" {
		return nil
	}
	if s.pocl() == "" {
		return []contender{{name: "PoCL", target: target, hint: "needs PoCL"}}
	}
	return []contender{
		s.kernflow(w, setup{spec: s.pocl()}).as("PoCL", target),
		s.kernflow(w, setup{spec: s.pocl(), passes: kf.AllPasses}).as("PoCL with all passes", 0),
	}
}
