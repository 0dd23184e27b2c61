package runner

import (
	"net/rpc"

	kf "github.com/kernflow/kernflow"
)

// Cache serves the parent's shared cache to a child.
type Cache struct{ shared kf.SharedCache }

// Entry is the argument of [Cache.Put].
type Entry struct {
	Key  string
	Data []byte
}

// Get leaves data empty on a miss.
func (c *Cache) Get(key string, data *[]byte) error {
	*data, _ = c.shared.Get(key)
	return nil
}

// Put stores an entry.
func (c *Cache) Put(e Entry, _ *bool) error {
	c.shared.Put(e.Key, e.Data)
	return nil
}

// parentCache is the child's end of a Cache.
type parentCache struct{ parent *rpc.Client }

func (c parentCache) Get(key string) (data []byte, ok bool) {
	err := c.parent.Call("Cache.Get", key, &data)
	return data, err == nil && len(data) > 0
}

func (c parentCache) Put(key string, data []byte) {
	_ = c.parent.Call("Cache.Put", Entry{key, data}, new(bool)) // It fails only as the process ends.
}
