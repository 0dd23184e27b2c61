package device

import (
	"errors"
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/kernflow/kernflow/internal/backend/cpu"
	"github.com/kernflow/kernflow/internal/compiler/codegen"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/testing/faulty"
)

func TestMemoKeepsWhatWasUsedLast(t *testing.T) {
	m := newMemo[*int]()
	for i := range 3 * maxMemo {
		_, _ = m.get(fmt.Append(nil, i), func() (*int, error) { return &i, nil })
		if first, _ := m.peek([]byte("0")); first == nil {
			t.Fatalf("the entry in use was dropped after %d others", i)
		}
	}
	if second, _ := m.peek([]byte("1")); second != nil || m.entries.Len() > maxMemo {
		t.Errorf("%d entries are left, with an old one: %t", m.entries.Len(), second != nil)
	}
}

func TestMemoKeepsOnlyErrorsOfTheSource(t *testing.T) {
	for _, c := range []struct {
		err   error
		tries int
	}{{&op.CompileError{}, 1}, {op.ErrOutOfMemory, 2}} {
		m := newMemo[*int]()
		tries := 0
		for range 2 {
			if _, err := m.get(nil, func() (*int, error) { tries++; return nil, c.err }); !errors.Is(err, c.err) {
				t.Errorf("got %v, want %v", err, c.err)
			}
		}
		if tries != c.tries {
			t.Errorf("%T was tried %d times, want %d", c.err, tries, c.tries)
		}
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// counting returns an op that adds step to one int32.
func counting(x *Executor, step int) op.Op {
	kernel := must(codegen.NewFor("count", "int& x", fmt.Sprintf("x += %d;", step), nil))
	memory := op.Value{Kind: op.MemoryValue, Type: op.Int32, Range: op.Range{Buffer: must(x.Alloc(4)), Len: 4}}
	return op.Op{Kind: op.ForOp, For: kernel, Args: []op.Value{memory}}
}

func TestMemoryHitAllocatesNothing(t *testing.T) {
	x := must(New(cpu.Backend, 0, Config{CacheDir: t.TempDir()}))
	defer x.Close()
	o := counting(x, 1)
	w := op.Work{Op: &o}
	must(0, x.Prepare(&w, true))
	if n := testing.AllocsPerRun(100, func() { must(0, x.Prepare(&w, false)) }); n != 0 {
		t.Errorf("a hit makes %v allocations", n)
	}
}

func TestEvictedModuleOutlivesItsGraph(t *testing.T) {
	counted := &faulty.Backend{Backend: cpu.Backend}
	x := must(New(counted, 0, Config{CacheDir: t.TempDir()}))
	defer x.Close()
	q := must(x.NewQueue())
	defer q.Close()
	g, direct := &op.Graph{Ops: []op.Op{counting(x, 1)}}, counting(x, 2)
	run := func(w op.Work) {
		must(0, x.Prepare(&w, true))
		must(0, errors.Join(q.Submit(&w), must(q.Mark()).Wait()))
	}
	settlesAt := func(modules int64) {
		for start := time.Now(); counted.Modules.Load() != modules; runtime.GC() {
			if time.Since(start) > time.Minute {
				t.Fatalf("%d modules are loaded, want %d", counted.Modules.Load(), modules)
			}
		}
	}
	count, result := g.Ops[0].Args[0].Range, make([]byte, 4)
	must(0, x.Write(count, result))
	run(op.Work{Graph: g})
	must(0, x.Prepare(&op.Work{Op: &direct}, true))
	settlesAt(2)
	for i := range 2 * maxMemo {
		_, _ = x.loader.kernels.get(fmt.Append(nil, i), func() (*kernel, error) { return nil, nil })
		_, _ = x.templates.get(fmt.Append(nil, i), func() (*executable, error) { return nil, nil })
	}
	settlesAt(1)
	run(op.Work{Graph: g})
	if must(0, x.Read(result, count)); result[0] != 2 {
		t.Errorf("two launches counted to %d", result[0])
	}
	x.Release(g)
	settlesAt(0)
}
