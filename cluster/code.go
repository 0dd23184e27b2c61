package cluster

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	kf "github.com/kernflow/kernflow"
)

const (
	// codeTime bounds each request for code, as compiling is the alternative.
	codeTime = 3 * time.Second
	// compileTime bounds the wait for another worker's compiler.
	compileTime = time.Minute
)

// SharedCache returns the hub's cache of compiled code, for [kf.WithSharedCache].
// Workers use it by themselves.
func (c *Client) SharedCache() kf.SharedCache { return &codeCache{client: c} }

// A codeCache that misses claims the key, so that others who miss at the same time
// wait for its code rather than compile too. A claim lapses unless it is renewed.
type codeCache struct {
	client *Client
	claims sync.Map
}

func (s *codeCache) try(request func(context.Context) error) error {
	if !s.client.conn.IsConnected() {
		return errors.ErrUnsupported
	}
	return within(context.Background(), s.client.codeTime, request)
}

func (s *codeCache) Get(key string) ([]byte, bool) {
	entry, err := s.fetch(key)
	if _, mine := s.claims.Load(key); mine || !errors.Is(err, errGone) {
		return entry, err == nil
	}
	err = s.try(func(ctx context.Context) error {
		_, err := s.client.live.Create(ctx, compilingKey+key, encode(true))
		return err
	})
	switch {
	case err == nil:
		s.claims.Store(key, true)
	case errors.Is(err, jetstream.ErrKeyExists):
		for end := time.Now().Add(compileTime); s.isClaimed(key) && time.Now().Before(end); {
			time.Sleep(25 * time.Millisecond)
		}
	default:
		return nil, false
	}
	// Even with the claim won, the code may have come since the first look.
	if entry, err = s.fetch(key); err == nil {
		s.release(key)
	}
	return entry, err == nil
}

func (s *codeCache) fetch(key string) (entry []byte, err error) {
	err = s.try(func(ctx context.Context) (err error) {
		entry, err = s.client.getObject(ctx, codeKey+key)
		return err
	})
	return entry, err
}

func (s *codeCache) isClaimed(key string) bool {
	return s.try(func(ctx context.Context) error {
		_, err := s.client.live.Get(ctx, compilingKey+key)
		return err
	}) == nil
}

func (s *codeCache) Put(key string, entry []byte) {
	defer s.release(key)
	if len(entry) <= partBytes {
		_ = s.try(func(ctx context.Context) error { return s.client.putObject(ctx, codeKey+key, entry) }) // Others then compile.
	}
}

func (s *codeCache) release(key string) {
	if _, mine := s.claims.LoadAndDelete(key); mine {
		_ = s.try(func(ctx context.Context) error { return s.client.live.Delete(ctx, compilingKey+key) }) // Or it lapses.
	}
}

func (s *codeCache) renew(key string) {
	_ = s.try(func(ctx context.Context) error { // Or it lapses.
		_, err := s.client.live.Put(ctx, compilingKey+key, encode(true))
		return err
	})
}

func (s *codeCache) eachClaim(visit func(key string)) {
	for key := range s.claims.Range {
		visit(key.(string))
	}
}
