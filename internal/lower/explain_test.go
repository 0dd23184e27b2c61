package lower

import (
	"testing"

	"github.com/kernflow/kernflow/internal/op"
)

func TestExplainBlamesTheBufferOfAnUpload(t *testing.T) {
	d := newDispatcher(t)
	x, data := newBuffer(d, "x"), &Slice{Bytes: make([]byte, 16)}
	e := must(d.Explain(graph("g", leaf(DownloadOp, op.CopyOp, data, x), leaf(UploadOp, op.CopyOp, x, data))))
	if len(e.Edges) != 1 || e.Edges[0].Memory != "x" {
		t.Errorf("the edges are %v, want one for x", e.Edges)
	}
}
