package random

import (
	"reflect"
	"slices"
	"testing"
)

func walk(statements []*statement, visit func(*statement)) {
	for _, s := range statements {
		visit(s)
		walk(s.body, visit)
		walk(s.otherwise, visit)
	}
}

func TestProgramsCoverEveryKindAndKernel(t *testing.T) {
	kinds, kernels := map[kind]bool{}, map[*kernel]bool{}
	for shape := range uint64(200) {
		for _, statements := range New(shape, 0, "cuda").graphs {
			walk(statements, func(s *statement) { kinds[s.kind], kernels[s.kernel] = true, true })
		}
	}
	for k := range branch + 1 {
		if !kinds[k] {
			t.Errorf("no statement is of kind %d", k)
		}
	}
	for _, k := range slices.Concat(wordKernels, floatKernels, conditionKernels, []*kernel{mirror}) {
		if !kernels[k] {
			t.Errorf("no statement runs %s", k.name)
		}
	}
}

func TestSeedsRepeat(t *testing.T) {
	for seed := range uint64(100) {
		p, q := New(seed/2, seed, "opencl"), New(seed/2, seed, "opencl")
		if p.String() != q.String() {
			t.Fatalf("seed %d gave two programs:\n%v\n%v", seed, p, q)
		}
		first, second := p.Interpret(), q.Interpret()
		for i, r := range p.regions {
			if !reflect.DeepEqual(first.memory[r].Interface(), second.memory[q.regions[i]].Interface()) {
				t.Fatalf("seed %d gave two results in %s:\n%v", seed, r.name, p)
			}
		}
	}
}
