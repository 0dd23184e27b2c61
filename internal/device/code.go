package device

import (
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/kernflow/kernflow/internal/backend/driver"
	"github.com/kernflow/kernflow/internal/compiler/codegen"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/plan"
	"github.com/kernflow/kernflow/internal/toolchain"
	"github.com/kernflow/kernflow/internal/toolchain/cache"
)

// code compiles and loads a device's kernels.
//
// A module stays loaded for as long as a memo, a plan or unfinished work refers
// to one of its kernels; the garbage collector finds out when none does.
type code struct {
	device driver.Context
	target codegen.Target
	memory *memory
	store  *cache.Store
	shared SharedCache

	builder  func() (*toolchain.Builder, error)
	building atomic.Pointer[toolchain.Builder]

	programs memo[*module]
	kernels  memo[*kernel]

	mu     sync.Mutex
	loaded map[uint64]driver.Module
	lastID uint64
	// homes holds the variables of each program that has any. Each lives in the
	// first module that had it, and pinned keeps those modules for good.
	homes  map[op.Key]map[string]op.BufferID
	pinned []*module
}

type module struct {
	driver.Module
	signatures []op.Signature
	globals    []op.Global
	mirrors    []plan.Mirror
}

// A kernel is a loaded function.
type kernel struct {
	plan.Compiled
	id       uint64
	function driver.Function
	module   *module
	// geometry is set for a generated kernel.
	geometry codegen.Geometry
}

func (c *code) init(device driver.Context, target codegen.Target, memory *memory, store *cache.Store) {
	c.device, c.target, c.memory, c.store = device, target, memory, store
	c.loaded, c.homes = map[uint64]driver.Module{}, map[op.Key]map[string]op.BufferID{}
	c.builder = sync.OnceValues(func() (*toolchain.Builder, error) {
		b, err := c.newBuilder()
		c.building.Store(b)
		return b, err
	})
}

func (c *code) newBuilder() (*toolchain.Builder, error) {
	compiler, err := c.device.Compiler()
	if err != nil {
		return nil, err
	}
	return newBuilder(compiler, c.store, c.shared), nil
}

// buildForDriver builds a back end's own code, which Stats leaves out.
func (c *code) buildForDriver(p *op.Program, load func(*toolchain.Binary) error) error {
	b, err := c.newBuilder()
	if err != nil {
		return err
	}
	return b.Build(p, nil, load)
}

func (c *code) counts() (compiles, diskHits int64) {
	if b := c.building.Load(); b != nil {
		return b.Counts()
	}
	return 0, 0
}

func (c *code) newID() uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.lastID++
	return c.lastID
}

// load compiles p, with the named kernels at least, into a new module.
func (c *code) load(p *op.Program, kernels ...string) (*module, error) {
	if p.Language != c.target.Language {
		return nil, fmt.Errorf("%w: %s cannot run a program in %v: use a For kernel, or a device for that language",
			op.ErrUnsupported, c.device.Info().Spec, p.Language)
	}
	builder, err := c.builder()
	if err != nil {
		return nil, err
	}
	m := new(module)
	err = builder.Build(p, kernels, func(b *toolchain.Binary) (err error) {
		m.signatures, m.globals = b.Kernels, slices.Clone(b.Globals)
		m.Module, err = c.device.Load(b)
		return err
	})
	if err != nil {
		return nil, err
	}
	id := c.newID()
	c.mu.Lock()
	defer c.mu.Unlock()
	c.loaded[id] = m.Module
	// Unloading can wait for the device, which must not hold up other cleanups.
	runtime.AddCleanup(m, func(id uint64) { go c.unload(id) }, id)
	return m, c.placeGlobals(p, m)
}

func (c *code) unload(id uint64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if m := c.loaded[id]; m != nil {
		delete(c.loaded, id)
		m.Close()
	}
}

// placeGlobals gives each variable of m its program's memory. Each instantiation
// of a template is a module of its own, so most have only a mirror of it.
func (c *code) placeGlobals(p *op.Program, m *module) error {
	if len(m.globals) == 0 {
		return nil
	}
	c.pinned = append(c.pinned, m)
	homes := c.homes[p.Key()]
	if homes == nil {
		homes = map[string]op.BufferID{}
		c.homes[p.Key()] = homes
	}
	for i := range m.globals {
		g := &m.globals[i]
		address, err := m.Global(g.Symbol)
		if err != nil {
			return err
		}
		own := c.memory.add(buffer{Pointer: driver.Pointer{Base: address}, bytes: g.Bytes})
		if g.Buffer = homes[g.Name]; g.Buffer == 0 {
			g.Buffer, homes[g.Name] = own, own
			continue
		}
		m.mirrors = append(m.mirrors, plan.Mirror{
			Home: op.Range{Buffer: g.Buffer, Len: g.Bytes}, Own: op.Range{Buffer: own, Len: g.Bytes}, Const: g.Const,
		})
	}
	return nil
}

// program returns the module with all of p's kernels that are not templates.
func (c *code) program(p *op.Program) (*module, error) {
	key := p.Key()
	return c.programs.get(key[:], func() (*module, error) { return c.load(p) })
}

func (c *code) globals(p *op.Program) ([]op.Global, error) {
	m, err := c.program(p)
	if err != nil {
		return nil, err
	}
	return m.globals, nil
}

// compiled returns a kernel of a user's program. Without wait it returns nil
// rather than compile.
func (c *code) compiled(k *op.Kernel, wait bool) (*kernel, error) {
	var room [128]byte
	program := k.Program.Key()
	key := append(append(room[:0], program[:]...), k.Name...)
	if found, err := c.kernels.peek(key); found != nil || err != nil || !wait {
		return found, err
	}
	return c.kernels.get(key, func() (*kernel, error) {
		if !strings.Contains(k.Name, "<") {
			m, err := c.program(k.Program)
			if err != nil {
				return nil, err
			}
			if sig := m.signature(k.Name); sig != nil {
				return c.kernel(m, sig)
			}
		}
		m, err := c.load(k.Program, k.Name)
		if err != nil {
			return nil, err
		}
		return c.kernel(m, m.signature(k.Name))
	})
}

func (m *module) signature(name string) *op.Signature {
	if i := slices.IndexFunc(m.signatures, func(s op.Signature) bool { return s.Name == name }); i >= 0 {
		sig := m.signatures[i]
		sig.Globals = m.globals
		return &sig
	}
	return nil
}

func (c *code) kernel(m *module, sig *op.Signature) (*kernel, error) {
	function, err := m.Function(sig)
	if err != nil {
		return nil, err
	}
	return &kernel{Compiled: plan.Compiled{Signature: sig, Mirrors: m.mirrors}, id: c.newID(), function: function, module: m}, nil
}

func (c *code) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, m := range c.loaded {
		m.Close()
	}
	clear(c.loaded)
}
