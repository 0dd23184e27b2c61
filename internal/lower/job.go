package lower

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/schedule"
)

// A leaf is a step on its way to becoming a job.
type leaf struct {
	*call
	*Step
	job      schedule.Request
	bindings []Binding
	// first is where the job's uses start in those of the call.
	first int
}

func (l *leaf) fail(err error) { l.job.Err = cmp.Or(l.job.Err, err) }

func (l *leaf) add(u schedule.Use) { l.call.uses = append(l.call.uses, u) }

// resolve returns the value of an operand, and its buffer if it is device memory.
func (l *leaf) resolve(o Operand) (value op.Value, buffer *Buffer) {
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

func (c *call) stepJob(u *unit) schedule.Request {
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
		l.job.Records, l.job.Work.Timing = []*schedule.Event{l.Event}, op.TimeWhole
		l.job.AfterAll = len(l.Uses) == 0
		l.addUses(op.Read, nil)
	case l.Kind == AwaitOp:
		l.job.Awaits, l.job.BeforeAll = []*schedule.Event{l.Event}, len(l.Uses) == 0
		l.addUses(op.ReadWrite, nil)
	}
	if l.job.Work.Op == nil {
		l.job.Name = l.name()
	}
	l.job.Uses = slices.Clip(c.uses[l.first:])
	return l.job
}

// addUses adds the step's uses, with no more than the given access. If op is set,
// it gets those of device memory, which are also returned.
func (l *leaf) addUses(most op.Access, o *op.Op) (operands []Operand) {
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
		if o != nil {
			l.own(buffer)
			value.ReadOnly = u.ReadOnly
			o.Uses, operands = append(o.Uses, value), append(operands, u.Operand)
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
	o := &l.Op
	// The node's own op serves as it is, unless something must be filled in.
	if l.Env.group != "" || l.Detail != nil || l.Env.Uses != nil || slices.ContainsFunc(l.Operands, func(o Operand) bool { return slot{operand: o}.varies() }) {
		own := &struct {
			op   op.Op
			room [4]op.Value
		}{op: *o}
		o = &own.op
		o.Group, o.Args = l.Env.group, append(own.room[:0], o.Args...)
	}
	sig, err := l.device.signature(o.Kernel)
	l.fail(err)
	var room [8]*Buffer
	buffers := room[:0]
	for i, operand := range l.Operands {
		buffer, constant := operand.(*Buffer)
		if operand != nil && !constant {
			readOnly := o.Args[i].ReadOnly
			o.Args[i], buffer = l.resolve(operand)
			o.Args[i].ReadOnly = readOnly
		}
		buffers = append(buffers, buffer)
	}
	// Reads come first, as an op reads what was there before it.
	for _, reading := range []bool{true, false} {
		for i, buffer := range buffers {
			if buffer == nil {
				continue
			}
			if access := o.ArgAccess(i, sig); access&op.Read != 0 == reading {
				l.add(buffer.use(access))
			}
		}
	}
	for i := 0; sig != nil && i < len(sig.Globals); i++ {
		l.add(l.device.global(&sig.Globals[i]))
	}
	if o.Kind == op.CopyOp && slices.ContainsFunc(buffers, l.device.foreign) {
		l.copyBetweenDevices(o, buffers[0], buffers[1])
		return
	}
	for _, buffer := range buffers {
		l.own(buffer)
	}
	if o != &l.Op {
		if operands := l.addUses(op.ReadWrite, o); o.Kind == op.CaptureOp {
			o.Capture = newCapture(l.Expr, operands)
		}
	}
	l.job.Work.Op = o
}

func (l *leaf) copyBetweenDevices(o *op.Op, dst, src *Buffer) {
	l.addUses(op.ReadWrite, nil)
	if l.job.Err == nil {
		l.fail(o.Check(nil, nil))
	}
	l.job.Run = func(context.Context) error {
		return schedule.Copy(dst.Memory, dst.Value.Range, src.Memory, src.Value.Range)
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
	l.addUses(op.ReadWrite, nil)
}

func (l *leaf) host() {
	node, name, uses := l.Expr, l.name(), l.Step.uses()
	l.job.AfterAll, l.job.BeforeAll = len(uses) == 0, len(uses) == 0
	l.addUses(op.ReadWrite, nil)
	l.job.Run = func(ctx context.Context) error {
		if err := node.Host(ctx); err != nil {
			return fmt.Errorf("kernflow: %s: %w", name, err)
		}
		return nil
	}
}
