package runner

import (
	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/internal/child"
)

// cacheService serves the parent's shared cache to a child.
type cacheService struct{ shared kf.SharedCache }

// Get leaves data empty on a miss.
func (c cacheService) Get(key string, data *[]byte) error {
	*data, _ = c.shared.Get(key)
	return nil
}

// Put stores a file's Data under its Name.
func (c cacheService) Put(entry File, _ *struct{}) error {
	c.shared.Put(entry.Name, entry.Data)
	return nil
}

// parentCache is the child's end of a cacheService.
type parentCache struct{ parent *child.Parent }

func (c parentCache) Get(key string) (data []byte, ok bool) {
	err := c.parent.Call("Get", key, &data)
	return data, err == nil && len(data) > 0
}

func (c parentCache) Put(key string, data []byte) {
	_ = c.parent.Call("Put", File{Name: key, Data: data}, nil) // It fails only as the process ends.
}
