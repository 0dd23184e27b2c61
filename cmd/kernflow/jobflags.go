package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/job"
	"github.com/kernflow/kernflow/remote"
)

// jobFlags is embedded in every command that takes a job file.
type jobFlags struct {
	Job  string   `arg:"" help:"The job file."`
	Set  []string `short:"s" sep:"none" placeholder:"NAME=VALUE" help:"Give a var another value."`
	Load []string `sep:"none" placeholder:"BUFFER=FILE" help:"Load a buffer from another file."`
}

// load returns the job with the flags applied, and checked.
func (f *jobFlags) load() (*job.Job, error) {
	j, err := job.Load(f.Job)
	if err != nil {
		return nil, err
	}
	for _, load := range f.Load {
		buffer, file, _ := strings.Cut(load, "=")
		if file == "" {
			return nil, badUsage("--load %s: want BUFFER=FILE", load)
		}
		if file, err = filepath.Abs(file); err != nil {
			return nil, err
		}
		if j, err = j.WithInput(buffer, file); err != nil {
			return nil, usageError{err}
		}
	}
	if j, err = j.Set(f.Set...); err != nil {
		return nil, usageError{err}
	}
	return j, j.Check()
}

// deviceFlags is embedded in every command that runs a job on one device.
type deviceFlags struct {
	Device string `short:"d" env:"KERNFLOW_DEVICE" placeholder:"SPEC" help:"cuda, cuda:1, opencl or cpu; or a server's URL, or a file that holds one, with #SPEC after it if need be. By default, the best device that can run the job."`
}

// server returns the URL that the flag names, if any, and the spec of the device.
func (f *deviceFlags) server() (url, spec string, err error) {
	backend, _, _ := strings.Cut(f.Device, ":")
	if slices.Contains([]string{"", "cuda", "opencl", "cpu"}, backend) {
		return "", f.Device, nil
	}
	url, spec, _ = strings.Cut(f.Device, "#")
	if strings.Contains(url, "://") {
		return url, spec, nil
	}
	if url, err = remote.ReadSecret(url); errors.Is(err, fs.ErrNotExist) {
		// The value may be a mistyped URL, which is a secret.
		err = badUsage("--device: want cuda, opencl, cpu, a URL, or a file that holds one")
	} else if err == nil {
		_, err = remote.Address(url)
	}
	return url, spec, err
}

// open opens the device for a job. With checks, it is opened kf.WithChecks.
func (f *deviceFlags) open(ctx context.Context, j *job.Job, checks bool) (*kf.Device, error) {
	url, spec, err := f.server()
	if err != nil {
		return nil, err
	}
	if spec == "" && !slices.Contains(j.Backends(), "cpu") {
		if spec, err = chooseDevice(ctx, url, j); err != nil {
			return nil, err
		}
	}
	var opts []kf.Option
	if checks {
		opts = append(opts, kf.WithChecks())
	}
	if url != "" {
		return remote.Open(ctx, url, spec, remote.WithDeviceOptions(opts...))
	}
	return kf.Open(ctx, spec, opts...)
}

// chooseDevice returns the first GPU that speaks the language of the job's kernels,
// or else the first other device that does.
func chooseDevice(ctx context.Context, url string, j *job.Job) (string, error) {
	list := kf.Devices
	if url != "" {
		list = func(ctx context.Context) ([]kf.DeviceInfo, error) { return remote.Devices(ctx, url) }
	}
	devices, err := list(ctx)
	if err != nil {
		return "", err
	}
	backends := j.Backends()
	devices = slices.DeleteFunc(devices, func(d kf.DeviceInfo) bool { return !slices.Contains(backends, d.Backend) })
	if len(devices) == 0 {
		return "", fmt.Errorf(`%w: the kernels of %s need a device of the kinds %q: see "kernflow devices"`,
			kf.ErrNoDevice, j.Name(), backends)
	}
	firstGPU := slices.IndexFunc(devices, func(d kf.DeviceInfo) bool { return d.GPU })
	return devices[max(firstGPU, 0)].Spec, nil
}

// closeDevice does not wait for running kernels after an interrupt, as nothing but the
// end of the process can stop them.
func closeDevice(ctx context.Context, d *kf.Device) {
	if ctx.Err() == nil {
		d.Close()
	}
}
