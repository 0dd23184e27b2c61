package child

import (
	"net"
	"net/rpc"
	"os"
	"path/filepath"
)

// Parent is the process that started this one, as the child sees it.
type Parent struct {
	// Dir is [Config.Dir].
	Dir string
	// Conns gives the connections that the parent hands over.
	Conns chan net.Conn
	// Gone gives one error, when the parent has died or hung up.
	Gone chan error

	socket string
	conns  [connections]*net.UnixConn
	calls  *rpc.Client
}

// Join connects to the parent that set the environment variable.
func Join(variable string) (_ *Parent, err error) {
	socket := os.Getenv(variable)
	p := &Parent{Dir: filepath.Dir(socket), Conns: make(chan net.Conn), Gone: make(chan error, 1), socket: socket}
	for i := range p.conns {
		if p.conns[i], err = net.DialUnix("unix", nil, &net.UnixAddr{Name: socket}); err != nil {
			return nil, err
		}
	}
	p.calls = rpc.NewClient(p.conns[childCalls])
	go func() { p.Gone <- p.takeConns() }()
	return p, nil
}

func (p *Parent) takeConns() error {
	for {
		conn, err := receiveDescriptor(p.conns[handovers])
		if conn == nil && err == nil {
			conn, err = net.Dial("unix", p.socket)
		}
		if err != nil {
			return err
		}
		p.Conns <- conn
	}
}

// Serve answers the parent's calls in the background, with the methods of service.
func (p *Parent) Serve(service any) { go serve(p.conns[parentCalls], service) }

// Call calls a method of [Config.Service].
func (p *Parent) Call(method string, args, reply any) error {
	return p.calls.Call(servicePrefix+method, args, reply)
}

// RemoveSocket removes the socket, and Dir if it is then empty, which a parent that
// was killed has not.
func (p *Parent) RemoveSocket() {
	os.Remove(p.socket)
	os.Remove(p.Dir)
}
