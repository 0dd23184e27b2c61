package driver

import (
	"math"

	"github.com/kernflow/kernflow/internal/op"
)

// Replay runs nodes one by one on a plain queue, and steers loops and branches
// from the host. around, if not nil, is called to run each kernel and capture.
func Replay(q Queue, nodes []Node, around func(n *Node, run func() error) error) error {
	for i := range nodes {
		n := &nodes[i]
		var err error
		switch {
		case n.Kind == WhileNode || n.Kind == IfNode:
			err = replayBody(q, n, around)
		case around != nil:
			err = around(n, func() error { return replayLeaf(q, n) })
		default:
			err = replayLeaf(q, n)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func replayLeaf(q Queue, n *Node) error {
	switch {
	case n.Kind == CaptureNode:
		return q.(GraphQueue).Native(func(stream uintptr) error { return n.Capture(stream, false) })
	case n.Launch.Blocks[0] == 0:
		return nil
	default:
		return q.Launch(&n.Launch)
	}
}

func replayBody(q Queue, n *Node, around func(*Node, func() error) error) error {
	rounds := int64(math.MaxInt64)
	read := func(condition []byte) error { return q.Download(condition, n.Condition) }
	if n.Kind == IfNode {
		rounds = 1
	} else if n.Counted {
		rounds, read = n.Rounds, nil
	}
	body := func() error { return Replay(q, n.Body, around) }
	return op.Steer(rounds, read, body, func() error { return nil })
}
