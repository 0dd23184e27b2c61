package remote

import (
	"cmp"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"time"
)

// ServerConfig describes a server. Its zero value is safe to use.
type ServerConfig struct {
	Identity Identity
	Limits   Limits
	// Advertise is the host, or host and port, in the URL. The default is the
	// listener's, with this machine's name for an address such as 0.0.0.0.
	Advertise string
	// Peers lists the networks that a client may have this server connect to, to copy
	// from another server. Other copies pass through the client. Nil means none, or
	// loopback for a server that listens only there. Empty always means none.
	Peers []netip.Prefix
	// Env is added to each worker's environment, as NAME=VALUE. $KERNFLOW_CACHE
	// places the compile cache, and $KERNFLOW_DEVICE is the device for an empty spec.
	Env []string
	// Command is a program, and its arguments, that calls [RunWorker] when [IsWorker]
	// says so, built with this version of kernflow. It may be a sandbox around one. The default is this program.
	Command []string
	// Logger gets sessions, refusals and what workers print, and never a secret.
	// The default is no log.
	Logger *slog.Logger
}

// Limits bounds what clients can take. A zero field has its default.
type Limits struct {
	// Clients is how many devices may be open at once. The default is 64.
	Clients int
	// Memory is the bytes of a device that one client's buffers and temporaries may
	// take. The default is nine tenths of the device's.
	Memory int64
	// Streams is how many streams one client may have open. The default is 256.
	Streams int
	// HeldBytes is the host memory that one client's kernel sources and graphs may
	// take. The default is 1 GiB.
	HeldBytes int64
	// Silence is how long a client may be out of reach before its memory is freed.
	// The default is 30 seconds, and the least is 2.
	Silence time.Duration
}

func (c *ServerConfig) complete(listening net.Addr) error {
	l := &c.Limits
	l.Clients = cmp.Or(l.Clients, 64)
	l.Streams = cmp.Or(l.Streams, 256)
	l.HeldBytes = cmp.Or(l.HeldBytes, 1<<30)
	l.Silence = cmp.Or(l.Silence, 30*time.Second)
	if min(l.Clients, l.Streams) < 0 || min(l.Memory, l.HeldBytes) < 0 || l.Silence < 2*time.Second {
		return fmt.Errorf("kernflow: no limit may be negative, nor the silence below 2s: %+v", *l)
	}
	if tcp, ok := listening.(*net.TCPAddr); ok && tcp.IP.IsLoopback() && c.Peers == nil {
		c.Peers = []netip.Prefix{netip.MustParsePrefix("127.0.0.0/8"), netip.MustParsePrefix("::1/128")}
	}
	for _, network := range c.Peers {
		if !network.IsValid() {
			return errors.New("kernflow: one of the peers is not a network")
		}
	}
	if c.Logger == nil {
		c.Logger = slog.New(slog.DiscardHandler)
	}
	if len(c.Command) == 0 {
		program, err := thisProgram()
		if err != nil {
			return err
		}
		c.Command = []string{program}
	}
	return c.Identity.complete()
}
