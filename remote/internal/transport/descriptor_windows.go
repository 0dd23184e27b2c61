package transport

import (
	"io"
	"net"
)

// Windows passes no descriptors over a socket, so every connection is relayed.
func sendDescriptor(*net.UnixConn, net.Conn) (bool, error) { return false, nil }

func receiveDescriptor(over *net.UnixConn) (net.Conn, error) {
	_, err := io.ReadFull(over, make([]byte, 1))
	return nil, err
}
