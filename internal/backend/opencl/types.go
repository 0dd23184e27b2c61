package opencl

import (
	"encoding/binary"
	"errors"
	"maps"
	"strconv"

	"github.com/kernflow/kernflow/internal/backend/driver"
	"github.com/kernflow/kernflow/internal/op"
)

// layout is what a type's name stands for. component is set for vectors.
type layout struct{ whole, component op.Type }

type number struct {
	Name string
	Type op.Type
}

var numbers = []number{
	{"char", op.Type{Class: op.Int, Size: 1}}, {"uchar", op.Uint8},
	{"short", op.Type{Class: op.Int, Size: 2}}, {"ushort", op.Type{Class: op.Uint, Size: 2}},
	{"int", op.Int32}, {"uint", op.Type{Class: op.Uint, Size: 4}},
	{"long", op.Int64}, {"ulong", op.Uint64},
	{"half", op.Float16}, {"float", op.Float32}, {"double", op.Float64},
}

// builtinTypes holds the names that mean the same in every program.
var builtinTypes = func() map[string]layout {
	types := map[string]layout{"void": {}, "bool": {whole: op.Uint8}}
	for _, n := range numbers {
		types[n.Name], types["atomic_"+n.Name] = layout{whole: n.Type}, layout{whole: n.Type}
		for count, room := range map[int]int32{2: 2, 3: 4, 4: 4, 8: 8, 16: 16} {
			types[n.Name+strconv.Itoa(count)] = layout{op.Type{Class: op.Struct, Size: room * n.Type.Size}, n.Type}
		}
	}
	return types
}()

// resolve finds out what typedefs and structs are. A type that the compiler
// cannot size, such as a struct that is only declared, gets size 0.
func (c compiler) resolve(p *op.Program, names []string) (map[string]layout, error) {
	if len(names) == 0 {
		return nil, nil
	}
	types, err := c.probe(p, names)
	if _, rejected := errors.AsType[*op.CompileError](err); !rejected {
		return types, err
	}
	// One bad name fails the whole probe, so the list is halved until it stands alone.
	if len(names) == 1 {
		return map[string]layout{names[0]: {whole: op.Type{Class: op.Struct}}}, nil
	}
	if types, err = c.resolve(p, names[:len(names)/2]); err != nil {
		return nil, err
	}
	rest, err := c.resolve(p, names[len(names)/2:])
	maps.Copy(types, rest)
	return types, err
}

// probe asks the compiler itself, by running a kernel: OpenCL reports only the
// names of parameters' types.
func (c compiler) probe(p *op.Program, names []string) (map[string]layout, error) {
	extended, err := extend(p, "probe.cl.tmpl", struct {
		Types   []string
		Numbers []number
	}{names, numbers})
	if err != nil {
		return nil, err
	}
	program, _, err := c.buildSource(extended, "-w")
	if err != nil {
		return nil, err
	}
	m := &module{ctx: c.context, program: program}
	defer m.Close()
	out := make([]byte, 4*len(names)*(1+len(numbers)))
	if err := runProbe(m, out); err != nil {
		return nil, err
	}
	next := func() (word int32) {
		word, out = int32(binary.NativeEndian.Uint32(out)), out[4:]
		return word
	}
	types := map[string]layout{}
	for _, name := range names {
		l := layout{whole: op.Type{Class: op.Struct, Size: next()}}
		for _, n := range numbers {
			switch next() {
			case 1:
				l.whole = n.Type
			case 2:
				l.component = n.Type
			}
		}
		types[name] = l
	}
	return types, nil
}

func runProbe(m *module, out []byte) error {
	f, err := m.Function(&op.Signature{
		Name: "kernflow_probe", Symbol: "kernflow_probe", Generated: true, Params: []op.Param{{Kind: op.PointerParam}},
	})
	if err != nil {
		return err
	}
	size := int64(len(out))
	mem, err := m.ctx.createBuffer(memReadWrite, size)
	if err != nil {
		return err
	}
	defer m.ctx.releaseMem(mem)
	q, err := m.ctx.NewQueue()
	if err != nil {
		return err
	}
	defer q.Close()
	one, at := [3]uint32{1, 1, 1}, driver.Pointer{Base: mem}
	launch := &driver.Launch{Function: f, Blocks: one, Threads: one, Memory: []driver.Memory{{Pointer: at, Len: size}}}
	if err := q.Launch(launch); err != nil {
		return err
	}
	return q.Download(out, at)
}
