package cluster

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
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
)

// errGone reports a file that has expired from the hub, or was damaged there.
var errGone = errors.New("it is no longer on the hub")

func errTooLarge(name string) error {
	return fmt.Errorf("kernflow: %s is larger than the %d MiB that a cluster takes for one file", name, MaxFileBytes>>20)
}

// eachPart reads size bytes. visit must not keep its part.
func eachPart(r io.Reader, size int64, visit func(i int, part []byte) error) error {
	buffer := make([]byte, min(size, partBytes))
	for i := 0; size > 0; i, size = i+1, size-partBytes {
		part := buffer[:min(size, partBytes)]
		if _, err := io.ReadFull(r, part); err != nil {
			return err
		}
		if err := visit(i, part); err != nil {
			return err
		}
	}
	return nil
}

func describe(name string, r io.Reader, size int64) (file, error) {
	f := file{Name: name, Size: size}
	if size > MaxFileBytes {
		return f, errTooLarge(name)
	}
	return f, eachPart(r, size, func(_ int, part []byte) error {
		f.Parts = append(f.Parts, digest(part))
		return nil
	})
}

// transfer runs fn in one of the client's places for transfers.
func (c *Client) transfer(ctx context.Context, fn func() error) error {
	select {
	case c.transfers <- struct{}{}:
		defer func() { <-c.transfers }()
		return fn()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func transferTime(bytes int64) time.Duration {
	return attemptTime + time.Duration(bytes)*time.Second/slowestRate
}

// upload sends the parts of f that the hub lacks. An old part is sent again, so that
// it outlasts any record that is written now.
func (c *Client) upload(ctx context.Context, f file, r io.Reader) error {
	return c.transfer(ctx, func() error {
		return eachPart(r, f.Size, func(i int, part []byte) error {
			if digest(part) != f.Parts[i] {
				return fmt.Errorf("kernflow: %s changed while it was being sent", f.Name)
			}
			return c.retryEach(ctx, transferTime(int64(len(part))), func(ctx context.Context) error {
				if age, err := c.objectAge(ctx, f.Parts[i]); !errors.Is(err, errGone) && (err != nil || age < c.keep/2) {
					return err
				}
				return c.putObject(ctx, f.Parts[i], part)
			})
		})
	})
}

func (c *Client) download(ctx context.Context, f file, w io.Writer) error {
	if f.Data != nil {
		_, err := w.Write(f.Data)
		return err
	}
	return c.transfer(ctx, func() error {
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
	})
}

// getPart is slow to give errGone. A part can seem gone while a replica is behind, or
// while a second sender of the same bytes replaces it, and mends its own broken Put.
func (c *Client) getPart(ctx context.Context, name string, size int64) (part []byte, err error) {
	const looks = 20 // With retry's delays, they span about as long as silence.
	missed := 0
	err = c.retryEach(ctx, transferTime(size), func(ctx context.Context) (err error) {
		if part, err = c.getObject(ctx, name); err == nil && digest(part) != name {
			err = errGone
		}
		if errors.Is(err, errGone) {
			if missed++; missed == looks {
				return final{err}
			}
		}
		return err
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
	_, err := c.files.Put(ctx, jetstream.ObjectMeta{Name: name, Opts: &jetstream.ObjectMetaOptions{ChunkSize: uint32(min(chunkBytes, len(data)))}}, bytes.NewReader(data))
	return err
}
