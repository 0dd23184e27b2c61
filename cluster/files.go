package cluster

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// MaxFileBytes limits each input and each output of a run.
const MaxFileBytes = 1 << 30

const (
	// partBytes is the size of one object. A transfer that breaks repeats no more,
	// and the server, which drops what it cannot buffer, is never sent more at once.
	partBytes = 8 << 20
	// chunkBytes is the size of one synced write. Servers take 1 MiB by default.
	chunkBytes = 512 << 10
	// slowestRate is the bytes a second below which a transfer is started again.
	slowestRate = 256 << 10
	// maxTransfers is how many files a client sends or fetches at once.
	maxTransfers = 4
)

// errGone reports a file that has expired from the hub, or was damaged there.
var errGone = errors.New("it is no longer on the hub")

// eachPart reads size bytes. visit must not keep its part.
func eachPart(r io.Reader, size int64, visit func(i int, part []byte) error) error {
	buffer := make([]byte, min(size, partBytes))
	for i := 0; size > 0; i++ {
		part := buffer[:min(size, partBytes)]
		size -= partBytes
		if _, err := io.ReadFull(r, part); err != nil {
			return err
		}
		if err := visit(i, part); err != nil {
			return err
		}
	}
	return nil
}

// describe names a file by the digests of its parts.
func describe(name string, r io.Reader, size int64) (file, error) {
	f := file{Name: name, Size: size}
	if size > MaxFileBytes {
		return f, fmt.Errorf("kernflow: %s is larger than the %d MiB that a cluster takes for one file",
			name, MaxFileBytes>>20)
	}
	err := eachPart(r, size, func(_ int, part []byte) error {
		f.Parts = append(f.Parts, digest(part))
		return nil
	})
	return f, err
}

func describeFile[F fs.File](open func(string) (F, error), name string) (file, error) {
	r, err := open(name)
	if err != nil {
		return file{}, fmt.Errorf("kernflow: %w", err)
	}
	defer r.Close()
	info, err := r.Stat()
	if err != nil {
		return file{}, fmt.Errorf("kernflow: %w", err)
	}
	return describe(name, r, info.Size())
}

func uploadFile[F fs.File](ctx context.Context, c *Client, open func(string) (F, error), f file) error {
	r, err := open(f.Name)
	if err != nil {
		return fmt.Errorf("kernflow: %w", err)
	}
	defer r.Close()
	return c.upload(ctx, f, r)
}

// upload sends the parts of f that the hub lacks. An old part is sent again, so that
// it outlasts any record that is written now.
func (c *Client) upload(ctx context.Context, f file, r io.Reader) error {
	if c.transfers.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer c.transfers.Release(1)
	return eachPart(r, f.Size, func(i int, part []byte) error {
		if digest(part) != f.Parts[i] {
			return fmt.Errorf("kernflow: %s changed while it was being sent", f.Name)
		}
		return c.retryTransfer(ctx, int64(len(part)), func(ctx context.Context) error {
			age, err := c.objectAge(ctx, f.Parts[i])
			old := err == nil && age >= c.keep/2
			if old || errors.Is(err, errGone) {
				return c.putObject(ctx, f.Parts[i], part)
			}
			return err
		})
	})
}

func (c *Client) download(ctx context.Context, f file, w io.Writer) error {
	if f.Data != nil {
		_, err := w.Write(f.Data)
		return err
	}
	if c.transfers.Acquire(ctx, 1) != nil {
		return context.Cause(ctx)
	}
	defer c.transfers.Release(1)
	for _, name := range f.Parts {
		part, err := c.getPart(ctx, name, min(f.Size, partBytes))
		if err != nil {
			return fmt.Errorf("kernflow: %s: %w", f.Name, unprefixed{err})
		}
		if _, err := w.Write(part); err != nil {
			return err
		}
	}
	return nil
}

func (c *Client) downloadTo(ctx context.Context, f file, root *os.Root, name string) error {
	if dir := path.Dir(name); dir != "." {
		if err := root.MkdirAll(dir, 0o777); err != nil {
			return err
		}
	}
	w, err := root.Create(name)
	if err != nil {
		return err
	}
	return cmp.Or(c.download(ctx, f, w), w.Close())
}

// getPart tries many times before it gives errGone. A part can seem gone while a replica
// is behind, or while another sender of the same bytes replaces it or repeats a broken Put.
func (c *Client) getPart(ctx context.Context, name string, size int64) (part []byte, err error) {
	const maxMisses = 20 // With retry's delays, they span about leaseTime.
	misses := 0
	err = c.retryTransfer(ctx, size, func(ctx context.Context) (err error) {
		part, err = c.getObject(ctx, name)
		damaged := err == nil && digest(part) != name
		if !damaged && !errors.Is(err, errGone) {
			return err
		}
		misses++
		if misses == maxMisses {
			return permanent{errGone}
		}
		return errGone
	})
	return part, err
}

// objectAge gives errGone unless the object is whole. A Put that is cut off can
// leave a name without all its chunks, for which a Get would wait.
func (c *Client) objectAge(ctx context.Context, name string) (time.Duration, error) {
	info, err := c.files.GetInfo(ctx, name)
	if errors.Is(err, jetstream.ErrObjectNotFound) {
		return 0, errGone
	} else if err != nil {
		return 0, err
	}
	subject := "$O." + fileBucket + ".C." + info.NUID
	counts, err := c.subjects(ctx, "OBJ_"+fileBucket, subject)
	if err == nil && counts[subject] != uint64(info.Chunks) {
		return 0, errGone
	}
	return time.Since(info.ModTime), err
}

func (c *Client) getObject(ctx context.Context, name string) ([]byte, error) {
	if _, err := c.objectAge(ctx, name); err != nil {
		return nil, err
	}
	return c.files.GetBytes(ctx, name)
}

func (c *Client) putObject(ctx context.Context, name string, data []byte) error {
	options := &jetstream.ObjectMetaOptions{ChunkSize: uint32(min(chunkBytes, len(data)))}
	_, err := c.files.Put(ctx, jetstream.ObjectMeta{Name: name, Opts: options}, bytes.NewReader(data))
	return err
}
