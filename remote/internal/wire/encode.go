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
// Their result must be given to Add before the next call of Trim or Submit, and it
// is Add that reports their errors.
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
	// err is the first fault since the last Add. No command is added while it is set.
	err error
}

type kernelName struct {
	program uint64
	name    string
}

type sentGraph struct {
	id    uint64
	slots *op.Slots
}

func (e *Encoder) fail(err error) { e.err = cmp.Or(e.err, err) }

// Add appends a command to the batch, unless one of its parts could not be encoded.
func (e *Encoder) Add(c *Command) error {
	e.add(c)
	err := e.err
	e.err = nil
	return err
}

func (e *Encoder) add(c *Command) {
	if e.err != nil {
		return
	}
	size := proto.Size(c)
	if size > MaxCommandBytes {
		e.err = fmt.Errorf("%w: a remote device takes a graph or a program of at most %d MiB, not %d",
			op.ErrUnsupported, MaxCommandBytes>>20, size>>20)
		return
	}
	head := protowire.AppendVarint(protowire.AppendTag(e.Batch, commandsField, protowire.BytesType), uint64(size))
	batch, err := proto.MarshalOptions{UseCachedSize: true}.MarshalAppend(head, c)
	if err == nil {
		e.Batch = batch
	}
	e.err = err
}

// Trim has the worker forget its kernels if they have grown too many. Those still
// in use are then sent again.
func (e *Encoder) Trim() {
	if e.tableBytes >= maxTableBytes {
		e.programs, e.forKernels, e.kernels = nil, nil, nil
		e.tableBytes = 0
		e.add(&Command{Kind: &Command_Forget{&Empty{}}})
	}
}

// define returns the index of key in a table, and sends its entry if that is new.
func define[K comparable](e *Encoder, table *map[K]uint64, key K, entry func() isCommand_Kind) uint64 {
	if index, ok := (*table)[key]; ok {
		return index
	}
	before := len(e.Batch)
	e.add(&Command{Kind: entry()})
	if e.err != nil {
		return 0
	}
	if *table == nil {
		*table = map[K]uint64{}
	}
	index := uint64(len(*table))
	(*table)[key] = index
	e.tableBytes += len(e.Batch) - before + entryBytes
	return index
}

// Program returns the index of p.
func (e *Encoder) Program(p *op.Program) uint64 {
	return define(e, &e.programs, p.Key(), func() isCommand_Kind {
		m := &Program{Language: uint32(p.Language), Source: newFile(p.Name, p.Source)}
		m.Settings = each(p.Settings, newSetting)
		for name, text := range p.Headers {
			m.Headers = append(m.Headers, newFile(name, text))
		}
		return &Command_Program{m}
	})
}

// Kernel returns the index of k.
func (e *Encoder) Kernel(k *op.Kernel) uint64 {
	program := e.Program(k.Program)
	return define(e, &e.kernels, kernelName{program, k.Name}, func() isCommand_Kind {
		return &Command_Kernel{&Kernel{Program: program, Name: []byte(k.Name)}}
	})
}

// ForKernels returns the indices of kernels.
func (e *Encoder) ForKernels(kernels []*op.ForKernel) *Indices {
	return &Indices{Indices: each(kernels, e.forKernel)}
}

func (e *Encoder) forKernel(k *op.ForKernel) uint64 {
	return define(e, &e.forKernels, k.Key, func() isCommand_Kind {
		return &Command_ForKernel{&ForKernel{
			Name: []byte(k.Name), Params: []byte(k.ParamText), Body: []byte(k.Body),
			Settings: each(k.Settings, newSetting),
		}}
	})
}

func newFile(name, text string) *File { return &File{Name: []byte(name), Text: []byte(text)} }

func newSetting(s op.Setting) *Setting {
	return &Setting{Kind: uint32(s.Kind), Name: []byte(s.Name), Value: []byte(s.Value), Bare: s.Bare}
}

// Submit encodes w. The result refers to an upload's bytes.
func (e *Encoder) Submit(queue uint64, w *op.Work) *Submit {
	m := &Submit{Queue: queue, Timing: uint32(w.Timing)}
	t := w.Transfer
	switch {
	case w.Op != nil:
		m.Work = &Submit_Op{e.op(&e.direct, w.Op, 0)}
	case w.Graph != nil:
		m.Work = &Submit_Launch{e.Launch(w.Graph, w.Slots)}
	case t != nil && t.Download:
		m.Work = &Submit_Download{NewRange(t.Device)}
	case t != nil:
		m.Work = &Submit_Upload{NewUpload(t.Device, t.Host)}
	}
	return m
}

// op encodes o in m, whose memory it uses again.
func (e *Encoder) op(m *Op, o *op.Op, depth int) *Op {
	var kernel uint64
	switch {
	case depth > MaxDepth:
		e.fail(fmt.Errorf("%w: a remote device nests loops and branches at most %d deep", op.ErrUnsupported, MaxDepth))
	case o.Kind == op.ForOp:
		kernel = e.forKernel(o.For)
	case o.Kind == op.LaunchOp:
		kernel = e.Kernel(o.Kernel)
	}
	if e.err != nil {
		return m
	}
	*m = Op{
		Kind: uint32(o.Kind), Kernel: kernel, Group: append(m.Group[:0], o.Group...),
		Args: e.values(m.Args, o.Args), Uses: e.values(m.Uses, o.Uses),
		Body: e.ops(o.Body, depth+1), Otherwise: e.ops(o.Else, depth+1),
	}
	if o.Domain != (op.Domain{}) {
		m.Domain = newDomain(o.Domain)
	}
	return m
}

func (e *Encoder) ops(ops []op.Op, depth int) []*Op {
	return each(ops, func(o op.Op) *Op { return e.op(new(Op), &o, depth) })
}

// values encodes values in list, whose messages it uses again.
func (e *Encoder) values(list []*Value, values []op.Value) []*Value {
	list = slices.Grow(list[:0], len(values))[:len(values)]
	for i := range values {
		list[i] = e.value(list[i], &values[i], values[i].Slot)
	}
	return list
}

// value encodes v in m, or in a new message if m is nil.
func (e *Encoder) value(m *Value, v *op.Value, slot int32) *Value {
	if v.Type.Size > MaxElementBytes && e.err == nil {
		e.err = fmt.Errorf("%w: a remote device takes elements of at most %d MiB, not a %v",
			op.ErrUnsupported, MaxElementBytes>>20, v.Type)
	}
	if m == nil {
		m = new(Value)
	}
	*m = Value{
		Kind: uint32(v.Kind), ReadOnly: v.ReadOnly, Slot: uint32(slot), Class: uint32(v.Type.Class), Size: v.Type.Size,
		Buffer: uint64(v.Buffer), Offset: v.Off, Length: v.Len, Bits: v.Bits, Data: []byte(v.Data),
	}
	return m
}

func newDomain(d op.Domain) *Domain {
	return &Domain{
		Extent: uint32(d.Extent), Slot: uint32(d.Slot), X: d.Size.X, Y: d.Size.Y, Z: d.Size.Z,
		ThreadsX: d.Threads.X, ThreadsY: d.Threads.Y, ThreadsZ: d.Threads.Z, SharedBytes: d.SharedBytes,
	}
}

var noSlots = new(op.Slots)

// Launch names g, with those of the slots that the worker does not have.
func (e *Encoder) Launch(g *op.Graph, slots *op.Slots) *Launch {
	slots = cmp.Or(slots, noSlots)
	sent := e.graphs[g]
	if sent == nil {
		return &Launch{Graph: e.addGraph(g, slots)}
	}
	m := &Launch{Graph: sent.id}
	old := sent.slots
	if slots == old {
		return m
	}
	if len(slots.Values) != len(old.Values) || len(slots.Domains) != len(old.Domains) {
		e.fail(errors.New("kernflow: a graph's number of slots has changed"))
		return nil
	}
	for i := range slots.Values {
		if slots.Values[i] != old.Values[i] {
			m.Values = append(m.Values, e.value(nil, &slots.Values[i], int32(i+1)))
		}
	}
	for i := range slots.Domains {
		if slots.Domains[i] != old.Domains[i] {
			domain := slots.Domains[i]
			domain.Slot = int32(i + 1)
			m.Domains = append(m.Domains, newDomain(domain))
		}
	}
	// The change counts as sent, so Add must not refuse it.
	if proto.Size(m) > MaxCommandBytes/2 {
		e.fail(fmt.Errorf("%w: a remote device takes at most %d MiB of new values in a launch",
			op.ErrUnsupported, MaxCommandBytes>>21))
	}
	if e.err == nil {
		sent.slots = slots
	}
	return m
}

// addGraph sends g with its first slots, and returns its id.
func (e *Encoder) addGraph(g *op.Graph, slots *op.Slots) uint64 {
	e.lastGraph++
	m := &Graph{
		Id: e.lastGraph, Name: []byte(g.Name), Passes: uint32(g.Passes),
		Ops: e.ops(g.Ops, 0), Values: e.values(nil, slots.Values), Domains: each(slots.Domains, newDomain),
	}
	e.add(&Command{Kind: &Command_Graph{m}})
	if e.err != nil {
		return 0
	}
	if e.graphs == nil {
		e.graphs = map[*op.Graph]*sentGraph{}
	}
	e.graphs[g] = &sentGraph{m.Id, slots}
	return m.Id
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
