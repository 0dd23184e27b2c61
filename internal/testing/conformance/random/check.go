package random

import (
	"context"
	"errors"
	"fmt"
	"io"
	"reflect"

	kf "github.com/kernflow/kernflow"
)

// Mode says how a program's lists of statements are given to Do.
type Mode int

// The modes.
const (
	Direct Mode = iota // as they are, with no Graph
	Serial             // as Graph.Serial
	Graph              // as a Graph
)

// Check runs the program on dev, and reports the first difference from want.
func (p *Program) Check(ctx context.Context, dev *kf.Device, mode Mode, want *Result) (err error) {
	r := &run{
		Program: p, mode: mode, event: kf.NewEvent("event"), binding: kf.NewVar("binding", 0),
		memory: map[*region]any{}, scalars: map[*variable]anyVar{}, buffers: map[*ref]anyVar{},
	}
	defer func() {
		for _, c := range r.closers {
			err = errors.Join(err, c.Close())
		}
	}()
	if err := r.allocate(dev); err != nil {
		return err
	}
	if err := r.launchAll(ctx, dev, want); err != nil {
		return err
	}
	for _, region := range p.regions {
		if err := r.compare(ctx, region, want.memory[region]); err != nil {
			return err
		}
	}
	return nil
}

// A run is a program's memory and variables on a device.
type run struct {
	*Program
	mode Mode
	// memory holds a buffer, a Temp or a Go slice for each region.
	memory  map[*region]any
	scalars map[*variable]anyVar
	buffers map[*ref]anyVar
	binding *kf.Var[int]
	event   *kf.Event
	streams []func(...kf.Op) *kf.Future
	closers []io.Closer
	// current is what the variables were last Set to.
	current settings
}

func (r *run) allocate(dev *kf.Device) error {
	initial := r.initial()
	for _, region := range r.regions {
		switch {
		case region.temp:
			r.memory[region] = region.element.temp(r.regionLength(region))
		case region.host:
			r.memory[region] = initial[region].Interface()
		default:
			buffer, err := region.element.buffer(dev, initial[region].Interface())
			if err != nil {
				return err
			}
			r.memory[region] = buffer
			r.closers = append(r.closers, buffer)
		}
	}
	for _, v := range r.variables {
		r.scalars[v] = v.element.scalarVar(v.name)
	}
	for _, ref := range r.refs {
		if ref.variable {
			r.buffers[ref] = ref.element().bufferVar(ref.name)
		}
	}
	r.streams = append(r.streams, dev.Do)
	for len(r.streams) < streams {
		stream, err := dev.NewStream()
		if err != nil {
			return err
		}
		r.streams = append(r.streams, stream.Do)
		r.closers = append(r.closers, stream)
	}
	return nil
}

// launchAll waits for nothing between launches, except to peek.
func (r *run) launchAll(ctx context.Context, dev *kf.Device, want *Result) error {
	var lists [][]kf.Op
	var graphs []*kf.Graph
	for i, statements := range r.graphs {
		lists = append(lists, builder{run: r}.ops(statements))
		graphs = append(graphs, r.newGraph(fmt.Sprint("g", i), lists[i]))
	}
	futures := []*kf.Future{dev.Do(kf.Record(r.event, r.memory[r.regions[0]]))}
	for i, l := range r.launches {
		ops, g, before := lists[l.graph], graphs[l.graph], r.current
		switch {
		case r.mode == Graph && l.with:
			ops = []kf.Op{g.With(r.bindingsFor(l.settings)...)}
		case r.mode == Graph:
			ops = []kf.Op{g}
		case r.mode == Serial:
			ops = []kf.Op{g.Serial()}
		}
		if r.mode != Graph || !l.with {
			r.set(l.settings)
		}
		if l.after {
			ops = []kf.Op{kf.After(futures[i], ops...)}
		}
		futures = append(futures, r.streams[l.stream](ops...))
		if l.with {
			r.set(before)
		}
		if l.peek != nil {
			if err := r.compare(ctx, l.peek, want.peeks[i]); err != nil {
				return fmt.Errorf("after launch %d: %w", i, err)
			}
		}
	}
	return kf.All(futures...).Wait(ctx)
}

func (r *run) newGraph(name string, ops []kf.Op) *kf.Graph {
	g := kf.NewGraph(name, ops...)
	r.closers = append(r.closers, g)
	return g
}

// changes visits each variable whose value in s is not its current one.
func (r *run) changes(s settings, visit func(v anyVar, value any)) {
	first := r.current.numbers == nil
	for _, v := range r.variables {
		if first || s.numbers[v] != r.current.numbers[v] {
			visit(r.scalars[v], v.element.value(s.numbers[v]))
		}
	}
	if first || s.binding != r.current.binding {
		visit(erase(r.binding), s.binding)
		for _, ref := range r.refs {
			if ref.variable {
				visit(r.buffers[ref], r.view(ref, s.binding))
			}
		}
	}
}

func (r *run) set(s settings) {
	r.changes(s, func(v anyVar, value any) { v.set(value) })
	r.current = s
}

func (r *run) bindingsFor(s settings) (bindings []kf.Binding) {
	r.changes(s, func(v anyVar, value any) { bindings = append(bindings, v.is(value)) })
	return bindings
}

func (r *run) view(ref *ref, binding int) any {
	region, lo, hi := r.bounds(ref, binding)
	memory := r.memory[region]
	switch {
	case region.temp:
		return memory
	case region.host:
		return memory.([]uint32)[lo:hi]
	default:
		return region.element.slice(memory, lo, hi)
	}
}

func (r *run) compare(ctx context.Context, region *region, want reflect.Value) (err error) {
	got := reflect.ValueOf(r.memory[region])
	if region.temp {
		return nil
	}
	if !region.host {
		if got, err = region.element.read(ctx, r.memory[region]); err != nil {
			return err
		}
	}
	if i := region.element.mismatch(got.Interface(), want.Interface()); i >= 0 {
		return fmt.Errorf("%s[%d] is %v, want %v", region.name, i, got.Index(i), want.Index(i))
	}
	return nil
}
