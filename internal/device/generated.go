package device

import (
	"errors"
	"runtime"
	"slices"
	"sync"

	"github.com/kernflow/kernflow/internal/compiler/codegen"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/plan"
)

// A run of the compiler has a large fixed cost, and runs side by side slow each
// other. So kernels compile together, and are shared out among the cores only when
// their total cost is above oneBatchCost.
const (
	costPerKernel              = 8
	oneBatchCost               = 128
	minBatchCost, maxBatchCost = 48, 400
)

// A request is a generated kernel that its requester has to compile.
type request struct {
	source *codegen.Kernel
	entry  *entry[*kernel]
}

type batch struct {
	requests []request
	family   *op.ForKernel
	cost     int
}

// generated returns the loaded form of each kernel. Without wait it returns nil
// rather than compile.
func (c *code) generated(sources []*codegen.Kernel, wait bool) ([]*kernel, error) {
	kernels := make([]*kernel, len(sources))
	entries := make([]*entry[*kernel], len(sources))
	var own []*batch
	var key []byte
	for i, source := range sources {
		key = source.AppendKey(key[:0])
		if !wait {
			var err error
			if kernels[i], err = c.kernels.peek(key); kernels[i] == nil {
				return nil, err
			}
			continue
		}
		var mine bool
		if entries[i], mine = c.kernels.claim(key); mine {
			own = append(own, single(request{source, entries[i]}))
		}
	}
	if !wait {
		return kernels, nil
	}
	c.compileAll(gather(own))
	for i, e := range entries {
		var err error
		if kernels[i], err = e.wait(); err != nil {
			return nil, err
		}
	}
	return kernels, nil
}

func single(r request) *batch {
	b := &batch{requests: []request{r}, cost: costPerKernel, family: codegen.Copy(op.Uint8)}
	for _, s := range r.source.Steps {
		if s.For != nil {
			b.add(s.For, s.For.Cost)
		}
	}
	return b
}

// gather joins batches that can share a run of the compiler.
func gather(singles []*batch) (batches []*batch) {
	limit := 0
	for _, b := range singles {
		limit += b.cost
	}
	if limit > oneBatchCost {
		limit = min(max(limit/max(runtime.GOMAXPROCS(0)/2, 1), minBatchCost), maxBatchCost)
	}
	for _, own := range singles {
		i := slices.IndexFunc(batches, func(b *batch) bool {
			return b.cost+own.cost <= limit && plan.Compatible(b.family, own.family)
		})
		if i < 0 {
			batches = append(batches, own)
			continue
		}
		batches[i].add(own.family, own.cost)
		batches[i].requests = append(batches[i].requests, own.requests...)
	}
	return batches
}

func (b *batch) add(k *op.ForKernel, cost int) {
	if b.cost += cost; b.family.Family == (op.Key{}) {
		b.family = k
	}
}

func (c *code) compileAll(batches []*batch) {
	var wg sync.WaitGroup
	for i, b := range batches {
		if i == len(batches)-1 {
			c.compile(b.requests)
		} else {
			wg.Go(func() { c.compile(b.requests) })
		}
	}
	wg.Wait()
}

func (c *code) compile(requests []request) {
	sources := make([]*codegen.Kernel, len(requests))
	for i, r := range requests {
		sources[i] = r.source
	}
	program, signatures := c.target.Program(sources)
	m, err := c.load(program)
	if _, bad := errors.AsType[*op.CompileError](err); bad && len(requests) > 1 {
		// Others may be waiting for the good ones.
		half := len(requests) / 2
		c.compileAll([]*batch{{requests: requests[:half]}, {requests: requests[half:]}})
		return
	}
	for i, r := range requests {
		if err != nil {
			c.kernels.complete(r.entry, nil, codegen.ExplainError(err))
			continue
		}
		k, err := c.kernel(m, &signatures[i])
		if err == nil {
			k.geometry = c.target.Geometry(r.source)
		}
		c.kernels.complete(r.entry, k, err)
	}
}
