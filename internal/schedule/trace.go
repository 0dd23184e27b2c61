package schedule

import (
	"context"
	"errors"
	"slices"

	"github.com/kernflow/kernflow/internal/op"
)

// maxTraceSpans bounds the memory of a trace.
const maxTraceSpans = 1 << 20

// Trace collects the times of a device's tasks.
type Trace struct {
	scheduler *Scheduler
	spans     []TraceSpan
	full      bool
}

// TraceSpan is a span with the place where it was spent.
type TraceSpan struct {
	op.Span
	// Stream numbers the streams from 0, the default one.
	Stream int
	Host   bool
}

// StartTrace times all work submitted from now on, and ends any earlier trace.
func (d *Scheduler) StartTrace() *Trace {
	t := &Trace{scheduler: d}
	d.trace.Store(t)
	return t
}

func (tr *Trace) addLocked(t *Task) {
	for _, span := range t.work.Spans {
		if span.Name == "" {
			span.Name = t.name
		}
		tr.full = len(tr.spans) == maxTraceSpans
		if !tr.full {
			tr.spans = append(tr.spans, TraceSpan{span, t.stream.id, t.onHost()})
		}
	}
}

// ErrTraceFull comes with the first maxTraceSpans spans of a longer trace.
var ErrTraceFull = errors.New("kernflow: the trace holds only its first 1,048,576 spans")

// Stop waits for the work submitted so far, and returns its spans.
func (tr *Trace) Stop(ctx context.Context) ([]TraceSpan, error) {
	// The trace stays on during the wait, as a loop that the host steers submits as it goes.
	err := Join(tr.scheduler.appendFrontier(nil)...).Finish(ctx)
	tr.scheduler.trace.CompareAndSwap(tr, nil)
	if err != nil {
		return nil, err
	}
	mu.Lock()
	defer mu.Unlock()
	if tr.full {
		err = ErrTraceFull
	}
	return slices.Clip(tr.spans), err
}
