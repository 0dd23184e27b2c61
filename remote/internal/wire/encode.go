package wire

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/kernflow/kernflow/internal/op"
)

const (
	commandsField = 1
	// Tables are emptied once they take about this much of a worker's memory.
	maxTableBytes = 32 << 20
	// entryBytes is about what a worker spends on an entry, beyond its text.
	entryBytes = 2 << 10
)

// Encoder turns a client's work into commands, and remembers what the worker
// already has. Its zero value is ready, for one goroutine at a time.
//
// The methods that return part of a command may first add commands of their own.
// Their result must be given to Add before the next call of Trim or Submit.
type Encoder struct {
	// Batch holds the commands that have not been taken.
	Batch Batch

	programs, forKernels map[op.Key]uint64
	kernels              map[kernelName]uint64
	tableBytes           int

	graphs    map[*op.Graph]*sentGraph
	lastGraph uint64

	// direct is used again for each op that stands alone.
	direct Op
}

type kernelName struct {
	program uint64
	name    string
}

type sentGraph struct {
	id       uint64
	bindings *op.Slots
}

// Add appends a command to the batch.
func (e *Encoder) Add(c *Command) error {
	size := proto.Size(c)
	if size > MaxCommandBytes {
		return fmt.Errorf("%w: a remote device takes a graph or a program of at most %d MiB, not %d", op.ErrUnsupported, MaxCommandBytes>>20, size>>20)
	}
	head := protowire.AppendVarint(protowire.AppendTag(e.Batch, commandsField, protowire.BytesType), uint64(size))
	batch, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(head, c)
	if err == nil {
		e.Batch = batch
	}
	return err
}

// Trim has the worker forget its kernels if they have grown too many. Those still
// in use are then sent again.
func (e *Encoder) Trim() error {
	if e.tableBytes < maxTableBytes {
		return nil
	}
	e.programs, e.forKernels, e.kernels, e.tableBytes = nil, nil, nil, 0
	return e.Add(&Command{Kind: &Command_Forget{&Empty{}}})
}

// define returns the index of key in a table, and sends its entry if that is new.
func define[K comparable](e *Encoder, table *map[K]uint64, key K, entry func() isCommand_Kind) (uint64, error) {
	if index, ok := (*table)[key]; ok {
		return index, nil
	}
	before, index := len(e.Batch), uint64(len(*table))
	if err := e.Add(&Command{Kind: entry()}); err != nil {
		return 0, err
	}
	if *table == nil {
		*table = map[K]uint64{}
	}
	(*table)[key] = index
	e.tableBytes += len(e.Batch) - before + entryBytes
	return index, nil
}

// Program returns the index of p.
func (e *Encoder) Program(p *op.Program) (uint64, error) {
	return define(e, &e.programs, p.Key(), func() isCommand_Kind {
		m := &Program{Language: uint32(p.Language), Source: newFile(p.Name, p.Source), Settings: each(p.Settings, newSetting)}
		for name, text := range p.Headers {
			m.Headers = append(m.Headers, newFile(name, text))
		}
		return &Command_Program{m}
	})
}

// Kernel returns the index of k.
func (e *Encoder) Kernel(k *op.Kernel) (uint64, error) {
	program, err := e.Program(k.Program)
	if err != nil {
		return 0, err
	}
	return define(e, &e.kernels, kernelName{program, k.Name}, func() isCommand_Kind {
		return &Command_Kernel{&Kernel{Program: program, Name: []byte(k.Name)}}
	})
}

// ForKernel returns the index of k.
func (e *Encoder) ForKernel(k *op.ForKernel) (uint64, error) {
	return define(e, &e.forKernels, k.Key, func() isCommand_Kind {
		return &Command_ForKernel{&ForKernel{
			Name: []byte(k.Name), Params: []byte(k.ParamText), Body: []byte(k.Body), Settings: each(k.Settings, newSetting),
		}}
	})
}

func newFile(name, text string) *File { return &File{Name: []byte(name), Text: []byte(text)} }

func newSetting(s op.Setting) *Setting {
	return &Setting{Kind: uint32(s.Kind), Name: []byte(s.Name), Value: []byte(s.Value), Bare: s.Bare}
}

// Submit encodes w. The result refers to an upload's bytes.
func (e *Encoder) Submit(queue uint64, w *op.Work) (*Submit, error) {
	m := &Submit{Queue: queue, Timing: uint32(w.Timing)}
	switch t := w.Transfer; {
	case w.Op != nil:
		m.Work = &Submit_Op{&e.direct}
		return m, e.op(&e.direct, w.Op, 0)
	case w.Graph != nil:
		launch, err := e.Launch(w.Graph, w.Slots)
		m.Work = &Submit_Launch{launch}
		return m, err
	case t != nil && t.Download:
		m.Work = &Submit_Download{NewRange(t.Device)}
	case t != nil:
		m.Work = &Submit_Upload{NewUpload(t.Device, t.Host)}
	}
	return m, nil
}

func (e *Encoder) op(m *Op, o *op.Op, depth int) (err error) {
	m.Kind, m.Group, m.Shape, m.Kernel = uint32(o.Kind), append(m.Group[:0], o.Group...), nil, 0
	if o.Domain != (op.Domain{}) {
		m.Shape = newShape(o.Domain)
	}
	switch {
	case depth > MaxDepth:
		err = fmt.Errorf("%w: a remote device nests loops and branches at most %d deep", op.ErrUnsupported, MaxDepth)
	case o.Kind == op.ForOp:
		m.Kernel, err = e.ForKernel(o.For)
	case o.Kind == op.LaunchOp:
		m.Kernel, err = e.Kernel(o.Kernel)
	}
	if err != nil {
		return err
	}
	var errs [4]error
	m.Args, errs[0] = setValues(m.Args, o.Args)
	m.Uses, errs[1] = setValues(m.Uses, o.Uses)
	m.Body, errs[2] = e.ops(o.Body, depth+1)
	m.Otherwise, errs[3] = e.ops(o.Else, depth+1)
	return cmp.Or(errs[:]...)
}

func (e *Encoder) ops(ops []op.Op, depth int) ([]*Op, error) {
	list := make([]*Op, len(ops))
	for i := range ops {
		list[i] = new(Op)
		if err := e.op(list[i], &ops[i], depth); err != nil {
			return nil, err
		}
	}
	return list, nil
}

// setValues encodes values in list, whose messages it uses again.
func setValues(list []*Value, values []op.Value) ([]*Value, error) {
	list = slices.Grow(list[:0], len(values))[:len(values)]
	for i := range values {
		if list[i] == nil {
			list[i] = new(Value)
		}
		if err := list[i].set(&values[i]); err != nil {
			return nil, err
		}
	}
	return list, nil
}

func (m *Value) set(v *op.Value) error {
	if v.Type.Size > MaxElementBytes {
		return fmt.Errorf("%w: a remote device takes elements of at most %d MiB, not a %v", op.ErrUnsupported, MaxElementBytes>>20, v.Type)
	}
	m.Kind, m.ReadOnly, m.Slot, m.Class, m.Size = uint32(v.Kind), v.ReadOnly, uint32(v.Slot), uint32(v.Type.Class), v.Type.Size
	m.Buffer, m.Offset, m.Length, m.Bits, m.Data = uint64(v.Buffer), v.Off, v.Len, v.Bits, []byte(v.Data)
	return nil
}

func newShape(s op.Domain) *Shape {
	return &Shape{
		Extent: uint32(s.Extent), Slot: uint32(s.Slot), X: s.Size.X, Y: s.Size.Y, Z: s.Size.Z,
		ThreadsX: s.Threads.X, ThreadsY: s.Threads.Y, ThreadsZ: s.Threads.Z, SharedBytes: s.SharedBytes,
	}
}

var noBindings = new(op.Slots)

// Launch names g, with the slots of b that the worker does not have.
func (e *Encoder) Launch(g *op.Graph, b *op.Slots) (*Launch, error) {
	b = cmp.Or(b, noBindings)
	sent, err := e.graph(g, b)
	if err != nil {
		return nil, err
	}
	m, old := &Launch{Graph: sent.id}, sent.bindings
	if b == old {
		return m, nil
	}
	if len(b.Values) != len(old.Values) || len(b.Domains) != len(old.Domains) {
		return nil, errors.New("kernflow: a graph's number of slots has changed")
	}
	for i := range b.Values {
		if b.Values[i] != old.Values[i] {
			v := new(Value)
			if err := v.set(&b.Values[i]); err != nil {
				return nil, err
			}
			v.Slot, m.Values = uint32(i+1), append(m.Values, v)
		}
	}
	for i := range b.Domains {
		if b.Domains[i] != old.Domains[i] {
			s := newShape(b.Domains[i])
			s.Slot, m.Shapes = uint32(i+1), append(m.Shapes, s)
		}
	}
	// The change counts as sent, so Add must not refuse it.
	if proto.Size(m) > MaxCommandBytes/2 {
		return nil, fmt.Errorf("%w: a remote device takes at most %d MiB of new values in a launch", op.ErrUnsupported, MaxCommandBytes>>21)
	}
	sent.bindings = b
	return m, nil
}

func (e *Encoder) graph(g *op.Graph, b *op.Slots) (*sentGraph, error) {
	if sent := e.graphs[g]; sent != nil {
		return sent, nil
	}
	e.lastGraph++
	m := &Graph{Id: e.lastGraph, Name: []byte(g.Name), Passes: uint32(g.Passes), Shapes: each(b.Domains, newShape)}
	var err error
	if m.Ops, err = e.ops(g.Ops, 0); err != nil {
		return nil, err
	}
	if m.Values, err = setValues(nil, b.Values); err != nil {
		return nil, err
	}
	if err := e.Add(&Command{Kind: &Command_Graph{m}}); err != nil {
		return nil, err
	}
	if e.graphs == nil {
		e.graphs = map[*op.Graph]*sentGraph{}
	}
	e.graphs[g] = &sentGraph{m.Id, b}
	return e.graphs[g], nil
}

// Release has the worker drop g, if it has it.
func (e *Encoder) Release(g *op.Graph) error {
	sent := e.graphs[g]
	if sent == nil {
		return nil
	}
	delete(e.graphs, g)
	return e.Add(&Command{Kind: &Command_ReleaseGraph{sent.id}})
}
