package cuda

import (
	_ "embed"
	"sync"

	"github.com/kernflow/kernflow/internal/op"
)

//go:embed idle.ptx
var idlePTX []byte

// idleKernel stands in for a kernel that has no blocks and is on an early edge.
// Such an edge only orders the starts of two kernels, and the second waits for
// the first itself. A disabled node would not, and the nodes after it could
// overtake those before it.
type idleKernel struct {
	mu       sync.Mutex
	module   *module
	function *function
}

func (k *idleKernel) get(d *device) (*function, error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.function != nil {
		return k.function, nil
	}
	m, err := d.load(idlePTX)
	if err != nil {
		return nil, err
	}
	f, err := m.function(&op.Signature{Name: "idle", Symbol: "idle"})
	if err != nil {
		m.Close()
		return nil, err
	}
	k.module, k.function = m, f
	return f, nil
}

func (k *idleKernel) close() {
	if k.module != nil {
		k.module.Close()
	}
}
