package session

import (
	"errors"
	"fmt"
	"time"

	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/remote/internal/wire"
)

// An action is the part of a call that runs beside the reader.
type action func(*wire.Answer) error

func (s *session) call(c *wire.Call) error {
	a := &wire.Answer{Id: c.Id}
	switch kind := c.Kind.(type) {
	case *wire.Call_OpenQueue:
		if s.queues[kind.OpenQueue] != nil {
			return fmt.Errorf("queue %d is open", kind.OpenQueue)
		}
		s.answer(a, s.openQueue(kind.OpenQueue))
		return nil
	case *wire.Call_CloseQueue:
		q, err := s.queue(kind.CloseQueue)
		if err == nil {
			q.close(func(err error) { s.answer(a, err) })
		}
		return err
	case *wire.Call_Stats:
		a.Stats = wire.NewStats(s.x.Stats())
		s.answer(a, nil)
		return nil
	}
	act, err := s.action(c)
	if err != nil {
		return err
	}
	s.calls <- struct{}{}
	s.running.Go(func() {
		s.answer(a, act(a))
		<-s.calls
	})
	return nil
}

func (s *session) answer(a *wire.Answer, err error) {
	a.Error = wire.NewError(err)
	a.Now = s.since(time.Now())
	s.send(&wire.Reply{Kind: &wire.Reply_Answer{Answer: a}})
}

func (s *session) action(c *wire.Call) (action, error) {
	switch kind := c.Kind.(type) {
	case *wire.Call_Alloc:
		return s.alloc(kind.Alloc)
	case *wire.Call_Write:
		r := kind.Write.Range()
		return func(*wire.Answer) error { return s.move(true, r, kind.Write.Data) }, wire.CheckSmall(r)
	case *wire.Call_Read:
		r := kind.Read.Decode()
		return func(a *wire.Answer) error {
			a.Data = make([]byte, r.Len)
			return s.move(false, r, a.Data)
		}, wire.CheckSmall(r)
	case *wire.Call_LoadKernel:
		k, err := s.decoder.Kernels.At(kind.LoadKernel)
		return func(a *wire.Answer) error { return s.load(k, a) }, err
	case *wire.Call_BuildProgram:
		p, err := s.decoder.Programs.At(kind.BuildProgram)
		return func(a *wire.Answer) error { return s.build(p, a) }, err
	case *wire.Call_BuildForKernels:
		return s.buildFor(kind.BuildForKernels.Indices)
	case *wire.Call_Prepare:
		return s.prepare(kind.Prepare)
	case *wire.Call_Explain:
		return s.explain(kind.Explain)
	case *wire.Call_Grant:
		r := kind.Grant.Decode()
		return func(a *wire.Answer) (err error) {
			if err = s.buffers.check(r); err == nil {
				a.Ticket, err = s.tickets.grant(r)
			}
			return err
		}, nil
	case *wire.Call_Pull:
		return s.pull(kind.Pull)
	default:
		return nil, errors.New("a call is of no known kind")
	}
}

func (s *session) alloc(bytes int64) (action, error) {
	if bytes < 0 {
		return nil, fmt.Errorf("there is no buffer of %d bytes", bytes)
	}
	freed := s.cleanupsDone
	return func(a *wire.Answer) error {
		id, err := s.buffers.alloc(bytes)
		if errors.Is(err, op.ErrOutOfMemory) && bytes <= s.x.Info().Memory {
			<-freed
			id, err = s.buffers.alloc(bytes)
		}
		a.Buffer = uint64(id)
		return err
	}, nil
}

func (s *session) load(k *op.Kernel, a *wire.Answer) error {
	sig, err := s.x.Load(k)
	if err == nil {
		s.buffers.addGlobals(sig.Globals)
		a.Signature = wire.NewSignature(sig)
	}
	return err
}

func (s *session) build(p *op.Program, a *wire.Answer) error {
	globals, err := s.x.Build(p)
	s.buffers.addGlobals(globals)
	a.Globals = wire.NewGlobals(globals)
	return err
}

func (s *session) buildFor(indices []uint64) (_ action, err error) {
	kernels := make([]*op.ForKernel, len(indices))
	for i, index := range indices {
		if kernels[i], err = s.decoder.ForKernels.At(index); err != nil {
			return nil, err
		}
	}
	return func(*wire.Answer) error { return s.x.BuildFor(kernels) }, nil
}

// Neither prepare nor explain touches memory, so neither checks it.

func (s *session) prepare(m *wire.Submit) (action, error) {
	w := new(op.Work)
	_, err := s.decoder.Work(m, w)
	return func(*wire.Answer) error { return s.x.Prepare(w, true) }, err
}

func (s *session) explain(m *wire.Launch) (action, error) {
	g, err := s.decoder.Launch(m)
	if err != nil {
		return nil, err
	}
	slots := g.Slots
	return func(a *wire.Answer) error {
		e, err := s.x.Explain(&g.Graph, slots)
		if err == nil {
			a.Explanation = wire.NewExplanation(e)
		}
		return err
	}, nil
}
