package driver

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
	var flag [4]byte
	for round := int64(0); n.Kind == WhileNode || round == 0; round++ {
		if !n.Counted {
			if err := q.Download(flag[:], n.Condition); err != nil {
				return err
			}
		}
		if n.Counted && round == n.Rounds || !n.Counted && flag == [4]byte{} {
			break
		}
		if err := Replay(q, n.Body, around); err != nil {
			return err
		}
	}
	return nil
}
