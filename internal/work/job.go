package work

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/kernflow/kernflow/internal/engine"
	"github.com/kernflow/kernflow/internal/executor"
	"github.com/kernflow/kernflow/internal/ir"
)

// A leaf is a step on its way to becoming a job.
type leaf struct {
	*call
	*Step
	job      engine.Job
	bindings []Binding
	// first is where the job's uses start in those of the call.
	first int
}

func (l *leaf) fail(err error) { l.job.Err = cmp.Or(l.job.Err, err) }

func (l *leaf) add(u engine.Use) { l.call.uses = append(l.call.uses, u) }

// resolve returns the value of an operand, and its buffer if it is device memory.
func (l *leaf) resolve(o Operand) (value ir.Value, buffer *Buffer) {
	var err error
	switch o := o.(type) {
	case *Buffer:
		return o.Value, o
	case *Var:
		value, buffer, err = o.resolve(l.get(o, l.bindings))
	case *Temp:
		value, buffer, err = o.resolve(l.shared[o])
	}
	l.fail(err)
	return value, buffer
}

func (c *call) stepJob(u *unit) engine.Job {
	l := leaf{call: c, Step: &u.step, bindings: visible(u.outer, u.step.Env), first: len(c.uses)}
	switch {
	case l.Controls():
		l.steer(u)
	case l.Kind == DeviceOp:
		l.deviceOp()
	case l.Kind == UploadOp || l.Kind == DownloadOp:
		l.transfer()
	case l.Kind == HostOp:
		l.host()
	case l.Kind == RecordOp:
		l.job.Records, l.job.Work.Timing = []*engine.Event{l.Event}, executor.TimeWhole
		l.job.AfterAll = len(l.Uses) == 0
		l.addUses(ir.Read, nil)
	case l.Kind == AwaitOp:
		l.job.Awaits, l.job.BeforeAll = []*engine.Event{l.Event}, len(l.Uses) == 0
		l.addUses(ir.ReadWrite, nil)
	}
	if l.job.Work.Op == nil {
		l.job.Name = l.name()
	}
	l.job.Uses = slices.Clip(c.uses[l.first:])
	return l.job
}

// addUses adds the step's uses, with no more than the given access. If op is set,
// it gets those of device memory, which are also returned.
func (l *leaf) addUses(most ir.Access, op *ir.Op) (operands []Operand) {
	for _, u := range l.Step.uses() {
		if slice, ok := u.Operand.(*Slice); ok {
			l.add(slice.use(u.access() & most))
			continue
		}
		value, buffer := l.resolve(u.Operand)
		if buffer == nil {
			continue
		}
		l.add(buffer.use(u.access() & most))
		if op != nil {
			l.own(buffer)
			value.ReadOnly = u.ReadOnly
			op.Uses, operands = append(op.Uses, value), append(operands, u.Operand)
		}
	}
	return operands
}

func (l *leaf) own(b *Buffer) {
	if l.device.foreign(b) {
		l.fail(errForeign(l.name(), b))
	}
}

func (l *leaf) deviceOp() {
	op := &l.Op
	// The node's own op serves as it is, unless something must be filled in.
	if l.Env.group != "" || l.Detail != nil || l.Env.Uses != nil || slices.ContainsFunc(l.Operands, func(o Operand) bool { return slot{operand: o}.varies() }) {
		own := &struct {
			op   ir.Op
			room [4]ir.Value
		}{op: *op}
		op = &own.op
		op.Group, op.Args = l.Env.group, append(own.room[:0], op.Args...)
	}
	sig, err := l.device.signature(op.Kernel)
	l.fail(err)
	var room [8]*Buffer
	buffers := room[:0]
	for i, o := range l.Operands {
		buffer, constant := o.(*Buffer)
		if o != nil && !constant {
			readOnly := op.Args[i].ReadOnly
			op.Args[i], buffer = l.resolve(o)
			op.Args[i].ReadOnly = readOnly
		}
		buffers = append(buffers, buffer)
	}
	// Reads come first, as an op reads what was there before it.
	for _, reading := range []bool{true, false} {
		for i, buffer := range buffers {
			if buffer == nil {
				continue
			}
			if access := op.ArgAccess(i, sig); access&ir.Read != 0 == reading {
				l.add(buffer.use(access))
			}
		}
	}
	for i := 0; sig != nil && i < len(sig.Globals); i++ {
		l.add(l.device.global(&sig.Globals[i]))
	}
	if op.Kind == ir.CopyOp && slices.ContainsFunc(buffers, l.device.foreign) {
		l.copyBetweenDevices(op, buffers[0], buffers[1])
		return
	}
	for _, buffer := range buffers {
		l.own(buffer)
	}
	if op != &l.Op {
		if operands := l.addUses(ir.ReadWrite, op); op.Kind == ir.CaptureOp {
			op.Capture = newCapture(l.Node, operands)
		}
	}
	l.job.Work.Op = op
}

func (l *leaf) copyBetweenDevices(op *ir.Op, dst, src *Buffer) {
	l.addUses(ir.ReadWrite, nil)
	if l.job.Err == nil {
		l.fail(op.Check(nil, nil))
	}
	l.job.Run = func(context.Context) error {
		return engine.Copy(dst.Memory, dst.Value.Range, src.Memory, src.Value.Range)
	}
}

func (l *leaf) transfer() {
	slice, download := l.Operands[1].(*Slice), l.Kind == DownloadOp
	_, buffer := l.resolve(l.Operands[0])
	if buffer == nil {
		l.add(slice.use(hostAccess(download)))
		return
	}
	l.job.Name = l.name()
	_, uses := l.device.transfer(buffer, slice, download, &l.job)
	l.call.uses = append(l.call.uses, uses[:]...)
	l.addUses(ir.ReadWrite, nil)
}

func (l *leaf) host() {
	node, name, uses := l.Node, l.name(), l.Step.uses()
	l.job.AfterAll, l.job.BeforeAll = len(uses) == 0, len(uses) == 0
	l.addUses(ir.ReadWrite, nil)
	l.job.Run = func(ctx context.Context) error {
		if err := node.Host(ctx); err != nil {
			return fmt.Errorf("kernflow: %s: %w", name, err)
		}
		return nil
	}
}
