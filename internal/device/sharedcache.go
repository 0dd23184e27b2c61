package device

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/toolchain/cache"
)

// SharedCache is a store of entries that machines share.
type SharedCache interface {
	Get(key string) ([]byte, bool)
	Put(key string, entry []byte)
}

// layered is a toolchain.Store with a shared cache behind the local one. A shared entry
// is the SHA-256 of its key and all that follows, a line of JSON for its origin, and
// the payload.
type layered struct {
	*cache.Store
	shared SharedCache
}

func checksum(key op.Key, body []byte) []byte {
	sum := sha256.Sum256(slices.Concat(key[:], body))
	return sum[:]
}

func (l layered) Get(key op.Key) ([]byte, bool) {
	if payload, ok := l.Store.Get(key); ok {
		return payload, true
	}
	entry, ok := l.shared.Get(hex.EncodeToString(key[:]))
	if !ok {
		return nil, false
	}
	body := entry[min(len(entry), sha256.Size):]
	label, payload, _ := bytes.Cut(body, []byte("\n"))
	var origin cache.Origin
	if !bytes.HasPrefix(entry, checksum(key, body)) || json.Unmarshal(label, &origin) != nil {
		l.Warn(fmt.Errorf("the shared entry %x is damaged", key))
		return nil, false
	}
	l.Store.Put(key, origin, payload)
	return payload, true
}

func (l layered) Put(key op.Key, origin cache.Origin, payload []byte) {
	l.Store.Put(key, origin, payload)
	label, _ := json.Marshal(origin) // Strings always encode.
	body := slices.Concat(label, []byte("\n"), payload)
	l.shared.Put(hex.EncodeToString(key[:]), append(checksum(key, body), body...))
}
