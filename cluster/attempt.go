package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	kf "github.com/kernflow/kernflow"
)

const (
	// maxFailures is the delivery on which a failure is final even if it may be the
	// worker's, such as a crash or a lack of memory.
	maxFailures = 3
	// maxDeliveries bounds the workers that may vanish with one run.
	maxDeliveries = 10
	// retryDelay gives other workers a chance at a run that failed here.
	retryDelay = 250 * time.Millisecond
)

// take sees one delivery of a run through.
func (s *slot) take(ctx context.Context, message jetstream.Msg, device kf.DeviceInfo) {
	at, ok := parseSubject(message.Subject())
	meta, err := message.Metadata()
	if !ok || err != nil {
		_ = message.Term()
		return
	}
	s.running.Store(&activity{device.Spec, at.submission})
	defer s.running.Store(nil)
	ctx, stop := context.WithCancelCause(ctx)
	var beating sync.WaitGroup
	beating.Go(func() { s.beat(ctx, message, at, stop) })
	r, err := s.resultOf(ctx, at, message.Data(), meta.NumDelivered, device)
	s.code.eachClaim(s.code.release)
	// The device goes on to its next run while the hub syncs this one.
	s.committing.Wait()
	s.committing.Go(func() {
		if r != nil {
			err = s.client.commit(ctx, at, r)
		}
		cause := context.Cause(ctx)
		stop(nil)
		beating.Wait()
		s.answer(message, at, err, cause)
	})
}

// answer tells the hub what became of a delivery. If the answer is lost the run is
// delivered again, so its error needs no handling.
func (s *slot) answer(message jetstream.Msg, at address, err, stopped error) {
	switch {
	case err == nil:
		_ = message.Ack()
		s.client.hint(donePrefix+at.job, at.run)
	case errors.Is(stopped, ErrCancelled):
		_ = message.Ack()
	case stopped != nil:
		_ = message.Nak()
	default:
		s.client.log.Warn("a run will be tried again", "submission", at.submission, "cause", err)
		_ = message.NakWithDelay(retryDelay)
	}
}

// beat keeps the run from other workers, and stops it if it is cancelled.
func (s *slot) beat(ctx context.Context, message jetstream.Msg, at address, stop context.CancelCauseFunc) {
	for sleep(ctx, heartbeat) {
		_ = message.InProgress()
		s.code.eachClaim(s.code.renew)
		_ = within(ctx, heartbeat, func(ctx context.Context) error {
			revision, err := s.client.cancellation(ctx, at.submission)
			if revision != 0 {
				stop(ErrCancelled)
			}
			return err
		})
	}
}

// resultOf returns the result to commit, or nil if the run has one already.
func (s *slot) resultOf(ctx context.Context, at address, data []byte, delivery uint64, device kf.DeviceInfo) (*result, error) {
	// Even a result that this release cannot read ends the run.
	if revision, err := s.client.get(ctx, s.client.results, at.resultKey(), new(struct{})); revision != 0 {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	r := &result{Host: s.host, Device: device.Name}
	if delivery > maxDeliveries {
		r.Error, r.Crashed = fmt.Sprintf("%d workers took this run, and none finished it", maxDeliveries), true
	} else if err := s.attempt(ctx, data, device, r); err != nil {
		if ctx.Err() != nil || delivery < maxFailures {
			return nil, err
		}
		r.Outputs, r.Error = nil, fmt.Sprintf("%v (on the last of %d attempts)", unprefixed{err}, delivery)
	}
	if r.Error != "" {
		r.Error = fmt.Sprintf("%.8000s", r.Error)
		s.client.log.Info("a run failed", "submission", at.submission, "device", device.Spec, "cause", r.Error)
	}
	return r, nil
}

// attempt makes a run and fills in r. A fault of the job is r's Error, and any that
// might not recur is returned.
func (s *slot) attempt(ctx context.Context, data []byte, device kf.DeviceInfo, r *result) error {
	var t task
	if err := decode(data, &t); err != nil {
		return err
	}
	order, err := s.shelf.prepare(ctx, &t)
	if err != nil {
		return err
	}
	order.Device = device.Spec
	limited, cancel := context.WithTimeout(ctx, cmp.Or(t.Timeout, math.MaxInt64))
	defer cancel()
	start := time.Now()
	outcome, err := s.process.Do(limited, order)
	r.Seconds = time.Since(start).Seconds()
	if err != nil || outcome.Spoiled {
		s.stopProcess()
	}
	switch {
	case err != nil && ctx.Err() == nil && limited.Err() != nil:
		r.Error, r.Crashed = fmt.Sprintf("it was stopped at its time limit of %v", t.Timeout), true
	case err != nil:
		r.Crashed = true
		return err
	case outcome.Transient:
		r.Crashed = outcome.Crashed
		return errors.New(outcome.Error)
	case outcome.Error != "":
		r.Error = outcome.Error
	default:
		r.Trial = outcome.Trial
		r.Outputs, err = s.shelf.send(ctx, outcome.Outputs)
		return err
	}
	return nil
}
