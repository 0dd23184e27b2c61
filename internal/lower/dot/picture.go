// Package dot draws graphs in Graphviz's language. It lists their steps and data,
// works out the order between the steps, and writes all that in a style.
//
// It imports packages work, hazard and ir.
package dot

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/kernflow/kernflow/internal/lower"
	"github.com/kernflow/kernflow/internal/op"
)

// Write draws graphs. device may be nil.
func Write(ctx context.Context, w io.Writer, graphs []*lower.Graph, device *lower.Dispatcher, style Style) error {
	if err := style.check(); err != nil {
		return err
	}
	p := picture{device: device, known: map[any]*datum{}}
	for _, g := range graphs {
		// A graph with no name adds nothing to the path of its steps.
		b, err := p.block(ctx, lower.Outline(g), min(len(g.Name), 1))
		if err != nil {
			return err
		}
		b.title = g.Name
		p.graphs = append(p.graphs, b)
	}
	nameData(p.data)
	p.placeData()
	if _, err := w.Write(render(&p, style)); err != nil {
		return fmt.Errorf("kernflow: writing DOT: %w", err)
	}
	return nil
}

type picture struct {
	device *lower.Dispatcher
	graphs []*block
	// steps and data hold everything, in the order of its first appearance.
	steps []*box
	data  []*datum
	// shared is the data of several graphs.
	shared []*datum
	known  map[any]*datum
}

// A block is a list of steps that are ordered among themselves: a graph, a loop's
// body or an arm of a branch.
type block struct {
	title string
	// head is the loop or the branch, if any.
	head  *box
	steps []*box
	// data is what no step outside the block uses.
	data []*datum
}

type box struct {
	id    int
	block *block
	kind  kind
	title string
	// note is a size, a loop's limit or a fault.
	note string
	// path names the groups around the step, inside its block.
	path []string
	uses []use
	// arms are the blocks of a loop or a branch, and last is its final step, or itself.
	arms []*block
	last *box

	afterAll, beforeAll bool
	// waits lists the steps of its block that it depends on.
	waits []dependency
}

// A kind is a style of node.
type kind uint8

const (
	kernelStep kind = iota
	transferStep
	hostStep
	loopStep
	branchStep
	closedStep
	faultyStep
	bufferDatum
	scratchDatum
	variableDatum
	hostDatum
	eventDatum
	kinds
)

// block makes a block of steps that share the first depth names of their paths.
func (p *picture) block(ctx context.Context, steps []lower.Step, depth int) (*block, error) {
	b := new(block)
	if err := p.addAll(ctx, b, steps, depth); err != nil {
		return nil, err
	}
	order(b.steps)
	return b, nil
}

func (p *picture) addAll(ctx context.Context, b *block, steps []lower.Step, depth int) error {
	for i := range steps {
		err := ctx.Err()
		switch s := &steps[i]; {
		case err != nil:
		case s.Kind == lower.GraphOp && errors.Is(s.Failure, op.ErrClosed):
			err = s.Failure
		case s.Kind == lower.DynamicOp && s.Failure == nil:
			err = p.addAll(ctx, b, s.Steps, depth)
		default:
			err = p.add(ctx, b, s, depth)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *picture) add(ctx context.Context, b *block, from *lower.Step, depth int) error {
	sig, err := p.signature(from.Op.Kernel)
	if err != nil {
		return err
	}
	s := &box{id: len(p.steps), block: b, title: from.Label(), path: from.Env.Path[depth:], uses: p.usesOf(from, sig)}
	p.steps, b.steps = append(p.steps, s), append(b.steps, s)
	s.describe(from)
	if from.Controls() {
		err = p.addArms(ctx, s, from)
	}
	s.last = p.steps[len(p.steps)-1]
	return err
}

func (p *picture) addArms(ctx context.Context, s *box, from *lower.Step) error {
	for i, steps := range [][]lower.Step{from.Steps, from.Other} {
		arm, err := p.block(ctx, steps, len(from.Env.Path))
		if err != nil {
			return err
		}
		if len(arm.steps) == 0 {
			continue
		}
		if from.Op.Kind == op.IfOp {
			arm.title = []string{"then", "else"}[i]
		}
		arm.head, s.arms = s, append(s.arms, arm)
		s.afterAll = s.afterAll || slices.ContainsFunc(arm.steps, func(s *box) bool { return s.afterAll })
		s.beforeAll = s.beforeAll || slices.ContainsFunc(arm.steps, func(s *box) bool { return s.beforeAll })
	}
	return nil
}

// signature is nil unless k is a program's kernel and there is a device to compile it.
func (p *picture) signature(k *op.Kernel) (sig *op.Signature, err error) {
	if p.device == nil || k == nil || k.Program == nil {
		return nil, nil
	}
	err = p.device.Call(func() (err error) {
		sig, err = p.device.Executor.Load(k)
		return err
	})
	return sig, err
}

// describe sets what follows from the kind of step.
func (s *box) describe(from *lower.Step) {
	switch shape := from.Op.Domain; {
	case from.Kind == lower.DynamicOp:
		// It may touch anything.
		s.kind, s.note, s.afterAll, s.beforeAll = closedStep, "not known yet", true, true
		return
	case from.Kind == lower.HostOp:
		s.kind, s.afterAll, s.beforeAll = hostStep, len(s.uses) == 0, len(s.uses) == 0
	case from.Kind == lower.RecordOp:
		s.kind, s.afterAll = hostStep, len(from.Uses) == 0
	case from.Kind == lower.AwaitOp:
		s.kind, s.beforeAll = hostStep, len(from.Uses) == 0
	case from.Kind != lower.DeviceOp || from.Op.Kind == op.CopyOp || from.Op.Kind == op.FillOp:
		s.kind = transferStep
	case from.Op.Kind == op.RepeatOp:
		s.kind, s.title = loopStep, fmt.Sprint("repeat ", shape.Size.X)
	case from.Op.Kind == op.WhileOp:
		s.kind, s.note = loopStep, fmt.Sprintf("at most %d rounds", shape.Size.X)
	case from.Op.Kind == op.IfOp:
		s.kind = branchStep
	case shape.Extent == op.Points:
		s.note = "over " + size(shape.Size)
	case shape.Extent == op.Blocks:
		s.note = size(shape.Size) + " blocks of " + size(shape.Threads)
	}
	if from.Failure != nil {
		s.kind = faultyStep
		s.note, _, _ = strings.Cut(strings.TrimPrefix(from.Failure.Error(), "kernflow: "), "\n")
	}
}

func size(d op.Dim) string {
	switch {
	case d.Z != 1:
		return fmt.Sprintf("%d×%d×%d", d.X, d.Y, d.Z)
	case d.Y != 1:
		return fmt.Sprintf("%d×%d", d.X, d.Y)
	default:
		return fmt.Sprint(d.X)
	}
}
