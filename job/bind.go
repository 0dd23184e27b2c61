package job

import (
	kf "github.com/kernflow/kernflow"
)

// binder turns steps into ops. With no memory it only checks them.
type binder struct {
	*scope
	backend string
	kernels map[*kernel]boundKernel
	memory  map[string]memory
	// runs lists each kernel's op, to find the line of an error.
	runs []boundRun
}

type boundRun struct {
	step *runStep
	op   kf.Op
}

// newBinder works out every var and buffer.
func (j *Job) newBinder(backend string) *binder {
	b := &binder{scope: j.newScope(), backend: backend, kernels: map[*kernel]boundKernel{}}
	for _, name := range sortedKeys(j.vars) {
		b.lookUp(name, j.vars[name].line)
	}
	for _, buf := range j.order {
		if l := b.layout(buf.name, buf.line); b.err == nil {
			b.fillValue(buf.fill, l.element)
			b.checkOutput(buf, l)
		}
	}
	return b
}

func (b *binder) ops(steps []step) []kf.Op {
	ops := make([]kf.Op, 0, len(steps))
	for _, s := range steps {
		if b.err == nil {
			ops = append(ops, s.op(b))
		}
	}
	return ops
}

// view returns the memory, which is nil if the binder only checks, with its type and length.
func (b *binder) view(v view) (memory, element, int) {
	l := b.layout(v.buffer, v.line)
	lo, hi := b.size(v.lo), l.count
	if v.hi != nil {
		hi = b.size(v.hi)
	}
	if lo > hi || hi > l.count {
		b.fail(v.line, "%s[%d:%d] is out of range: %s has %d elements", v.buffer, lo, hi, v.buffer, l.count)
	}
	if b.memory == nil || b.err != nil {
		return nil, l.element, hi - lo
	}
	return b.memory[v.buffer].slice(lo, hi), l.element, hi - lo
}

func (b *binder) flag(v view) kf.Memory[int32] {
	m, e, n := b.view(v)
	if e.name() != "int32" || n == 0 {
		b.fail(v.line, "a condition is a buffer of at least one int32, and %s has %d of %s", v.buffer, n, e.name())
	} else if m != nil {
		return m.argument().(*kf.Buffer[int32])
	}
	return nil
}

func (b *binder) argument(a argument) any {
	if a.number != nil {
		return b.number(a.number)
	} else if a.local != nil {
		return kf.Local[byte](b.size(a.local))
	} else if m, _, _ := b.view(a.view); m != nil {
		return m.argument()
	}
	return nil
}

func (s *runStep) op(b *binder) kf.Op {
	k, ok := b.kernels[s.kernel]
	if !ok {
		k = b.bind(s.kernel, b.backend)
		b.kernels[s.kernel] = k
	}
	args := make([]any, len(s.args))
	for i, a := range s.args {
		args[i] = b.argument(a)
	}
	size := b.dim(s.over)
	grid := kf.Grid{Blocks: b.dim(s.blocks), Threads: b.dim(s.threads)}
	if min(grid.Threads.X, grid.Threads.Y, grid.Threads.Z) == 0 {
		b.fail(s.line, "threads: a block needs at least one along each axis")
	} else if s.blocks == nil {
		grid = kf.Cover(size, grid.Threads)
	}
	grid.SharedBytes = b.size(s.shared)
	var op kf.Op
	switch {
	case b.memory == nil || b.err != nil:
		return nil
	case k.portable != nil && s.over == nil:
		op = k.portable.Each(args...)
	case k.portable != nil:
		op = k.portable.Over(size, args...)
	case s.threads == nil:
		op = k.native.Over(size, args...)
	default:
		op = k.native.Launch(grid, args...)
	}
	b.runs = append(b.runs, boundRun{s, op})
	return op
}

func (s *copyStep) op(b *binder) kf.Op {
	from, fromType, fromCount := b.view(s.from)
	to, toType, toCount := b.view(s.to)
	if fromType != toType || fromCount != toCount {
		b.fail(s.from.line, "cannot copy %d of %s in %s to %d of %s in %s",
			fromCount, fromType.name(), s.from.buffer, toCount, toType.name(), s.to.buffer)
	} else if to != nil {
		return to.copyFrom(from)
	}
	return nil
}

func (s *fillStep) op(b *binder) kf.Op {
	m, e, _ := b.view(s.target)
	if value := b.fillValue(s.value, e); m != nil {
		return m.fill(value)
	}
	return nil
}

func (s *repeatStep) op(b *binder) kf.Op { return kf.Repeat(b.size(s.count), b.ops(s.body)...) }

func (s *whileStep) op(b *binder) kf.Op {
	return kf.While(b.flag(s.flag), b.size(s.limit), b.ops(s.body)...)
}

func (s *ifStep) op(b *binder) kf.Op {
	return kf.If(b.flag(s.flag), kf.Group("", b.ops(s.then)...), kf.Group("", b.ops(s.otherwise)...))
}

// check binds the steps with no device.
func (j *Job) check(backend string, lists ...[]step) (*binder, error) {
	b := j.newBinder(backend)
	for _, steps := range lists {
		b.ops(steps)
	}
	return b, b.err
}

// Check finds the faults that need no device or compiler: in vars, sizes, views and
// the headers of data files.
func (j *Job) Check() error {
	_, err := j.check("", j.setup, j.steps, j.tuning.reference)
	return err
}
