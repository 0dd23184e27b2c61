package work

import (
	"context"
	"fmt"
	"runtime"
	"slices"

	"github.com/kernflow/kernflow/internal/engine"
	"github.com/kernflow/kernflow/internal/executor"
	"github.com/kernflow/kernflow/internal/ir"
)

// NewBuffer returns the whole of an allocation, which is closed if it becomes
// garbage first.
func NewBuffer(a *engine.Allocation, t ir.Type) *Buffer {
	owner := &Owner{a}
	runtime.AddCleanup(owner, (*engine.Allocation).CloseLater, a)
	return &Buffer{ir.Value{Kind: ir.MemoryValue, Type: t, Range: ir.Range{Buffer: a.ID, Len: a.Bytes}}, owner}
}

// Variable returns a variable of a CUDA program as a buffer.
func (d *Device) Variable(p *ir.Program, name string, t ir.Type) (*Buffer, error) {
	if info := d.Executor.Info(); info.Backend != "cuda" {
		return nil, fmt.Errorf("%w: Global needs a CUDA device, not %s: pass a buffer as an argument", ir.ErrUnsupported, info.Spec)
	}
	var globals []ir.Global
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
		return nil, &ir.ArgumentError{Kernel: "Global", Param: "name", Want: fmt.Sprintf("one of the program's variables %q", names), Got: name}
	case globals[i].Bytes%int64(t.Size) != 0:
		return nil, &ir.ArgumentError{Kernel: "Global", Param: name, Want: fmt.Sprintf("elements that make up %d bytes", globals[i].Bytes), Got: t.String()}
	default:
		return NewBuffer(d.Global(&globals[i]), t), nil
	}
}

func zero(b *Buffer) engine.Job {
	bytes := b.Value
	bytes.Type = ir.Uint8
	op := &ir.Op{Kind: ir.FillOp, Args: []ir.Value{bytes, {Kind: ir.NumberValue, Type: ir.Uint8}}}
	return engine.Job{Work: executor.Work{Op: op}, Uses: []engine.Use{b.use(ir.Write)}, Aside: true}
}

func (d *Device) submit(job engine.Job, waits bool) *engine.Task {
	return d.Default.Submit(&engine.Batch{Jobs: []engine.Job{job}, Waits: waits})
}

// Clear starts to zero a new buffer.
func (d *Device) Clear(b *Buffer) { d.submit(zero(b), false) }

// Initialise fills a new buffer, without waiting for the device's other work.
func (d *Device) Initialise(b *Buffer, s *Slice) error {
	return d.submit(engine.Job{
		Name: "FromSlice", Aside: true, Uses: []engine.Use{b.use(ir.Write), s.use(ir.Read)},
		Run: func(context.Context) error { return d.Executor.Write(b.Value.Range, s.Bytes) },
	}, true).Wait(context.Background())
}

// Read copies a buffer to a slice that nobody else has, and waits for that.
func (d *Device) Read(ctx context.Context, b *Buffer, s *Slice) error {
	if err := d.CheckWait(ctx); err != nil {
		return err
	}
	job := engine.Job{Name: "Read"}
	_, uses := d.transfer(b, s, true, &job)
	job.Uses = uses[:1]
	defer runtime.KeepAlive(b)
	return d.submit(job, ctx.Done() == nil).Wait(ctx)
}

// Write copies a slice to a buffer and waits for that. If ctx ends the wait, the
// work goes on with the bytes that clone returns.
func (d *Device) Write(ctx context.Context, b *Buffer, s *Slice, clone func() []byte) error {
	if err := d.CheckWait(ctx); err != nil {
		return err
	}
	job := engine.Job{Name: "Write"}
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
func (d *Device) transfer(b *Buffer, s *Slice, download bool, job *engine.Job) (*executor.Transfer, [2]engine.Use) {
	t, x := &executor.Transfer{Device: b.Value.Range, Host: s.Bytes, Download: download}, b.Memory.Device.Executor
	switch {
	case len(t.Host) != int(t.Device.Len):
		job.Err = &ir.ArgumentError{
			Kernel: job.Name, Want: fmt.Sprintf("a slice of length %d, as the buffer has", b.Value.Count()),
			Got: fmt.Sprint(len(t.Host) / int(b.Value.Type.Size)),
		}
		job.Work.Transfer = t
	case t.Device.Len <= executor.MaxQueuedTransfer && !d.foreign(b):
		job.Work.Transfer = t
	case download:
		job.Run = func(context.Context) error { return x.Read(t.Host, t.Device) }
	default:
		job.Run = func(context.Context) error { return x.Write(t.Device, t.Host) }
	}
	return t, [2]engine.Use{b.use(hostAccess(!download)), s.use(hostAccess(download))}
}

func hostAccess(download bool) ir.Access {
	if download {
		return ir.Write
	}
	return ir.Read
}

// FreeHost calls free once no work uses a slice.
func FreeHost(s *Slice, free func()) {
	_ = engine.HostUsers(s.use(ir.Write)).Finish(context.Background())
	free()
}

// Native calls fn with the default stream, after all the device's earlier work, and
// waits for what fn puts on that stream.
func (d *Device) Native(fn func(stream uintptr, pointer func(Operand) (uintptr, error)) error) error {
	drain := func() error {
		return d.submit(engine.Job{AfterAll: true, Aside: true}, true).Wait(context.Background())
	}
	if err := drain(); err != nil {
		return err
	}
	err := d.Call(func() error {
		return d.Default.Queue.Native(func(stream uintptr, address func(ir.Range) (uintptr, error)) error {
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
func (d *Device) ownBuffer(o Operand) (b *Buffer, err error) {
	if v, ok := o.(*Var); ok {
		_, b, err = v.resolve(v.Current())
	} else {
		b, _ = o.(*Buffer)
	}
	switch {
	case err != nil:
		return nil, err
	case b == nil:
		return nil, &ir.ArgumentError{Kernel: "Pointer", Want: "a buffer", Got: "memory that exists only inside a Do"}
	case d.foreign(b):
		return nil, errForeign("Pointer", b)
	}
	return b, b.Memory.Err()
}
