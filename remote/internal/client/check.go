package client

import (
	"errors"
	"sync"

	"github.com/kernflow/kernflow/internal/op"
)

const maxSignatures = 4096

// checks finds wrong arguments before they are sent, and so before the work that
// depends on them is.
type checks struct {
	mu         sync.RWMutex
	signatures map[kernelName]*op.Signature
	// graphs maps an *op.Graph to its *checkedGraph.
	graphs sync.Map
}

type kernelName struct {
	program op.Key
	name    string
}

// A loader finds a kernel's signature.
type loader func(*op.Kernel) (*op.Signature, error)

var errNotLoaded = errors.New("kernflow: a kernel is not loaded")

func (c *checks) signature(k *op.Kernel) *op.Signature {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.signatures[kernelName{k.Program.Key(), k.Name}]
}

// known is the loader that asks nobody.
func (c *checks) known(k *op.Kernel) (*op.Signature, error) {
	if sig := c.signature(k); sig != nil {
		return sig, nil
	}
	return nil, errNotLoaded
}

func (c *checks) remember(k *op.Kernel, sig *op.Signature) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.signatures == nil || len(c.signatures) >= maxSignatures {
		c.signatures = map[kernelName]*op.Signature{}
	}
	c.signatures[kernelName{k.Program.Key(), k.Name}] = sig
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
	values, shapes map[int32][]signedOp

	mu sync.Mutex
	// good is the last bindings that passed.
	good *op.Slots
}

type signedOp struct {
	*op.Op
	signature *op.Signature
}

func checkGraph(source *op.Graph, b *op.Slots, load loader) (*checkedGraph, error) {
	g := &checkedGraph{values: map[int32][]signedOp{}, shapes: map[int32][]signedOp{}, good: b}
	return g, op.Walk(source.Ops, func(o *op.Op) error {
		sig, err := signatureOf(o, load)
		if err != nil {
			return err
		}
		note := func(users map[int32][]signedOp, slot int32) {
			if slot != 0 {
				users[slot] = append(users[slot], signedOp{o, sig})
			}
		}
		note(g.shapes, o.Domain.Slot)
		for _, values := range [][]op.Value{o.Args, o.Uses} {
			for i := range values {
				note(g.values, values[i].Slot)
			}
		}
		return o.Check(b, sig)
	})
}

func (g *checkedGraph) recheck(b *op.Slots) error {
	g.mu.Lock()
	defer g.mu.Unlock()
	if b == g.good {
		return nil
	}
	var suspects [][]signedOp
	for i := range b.Values {
		// Whether a new number fits is left to the worker, as every step may take it.
		if v, old := &b.Values[i], &g.good.Values[i]; v.Kind != old.Kind || v.Type != old.Type || v.Range != old.Range {
			suspects = append(suspects, g.values[int32(i+1)])
		}
	}
	for i := range b.Domains {
		if b.Domains[i] != g.good.Domains[i] {
			suspects = append(suspects, g.shapes[int32(i+1)])
		}
	}
	for _, ops := range suspects {
		for _, o := range ops {
			if err := o.Check(b, o.signature); err != nil {
				return err
			}
		}
	}
	g.good = b
	return nil
}
