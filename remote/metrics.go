package remote

import (
	"fmt"
	"net/http"
	"sync/atomic"

	"github.com/kernflow/kernflow/remote/internal/session"
)

type metrics struct {
	sessions, failures, refusals         atomic.Int64
	works, written, read, pulled, memory atomic.Int64
}

// add counts what a worker has done between two reports.
func (m *metrics) add(before, now session.Usage) {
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
			name, kind string
			value      int64
			help       string
		}{
			{"clients", "gauge", int64(s.Clients()), "Clients that have a device open."},
			{"memory_bytes", "gauge", m.memory.Load(), "Device memory that clients hold."},
			{"sessions_total", "counter", m.sessions.Load(), "Devices that clients have opened."},
			{"session_failures_total", "counter", m.failures.Load(),
				"Sessions whose worker crashed, or whose client vanished or broke the protocol."},
			{"refusals_total", "counter", m.refusals.Load(),
				"Calls refused for their token, their version or lack of room."},
			{"ops_total", "counter", m.works.Load(), "Ops, graph launches and small transfers received."},
			{"written_bytes_total", "counter", m.written.Load(), "Bulk data received from clients."},
			{"read_bytes_total", "counter", m.read.Load(), "Bulk data sent to clients and other servers."},
			{"pulled_bytes_total", "counter", m.pulled.Load(), "Bulk data fetched from other servers."},
		} {
			fmt.Fprintf(w, "# HELP %[1]s %[2]s\n# TYPE %[1]s %[3]s\n%[1]s %[4]d\n",
				"kernflow_"+metric.name, metric.help, metric.kind, metric.value)
		}
	})
}
