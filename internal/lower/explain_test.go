package lower

import (
	"slices"
	"testing"

	"github.com/kernflow/kernflow/internal/op"
)

func TestExplainBlamesTheBufferOfAnUpload(t *testing.T) {
	d := newDispatcher(t)
	x, data := newBuffer(d, "x"), &Slice{Bytes: make([]byte, 16)}
	e := must(d.Explain(graph("g", leaf(DownloadOp, op.CopyOp, data, x), leaf(UploadOp, op.CopyOp, x, data))))
	if !slices.Equal(e.Memory, []string{"x"}) {
		t.Errorf("the edges are for %q, want x alone", e.Memory)
	}
}
