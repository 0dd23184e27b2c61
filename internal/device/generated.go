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
// their total cost is above soloCost.
const (
	costPerKernel                          = 8
	soloCost                               = 128
	minCompilationCost, maxCompilationCost = 48, 400
)

// A pendingKernel is a generated kernel whose entry the caller has claimed, and must complete.
type pendingKernel struct {
	source *codegen.Kernel
	entry  *entry[*kernel]
}

// A compilation is the kernels of one run of the compiler. family has their settings.
type compilation struct {
	kernels []pendingKernel
	family  *op.ForKernel
	cost    int
}

// generatedKernels returns the loaded form of each kernel. wait is as for Prepare.
func (l *loader) generatedKernels(sources []*codegen.Kernel, wait bool) ([]*kernel, error) {
	kernels := make([]*kernel, len(sources))
	var key []byte
	if !wait {
		for i, source := range sources {
			key = source.AppendKey(key[:0])
			k, err := l.kernels.peek(key)
			if err != nil {
				return nil, err
			}
			kernels[i] = k
		}
		return kernels, nil
	}
	var entries []*entry[*kernel]
	var own []*compilation
	for _, source := range sources {
		key = source.AppendKey(key[:0])
		e, mine := l.kernels.claim(key)
		entries = append(entries, e)
		if mine {
			own = append(own, single(pendingKernel{source, e}))
		}
	}
	l.compileAll(gather(own))
	for i, e := range entries {
		var err error
		if kernels[i], err = e.wait(); err != nil {
			return nil, err
		}
	}
	return kernels, nil
}

func single(p pendingKernel) *compilation {
	c := &compilation{kernels: []pendingKernel{p}, cost: costPerKernel, family: codegen.Copy(op.Uint8)}
	for _, s := range p.source.Steps {
		if s.For != nil {
			c.add(s.For, s.For.Cost)
		}
	}
	return c
}

// gather joins compilations that can share a run of the compiler.
func gather(singles []*compilation) (compilations []*compilation) {
	limit := 0
	for _, c := range singles {
		limit += c.cost
	}
	if limit > soloCost {
		limit = min(max(limit/max(runtime.GOMAXPROCS(0)/2, 1), minCompilationCost), maxCompilationCost)
	}
	for _, own := range singles {
		i := slices.IndexFunc(compilations, func(c *compilation) bool {
			return c.cost+own.cost <= limit && plan.Compatible(c.family, own.family)
		})
		if i < 0 {
			compilations = append(compilations, own)
			continue
		}
		compilations[i].add(own.family, own.cost)
		compilations[i].kernels = append(compilations[i].kernels, own.kernels...)
	}
	return compilations
}

func (c *compilation) add(k *op.ForKernel, cost int) {
	c.cost += cost
	if c.family.Family == (op.Key{}) {
		c.family = k
	}
}

func (l *loader) compileAll(compilations []*compilation) {
	var wg sync.WaitGroup
	for i, c := range compilations {
		if i == len(compilations)-1 {
			l.compile(c.kernels)
		} else {
			wg.Go(func() { l.compile(c.kernels) })
		}
	}
	wg.Wait()
}

func (l *loader) compile(pending []pendingKernel) {
	sources := make([]*codegen.Kernel, len(pending))
	for i, p := range pending {
		sources[i] = p.source
	}
	program, signatures := l.target.Program(sources)
	m, err := l.load(program)
	if _, bad := errors.AsType[*op.CompileError](err); bad && len(pending) > 1 {
		// Others may be waiting for the good ones.
		half := len(pending) / 2
		l.compileAll([]*compilation{{kernels: pending[:half]}, {kernels: pending[half:]}})
		return
	}
	for i, p := range pending {
		if err != nil {
			l.kernels.complete(p.entry, nil, codegen.ExplainError(err))
			continue
		}
		k, err := l.kernel(m, &signatures[i])
		if err == nil {
			k.geometry = l.target.Geometry(p.source)
		}
		l.kernels.complete(p.entry, k, err)
	}
}
