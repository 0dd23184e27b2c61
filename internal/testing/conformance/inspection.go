package conformance

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	kf "github.com/kernflow/kernflow"
)

var inspection = topic{
	name:   "inspection",
	shared: []check{explainShowsFusion, verifyLeavesTheDataAlone, deviceTimes},
	alone:  []check{explainGivesEachEdgeItsRange, explainReportsBadGraphs, traceNamesTheOps},
}

// launchOf returns the index of the first launch that runs the step with that name.
func launchOf(plan *kf.Plan, step string) int {
	i := slices.IndexFunc(plan.Launches, func(l kf.Launch) bool {
		return slices.ContainsFunc(l.Steps, func(s string) bool { return strings.HasSuffix(s, step) })
	})
	expect(i >= 0, "no launch runs %s:\n%v", step, plan)
	return i
}

func explainShowsFusion(r *rig) {
	x, y, z, s := from(r, ramp(100, 0)), zeros[int32](r, 100), zeros[int32](r, 100), r.ints(-1)
	fusable := r.graph("fusable", add.Each(1, x, y), bump.Each(1, y), total.Each(y, s), gather.Each(y, 100, z))
	plan := must(fusable.Explain(r.ctx, r.dev))
	first := launchOf(plan, "add")
	expect(launchOf(plan, "bump") == first && launchOf(plan, "total") == first,
		"the chain is not one launch:\n%v", plan)
	expect(launchOf(plan, "gather") != first, "a step is fused with the one that writes its table:\n%v", plan)
	expect(strings.Contains(plan.String(), "gather"), "the text lacks a step:\n%v", plan)
	holds(r, s, -1)
}

func explainGivesEachEdgeItsRange(r *rig) {
	r = r.another(Settings{Passes: kf.PassLanes})
	x := zeros[int32](r, 100).Named("field")
	plan := must(r.graph("edges",
		kf.Group("writer", bump.Each(1, x.Slice(0, 50))),
		kf.Group("reader", add.Each(1, x.Slice(40, 60), zeros[int32](r, 20))),
		kf.Group("overwriter", bump.Each(1, x.Slice(55, 70))),
		kf.Group("bystander", bump.Each(1, x.Slice(70, 100))),
	).Explain(r.ctx, r.dev))
	writer := launchOf(plan, "writer/bump")
	reader := launchOf(plan, "reader/add")
	overwriter := launchOf(plan, "overwriter/bump")
	var edges []kf.Edge
	for _, e := range plan.Edges {
		if e.Reason != "lane" {
			e.Early = false
			edges = append(edges, e)
		}
	}
	slices.SortFunc(edges, func(a, b kf.Edge) int { return a.From - b.From })
	equal(edges, []kf.Edge{
		{From: writer, To: reader, Reason: "read after write", Memory: "field", Off: 4 * 40, Len: 4 * 10},
		{From: reader, To: overwriter, Reason: "write after read", Memory: "field", Off: 4 * 55, Len: 4 * 5},
	})
}

func explainReportsBadGraphs(r *rig) {
	x := r.ints(1)
	wrong := r.graph("wrong", bump.Each(1.5, x))
	blames(errorOf(wrong.Explain(r.ctx, r.dev)), "bump", "a")
	blames(wrong.Verify(r.ctx, r.dev), "bump", "a")
	unbound := r.graph("unbound", bump.Each(1, kf.NewBufferVar[int32]("density", nil)))
	mentions(errorOf(unbound.Explain(r.ctx, r.dev)), "density")
	r.spoiled.Store(true)
	holds(r, x, 1)
}

func verifyLeavesTheDataAlone(r *rig) {
	x, left, host := from(r, ramp(300, 0)), r.ints(5), []int32{-1}
	g := r.graph("verified", countdown(left, x, 1000), kf.Download(host, left))
	ok(g.Verify(r.ctx, r.dev))
	holds(r, x, ramp(300, 0)...)
	holds(r, left, 5)
	equal(host, []int32{-1})
}

func deviceTimes(r *rig) {
	x, y := from(r, times[int32](64, 7)), zeros[int32](r, 64)
	slow := dawdle.Each(spins, x, y)
	took := must(r.dev.Time(r.ctx, slow, bump.Each(1, y)))
	expect(took > 0, "a slow kernel took %v", took)
	holds(r, y, times[int32](64, 8)...)

	start, end := kf.NewEvent("start"), kf.NewEvent("end")
	mentions(errorOf(kf.Elapsed(r.ctx, start, end)), "start")
	r.dev.Do(kf.Record(start, y), slow, kf.Record(end, y))
	took = must(kf.Elapsed(r.ctx, start, end))
	expect(took > 0, "%v passed between the events around a slow kernel", took)
}

func traceNamesTheOps(r *rig) {
	const awkward = `a "quoted" \ name`
	x, y := r.ints(7, 7), r.ints(0, 0)
	trace := r.dev.StartTrace()
	r.dev.Do(kf.Group(awkward, bump.Each(1, x)))
	r.stream().Do(r.graph("traced", dawdle.Each(spins, x, y), kf.Host("visit", nothing, y)))
	var out bytes.Buffer
	ok(trace.Stop(r.ctx, &out))
	holds(r, y, 8, 8)

	type event struct {
		Name, Ph string
		Dur      float64
	}
	var file struct{ TraceEvents []event }
	ok(json.Unmarshal(out.Bytes(), &file))
	for _, name := range []string{awkward, "dawdle", "visit"} {
		expect(slices.ContainsFunc(file.TraceEvents, func(e event) bool {
			return e.Ph == "X" && e.Dur >= 0 && strings.Contains(e.Name, name)
		}), "no span is named %s:\n%s", name, &out)
	}
}
