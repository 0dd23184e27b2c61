package device

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/kernflow/kernflow/internal/backend/driver"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/plan"
)

// A watch is memory that a kernel has no right to change.
type watch struct {
	op.Range
	at     driver.Pointer
	before []byte
	// meaning says what the kernel did, if the bytes change.
	meaning string
}

// runChecked runs w alone on the device. It reports, and undoes, a kernel's writes
// to its read-only arguments and to the bytes around any argument.
func (q *queue) runChecked(w *op.Work) error {
	q.x.checks.Lock()
	defer q.x.checks.Unlock()
	var watches []watch
	if w.Op != nil && (w.Op.Kind == op.ForOp || w.Op.Kind == op.LaunchOp) {
		var err error
		if watches, err = q.x.watch(w.Op, w.Prepared.(*executable).signature); err != nil {
			return err
		}
	}
	if err := errors.Join(q.runPlain(w), q.drain()); err != nil {
		return err
	}
	var fault error
	for _, watch := range watches {
		after := make([]byte, len(watch.before))
		if err := q.x.device.Read(after, watch.at); err != nil {
			return err
		}
		if !bytes.Equal(after, watch.before) && fault == nil {
			fault = fmt.Errorf("kernflow: %s %s", w.Op.Name(), watch.meaning)
		}
		if fault != nil {
			if err := q.x.device.Write(watch.at, watch.before); err != nil {
				return err
			}
		}
	}
	return fault
}

func (q *queue) drain() error {
	f, err := q.Queue.Mark()
	if err != nil {
		return err
	}
	return f.Wait()
}

func (x *Executor) watch(o *op.Op, sig *op.Signature) ([]watch, error) {
	var watches []watch
	var written []op.Range
	for i := range o.Uses {
		if op.Declared(o.Uses[i].ReadOnly) != op.Read {
			written = append(written, o.Uses[i].Range)
		}
	}
	for i, p := range o.Params(sig) {
		v := &o.Args[i]
		if v.Kind != op.MemoryValue {
			continue
		}
		at, err := x.memory.pointer(v.Range)
		if err != nil {
			return nil, err
		}
		add := func(off, length int64, meaning string) {
			watches = append(watches, watch{
				Range: op.Range{Buffer: v.Buffer, Off: v.Off + off, Len: length},
				at:    driver.Pointer{Base: at.Base, Off: at.Off + off}, meaning: meaning + " parameter " + p.Label(i),
			})
		}
		if o.ArgAccess(i, sig) == op.Read {
			add(0, v.Len, "wrote to the read-only")
		} else {
			written = append(written, v.Range)
		}
		if x.memory.guarded(v.Buffer) {
			add(-guardBytes, guardBytes, "wrote before the start of")
			add(v.Len, guardBytes, "wrote past the end of")
		}
	}
	for _, r := range written {
		watches = without(watches, r)
	}
	watches = slices.DeleteFunc(watches, func(w watch) bool { return w.Len == 0 })
	for i := range watches {
		watches[i].before = make([]byte, watches[i].Len)
		if err := x.device.Read(watches[i].before, watches[i].at); err != nil {
			return nil, err
		}
	}
	return watches, nil
}

// without cuts r out of the watches.
func without(watches []watch, r op.Range) (rest []watch) {
	for _, w := range watches {
		if !w.Overlaps(r) {
			rest = append(rest, w)
			continue
		}
		low, high := w, w
		skip := min(r.End(), w.End()) - w.Off
		low.Len = max(r.Off-w.Off, 0)
		high.Off += skip
		high.at.Off += skip
		high.Len -= skip
		rest = append(rest, low, high)
	}
	return rest
}

// checkBounds runs a For kernel that has bounds checks, and reads its report.
func (q *queue) checkBounds(w *op.Work, b *binder) error {
	o := w.Op
	at, err := b.pointer(b.plan.Report)
	if err != nil {
		return err
	}
	var report [plan.ReportBytes]byte
	if err := q.Set(at, 0, plan.ReportBytes); err != nil {
		return err
	}
	if err := errors.Join(q.launchAll(w, b), q.Download(report[:], at)); err != nil {
		return err
	}
	word := func(i int) int64 { return int64(binary.LittleEndian.Uint64(report[8*i:])) }
	failed, param, index, length := word(0), word(1), word(2), word(3)
	if failed == 0 {
		return nil
	}
	if uint64(param) >= uint64(len(o.For.Params)) {
		return fmt.Errorf("kernflow: %s wrote outside its memory", o.Name())
	}
	return &op.BoundsError{Kernel: o.For.Name, Param: o.For.Params[param].Name, Index: index, Len: length}
}
