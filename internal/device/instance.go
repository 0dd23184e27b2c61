package device

import (
	"bytes"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/kernflow/kernflow/internal/backend/driver"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/plan"
)

// An instance is a graph of one shape, built for one queue and patched in place.
type instance struct {
	q *queue
	// loaded gives the shape, and keeps its modules.
	*loaded
	// captured holds the addresses that its captures were given. A capture cannot
	// be patched, so other addresses need another instance.
	captured []uintptr
	arena    *arena

	// nodes match plan and bindings, unless plan is nil. byID points into nodes.
	plan     *runnable
	bindings *op.Slots
	nodes    []driver.Node
	byID     []*driver.Node

	native driver.Graph
	// stale lists the nodes that have changed since native was given them.
	stale    []*driver.Node
	launched bool
	// changedAt holds, for each node, the count of updates when it last changed.
	changedAt []uint64
	updates   uint64
}

func (q *queue) runGraph(w *op.Work, r *runnable) error {
	r.launches.Add(1)
	b := binder{x: q.x, r: r, kernels: r.loaded.Load().kernels, bindings: w.Slots}
	in, err := q.instance(&b)
	if err == nil {
		err = in.update(&b)
	}
	if errors.Is(err, errDoesNotFit) {
		return q.x.checkGraph(r.graph, w.Slots)
	} else if err != nil {
		return err
	}
	if w.Timing == op.TimeSteps {
		return driver.Replay(q.Queue, in.nodes, func(n *driver.Node, run func() error) error {
			return q.timed(w, nodeName(r.nodes[n.ID]), run)
		})
	}
	return in.launch()
}

// instance returns a recent instance with the plan's shape, or else a new one.
func (q *queue) instance(b *binder) (*instance, error) {
	g, l := b.r.graph, b.r.loaded.Load()
	g.mu.Lock()
	defer g.mu.Unlock()
	list := g.instances[q]
	i := slices.IndexFunc(list, func(in *instance) bool { return in.shape == l.shape && in.capturesHold(b) })
	if i < 0 {
		if len(list) == maxRecent {
			q.afterwards, list = append(q.afterwards, list[maxRecent-1].close), list[:maxRecent-1]
		}
		i, list = len(list), append(list, &instance{q: q, loaded: l})
		g.instances[q] = list
		q.x.graphBuilds.Add(1)
	}
	moveToFront(list, i)
	return list[0], list[0].reserve(b)
}

func (in *instance) capturesHold(b *binder) bool {
	if !b.r.captures || in.nodes == nil {
		return true
	}
	if !in.arena.holds(b.r.ScratchBytes) {
		return false
	}
	b.scratch = in.arena.start()
	var all []uintptr
	for _, n := range b.r.nodes {
		if n.Kind == plan.CaptureNode {
			pointers, _ := b.pointers(n)
			all = append(all, pointers...)
		}
	}
	return slices.Equal(all, in.captured)
}

// reserve gives the instance, and b, enough scratch memory.
func (in *instance) reserve(b *binder) error {
	if !in.arena.holds(b.r.ScratchBytes) {
		a, err := in.q.arena(b.r.ScratchBytes)
		if err != nil {
			return err
		}
		if old := in.arena; old != nil {
			in.q.afterwards = append(in.q.afterwards, func() { in.q.releaseArena(old) })
		}
		in.arena, in.plan = a, nil
	}
	b.scratch = in.arena.start()
	return nil
}

// update makes the nodes match b. With the same plan it visits only the nodes
// that take a changed value.
func (in *instance) update(b *binder) error {
	samePlan, old := in.plan == b.r, in.bindings
	if samePlan && old == b.bindings {
		return nil
	}
	in.plan = nil
	in.updates++
	var err error
	switch {
	case in.nodes == nil:
		in.byID, in.changedAt = make([]*driver.Node, len(b.r.nodes)), make([]uint64, len(b.r.nodes))
		if in.nodes, err = in.build(b, b.r.Nodes); err == nil {
			err = in.bindCaptures(b)
		}
	case samePlan:
		for i := 0; i < len(old.Values) && err == nil; i++ {
			switch v := &b.bindings.Values[i]; {
			case old.Values[i] == *v:
			case v.Kind == op.NumberValue:
				err = in.patchNumber(b, int32(i+1), v)
			default:
				err = in.patch(b, b.r.users[i+1]...)
			}
		}
	default:
		for id := 0; id < len(in.byID) && err == nil; id++ {
			err = in.patch(b, id)
		}
	}
	if err == nil {
		in.plan, in.bindings = b.r, b.bindings
	}
	return err
}

var nodeKinds = [...]driver.NodeKind{
	plan.GeneratedNode: driver.KernelNode, plan.CompiledNode: driver.KernelNode,
	plan.CaptureNode: driver.CaptureNode, plan.WhileNode: driver.WhileNode, plan.IfNode: driver.IfNode,
}

func (in *instance) build(b *binder, planned []plan.Node) (nodes []driver.Node, err error) {
	nodes = make([]driver.Node, len(planned))
	for i := range planned {
		p, n := &planned[i], &nodes[i]
		*n = driver.Node{Kind: nodeKinds[p.Kind], ID: p.ID, Early: p.Early, Deps: make([]int, len(p.Deps))}
		in.byID[p.ID] = n
		for j, d := range p.Deps {
			n.Deps[j] = d.Index
		}
		for j, a := range p.Args {
			if a.Kind == plan.HandleArg {
				n.Signals = append(n.Signals, driver.Signal{Offset: b.kernels[p.ID].Signature.Params[j].Offset, Node: a.Index})
			}
		}
		switch n.Kind {
		case driver.KernelNode:
			err = b.launch(p, &n.Launch)
		case driver.WhileNode, driver.IfNode:
			if n.Body, err = in.build(b, p.Body); err == nil {
				err = in.patch(b, p.ID)
			}
		}
		if err != nil {
			return nil, err
		}
	}
	return nodes, nil
}

func (in *instance) bindCaptures(b *binder) error {
	for id, n := range b.r.nodes {
		if n.Kind != plan.CaptureNode {
			continue
		}
		pointers, err := b.pointers(n)
		if err != nil {
			in.nodes, in.captured = nil, nil
			return err
		}
		in.captured = append(in.captured, pointers...)
		in.byID[id].Capture = func(stream uintptr, capturing bool) error { return n.Op.Capture.Call(stream, capturing, pointers) }
	}
	return nil
}

func (in *instance) patch(b *binder, ids ...int) (err error) {
	for _, id := range ids {
		p, n := b.r.nodes[id], in.byID[id]
		if p.Condition != nil {
			n.Counted, n.Rounds = p.Counted, p.Rounds
			if n.Condition, err = b.pointer(p.Condition); err != nil {
				return err
			}
		}
		if n.Kind != driver.KernelNode {
			continue
		}
		fresh := &in.q.launch
		if err := b.launch(p, fresh); err != nil {
			return err
		}
		if !sameLaunch(fresh, &n.Launch) {
			n.Launch, *fresh = *fresh, n.Launch
			in.changed(n)
		}
	}
	return nil
}

// patchNumber stores a slot's new number, and leaves the other arguments as they are.
func (in *instance) patchNumber(b *binder, slot int32, v *op.Value) error {
	for _, id := range b.r.users[slot] {
		n, params := in.byID[id], b.kernels[id].Signature.Params
		for i, a := range b.r.nodes[id].Args {
			if a.Kind != plan.ValueArg || a.Value.Slot != slot {
				continue
			}
			bits, fits := v.Convert(a.Type)
			if !fits {
				return errDoesNotFit
			}
			var word [8]byte
			binary.LittleEndian.PutUint64(word[:], bits)
			if old := n.Launch.Params[params[i].Offset:][:a.Type.Size]; !bytes.Equal(old, word[:len(old)]) {
				copy(old, word[:])
				in.changed(n)
			}
		}
	}
	return nil
}

// changed notes that n has new arguments. However many change, it is patched once.
func (in *instance) changed(n *driver.Node) {
	if in.changedAt[n.ID] == in.updates {
		return
	}
	in.changedAt[n.ID] = in.updates
	in.q.x.nodePatches.Add(1)
	if in.native != nil {
		in.stale = append(in.stale, n)
	}
}

func sameLaunch(a, b *driver.Launch) bool {
	return bytes.Equal(a.Params, b.Params) && slices.Equal(a.Memory, b.Memory) &&
		a.Blocks == b.Blocks && a.Threads == b.Threads && a.SharedBytes == b.SharedBytes
}

// launch runs the nodes. A native graph takes longer to build than its kernels
// take to launch, so a straight graph gets one only when it is launched again.
func (in *instance) launch() (err error) {
	r, traits, again := in.plan, in.q.x.traits, in.launched
	in.launched = true
	worthwhile := r.loops || r.captures || again && r.Count > 1
	if !traits.Graphs || r.loops && !traits.Conditionals || !worthwhile {
		return driver.Replay(in.q.Queue, in.nodes, nil)
	}
	if in.native == nil {
		if in.native, err = in.q.Queue.(driver.GraphQueue).Instantiate(in.nodes); err != nil {
			in.native = nil
			return err
		}
	}
	if len(in.stale) > 0 {
		if err := in.native.Patch(in.stale); err != nil {
			return err
		}
		in.stale = in.stale[:0]
	}
	return in.native.Launch()
}

// close is called when none of the instance's launches is running.
func (in *instance) close() {
	if in.native != nil {
		in.native.Close()
	}
	if in.arena != nil {
		in.q.releaseArena(in.arena)
	}
}
