package lower

import (
	"context"
	"errors"

	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/schedule"
)

// Builds lists things to compile ahead of their first use.
type Builds struct {
	Programs []*op.Program
	Kernels  []*op.Kernel
	Fors     []*op.ForKernel
	Exprs    []*Expr
	Err      error
}

// Build compiles b's items side by side, and holds up no other work.
func (d *Dispatcher) Build(b Builds) *schedule.Task {
	for _, n := range b.Exprs {
		if n != nil && n.Kind == GraphOp && b.Err == nil {
			_, b.Err = n.Graph.body()
		}
	}
	run := func(context.Context) error {
		var items []func() error
		x := d.Executor
		if len(b.Fors) > 0 {
			items = append(items, func() error { return x.BuildFor(b.Fors) })
		}
		for _, p := range b.Programs {
			items = append(items, func() error {
				_, err := x.Build(p)
				return err
			})
		}
		for _, k := range b.Kernels {
			items = append(items, func() error {
				_, err := x.Load(k)
				return err
			})
		}
		for _, n := range b.Exprs {
			items = append(items, func() error {
				// What is closed meanwhile needs no building.
				if err := d.buildNode(n); !errors.Is(err, op.ErrClosed) {
					return err
				}
				return nil
			})
		}
		// Waking another goroutine can take as long as loading a cached kernel.
		if len(items) == 1 {
			return items[0]()
		}
		g := compilers()
		for _, item := range items {
			g.Go(item)
		}
		return g.Wait()
	}
	return d.submit(schedule.Request{Name: "Build", Run: run, Err: b.Err, Aside: true}, false)
}

// buildNode prepares the work of n. Pieces with a variable that is not yet bound
// are left to their first launch, as their kernels depend on what it will hold.
func (d *Dispatcher) buildNode(n *Expr) error {
	c := d.newCall(d.Default)
	defer c.end(nil)
	c.gather([]*Expr{n})
	g := compilers()
	eachUnit(c.units, func(u *unit) {
		job := c.job(u)
		g.Go(func() error {
			switch {
			case u.segment != nil && u.segment.err != nil:
				return u.segment.err
			case u.step.Failure != nil:
				return u.step.Failure
			case job.Err != nil || job.Run != nil:
				return nil
			}
			_, err := d.Executor.Prepare(&op.Work{Op: job.Work.Op, Graph: job.Work.Graph, Slots: job.Work.Slots}, true)
			return err
		})
	})
	return g.Wait()
}

func eachUnit(units []unit, visit func(*unit)) {
	for i := range units {
		visit(&units[i])
		eachUnit(units[i].body, visit)
		eachUnit(units[i].rest, visit)
	}
}
