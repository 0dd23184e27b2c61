package main

import (
	"fmt"
	"slices"
)

// rows lists every comparison and its target.
func (s *suite) rows() []row {
	rows := slices.Concat(s.solverRows(), s.chainRows(), s.launchRows())
	if s.info.Backend != "cpu" {
		rows = slices.Concat(rows, s.opaqueRows(), s.buildRows())
	}
	return slices.Concat(rows, s.transferRows(), s.streamRows(), s.compileRows(), s.applicationRows())
}

// within is the target of taking at most that many times as long.
func within(times float64) float64 { return 1 / times }

func count(n int) string {
	for _, u := range []struct {
		shift  int
		suffix string
	}{{30, "Gi"}, {20, "Mi"}, {10, "Ki"}} {
		if n%(1<<u.shift) == 0 {
			return fmt.Sprint(n>>u.shift, u.suffix)
		}
	}
	return fmt.Sprint(n)
}

func (s *suite) solverRows() (rows []row) {
	rounds := s.pick(200, 20)
	for _, size := range []struct {
		width            int
		while, jax, pocl float64
	}{{s.pick(128, 32), 2, 0, 2}, {s.pick(512, 48), 2, 0, 0}, {s.pick(2048, 64), 0, 1.15, 0}} {
		if size.width > 1024 && !s.info.GPU {
			continue
		}
		w := solver(size.width, rounds)
		peer := func(name, mode string) contender {
			return s.onGPU(name, w, request{"solver", mode, size.width, rounds})
		}
		rows = append(rows, row{
			name: fmt.Sprintf("solver/%d", size.width), unit: perRound, ours: s.ours(w),
			headline: fmt.Sprintf("Conjugate gradient, %d × %[1]d", size.width),
			rivals: append(s.onPoCL(w, size.pocl),
				peer(cpp, "while").as("C++ while graph", size.while),
				peer(cpp, "tuned").as("C++ hand-tuned, no test", 0),
				peer("jax", "while").as("JAX", size.jax),
				peer("torch", "graph").as("torch.compile + graph", 0)),
		})
	}
	return rows
}

func (s *suite) chain(n int) chain { return newChain(n, s.pick(1000, 40)) }

func (s *suite) chainPeer(name string, c chain, mode string) contender {
	return s.onGPU(name, c.workload(nil), request{"chain", mode, c.n, c.steps})
}

func (s *suite) chainRows() (rows []row) {
	for _, size := range []struct {
		n      int
		opaque float64
	}{{1 << 10, 1.1}, {s.pick(1<<20, 1<<14), 1}} {
		c := s.chain(size.n)
		w, graph := c.replayed(forStep), s.chainPeer(cpp, c, "graph")
		rows = append(rows, row{
			name: "chain/for/" + count(c.n), unit: perStep, ours: s.ours(w),
			headline: fmt.Sprintf("%d element-wise steps, %s floats", c.steps, count(c.n)),
			rivals: append(s.onPoCL(w, 2),
				graph.as("C++ graph", 10), s.chainPeer("torch", c, "graph").as("PyTorch graph", 0)),
		})
		if s.info.Backend != "cpu" {
			rows = append(rows, row{
				name: "chain/opaque/" + count(c.n), unit: perStep, ours: s.ours(c.replayed(s.opaqueStep())),
				rivals: []contender{graph.as("C++ graph", size.opaque)},
			})
		}
	}
	c := s.chain(1 << 10)
	c.reps = s.pick(201, 5)
	return append(rows, row{
		name: "patch/all/for", unit: perStep, ours: s.ours(c.variable(forStep, true)),
		rivals: []contender{s.ours(c.variable(forStep, false)).as("a replay with no change", within(1.05))},
	})
}

// opaqueRows are for kernels whose source kernflow does not understand.
func (s *suite) opaqueRows() []row {
	step, c := s.opaqueStep(), s.chain(1<<10)
	n, parts := 4096, s.pick(256, 32)
	w := disjointSlices(step, n, parts)

	few, many := newChain(1<<10, 10), newChain(1<<10, s.pick(10_000, 100))
	return []row{{
		name: "slices", unit: perStep, ours: s.ours(w), headline: fmt.Sprintf("%d kernels on slices of one buffer", parts),
		rivals: []contender{s.onGPU(cpp, w, request{"slices", "graph", n, parts}).as("C++ graph, one chain", 4)},
	}, {
		name: "patch/all/opaque", unit: perStep, ours: s.ours(c.variable(step, true)),
		rivals: []contender{s.chainPeer(cpp, c, "patch").as("C++ patching every node", 1)},
	}, {
		name: fmt.Sprint("patch/one-of-", many.steps), unit: perRun, ours: s.ours(many.onePatch(step)),
		rivals: []contender{
			s.ours(few.onePatch(step)).as("one node of 10", within(2)),
		},
	}}
}

func (s *suite) launchRows() (rows []row) {
	c, one := s.chain(1<<10), newChain(1<<10, 1)
	one.reps = s.pick(501, 11)
	direct, wait := s.chainPeer(cpp, c, "direct"), s.chainPeer(cpp, one, "direct")
	add := func(kind string, step stepper) {
		rows = append(rows, row{
			name: "launch/direct/" + kind, unit: perStep, ours: s.ours(c.direct(step)),
			rivals: []contender{direct.as("C++ with no tracking", within(1.1)), s.chainPeer("cupy", c, "direct").as("CuPy", 0)},
		}, row{
			name: "launch/allocations/" + kind, unit: allocations, ours: s.allocationsOf(c.direct(step)),
			rivals: []contender{{name: "the limit", target: 1, measure: func() float64 { return 3 }}},
		}, row{
			name: "launch/and-wait/" + kind, unit: perRun, ours: s.ours(one.direct(step)),
			rivals: []contender{wait.as("C++", within(1.2))},
		})
	}
	add("for", forStep)
	if s.info.Backend != "cpu" {
		add("opaque", s.opaqueStep())
	}
	return rows
}

func (s *suite) buildRows() []row {
	step, small, large := s.opaqueStep(), s.chain(1<<10), newChain(1<<10, s.pick(100_000, 400))
	large.reps = 1
	// A graph becomes a native one only if it is launched again.
	once, twice := s.ours(small.built(step, 1)), s.ours(small.built(step, 2))
	smallName := fmt.Sprint(small.steps, " nodes")
	return []row{{
		name: fmt.Sprint("build/run-once/", small.steps), unit: perStep, ours: once,
		rivals: []contender{s.onGPU(cpp, small.built(step, 1), request{"chain", "build-once", small.n, small.steps}).as("C++", 0)},
	}, {
		name: fmt.Sprint("build/run-twice/", small.steps), unit: perStep, ours: twice,
		rivals: []contender{s.onGPU(cpp, small.built(step, 2), request{"chain", "build", small.n, small.steps}).as("C++", 0)},
	}, {
		name: fmt.Sprint("build/run-once/", large.steps), unit: perStep, ours: s.ours(large.built(step, 1)),
		rivals: []contender{once.as(smallName, within(2))},
	}, {
		name: fmt.Sprint("build/run-twice/", large.steps), unit: perStep, ours: s.ours(large.built(step, 2)),
		rivals: []contender{twice.as(smallName, within(2))},
	}}
}

func (s *suite) transferRows() (rows []row) {
	large := s.pick(1<<30, 4<<20)
	if !s.info.GPU {
		large = min(large, 128<<20)
	}
	for _, way := range []struct {
		mode, headline string
		target         float64
	}{{"upload", "Upload from a Go slice", 3}, {"download", "Download to a Go slice", 2}} {
		for _, bytes := range []int{100 << 10, s.pick(16<<20, 1<<20), large} {
			w := transfer(bytes, way.mode == "upload", false)
			req := request{"copy", way.mode, bytes >> 10, 1}
			r := row{
				name: way.mode + "/" + count(bytes) + "B", unit: bandwidth, ours: s.ours(w),
				rivals: []contender{s.onGPU(cpp, w, req).as("the driver's copy", 0)},
			}
			if bytes == large {
				r.rivals[0].target = way.target
				r.rivals = append(r.rivals, s.onGPU("cupy", w, req).as("CuPy", 0),
					s.ours(transfer(bytes, way.mode == "upload", true)).as("pinned memory", 0))
				if s.info.Backend == "cuda" {
					r.headline = way.headline + ", " + count(bytes) + "B"
				}
			}
			rows = append(rows, r)
		}
	}
	return rows
}

func (s *suite) streamRows() (rows []row) {
	n := s.pick(128<<20, 1<<17)
	if !s.info.GPU {
		n = min(n, 16<<20)
	}
	w := deviceCopy(n)
	limit := s.ours(w)
	if s.info.Backend == "cuda" {
		limit = s.onGPU(cpp, workload{units: w.units, reps: w.reps}, request{"copy", "device", 8 * n >> 10, streamRuns})
	}
	for _, k := range streamKernels {
		target := k.target
		if !s.info.GPU {
			target = 0
		}
		rows = append(rows, row{
			name: "stream/" + k.name, unit: bandwidth, ours: s.ours(k.workload(n)),
			rivals: []contender{limit.as("a copy on the device", target)},
		})
	}
	if s.info.Backend == "cpu" {
		c := newChain(s.pick(16<<20, 1<<16), 1)
		w := c.direct(forStep)
		rows = append(rows, row{name: "map/" + count(c.n), unit: perRun, ours: s.ours(w), rivals: s.onPoCL(w, 1)[:1]})
	}
	return rows
}

func (s *suite) compileRows() []row {
	kernels := s.pick(32, 4)
	oneByOne := s.coldBuild(kernels, false).as("one by one", 0)
	if s.info.Backend == "cuda" {
		oneByOne = s.onGPU(cpp, workload{units: 1}, request{"compile", "cold", kernels, 0}).as("NVRTC one by one", 4)
	}
	return []row{{
		name: "compile/cached", unit: perRun, ours: contender{measure: s.timeFreshProcess},
		rivals: []contender{s.onGPU("cupy", workload{units: 1, reps: cachedKernels}, request{work: "cached", mode: "disk"}).as("CuPy", 2)},
	}, {
		name: fmt.Sprint("compile/cold-", kernels), unit: perRun, ours: s.coldBuild(kernels, true),
		rivals: []contender{oneByOne},
	}}
}

func (s *suite) applicationRows() (rows []row) {
	for _, app := range []struct {
		name  string
		sizes []int
		make  func(size int) workload
	}{
		{"wave", []int{s.pick(128, 32), 512, 2048}, wave},
		{"kmeans", []int{4 << 10, 64 << 10, 1 << 20}, kmeans},
		{"power", []int{4 << 10, 128 << 10, 2 << 20}, powerIteration},
	} {
		for i, label := range []string{"small", "medium", "large"}[:s.pick(3, 1)] {
			w := app.make(app.sizes[i])
			rows = append(rows, row{
				name: app.name + "/" + label, unit: perRound, ours: s.ours(w),
				rivals: []contender{
					s.kernflow(w, setup{spec: s.info.Spec}).as("a plain graph", 1),
					s.kernflow(w, setup{spec: s.info.Spec, passes: s.optimised().passes, serial: true}).as("Serial()", 1),
				},
			})
		}
	}
	return rows
}
