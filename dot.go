package kernflow

import (
	"context"
	"io"
)

// DOTOptions styles a picture.
type DOTOptions struct{}

// WriteDOT draws graphs.
func WriteDOT(ctx context.Context, w io.Writer, opts DOTOptions, graphs ...*Graph) error {
	return ErrUnsupported
}
