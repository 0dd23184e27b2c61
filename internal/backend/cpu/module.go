package cpu

import (
	"fmt"

	"github.com/kernflow/kernflow/internal/backend/dl"
	"github.com/kernflow/kernflow/internal/backend/driver"
	"github.com/kernflow/kernflow/internal/op"
)

type module struct {
	device *device
	object *object
}

type function struct {
	name    string
	address dl.Func
	runtime *cRuntime
}

func (m *module) Function(sig *op.Signature) (driver.Function, error) {
	address := m.object.Lookup(sig.Symbol)
	if address == 0 {
		return nil, fmt.Errorf("kernflow: the compiled program has no kernel %s", sig.Name)
	}
	runtime, err := loadRuntime(m.device.build)
	if err != nil {
		return nil, err
	}
	return &function{name: sig.Name, address: address, runtime: runtime}, nil
}

func (m *module) Global(symbol string) (uintptr, error) {
	return 0, fmt.Errorf("%w: variable %s: only CUDA programs have globals", op.ErrUnsupported, symbol)
}

func (m *module) Close() { m.object.unload() }

func (*function) MaxThreads() int { return maxThreads }

func loadError(err error) error { return fmt.Errorf("kernflow: load compiled cpu code: %w", err) }
