package kernflow

import (
	"context"
	"fmt"
	"io"

	"github.com/kernflow/kernflow/internal/lower"
	"github.com/kernflow/kernflow/internal/lower/dot"
)

// DOTOptions styles a picture. The zero value draws everything, from top to bottom,
// in dark on light.
type DOTOptions struct {
	// Device, if set, compiles the kernels of Programs to learn which pointers they
	// only read. Otherwise those count as read and written, unless marked [ReadOnly].
	Device *Device

	// HideData leaves out buffers, variables and events, with their read and write
	// edges. HideOrder leaves out the dependencies between steps. HideDetails leaves
	// only names: no types, sizes or lists of arguments.
	HideData, HideOrder, HideDetails bool

	LeftToRight, Dark bool
	// Font is a font's name, by default Arial. FontSize is in points, by default 13.
	Font     string
	FontSize int
}

// WriteDOT draws graphs in Graphviz's language: their steps, the data that each
// reads and writes, and the dependencies between them. Graphs that share data share
// its node. It shows the steps as they are written; [Graph.Explain] shows them fused.
//
// It needs no device, and variables may be unbound: each then counts as memory of
// its own. It calls [Dynamic] functions, and draws one that panics as a single step.
func WriteDOT(ctx context.Context, w io.Writer, opts DOTOptions, graphs ...*Graph) error {
	list := make([]*lower.Graph, len(graphs))
	for i, g := range graphs {
		if g == nil {
			param := fmt.Sprintf("graphs[%d]", i)
			return &ArgumentError{Kernel: "WriteDOT", Param: param, Want: "a graph", Got: "nil"}
		}
		list[i] = &g.graph
	}
	var dispatcher *lower.Dispatcher
	if opts.Device != nil {
		dispatcher = opts.Device.dispatcher
	}
	return publicError(dot.Write(ctx, w, list, dispatcher, dot.Style{
		HideData: opts.HideData, HideOrder: opts.HideOrder, HideDetails: opts.HideDetails,
		LeftToRight: opts.LeftToRight, Dark: opts.Dark, Font: opts.Font, FontSize: opts.FontSize,
	}))
}
