package client

import (
	"errors"
	"sync"

	"github.com/kernflow/kernflow/internal/executor"
	"github.com/kernflow/kernflow/internal/ir"
)

const maxSignatures = 4096

// checks finds wrong arguments before they are sent, and so before the work that
// depends on them is.
type checks struct {
	mu         sync.RWMutex
	signatures map[kernelName]*ir.Signature
	// graphs maps an *ir.Graph to its *checkedGraph.
	graphs sync.Map
}

type kernelName struct {
	program ir.Key
	name    string
}

// A loader finds a kernel's signature.
type loader func(*ir.Kernel) (*ir.Signature, error)

var errNotLoaded = errors.New("kernflow: a kernel is not loaded")

func (c *checks) signature(k *ir.Kernel) *ir.Signature {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.signatures[kernelName{k.Program.Key(), k.Name}]
}

// known is the loader that asks nobody.
func (c *checks) known(k *ir.Kernel) (*ir.Signature, error) {
	if sig := c.signature(k); sig != nil {
		return sig, nil
	}
	return nil, errNotLoaded
}

func (c *checks) remember(k *ir.Kernel, sig *ir.Signature) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.signatures == nil || len(c.signatures) >= maxSignatures {
		c.signatures = map[kernelName]*ir.Signature{}
	}
	c.signatures[kernelName{k.Program.Key(), k.Name}] = sig
}

func (c *checks) work(w *executor.Work, load loader) error {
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
		return g.(*checkedGraph).recheck(w.Bindings)
	}
	g, err := checkGraph(w.Graph, w.Bindings, load)
	if err == nil {
		c.graphs.Store(w.Graph, g)
	}
	return err
}

func signatureOf(op *ir.Op, load loader) (*ir.Signature, error) {
	switch op.Kind {
	case ir.CaptureOp:
		return nil, errNative(op.Name() + ": Capture")
	case ir.LaunchOp:
		return load(op.Kernel)
	default:
		return nil, nil
	}
}

// A checkedGraph knows which ops to check again when a slot changes.
type checkedGraph struct {
	values, shapes map[int32][]signedOp

	mu sync.Mutex
	// good is the last bindings that passed.
	good *ir.Bindings
}

type signedOp struct {
	*ir.Op
	signature *ir.Signature
}

func checkGraph(source *ir.Graph, b *ir.Bindings, load loader) (*checkedGraph, error) {
	g := &checkedGraph{values: map[int32][]signedOp{}, shapes: map[int32][]signedOp{}, good: b}
	return g, ir.Walk(source.Ops, func(op *ir.Op) error {
		sig, err := signatureOf(op, load)
		if err != nil {
			return err
		}
		note := func(users map[int32][]signedOp, slot int32) {
			if slot != 0 {
				users[slot] = append(users[slot], signedOp{op, sig})
			}
		}
		note(g.shapes, op.Shape.Slot)
		for _, values := range [][]ir.Value{op.Args, op.Uses} {
			for i := range values {
				note(g.values, values[i].Slot)
			}
		}
		return op.Check(b, sig)
	})
}

func (g *checkedGraph) recheck(b *ir.Bindings) error {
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
	for i := range b.Shapes {
		if b.Shapes[i] != g.good.Shapes[i] {
			suspects = append(suspects, g.shapes[int32(i+1)])
		}
	}
	for _, ops := range suspects {
		for _, op := range ops {
			if err := op.Check(b, op.signature); err != nil {
				return err
			}
		}
	}
	g.good = b
	return nil
}
