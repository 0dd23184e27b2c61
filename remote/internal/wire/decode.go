package wire

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"reflect"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	"github.com/kernflow/kernflow/internal/compiler/codegen"
	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/toolchain"
)

// Each decodes the batch's commands and visits them, until one fails.
func (b Batch) Each(visit func(c *Command, last bool) error) error {
	options := proto.UnmarshalOptions{DiscardUnknown: true, RecursionLimit: MaxDepth + 10}
	for len(b) > 0 {
		field, kind, head := protowire.ConsumeTag(b)
		if head < 0 || field != commandsField || kind != protowire.BytesType {
			return errors.New("a message is not a list of commands")
		}
		encoded, size := protowire.ConsumeBytes(b[head:])
		if size < 0 {
			return protowire.ParseError(size)
		}
		c := new(Command)
		if err := options.Unmarshal(encoded, c); err != nil {
			return err
		}
		b = b[head+size:]
		if err := visit(c, len(b) == 0); err != nil {
			return err
		}
	}
	return nil
}

// Decoder is the other end of an Encoder, for one goroutine at a time. After an
// error it is of no more use.
//
// It checks the form of work. Whether memory exists is for its caller to check, and
// whether arguments suit their kernels for the executor.
type Decoder struct {
	Programs   Table[op.Program]
	Kernels    Table[op.Kernel]
	ForKernels Table[op.ForKernel]
	graphs     map[uint64]*HeldGraph

	maxBytes, tableBytes, graphBytes int64
	// err is the first fault in a command. Decoding goes on past it, so whoever
	// gives out the result must look here first.
	err error
}

func (d *Decoder) fail(err error) { d.err = cmp.Or(d.err, err) }

// NewDecoder returns a decoder that holds about maxBytes of kernels and graphs at most.
func NewDecoder(maxBytes int64) *Decoder {
	return &Decoder{graphs: map[uint64]*HeldGraph{}, maxBytes: maxBytes}
}

// Define carries out a command that changes the decoder's tables or adds a graph.
func (d *Decoder) Define(c *Command) error {
	switch kind := c.Kind.(type) {
	case *Command_Forget:
		d.Programs, d.Kernels, d.ForKernels = nil, nil, nil
		d.tableBytes = 0
		return nil
	case *Command_Graph:
		return d.addGraph(kind.Graph)
	case *Command_Program:
		d.fail(d.addProgram(kind.Program))
	case *Command_Kernel:
		p, err := d.Programs.At(kind.Kernel.Program)
		d.fail(err)
		d.Kernels = append(d.Kernels, &op.Kernel{Program: p, Name: string(kind.Kernel.Name)})
	case *Command_ForKernel:
		m := kind.ForKernel
		k, err := codegen.NewFor(string(m.Name), string(m.Params), string(m.Body), d.settings(m.Settings))
		d.fail(err)
		d.ForKernels = append(d.ForKernels, k)
	default:
		return errors.New("a command is of no known kind")
	}
	d.tableBytes += int64(proto.Size(c)) + entryBytes
	return cmp.Or(d.err, d.checkHeld())
}

func (d *Decoder) checkHeld() error {
	if d.tableBytes+d.graphBytes > d.maxBytes {
		return fmt.Errorf("its kernels and graphs take more than the server's limit of %d bytes: "+
			"close graphs that are no longer needed", d.maxBytes)
	}
	return nil
}

func (d *Decoder) settings(list []*Setting) []op.Setting {
	checked, err := toolchain.CheckSettings(each(list, func(s *Setting) op.Setting {
		kind := op.SettingKind(min(s.Kind, 0xff))
		return op.Setting{Kind: kind, Name: string(s.Name), Value: string(s.Value), Bare: s.Bare}
	}))
	d.fail(err)
	return checked
}

func (d *Decoder) addProgram(m *Program) error {
	language := op.Language(min(m.Language, 0xff))
	p, err := toolchain.NewProgram(language, string(m.Source.GetText()), d.settings(m.Settings))
	if err != nil {
		return err
	}
	p.Name = string(m.Source.GetName())
	p.Headers = map[string]string{}
	valid := fs.ValidPath(p.Name)
	for _, h := range m.Headers {
		p.Headers[string(h.Name)] = string(h.Text)
		valid = valid && fs.ValidPath(string(h.Name))
	}
	if !valid {
		return errors.New("a program's file has a path that leaves the program")
	}
	d.Programs = append(d.Programs, p)
	return nil
}

// Table holds the programs or the kernels that a client has defined, in that order.
type Table[T any] []*T

// At returns the entry at an index that the client has given.
func (t Table[T]) At(index uint64) (*T, error) {
	if index >= uint64(len(t)) {
		return nil, fmt.Errorf("there is no %v %d", reflect.TypeFor[T]().Name(), index)
	}
	return t[index], nil
}

// Work decodes m into w. For a launch it also returns the graph.
func (d *Decoder) Work(m *Submit, w *op.Work) (g *HeldGraph, err error) {
	if m.Timing > uint32(op.TimeSteps) {
		return nil, fmt.Errorf("there is no timing %d", m.Timing)
	}
	w.Timing = op.Timing(m.Timing)
	switch work := m.Work.(type) {
	case *Submit_Op:
		w.Op = new(d.op(work.Op, noSlots, 0))
		err = d.err
	case *Submit_Launch:
		if g, err = d.Launch(work.Launch); err == nil {
			w.Graph, w.Slots = &g.Graph, g.Slots
		}
	case *Submit_Upload:
		w.Transfer = &op.Transfer{Device: work.Upload.Range(), Host: work.Upload.Data}
		err = CheckSmall(w.Transfer.Device)
	case *Submit_Download:
		w.Transfer = &op.Transfer{Device: work.Download.Decode(), Download: true}
		err = CheckSmall(w.Transfer.Device)
	}
	return g, err
}

// CheckSmall refuses a transfer that is too large for the command stream.
func CheckSmall(r op.Range) error {
	if r.Len < 0 || r.Len > op.MaxQueuedTransfer {
		return fmt.Errorf("a transfer of %d bytes is among the commands, where the limit is %d",
			r.Len, op.MaxQueuedTransfer)
	}
	return nil
}
