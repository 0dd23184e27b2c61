package job

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	kf "github.com/kernflow/kernflow"
)

// Error is a fault of the job, its kernels or its data: the same job would fail the
// same way again. A lost or closed device, a cancelled context and a failure to
// write an output are never an Error. The error of an [Opener], and a lack of memory
// or of a feature on this device, are wrapped in one: test for those with errors.Is.
type Error struct {
	File string
	// Line is 0 if no one line is at fault.
	Line int
	Err  error
}

// Error gives the file, the line and the cause.
func (e *Error) Error() string {
	place := e.File
	if e.Line > 0 {
		place = fmt.Sprintf("%s:%d", e.File, e.Line)
	}
	return fmt.Sprintf("kernflow: %s: %s", place, strings.ReplaceAll(e.Err.Error(), "kernflow: ", ""))
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

func (j *Job) errorAt(line int, format string, args ...any) error {
	return j.locate(line, fmt.Errorf(format, args...))
}

// locate blames a line for err, unless err is nil, has its place or is not the job's fault.
func (j *Job) locate(line int, err error) error {
	if located, ok := errors.AsType[*Error](err); ok {
		return located
	} else if err == nil || isOutside(err) {
		return err
	}
	return &Error{j.file, line, err}
}

func isOutside(err error) bool {
	return errors.Is(err, kf.ErrDeviceLost) || errors.Is(err, kf.ErrClosed) ||
		errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded)
}

// withoutPath is for messages that name the file as the job does.
func withoutPath(err error) error {
	if e, ok := errors.AsType[*fs.PathError](err); ok {
		return e.Err
	}
	return err
}

// unknownName lists the known names only if it is printed: trying text as a formula
// makes many that never are.
type unknownName[V any] struct {
	kind, name string
	known      map[string]V
}

func unknown[V any](kind, name string, known map[string]V) error {
	return unknownName[V]{kind, name, known}
}

func (e unknownName[V]) Error() string {
	known := strings.Join(sortedKeys(e.known), ", ")
	return fmt.Sprintf("unknown %s %q: the job has %.200s", e.kind, e.name, cmp.Or(known, "none"))
}
