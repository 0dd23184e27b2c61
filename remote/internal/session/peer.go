package session

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"sync"

	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/remote/internal/transport"
	"github.com/kernflow/kernflow/remote/internal/wire"
)

// maxTickets is one for each copy that a scheduler can have unfinished.
const maxTickets = maxUnmarked

// tickets lets other workers read. A ticket is good for one range, and for as many
// bytes as that has. They are kept by their hashes, so a look-up's time tells nothing.
type tickets struct {
	mu  sync.Mutex
	all map[ticketHash]*ticket
}

type ticketHash = [sha256.Size]byte

type ticket struct {
	op.Range
	left int64
}

func (t *tickets) grant(r op.Range) (string, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.all) >= maxTickets {
		return "", fmt.Errorf("kernflow: more than %d copies to other servers are under way", maxTickets)
	}
	secret := rand.Text()
	t.all[sha256.Sum256([]byte(secret))] = &ticket{r, r.Len}
	return secret, nil
}

func (t *tickets) revoke(secret string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.all, sha256.Sum256([]byte(secret)))
}

func (t *tickets) spend(secret string, r op.Range) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	found := t.all[sha256.Sum256([]byte(secret))]
	inRange := found != nil && r.Buffer == found.Buffer && r.Off >= found.Off && r.Len <= found.End()-r.Off
	if !inRange || r.Len > found.left {
		return errNotAdmitted
	}
	found.left -= r.Len
	return nil
}

// peer returns an address that the operator lets workers connect to. It takes no
// names, as they could resolve to anything.
func peer(address string, allowed []netip.Prefix) (netip.AddrPort, error) {
	to, err := netip.ParseAddrPort(address)
	hasIt := func(network netip.Prefix) bool { return network.Contains(to.Addr().Unmap()) }
	if err != nil || !slices.ContainsFunc(allowed, hasIt) {
		return to, errors.New("it is not an IP address in the networks of this server's peers (--peer)")
	}
	return to, nil
}

// maxPulls is how many copies a worker fetches at once, each over its own connections.
const maxPulls = 2

func (s *session) pull(m *wire.Pull) (action, error) {
	if len(m.Route) != len(transport.Route{}) || m.To.GetLength() != m.From.GetLength() {
		return nil, errors.New("a copy from another server has no route, or two lengths")
	}
	return func(a *wire.Answer) error {
		address, err := peer(m.Address, s.config.Peers)
		if err == nil {
			err = s.fetch(address, m)
			if _, broken := errors.AsType[*transport.BrokenError](err); !broken {
				return err
			}
		}
		// The cause is for the operator: it would tell a client what listens where.
		fmt.Fprintf(os.Stderr, "a copy from %q goes through the client instead: %v\n", m.Address, err)
		a.Unreachable = true
		return nil
	}, nil
}

func (s *session) fetch(address netip.AddrPort, m *wire.Pull) error {
	s.pulls <- struct{}{}
	defer func() { <-s.pulls }()
	ctx, hangUp := context.WithCancel(context.Background())
	defer hangUp()
	from := transport.Endpoint{Address: address.String(), Route: transport.Route(m.Route), Pin: m.Pin}
	source := transport.NewBulk(ctx, from, m.Ticket)
	to := m.To.Decode()
	return s.buffers.transfer(to, func() error {
		return transport.InChunks(to.Len, func(offset, length int64) error {
			return s.staging.with(length, func(data []byte) error {
				if err := source.Move(false, m.From.Decode(), offset, data); err != nil {
					return err
				}
				s.pulled.Add(length)
				return s.x.Write(op.Range{Buffer: to.Buffer, Off: to.Off + offset, Len: length}, data)
			})
		})
	})
}
