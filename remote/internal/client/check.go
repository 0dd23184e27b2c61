package client

import (
	"cmp"
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/kernflow/kernflow/internal/op"
)

const maxSignatures = 4096

// checks finds wrong arguments before they are sent, and so before the work that
// depends on them is.
type checks struct {
	signatures *lru.Cache[kernelName, *op.Signature]
	// graphs maps an *op.Graph to its *checkedGraph.
	graphs sync.Map
}

type kernelName struct {
	program op.Key
	name    string
}

// A loader finds a kernel's signature.
type loader func(*op.Kernel) (*op.Signature, error)

// known is the loader that asks nobody. It peeks, so that launches share the cache's lock.
func (c *checks) known(k *op.Kernel) (*op.Signature, error) {
	if sig, ok := c.signatures.Peek(kernelName{k.Program.Key(), k.Name}); ok {
		return sig, nil
	}
	return nil, op.ErrNeedsCompiler
}

func (c *checks) work(w *op.Work, load loader) error {
	if w.Op != nil {
		sig, err := signatureOf(w.Op, load)
		if err != nil {
			return err
		}
		return w.Op.Check(nil, sig)
	}
	if w.Graph == nil {
		return nil
	}
	if g, ok := c.graphs.Load(w.Graph); ok {
		return g.(*checkedGraph).recheck(w.Slots)
	}
	g, err := checkGraph(w.Graph, w.Slots, load)
	if err == nil {
		c.graphs.Store(w.Graph, g)
	}
	return err
}

func signatureOf(o *op.Op, load loader) (*op.Signature, error) {
	switch o.Kind {
	case op.CaptureOp:
		return nil, errNative(o.Name() + ": Capture")
	case op.LaunchOp:
		return load(o.Kernel)
	default:
		return nil, nil
	}
}

// A checkedGraph knows which ops to check again when a slot changes.
type checkedGraph struct {
	values, domains map[int32][]signedOp

	mu sync.Mutex
	// good holds the last slots that passed.
	good *op.Slots
}

type signedOp struct {
	*op.Op
	signature *op.Signature
}

func checkGraph(source *op.Graph, slots *op.Slots, load loader) (*checkedGraph, error) {
	g := &checkedGraph{values: map[int32][]signedOp{}, domains: map[int32][]signedOp{}, good: slots}
	for o := range op.All(source.Ops) {
		sig, err := signatureOf(o, load)
		if err == nil {
			err = o.Check(slots, sig)
		}
		if err != nil {
			return nil, err
		}
		if slot := o.Domain.Slot; slot != 0 {
			g.domains[slot] = append(g.domains[slot], signedOp{o, sig})
		}
		for v := range o.Values {
			if v.Slot != 0 {
				g.values[v.Slot] = append(g.values[v.Slot], signedOp{o, sig})
			}
		}
	}
	return g, nil
}

func (g *checkedGraph) recheck(slots *op.Slots) (err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if slots == g.good {
		return nil
	}
	check := func(users []signedOp) {
		for _, o := range users {
			err = cmp.Or(err, o.Check(slots, o.signature))
		}
	}
	for i := range slots.Values {
		v, old := &slots.Values[i], &g.good.Values[i]
		// Whether a new number fits is left to the worker, as every op may take it.
		if v.Kind != old.Kind || v.Type != old.Type || v.Range != old.Range {
			check(g.values[int32(i+1)])
		}
	}
	for i := range slots.Domains {
		if slots.Domains[i] != g.good.Domains[i] {
			check(g.domains[int32(i+1)])
		}
	}
	if err == nil {
		g.good = slots
	}
	return err
}
