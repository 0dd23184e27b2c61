package dot

import (
	"testing"

	"github.com/kernflow/kernflow/internal/lower"
	"github.com/kernflow/kernflow/internal/op"
)

// Graphviz lays nodes out by their order.
func TestDownloadListsDeviceMemoryFirst(t *testing.T) {
	e := lower.NewExpr(lower.DownloadOp, 2)
	e.Op.Kind = op.CopyOp
	e.Set(0, &lower.Slice{Bytes: make([]byte, 4)})
	e.Set(1, &lower.Temp{Type: op.Int32, Bytes: 4})
	p := picture{known: map[space]*datum{}}
	uses := p.usesOf(&lower.Step{Expr: e, Env: new(lower.Env)}, nil)
	if first := uses[0]; first.id != 0 || first.kind != scratchDatum || first.Access != op.Read {
		t.Errorf("the first use is %+v of %+v, want a read of the temporary", first.Use, *first.datum)
	}
}
