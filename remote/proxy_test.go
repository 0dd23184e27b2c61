package remote_test

import (
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/kernflow/kernflow/remote"
)

// A proxy stands for the network between a client and a server.
type proxy struct {
	url                string
	connections, bytes atomic.Int64
	// While deaf is locked nothing reaches the server, and while mute is, the client.
	deaf, mute sync.RWMutex
	// While bulk is locked, only the first two connections work: the one that opens
	// the device, and that of its commands.
	bulk sync.RWMutex
}

func newProxy(t testing.TB, url string) *proxy {
	listener, server := listen(), must(remote.Address(url))
	t.Cleanup(func() { listener.Close() })
	p := &proxy{url: strings.Replace(url, server, listener.Addr().String(), 1)}
	go func() {
		for {
			near, err := listener.Accept()
			if err != nil {
				return
			}
			far, err := net.Dial("tcp", server)
			if err != nil {
				near.Close()
				continue
			}
			up, down := &p.deaf, &p.mute
			if p.connections.Add(1) > 2 {
				up, down = &p.bulk, &p.bulk
			}
			go p.pump(far, near, up)
			go p.pump(near, far, down)
		}
	}()
	return p
}

func (p *proxy) pump(to, from net.Conn, gate *sync.RWMutex) {
	defer to.Close()
	for room := make([]byte, 64<<10); ; {
		n, err := from.Read(room)
		p.bytes.Add(int64(n))
		gate.RLock()
		_, writeErr := to.Write(room[:n])
		gate.RUnlock()
		if err != nil || writeErr != nil {
			return
		}
	}
}

// silence drops nothing and closes nothing, until the test ends.
func silence(t testing.TB, gates ...*sync.RWMutex) {
	for _, gate := range gates {
		gate.Lock()
		t.Cleanup(gate.Unlock)
	}
}
