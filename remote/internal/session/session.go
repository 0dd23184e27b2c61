package session

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/kernflow/kernflow/internal/device"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/remote/internal/transport"
	"github.com/kernflow/kernflow/remote/internal/wire"
)

const (
	// maxWaiting is how many commands may wait in one place, and maxWaitingBytes
	// how much they may hold in all. Past either the session stops reading.
	maxWaiting, maxWaitingBytes = 1 << 15, 256 << 20
	maxCalls                    = 256
)

// A session carries out one client's commands. A command that no client of ours
// would send ends the session; memory that is not there fails only its work.
//
// One goroutine, the reader, takes the commands in order. Whatever it waits for
// depends only on earlier commands, so it cannot wait for ever.
type session struct {
	x       *device.Executor
	key     string
	started time.Time
	peers   []netip.Prefix
	buffers buffers
	tickets tickets
	staging staging

	// These are the reader's.
	decoder    *wire.Decoder
	queues     map[uint64]*queue
	maxStreams int
	// verified holds what the memory of each graph was last found to be there for.
	verified map[*wire.HeldGraph]verdict
	// choresDone is closed when the chores so far are done, and their memory is free.
	choresDone chan struct{}

	waitingBytes *semaphore.Weighted
	calls, pulls chan struct{}
	// chores holds what is to be done once the work before it has ended.
	chores chan chore
	// running counts the goroutines that use the executor.
	running sync.WaitGroup

	sendMu sync.Mutex
	stream stream

	works, written, read, pulled atomic.Int64
}

// stream is the part of a gRPC stream that a session uses.
type stream interface {
	RecvMsg(batch any) error
	Send(*wire.Reply) error
}

// allowance says how much of a device's memory the client may hold.
func allowance(start *wire.Start) func(deviceBytes int64) int64 {
	return func(total int64) int64 {
		// The last tenth is for other clients to open the device with.
		return min(total, cmp.Or(start.MaxMemory, total-total/10))
	}
}

func newSession(x *device.Executor, start *wire.Start, key string) (*session, error) {
	s := &session{
		x: x, key: key, started: time.Now(), staging: staging{x: x},
		buffers: buffers{x: x, all: map[op.BufferID]*buffer{}},
		decoder: wire.NewDecoder(start.MaxHeldBytes), queues: map[uint64]*queue{}, maxStreams: int(start.MaxStreams),
		verified:     map[*wire.HeldGraph]verdict{},
		waitingBytes: semaphore.NewWeighted(maxWaitingBytes), calls: make(chan struct{}, maxCalls), pulls: make(chan struct{}, maxPulls),
		chores: make(chan chore, maxWaiting), choresDone: make(chan struct{}),
	}
	close(s.choresDone)
	for _, peer := range start.Peers {
		network, err := netip.ParsePrefix(peer)
		if err != nil {
			return nil, err
		}
		s.peers = append(s.peers, network)
	}
	return s, nil
}

func (s *session) usage() *wire.Usage {
	return &wire.Usage{
		Works: s.works.Load(), BytesWritten: s.written.Load(), BytesRead: s.read.Load(), BytesPulled: s.pulled.Load(),
		Memory: s.x.HeldBytes(),
	}
}

// run serves the client until it has no more to say, and then frees the device.
// After an error the executor may still be in use.
func (s *session) run(client stream) error {
	s.stream = client
	s.running.Go(s.doChores)
	ctx, stop := context.WithCancel(context.Background())
	defer stop()
	go s.beat(ctx)
	for {
		var batch wire.Batch
		if err := client.RecvMsg(&batch); errors.Is(err, io.EOF) {
			s.drain()
			s.staging.close()
			return s.x.Close()
		} else if err != nil {
			return err
		}
		if err := batch.Each(s.obey); err != nil {
			return status.Errorf(codes.InvalidArgument, "the client's command is refused: %v", err)
		}
	}
}

// drain returns when nothing uses the executor.
func (s *session) drain() {
	for id, q := range s.queues {
		delete(s.queues, id)
		q.close(func(error) {})
	}
	close(s.chores)
	s.running.Wait()
	s.buffers.close()
}

func (s *session) beat(ctx context.Context) {
	for tick := time.Tick(transport.Heartbeat); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
			s.send(new(wire.Reply))
		}
	}
}

// send drops the error, as the reader gets it too.
func (s *session) send(r *wire.Reply) {
	s.sendMu.Lock()
	defer s.sendMu.Unlock()
	_ = s.stream.Send(r)
}

func (s *session) since(t time.Time) int64 { return int64(t.Sub(s.started)) }

func (s *session) obey(c *wire.Command, last bool) error {
	switch c := c.Kind.(type) {
	case *wire.Command_Submit:
		return s.submit(c.Submit)
	case *wire.Command_Mark:
		q, err := s.queue(c.Mark)
		if err == nil {
			q.mark(last)
		}
		return err
	case *wire.Command_After:
		return s.after(c.After)
	case *wire.Command_Call:
		return s.call(c.Call)
	case *wire.Command_FreeBuffer:
		free, err := s.buffers.remove(op.BufferID(c.FreeBuffer))
		if err == nil {
			s.afterWork(free)
		}
		return err
	case *wire.Command_ReleaseGraph:
		g, err := s.decoder.Release(c.ReleaseGraph)
		if err == nil {
			delete(s.verified, g)
			s.afterWork(func() { s.x.Release(&g.Graph) })
		}
		return err
	case *wire.Command_RevokeTicket:
		s.tickets.revoke(c.RevokeTicket)
		return nil
	}
	return s.decoder.Define(c)
}

func (s *session) queue(id uint64) (*queue, error) {
	if q := s.queues[id]; q != nil {
		return q, nil
	}
	return nil, fmt.Errorf("there is no queue %d", id)
}

func (s *session) after(m *wire.After) error {
	q, err := s.queue(m.Queue)
	if err != nil {
		return err
	}
	other, err := s.queue(m.Other)
	if err == nil && other != q {
		q.after(other)
	}
	return err
}

// submit prepares work at once, so that kernels compile side by side while their
// queues still wait for earlier ones.
func (s *session) submit(m *wire.Submit) error {
	q, err := s.queue(m.Queue)
	if err != nil {
		return err
	}
	j := &job{freed: s.choresDone}
	g, err := s.decoder.Work(m, &j.Work)
	if err != nil {
		return err
	}
	if j.bytes = weight(&j.Work, g); j.bytes > 0 {
		if err := s.waitingBytes.Acquire(context.Background(), j.bytes); err != nil {
			return err
		}
	}
	ready := false
	if j.Err = s.verify(&j.Work, g); j.Err == nil {
		ready, j.Err = s.x.Prepare(&j.Work, false)
	}
	if !ready && j.Err == nil {
		j.prepared = make(chan struct{})
		go func() {
			defer close(j.prepared)
			_, j.Err = s.x.Prepare(&j.Work, true)
		}()
	}
	s.works.Add(1)
	return q.submit(j)
}

// weight is the memory that waiting work holds, or 0 if maxWaiting is enough to
// bound that.
func weight(w *op.Work, g *wire.HeldGraph) (bytes int64) {
	switch {
	case g != nil:
		bytes = g.BindingsBytes
	case w.Transfer != nil:
		bytes = int64(len(w.Transfer.Host))
	case w.Op != nil:
		bytes = wire.OpBytes(w.Op)
	}
	if bytes < maxWaitingBytes/maxWaiting {
		return 0
	}
	return min(bytes, maxWaitingBytes)
}

type chore struct {
	work *sync.WaitGroup
	do   func()
	done chan struct{}
}

// afterWork has do called once all the work so far has ended. A client frees only
// what no work uses, but this way that need not be believed.
func (s *session) afterWork(do func()) {
	work := new(sync.WaitGroup)
	for _, q := range s.queues {
		q.count(work)
	}
	s.addChore(work, do)
}

func (s *session) addChore(work *sync.WaitGroup, do func()) {
	s.choresDone = make(chan struct{})
	s.chores <- chore{work, do, s.choresDone}
}

func (s *session) doChores() {
	for c := range s.chores {
		c.work.Wait()
		c.do()
		close(c.done)
	}
}
