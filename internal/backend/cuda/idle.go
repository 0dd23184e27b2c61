package cuda

import (
	_ "embed"
	"sync"

	"github.com/kernflow/kernflow/internal/backend/driver"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/toolchain"
)

//go:embed idle.ptx
var idlePTX []byte

// idleKernel stands in for a kernel that has no blocks and is on an early edge.
// Such an edge only orders the starts of two kernels, and the second waits for
// the first itself. A disabled node would not, and the nodes after it could
// overtake those before it.
type idleKernel struct {
	mu       sync.Mutex
	module   driver.Module
	function *function
}

func (k *idleKernel) get(c *context) (*function, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.function != nil {
		return k.function, nil
	}
	m, err := c.Load(&toolchain.Binary{Code: idlePTX})
	if err != nil {
		return nil, err
	}
	f, err := m.Function(&op.Signature{Name: "idle", Symbol: "idle"})
	if err != nil {
		m.Close()
		return nil, err
	}
	k.module, k.function = m, f.(*function)
	return k.function, nil
}

func (k *idleKernel) close() {
	if k.module != nil {
		k.module.Close()
	}
}
