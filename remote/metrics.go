package remote

import (
	"fmt"
	"net/http"
	"sync/atomic"

	"github.com/kernflow/kernflow/remote/internal/wire"
)

type metrics struct {
	sessions, failures, refusals         atomic.Int64
	works, written, read, pulled, memory atomic.Int64
}

// add counts what a worker has done between two reports.
func (m *metrics) add(before, now *wire.Usage) {
	m.works.Add(now.Works - before.Works)
	m.written.Add(now.BytesWritten - before.BytesWritten)
	m.read.Add(now.BytesRead - before.BytesRead)
	m.pulled.Add(now.BytesPulled - before.BytesPulled)
	m.memory.Add(now.Memory - before.Memory)
}

// Metrics returns a handler that serves the server's counters to Prometheus. They
// are at most a second old. It asks for no token.
func (s *Server) Metrics() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain; version=0.0.4; charset=utf-8")
		m := &s.metrics
		for _, metric := range []struct {
			name, kind, help string
			value            int64
		}{
			{"clients", "gauge", "Clients that have a device open.", int64(s.Clients())},
			{"memory_bytes", "gauge", "Device memory that clients hold.", m.memory.Load()},
			{"sessions_total", "counter", "Devices that clients have opened.", m.sessions.Load()},
			{"session_failures_total", "counter", "Sessions whose worker crashed, or whose client vanished or broke the protocol.", m.failures.Load()},
			{"refusals_total", "counter", "Calls refused for their token, their version or lack of room.", m.refusals.Load()},
			{"ops_total", "counter", "Ops, graph launches and small transfers received.", m.works.Load()},
			{"written_bytes_total", "counter", "Bulk data received from clients.", m.written.Load()},
			{"read_bytes_total", "counter", "Bulk data sent to clients and other servers.", m.read.Load()},
			{"pulled_bytes_total", "counter", "Bulk data fetched from other servers.", m.pulled.Load()},
		} {
			fmt.Fprintf(w, "# HELP kernflow_%[1]s %[3]s\n# TYPE kernflow_%[1]s %[2]s\nkernflow_%[1]s %[4]d\n", metric.name, metric.kind, metric.help, metric.value)
		}
	})
}
