package pinning

import (
	"net"
	"os"
	"testing"
)

func TestAddress(t *testing.T) {
	host, _ := os.Hostname()
	for _, c := range []struct{ given, ip, want string }{
		{"", "127.0.0.1", "127.0.0.1:7"}, {"", "::1", "[::1]:7"}, {"", "0.0.0.0", host + ":7"},
		{"hub", "0.0.0.0", "hub:7"}, {"hub:8", "::1", "hub:8"},
	} {
		if got, err := Address(c.given, &net.TCPAddr{IP: net.ParseIP(c.ip), Port: 7}); err != nil || got != c.want {
			t.Errorf("%+v: got %s, %v", c, got, err)
		}
	}
}
