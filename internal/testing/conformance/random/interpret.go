package random

import (
	"math/rand/v2"
	"reflect"
)

// Result is the memory at the end of a program, and what it read on the way.
type Result struct {
	memory map[*region]reflect.Value
	peeks  map[int]reflect.Value
}

// initial returns the content of each buffer and Go slice before the first launch.
func (p *Program) initial() map[*region]reflect.Value {
	random := rand.New(rand.NewPCG(p.seed, 2))
	memory := map[*region]reflect.Value{}
	for _, r := range p.regions {
		if !r.temp {
			memory[r] = r.element.data(p.regionLength(r), random.Uint32)
		}
	}
	return memory
}

// Interpret runs the program's statements one by one, in Go.
func (p *Program) Interpret() *Result {
	result := &Result{memory: p.initial(), peeks: map[int]reflect.Value{}}
	for i, l := range p.launches {
		for _, r := range p.regions {
			if r.temp {
				result.memory[r] = r.element.data(p.regionLength(r), func() uint32 { return 0 })
			}
		}
		interpreter{p, l.settings, result.memory}.run(p.graphs[l.graph])
		if l.peek != nil {
			now := result.memory[l.peek]
			result.peeks[i] = reflect.AppendSlice(reflect.Zero(now.Type()), now)
		}
	}
	return result
}

type interpreter struct {
	*Program
	settings
	memory map[*region]reflect.Value
}

func (in interpreter) run(statements []*statement) {
	for _, s := range statements {
		in.execute(s)
	}
}

func (in interpreter) execute(s *statement) {
	operand := func(i int) reflect.Value { return in.slice(s.operands[i].ref) }
	holds := func() bool { return operand(0).Index(0).Int() != 0 }
	switch s.kind {
	case runKernel:
		in.call(s)
	case copyMemory, upload, download:
		reflect.Copy(operand(0), operand(1))
	case fill:
		o := s.operands[0]
		reflect.Copy(operand(0), o.ref.element().data(operand(0).Len(), func() uint32 { return o.number }))
	case hostCall:
		stir(operand(0).Interface().([]uint32), operand(1).Interface().([]uint32))
	case record, await:
	case group, nested:
		in.run(s.body)
	case dynamic:
		in.run(s.body)
		if in.binding == 1 {
			in.run(s.otherwise)
		}
	case repeat, while:
		for round := 0; round < s.rounds && (s.kind == repeat || holds()); round++ {
			in.run(s.body)
		}
	case branch:
		if holds() {
			in.run(s.body)
		} else {
			in.run(s.otherwise)
		}
	}
}

func (in interpreter) slice(r *ref) reflect.Value {
	region, lo, hi := in.bounds(r, in.binding)
	return in.memory[region].Slice(lo, hi)
}

func (in interpreter) call(s *statement) {
	var args []reflect.Value
	for i, o := range s.operands {
		if o.ref != nil {
			args = append(args, in.slice(o.ref))
			continue
		}
		if o.variable != nil {
			o.number = in.numbers[o.variable]
		}
		args = append(args, s.kernel.params[i].element.data(1, func() uint32 { return o.number }))
	}
	if s.turn != 0 {
		nx, ny, nz := in.turned(s, in.binding)
		args = append(args, reflect.ValueOf(nx), reflect.ValueOf(ny), reflect.ValueOf(nz))
	}
	reflect.ValueOf(s.kernel.model).Call(args)
}
