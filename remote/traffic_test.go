package remote_test

import (
	"net"
	"net/netip"
	"slices"
	"testing"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/remote"
)

func TestOpsNeedNoRoundTrip(t *testing.T) {
	t.Parallel()
	const ops = 1000
	s := serve(t, remote.ServerConfig{})
	p := newProxy(t, s.URL())
	dev := open(t, p.url)
	x, got := must(kf.FromSlice(dev, []int32{0, 1})), make([]int32, 2)
	g := kf.NewGraph("pair", bump.Each(2, x), bump.Each(-1, x))

	p.mute.Lock()
	for range ops / 2 {
		dev.Do(bump.Each(1, x))
		dev.Do(g)
	}
	read := dev.Do(kf.Download(got, x))
	func() {
		defer p.mute.Unlock()
		eventually(t, "all has arrived, with no word from the server", func() bool { return s.metric("ops_total") == ops+1 })
	}()
	if err := read.Wait(t.Context()); err != nil || !slices.Equal(got, ramp(2, ops)) {
		t.Errorf("read %v, with error %v", got, err)
	}
}

func TestGraphIsSentOnce(t *testing.T) {
	t.Parallel()
	const steps, launches = 2000, 100
	p := newProxy(t, serve(t, remote.ServerConfig{}).URL())
	dev := open(t, p.url)
	x, a := must(kf.Alloc[int32](dev, 1)), kf.NewVar("a", 0)
	ops := []kf.Op{bump.Each(a, x)}
	for range steps {
		ops = append(ops, bump.Each(kf.NewVar("still", 0), x))
	}
	g := kf.NewGraph("long", ops...)
	ok(dev.Do(g).Wait(t.Context()))
	before := p.bytes.Load()
	for i := range launches {
		a.Set(i)
		ok(dev.Do(g).Wait(t.Context()))
	}
	if each := (p.bytes.Load() - before) / launches; each > 400 {
		t.Errorf("a launch takes %d bytes", each)
	}
	holds(t, x, []int32{launches * (launches - 1) / 2})
}

func TestBulkDataTakesSeveralConnections(t *testing.T) {
	t.Parallel()
	const n = 5<<20 + 3
	p := newProxy(t, serve(t, remote.ServerConfig{}).URL())
	x := must(kf.Alloc[int32](open(t, p.url), n+2))
	p.bulk.Lock()
	written := make(chan error, 1)
	go func() { written <- x.Slice(1, n+1).Write(t.Context(), ramp(n, 1)) }()
	func() {
		defer p.bulk.Unlock()
		eventually(t, "several chunks are on their way", func() bool { return p.connections.Load() >= 2+4 })
	}()
	ok(<-written)
	holds(t, x, append(ramp(n+1, 0), 0))
}

// seemsPublic is on loopback, and claims to be on every address.
type seemsPublic struct{ net.Listener }

func (seemsPublic) Addr() net.Addr { return &net.TCPAddr{IP: net.IPv4zero} }

func TestCopyBetweenServers(t *testing.T) {
	t.Parallel()
	const n = 3<<20 + 1
	for name, test := range map[string]struct {
		peers  []netip.Prefix
		public bool
		pulled int64
	}{
		"on loopback":         {nil, false, 4 * n},
		"with no peers":       {[]netip.Prefix{}, false, 0},
		"public":              {nil, true, 0},
		"public, with a peer": {[]netip.Prefix{netip.MustParsePrefix("127.0.0.1/32")}, true, 4 * n},
	} {
		t.Run(name, func(t *testing.T) {
			listener := listen()
			config := remote.ServerConfig{Peers: test.peers, Advertise: listener.Addr().String()}
			if test.public {
				listener = seemsPublic{listener}
			}
			source, target := serve(t, remote.ServerConfig{}), serveOn(t, listener, config)
			p := newProxy(t, target.URL())
			from, to := open(t, source.URL()), open(t, p.url)
			src, dst := must(kf.FromSlice(from, ramp(n+3, -2))), must(kf.Alloc[int32](to, n+1))
			ok(to.Do(kf.Copy(dst.Slice(1, n+1), src.Slice(3, n+3))).Wait(t.Context()))
			if sent := p.bytes.Load(); (sent < n) != (test.pulled > 0) {
				t.Errorf("the client sent %d bytes", sent)
			}
			holds(t, dst, ramp(n+1, 0))
			ok(to.Close())
			eventually(t, "the worker has ended", func() bool { return target.Clients() == 0 })
			if got := target.metric("pulled_bytes_total"); got != test.pulled {
				t.Errorf("the server pulled %d bytes, want %d", got, test.pulled)
			}
		})
	}
}

// wrapped hides its connections' descriptors, as Windows does.
type wrapped struct{ net.Listener }

func (l wrapped) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return struct{ net.Conn }{conn}, err
}

func TestRelay(t *testing.T) {
	t.Parallel()
	s := serveOn(t, wrapped{listen()}, remote.ServerConfig{})
	dev := open(t, s.URL())
	works(t, dev)
	ok(dev.Close())
	eventually(t, "the worker has ended", func() bool { return s.Clients() == 0 })
}
