package lower

import (
	"fmt"
	"maps"
	"sync"
	"sync/atomic"

	"github.com/kernflow/kernflow/internal/op"
)

// maxShapes is how many of a graph's recent shapes stay built on each device.
const maxShapes = 8

// Graph is a list of nodes that is lowered once for each device.
type Graph struct {
	Name string
	// Expr launches the graph.
	Expr Expr

	closed atomic.Bool
	nodes  atomic.Pointer[[]*Expr]

	mu sync.Mutex
	// recent has, for each device, the lowering used last first.
	recent map[*Dispatcher][]*lowering
}

// Init makes g the graph of nodes.
func (g *Graph) Init(name string, nodes []*Expr) {
	g.Name, g.recent = name, map[*Dispatcher][]*lowering{}
	g.Expr.Kind, g.Expr.Detail = GraphOp, &Detail{Name: name, Graph: g}
	g.nodes.Store(&nodes)
}

// asGraph returns a graph of n alone, which lasts as long as n. It saves planning a
// loop again each time that it is run.
func (n *Expr) asGraph() *Expr {
	if n.own.Load() == nil {
		g := new(Graph)
		g.Init("", []*Expr{n})
		n.own.CompareAndSwap(nil, g)
	}
	return &n.own.Load().Expr
}

func (g *Graph) body() ([]*Expr, error) {
	if nodes := g.nodes.Load(); nodes != nil {
		return *nodes, nil
	}
	return nil, fmt.Errorf("%w: graph %q is used after its Close", op.ErrClosed, g.Name)
}

// lowered returns the graph's lowering for x's device and values. The caller must
// release it.
func (g *Graph) lowered(x *expander) (*lowering, error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	nodes, err := g.body()
	if err != nil {
		return nil, err
	}
	recent := g.recent[x.device]
	if len(recent) > 0 {
		if l := x.refresh(recent[0]); l != nil {
			recent[0] = l
			l.retain()
			return l, nil
		}
	} else {
		maps.DeleteFunc(g.recent, func(d *Dispatcher, _ []*lowering) bool { return d.Closed() })
	}
	l := x.lower(g.Name, x.expand(nil, nodes, new(Env).named(g.Name)), recent)
	l.retain()
	l.retain()
	kept := []*lowering{l}
	for _, old := range recent {
		if len(kept) == maxShapes || sameShapes(old, l) {
			old.release()
		} else {
			// Only its shapes can serve again.
			kept = append(kept, old.shapesOnly())
		}
	}
	g.recent[x.device] = kept
	return l, nil
}

func sameShapes(a, b *lowering) bool {
	for i, seg := range a.segments {
		if i >= len(b.segments) || seg.shape != b.segments[i].shape {
			return false
		}
	}
	return true
}

func (l *lowering) shapesOnly() *lowering {
	bare := &lowering{segments: make([]*segment, len(l.segments))}
	for i, seg := range l.segments {
		bare.segments[i] = &segment{shape: seg.shape}
	}
	return bare
}

// Close frees what the devices keep for the graph, once its launches have ended.
func (g *Graph) Close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.nodes.Store(nil)
	g.closed.Store(true)
	for _, recent := range g.recent {
		for _, l := range recent {
			l.release()
		}
	}
	clear(g.recent)
}
