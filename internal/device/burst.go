package device

import (
	"cmp"

	"github.com/kernflow/kernflow/internal/backend/driver"
	"github.com/kernflow/kernflow/internal/op"
)

// chainLength is how many launches of a burst go out as one native graph.
const chainLength = 16

// A burster speeds up a burst of direct launches. Patching a node of a native graph
// takes a fraction of the time of a launch, so it keeps a few chains of nodes, and
// gives them the kernels and arguments of the launches that are waiting.
type burster struct {
	queue driver.GraphQueue
	early bool

	// The first count nodes are waiting, each with its kernel and its work.
	count   int
	nodes   [chainLength]driver.Node
	kernels [chainLength]*kernel
	works   [chainLength]*op.Work
	patches [chainLength]*driver.Node

	// Chains take turns, so that one is patched while another runs.
	chains [4]chain
	next   int
}

type chain struct {
	graph driver.Graph
	// The graph needs the modules that it was built with, and those it last ran.
	first, last [chainLength]*kernel
}

func newBurster(q driver.GraphQueue, early bool) *burster {
	b := &burster{queue: q, early: early}
	for i := range b.nodes {
		b.nodes[i] = driver.Node{Kind: driver.KernelNode, ID: i}
		b.patches[i] = &b.nodes[i]
		if i > 0 {
			b.nodes[i].Deps, b.nodes[i].Early = []int{i - 1}, early
		}
	}
	return b
}

// take reports whether it has taken over l, a launch of k for w. It leaves in l
// other slices to reuse.
func (b *burster) take(w *op.Work, k *kernel, l *driver.Launch) bool {
	fillsChain := b != nil && b.count+1+w.Ahead >= chainLength
	if !fillsChain || k.Signature.StartsEarly() != b.early || !b.queue.Swappable(k.function) {
		return false
	}
	b.nodes[b.count].Launch, *l = *l, b.nodes[b.count].Launch
	b.kernels[b.count], b.works[b.count] = k, w
	b.count++
	if b.count == chainLength {
		b.flush()
	}
	return true
}

// flush starts the waiting launches. A failure goes to the work that it belongs to.
func (b *burster) flush() {
	if b == nil || b.count == 0 {
		return
	}
	c := &b.chains[b.next]
	if b.count == chainLength && b.load(c) == nil {
		b.next = (b.next + 1) % len(b.chains)
		if err := c.graph.Launch(); err != nil {
			for _, w := range b.works {
				w.Err = err
			}
		}
	} else {
		// One by one, the driver says which launch it will not take.
		for i, w := range b.works[:b.count] {
			if err := b.queue.Launch(&b.nodes[i].Launch); err != nil {
				w.Err = cmp.Or(w.Err, err)
			}
		}
	}
	b.count, b.works = 0, [chainLength]*op.Work{}
}

func (b *burster) load(c *chain) error {
	c.last = b.kernels
	if c.graph != nil {
		return c.graph.Patch(b.patches[:])
	}
	graph, err := b.queue.Instantiate(b.nodes[:])
	if err == nil {
		c.graph, c.first = graph, b.kernels
	}
	return err
}

func (b *burster) close() {
	for i := 0; b != nil && i < len(b.chains); i++ {
		if g := b.chains[i].graph; g != nil {
			g.Close()
		}
	}
}
