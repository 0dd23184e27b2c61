package lower

import (
	"context"
	"fmt"
	"runtime"
	"slices"

	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/schedule"
)

// NewBuffer returns the whole of an allocation, which is closed if it becomes
// garbage first.
func NewBuffer(a *schedule.Allocation, t op.Type) *Buffer {
	owner := &Owner{a}
	runtime.AddCleanup(owner, (*schedule.Allocation).CloseLater, a)
	return &Buffer{op.Value{Kind: op.MemoryValue, Type: t, Range: op.Range{Buffer: a.ID, Len: a.Bytes}}, owner}
}

// Variable returns a variable of a CUDA program as a buffer.
func (d *Dispatcher) Variable(p *op.Program, name string, t op.Type) (*Buffer, error) {
	if info := d.Executor.Info(); info.Backend != "cuda" {
		return nil, fmt.Errorf("%w: Global needs a CUDA device, not %s: pass a buffer as an argument", op.ErrUnsupported, info.Spec)
	}
	var globals []op.Global
	err := d.Call(func() (err error) {
		globals, err = d.Executor.Build(p)
		return err
	})
	if err != nil {
		return nil, err
	}
	var names []string
	for _, g := range globals {
		names = append(names, g.Name)
	}
	switch i := slices.Index(names, name); {
	case i < 0:
		return nil, &op.ArgumentError{Kernel: "Global", Param: "name", Want: fmt.Sprintf("one of the program's variables %q", names), Got: name}
	case globals[i].Bytes%int64(t.Size) != 0:
		return nil, &op.ArgumentError{Kernel: "Global", Param: name, Want: fmt.Sprintf("elements that make up %d bytes", globals[i].Bytes), Got: t.String()}
	default:
		return NewBuffer(d.Global(&globals[i]), t), nil
	}
}

func zero(b *Buffer) schedule.Request {
	bytes := b.Value
	bytes.Type = op.Uint8
	o := &op.Op{Kind: op.FillOp, Args: []op.Value{bytes, {Kind: op.NumberValue, Type: op.Uint8}}}
	return schedule.Request{Work: op.Work{Op: o}, Uses: []schedule.Use{b.use(op.Write)}, Aside: true}
}

func (d *Dispatcher) submit(job schedule.Request, waits bool) *schedule.Task {
	return d.Default.Submit(&schedule.Batch{Requests: []schedule.Request{job}, Waits: waits})
}

// Clear starts to zero a new buffer.
func (d *Dispatcher) Clear(b *Buffer) { d.submit(zero(b), false) }

// Initialise fills a new buffer, without waiting for the device's other work.
func (d *Dispatcher) Initialise(b *Buffer, s *Slice) error {
	return d.submit(schedule.Request{
		Name: "FromSlice", Aside: true, Uses: []schedule.Use{b.use(op.Write), s.use(op.Read)},
		Run: func(context.Context) error { return d.Executor.Write(b.Value.Range, s.Bytes) },
	}, true).Wait(context.Background())
}

// Read copies a buffer to a slice that nobody else has, and waits for that.
func (d *Dispatcher) Read(ctx context.Context, b *Buffer, s *Slice) error {
	if err := d.CheckWait(ctx); err != nil {
		return err
	}
	job := schedule.Request{Name: "Read"}
	_, uses := d.transfer(b, s, true, &job)
	job.Uses = uses[:1]
	defer runtime.KeepAlive(b)
	return d.submit(job, ctx.Done() == nil).Wait(ctx)
}

// Write copies a slice to a buffer and waits for that. If ctx ends the wait, the
// work goes on with the bytes that clone returns.
func (d *Dispatcher) Write(ctx context.Context, b *Buffer, s *Slice, clone func() []byte) error {
	if err := d.CheckWait(ctx); err != nil {
		return err
	}
	job := schedule.Request{Name: "Write"}
	t, uses := d.transfer(b, s, false, &job)
	if job.Uses = uses[:]; job.Err != nil {
		return job.Err
	}
	defer runtime.KeepAlive(b)
	task := d.submit(job, ctx.Done() == nil)
	if err := task.Finish(ctx); err != nil {
		bytes := clone()
		task.Detach(func() { t.Host = bytes })
		return err
	}
	return task.Wait(context.Background())
}

// transfer makes job move bytes between a buffer and a slice, and returns the job's
// uses of the two. The job looks at Host only when it starts.
func (d *Dispatcher) transfer(b *Buffer, s *Slice, download bool, job *schedule.Request) (*op.Transfer, [2]schedule.Use) {
	t, x := &op.Transfer{Device: b.Value.Range, Host: s.Bytes, Download: download}, b.Memory.Scheduler.Executor
	switch {
	case len(t.Host) != int(t.Device.Len):
		job.Err = &op.ArgumentError{
			Kernel: job.Name, Want: fmt.Sprintf("a slice of length %d, as the buffer has", b.Value.Count()),
			Got: fmt.Sprint(len(t.Host) / int(b.Value.Type.Size)),
		}
		job.Work.Transfer = t
	case t.Device.Len <= op.MaxQueuedTransfer && !d.foreign(b):
		job.Work.Transfer = t
	case download:
		job.Run = func(context.Context) error { return x.Read(t.Host, t.Device) }
	default:
		job.Run = func(context.Context) error { return x.Write(t.Device, t.Host) }
	}
	return t, [2]schedule.Use{b.use(hostAccess(!download)), s.use(hostAccess(download))}
}

func hostAccess(download bool) op.Access {
	if download {
		return op.Write
	}
	return op.Read
}

// FreeHost calls free once no work uses a slice.
func FreeHost(s *Slice, free func()) {
	_ = schedule.HostUsers(s.use(op.Write)).Finish(context.Background())
	free()
}

// Native calls fn with the default stream, after all the device's earlier work, and
// waits for what fn puts on that stream.
func (d *Dispatcher) Native(fn func(stream uintptr, pointer func(Operand) (uintptr, error)) error) error {
	drain := func() error {
		return d.submit(schedule.Request{AfterAll: true, Aside: true}, true).Wait(context.Background())
	}
	if err := drain(); err != nil {
		return err
	}
	err := d.Call(func() error {
		return d.Default.Queue.Native(func(stream uintptr, address func(op.Range) (uintptr, error)) error {
			return fn(stream, func(o Operand) (uintptr, error) {
				b, err := d.ownBuffer(o)
				if err != nil {
					return 0, err
				}
				return address(b.Value.Range)
			})
		})
	})
	if drained := drain(); err == nil {
		err = drained
	}
	return err
}

// ownBuffer returns the open buffer of this device that o now stands for.
func (d *Dispatcher) ownBuffer(o Operand) (b *Buffer, err error) {
	if v, ok := o.(*Var); ok {
		_, b, err = v.resolve(v.Current())
	} else {
		b, _ = o.(*Buffer)
	}
	switch {
	case err != nil:
		return nil, err
	case b == nil:
		return nil, &op.ArgumentError{Kernel: "Pointer", Want: "a buffer", Got: "memory that exists only inside a Do"}
	case d.foreign(b):
		return nil, errForeign("Pointer", b)
	}
	return b, b.Memory.Err()
}
