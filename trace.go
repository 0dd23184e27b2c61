package kernflow

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/kernflow/kernflow/internal/schedule"
)

// Trace collects the device's times of named ops.
type Trace struct {
	trace  *schedule.Trace
	device string
}

// StartTrace times each op submitted from now on, and ends any earlier trace.
// Meanwhile graphs keep their fusion but run launch by launch, with loops steered
// from the host. A trace holds at most 1,048,576 launches.
func (d *Device) StartTrace() *Trace { return &Trace{d.dispatcher.StartTrace(), d.Info().Name} }

// traceEvent is an event of the Chrome trace format. Times are in microseconds.
type traceEvent struct {
	Name     string            `json:"name"`
	Phase    string            `json:"ph"`
	Start    float64           `json:"ts"`
	Duration float64           `json:"dur"`
	Process  int               `json:"pid"`
	Thread   int               `json:"tid"`
	Args     map[string]string `json:"args,omitempty"`
}

// naming returns the event that names the process or a thread.
func naming(kind string, thread int, name string) traceEvent {
	return traceEvent{Name: kind, Phase: "M", Process: 1, Thread: thread, Args: map[string]string{"name": name}}
}

// Stop waits for the work submitted so far, and writes the trace as JSON that
// Perfetto opens. If the trace was too long, it writes the start and says so.
func (t *Trace) Stop(ctx context.Context, w io.Writer) error {
	spans, err := t.trace.Stop(ctx)
	if err != nil && !errors.Is(err, schedule.ErrTraceFull) {
		return err
	}
	spans = slices.Clone(spans)
	slices.SortStableFunc(spans, func(a, b schedule.TraceSpan) int { return a.Start.Compare(b.Start) })
	events := []traceEvent{naming("process_name", 0, t.device)}
	// Spans on one track must not overlap, so steps on the host may need several.
	type track struct {
		name string
		end  time.Time
	}
	var tracks []track
	for _, s := range spans {
		name := "host"
		if !s.Host {
			name = fmt.Sprintf("stream %d", s.Stream)
		}
		fits := func(t track) bool { return t.name == name && (!s.Host || !t.end.After(s.Start)) }
		i := slices.IndexFunc(tracks, fits)
		if i < 0 {
			i = len(tracks)
			tracks = append(tracks, track{name: name})
			events = append(events, naming("thread_name", i+1, name))
		}
		tracks[i].end = s.End
		events = append(events, traceEvent{
			Name: s.Name, Phase: "X", Process: 1, Thread: i + 1,
			Start: float64(s.Start.Sub(spans[0].Start)) / 1e3, Duration: float64(s.End.Sub(s.Start)) / 1e3,
		})
	}
	return cmp.Or(json.NewEncoder(w).Encode(map[string][]traceEvent{"traceEvents": events}), err)
}
