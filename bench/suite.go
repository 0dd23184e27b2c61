package main

import (
	"context"
	"embed"
	"errors"
	"io"
	"os"
	"slices"
	"sync"

	kf "github.com/kernflow/kernflow"
)

//go:embed kernels peers
var sources embed.FS

// suite holds what the rows of one run share.
type suite struct {
	options
	ctx  context.Context
	out  io.Writer
	info kf.DeviceInfo
	// dir is a temporary folder that starts as a copy of sources.
	dir     string
	devices map[setup]*kf.Device
	peers   map[string]*peer
	// pocl is the spec of an OpenCL device that is a processor, or "".
	pocl func() string
}

// setup is a way to run kernflow.
type setup struct {
	spec   string
	passes kf.Passes
	serial bool
}

func newSuite(ctx context.Context, o options, out io.Writer) (*suite, error) {
	dev, err := kf.Open(ctx, o.device)
	if err != nil {
		return nil, err
	}
	s := &suite{options: o, ctx: ctx, out: out, info: dev.Info(), peers: map[string]*peer{}}
	s.devices = map[setup]*kf.Device{s.optimised(): dev}
	s.pocl = sync.OnceValue(func() string {
		infos, _ := kf.Devices(ctx)
		if i := slices.IndexFunc(infos, func(d kf.DeviceInfo) bool { return d.Backend == "opencl" && !d.GPU }); i >= 0 {
			return infos[i].Spec
		}
		return ""
	})
	if s.dir, err = os.MkdirTemp("", "kernflow-bench"); err == nil {
		err = os.CopyFS(s.dir, sources)
	}
	if err != nil {
		return nil, errors.Join(err, s.close())
	}
	return s, nil
}

func (s *suite) optimised() setup { return setup{spec: s.info.Spec, passes: kf.AllPasses} }

func (s *suite) device(how setup) *kf.Device {
	how.serial = false
	if s.devices[how] == nil {
		s.devices[how] = must(kf.Open(s.ctx, how.spec, kf.WithPasses(how.passes)))
	}
	return s.devices[how]
}

// pick chooses between a full size and a quick one.
func (s *suite) pick(full, quick int) int {
	if s.quick {
		return quick
	}
	return full
}

func (s *suite) close() error {
	var errs []error
	for _, p := range s.peers {
		p.stop()
	}
	for _, dev := range s.devices {
		errs = append(errs, dev.Close())
	}
	return errors.Join(append(errs, os.RemoveAll(s.dir))...)
}

// prepare does all that the rows need but do not time, side by side, and waits for
// it so that it disturbs no measurement.
func prepare(rows []row) {
	var wg sync.WaitGroup
	for _, r := range rows {
		for _, c := range append([]contender{r.ours}, r.rivals...) {
			for _, step := range c.preparation {
				wg.Go(step)
			}
		}
	}
	wg.Wait()
}
