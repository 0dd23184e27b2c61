package main

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
)

const cpp = "c++"

var pythonLibraries = []string{"jax", "torch", "cupy"}

// peer is a rival's process. It prints "ready", and then answers each line
// "WORK MODE REPS SIZE COUNT" with "MICROSECONDS CHECKSUM", or with what went wrong.
// Between requests it is idle.
type peer struct {
	start    func() error
	cmd      *exec.Cmd
	requests io.WriteCloser
	replies  *bufio.Scanner
}

// request is a workload in a peer's terms.
type request struct {
	work, mode  string
	size, count int
}

func (s *suite) peer(name string) *peer {
	if s.peers[name] == nil {
		p := new(peer)
		p.start = sync.OnceValue(func() error {
			cmd, err := s.peerCommand(name)
			if err != nil {
				return err
			}
			if s.info.Spec != "cuda:0" {
				cmd.Env = append(cmd.Environ(), "CUDA_VISIBLE_DEVICES=GPU-"+s.info.UUID)
			}
			return p.launch(cmd)
		})
		s.peers[name] = p
	}
	return s.peers[name]
}

func (s *suite) peerCommand(name string) (*exec.Cmd, error) {
	if name != cpp {
		return exec.CommandContext(s.ctx, "python3", filepath.Join(s.dir, "peers", "peers.py"), name), nil
	}
	program := cmp.Or(s.baseline, filepath.Join(s.dir, "baseline"))
	if s.baseline == "" {
		target := fmt.Sprintf("-arch=sm_%d%d", s.info.Capability.Major, s.info.Capability.Minor)
		nvcc := exec.CommandContext(s.ctx, "nvcc", "-O3", "-std=c++17", target, filepath.Join(s.dir, "peers", "baseline.cu"), "-o", program)
		if log, err := nvcc.CombinedOutput(); err != nil {
			return nil, fmt.Errorf("building the baseline (or pass -baseline): %w\n%s", err, log)
		}
	}
	program, err := filepath.Abs(program)
	return exec.CommandContext(s.ctx, program), err
}

func (p *peer) launch(cmd *exec.Cmd) error {
	cmd.Stderr = os.Stderr
	requests, inErr := cmd.StdinPipe()
	replies, outErr := cmd.StdoutPipe()
	if err := errors.Join(inErr, outErr); err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	p.cmd, p.requests, p.replies = cmd, requests, bufio.NewScanner(replies)
	_, err := p.reply()
	return err
}

func (p *peer) reply() (string, error) {
	if !p.replies.Scan() {
		return "", fmt.Errorf("%s has ended", p.cmd)
	}
	return p.replies.Text(), nil
}

// time is suite.time for a peer.
func (p *peer) time(w workload, r request) float64 {
	check(p.start())
	must(fmt.Fprintln(p.requests, r.work, r.mode, w.reps, r.size, r.count))
	reply := must(p.reply())
	var elapsed, checksum float64
	if _, err := fmt.Sscan(reply, &elapsed, &checksum); err != nil {
		check(errors.New(reply))
	}
	if w.want != nil {
		var sum, scale float64
		for _, v := range w.want() {
			sum, scale = sum+v, scale+math.Abs(v)
		}
		if miss := math.Abs(checksum - sum); miss > w.tolerance*scale || math.IsNaN(miss) {
			check(fmt.Errorf("wrong result: the values add up to %v, want %v", checksum, sum))
		}
	}
	return elapsed / float64(w.units)
}

func (p *peer) stop() {
	if p.cmd != nil {
		_ = p.requests.Close()
		_ = p.cmd.Wait()
	}
}
