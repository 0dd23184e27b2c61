package opencl

import (
	_ "embed"
	"encoding/binary"
	"errors"
	"maps"
	"strconv"
	"text/template"

	"github.com/kernflow/kernflow/internal/driver"
	"github.com/kernflow/kernflow/internal/ir"
)

//go:embed probe.cl.tmpl
var probeText string

var probeTemplate = template.Must(template.New("probe").Parse(probeText))

// layout is what a type's name stands for. lane is set for vectors.
type layout struct{ whole, lane ir.Type }

type number struct {
	Name string
	Type ir.Type
}

var numbers = []number{
	{"char", ir.Type{Class: ir.Int, Size: 1}}, {"uchar", ir.Uint8},
	{"short", ir.Type{Class: ir.Int, Size: 2}}, {"ushort", ir.Type{Class: ir.Uint, Size: 2}},
	{"int", ir.Int32}, {"uint", ir.Type{Class: ir.Uint, Size: 4}},
	{"long", ir.Int64}, {"ulong", ir.Uint64},
	{"half", ir.Float16}, {"float", ir.Float32}, {"double", ir.Float64},
}

// builtinTypes holds the names that mean the same in every program.
var builtinTypes = func() map[string]layout {
	types := map[string]layout{"void": {}, "bool": {whole: ir.Uint8}}
	for _, n := range numbers {
		types[n.Name], types["atomic_"+n.Name] = layout{whole: n.Type}, layout{whole: n.Type}
		for lanes, room := range map[int]int32{2: 2, 3: 4, 4: 4, 8: 8, 16: 16} {
			types[n.Name+strconv.Itoa(lanes)] = layout{ir.Type{Class: ir.Struct, Size: room * n.Type.Size}, n.Type}
		}
	}
	return types
}()

// resolve finds out what typedefs and structs are. A type that the compiler
// cannot size, such as a struct that is only declared, gets size 0.
func (c compiler) resolve(p *ir.Program, names []string) (map[string]layout, error) {
	if len(names) == 0 {
		return nil, nil
	}
	types, err := c.probe(p, names)
	if rejected := new(ir.CompileError); !errors.As(err, &rejected) {
		return types, err
	}
	if len(names) == 1 {
		return map[string]layout{names[0]: {whole: ir.Type{Class: ir.Struct}}}, nil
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
func (c compiler) probe(p *ir.Program, names []string) (map[string]layout, error) {
	extended, err := extend(p, probeTemplate, struct {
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
	m := &module{device: c.device, program: program}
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
		l := layout{whole: ir.Type{Class: ir.Struct, Size: next()}}
		for _, n := range numbers {
			switch next() {
			case 1:
				l.whole = n.Type
			case 2:
				l.lane = n.Type
			}
		}
		types[name] = l
	}
	return types, nil
}

func runProbe(m *module, out []byte) error {
	f, err := m.function(&ir.Signature{
		Name: "kernflow_probe", Symbol: "kernflow_probe", Generated: true, Params: []ir.Param{{Kind: ir.PointerParam}},
	})
	if err != nil {
		return err
	}
	size := int64(len(out))
	mem, err := m.device.createBuffer(memReadWrite, size)
	if err != nil {
		return err
	}
	defer m.device.releaseMem(mem)
	q, err := m.device.NewQueue()
	if err != nil {
		return err
	}
	defer q.Close()
	one, at := [3]uint32{1, 1, 1}, driver.Pointer{Base: mem}
	if err := q.Launch(&driver.Launch{Function: f, Blocks: one, Threads: one, Memory: []driver.Memory{{Pointer: at, Len: size}}}); err != nil {
		return err
	}
	return q.Download(out, at)
}
