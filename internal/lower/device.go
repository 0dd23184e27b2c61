package lower

import (
	"runtime"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/schedule"
)

// Dispatcher is an engine's device with the way that its graphs are planned.
type Dispatcher struct {
	*schedule.Scheduler
	passes op.Passes
	// top surrounds the ops given to Do.
	top *Env
	// turn is held exclusively by a Do that must not be overtaken again.
	turn sync.RWMutex
	// recent remembers the signatures of a few kernels, by address.
	recent [16]atomic.Pointer[signed]
	next   atomic.Uint32
}

type signed struct {
	kernel    *op.Kernel
	signature *op.Signature
}

// NewDispatcher wraps d. With checks every op runs by itself, so that a fault can be
// laid at its door.
func NewDispatcher(d *schedule.Scheduler, cfg schedule.Config) *Dispatcher {
	return &Dispatcher{Scheduler: d, passes: cfg.Passes, top: &Env{whole: true, serial: cfg.Checks}}
}

func (d *Dispatcher) foreign(b *Buffer) bool {
	return d != nil && b != nil && b.Memory.Scheduler != d.Scheduler
}

// signature compiles a user's kernel if need be: only its parameters tell what an
// op reads and writes, and so where it goes in the order. k may be nil.
func (d *Dispatcher) signature(k *op.Kernel) (*op.Signature, error) {
	if k == nil || k.Program == nil {
		return nil, nil
	}
	for i := range d.recent {
		if s := d.recent[i].Load(); s != nil && s.kernel == k {
			return s.signature, nil
		}
	}
	var sig *op.Signature
	err := d.Call(func() (err error) {
		sig, err = d.Executor.Load(k)
		return err
	})
	if err == nil {
		d.recent[d.next.Add(1)%uint32(len(d.recent))].Store(&signed{k, sig})
	}
	return sig, err
}

// loadAll compiles the users' kernels in steps side by side. Errors come later,
// from the steps themselves.
func (d *Dispatcher) loadAll(steps []Step) {
	kernels := map[*op.Kernel]bool{}
	eachStep(steps, func(s *Step) {
		if s.Op.Kernel != nil {
			kernels[s.Op.Kernel] = true
		}
	})
	if len(kernels) < 2 {
		return
	}
	g := compilers()
	for k := range kernels {
		g.Go(func() error {
			_, err := d.signature(k)
			return err
		})
	}
	_ = g.Wait()
}

func compilers() *errgroup.Group {
	g := new(errgroup.Group)
	g.SetLimit(max(runtime.GOMAXPROCS(0), 4))
	return g
}

func (d *Dispatcher) global(g *op.Global) schedule.Use {
	return schedule.Use{Memory: d.Global(g), Hi: g.Bytes, Access: g.Access()}
}
