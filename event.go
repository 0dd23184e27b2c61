package kernflow

import (
	"context"
	"fmt"
	"time"

	"github.com/kernflow/kernflow/internal/lower"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/schedule"
)

// Event is a point in a device's work, for order that the data does not show and
// for timing.
type Event struct{ event schedule.Event }

// NewEvent returns an event that has not been recorded.
func NewEvent(name string) *Event { return &Event{schedule.Event{Name: name}} }

func (e *Event) op(kind lower.Kind, uses []any) Op {
	list, _, err := usesOf(e.event.Name, uses)
	return &exprOp{Kind: kind, Err: err, Detail: &lower.Detail{Event: &e.event, Uses: list}}
}

// Record marks the point where earlier work has written uses or, with no uses,
// where all earlier work of the device has ended.
func Record(e *Event, uses ...any) Op { return e.op(lower.RecordOp, uses) }

// Await holds back later work on uses or, with no uses, all later work of the
// device, until the latest Record of e that was already submitted, on any device.
// It fails if there is none.
func Await(e *Event, uses ...any) Op { return e.op(lower.AwaitOp, uses) }

// Elapsed waits for the latest Record of each event, and returns the time between
// them by the device's clock.
func Elapsed(ctx context.Context, from, to *Event) (time.Duration, error) {
	var spans [2]op.Span
	for i, e := range []*Event{from, to} {
		task, err := e.event.Latest()
		if err == nil {
			err = task.Wait(ctx)
		}
		if err != nil {
			return 0, publicError(err)
		}
		var timed bool
		spans[i], timed = task.Span()
		if !timed {
			return 0, fmt.Errorf("%w: event %q is recorded inside a loop or a branch, where it keeps no time",
				ErrUnsupported, e.event.Name)
		}
	}
	if from == to {
		return 0, nil
	}
	return spans[1].Start.Sub(spans[0].End), nil
}
