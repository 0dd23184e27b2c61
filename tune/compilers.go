package tune

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/job"
)

// Compilers is a pool of processes that compile candidates for a local CUDA device
// into the disk cache, where the device then finds them. NVRTC gains little from more
// threads in one process.
type Compilers struct {
	target  string
	command func() *exec.Cmd
	// idle holds nil for each process that has not been started.
	idle chan *compiler
}

type compiler struct {
	cmd      *exec.Cmd
	requests *json.Encoder
	replies  *json.Decoder
}

type compileRequest struct {
	Target    string
	Candidate Candidate
}

// NewCompilers returns a pool of up to n processes, which start when needed. Each
// that command returns must call [ServeCompiler] with the same job. The result is nil
// if the device is not CUDA or the cache is off, where a pool would be of no use.
func NewCompilers(device kf.DeviceInfo, n int, command func() *exec.Cmd) *Compilers {
	if device.Backend != "cuda" || kf.OpenCache("").Dir() == "" || n < 2 {
		return nil
	}
	target := fmt.Sprintf("sm_%d%d", device.Capability.Major, device.Capability.Minor)
	c := &Compilers{target, command, make(chan *compiler, n)}
	for range n {
		c.idle <- nil
	}
	return c
}

// ServeCompiler is the work of one process of [Compilers], on its standard input and
// output. It returns when the input ends.
func ServeCompiler(ctx context.Context, j *job.Job, in io.Reader, out io.Writer) error {
	for requests := json.NewDecoder(in); ; {
		var r compileRequest
		if err := requests.Decode(&r); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		variant, err := j.Set(r.Candidate.Assignments()...)
		if err != nil {
			return err
		}
		// The device meets any error again, and reports it with the trial.
		if err := json.NewEncoder(out).Encode(variant.Compile(ctx, r.Target) == nil); err != nil {
			return err
		}
	}
}

func (c *Compilers) compile(ctx context.Context, candidate Candidate) (err error) {
	p := <-c.idle
	defer func() {
		if err != nil {
			p.stop()
			p = nil
			err = fmt.Errorf("kernflow: the process that was compiling %s failed: %w",
				candidate, errors.Join(ctx.Err(), err))
		}
		c.idle <- p
	}()
	if p == nil {
		if p, err = startCompiler(c.command()); err != nil {
			return err
		}
	}
	process := p.cmd.Process
	spare := context.AfterFunc(ctx, func() { _ = process.Kill() })
	if err = p.requests.Encode(compileRequest{c.target, candidate}); err == nil {
		err = p.replies.Decode(new(bool))
	}
	if killed := !spare(); killed {
		return ctx.Err()
	}
	return err
}

func startCompiler(cmd *exec.Cmd) (*compiler, error) {
	in, err := cmd.StdinPipe()
	if err != nil {
		return nil, err
	}
	out, err := cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	return &compiler{cmd, json.NewEncoder(in), json.NewDecoder(out)}, nil
}

func (p *compiler) stop() {
	if p != nil {
		_ = p.cmd.Process.Kill()
		_ = p.cmd.Wait()
	}
}

// Close ends the processes, once the search has ended. It does nothing on nil.
func (c *Compilers) Close() error {
	for c != nil && len(c.idle) > 0 {
		(<-c.idle).stop()
	}
	return nil
}
