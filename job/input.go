package job

import (
	"context"
	"errors"
	"io/fs"
	"slices"

	"github.com/kernflow/kernflow/internal/npy"
)

// input is a data file whose header has been read.
type input struct {
	file fs.File
	layout
	// read moves the data into memory of that type and shape.
	read func(context.Context, memory) error
}

func (s *scope) openInput(b *buffer) (in *input, err error) {
	name := s.job.inputs[b.name]
	f, err := s.job.open(name)
	if err != nil {
		return nil, err
	}
	if isPNG(name) {
		in, err = s.openPicture(f, b)
	} else {
		in, err = openArray(f)
	}
	if err != nil {
		f.Close()
	}
	return in, err
}

func openArray(f fs.File) (*input, error) {
	info, err := f.Stat()
	if err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	h, err := npy.ReadHeader(f, info.Size())
	if err != nil {
		return nil, err
	}
	element := findElement(func(e *element) bool { return e.code == h.Code })
	read := func(ctx context.Context, m memory) error { return m.readNPY(ctx, h, f) }
	return &input{f, layout{Shape: h.Shape, element: element}, read}, nil
}

func (s *scope) load(ctx context.Context, b *buffer, m memory) error {
	in, err := s.openInput(b)
	if err != nil {
		return err
	}
	defer in.file.Close()
	if l := s.layout(b.name, b.line); in.element != l.element || !slices.Equal(in.Shape, l.Shape) {
		return errors.New("it changed while the job was being prepared")
	}
	return in.read(ctx, m)
}
