package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/remote"
)

func init() {
	register("devices", "List the devices, and say why any back end is missing.", &devicesCmd{})
}

type devicesCmd struct {
	reportFlags
	remoteFlags
	hubFlags
	Kind          string     `enum:"any,gpu,cuda,opencl,cpu" default:"any" help:"Only devices of this kind: gpu, cuda, opencl or cpu."`
	MinCapability capability `placeholder:"X.Y" help:"Only devices of this CUDA compute capability, or OpenCL version, or later."`
	MinMB         uint32     `name:"min-mb" placeholder:"N" help:"Only devices with this many mebibytes of memory, or more."`
}

func (*devicesCmd) Help() string {
	return `Examples:

  kernflow devices
  kernflow devices --url-file gpu.url --kind cuda --min-capability 8.0 --min-mb 40000`
}

// remoteFlags is embedded in every command that can reach servers.
type remoteFlags struct {
	URLFile []string `name:"url-file" sep:"none" placeholder:"FILE" help:"A file with a server's URL. By default the URLs in $$KERNFLOW_REMOTE."`
	Remote  []string `sep:"none" placeholder:"URL" help:"A server's URL, which other users of this machine can then see."`
}

func (f *remoteFlags) urls() ([]string, error) {
	urls := slices.Clone(f.Remote)
	for _, file := range f.URLFile {
		if strings.Contains(file, "://") {
			return nil, errors.New("--url-file takes the name of a file: give a URL with --remote")
		}
		url, err := remote.ReadSecret(file)
		if err != nil {
			return nil, err
		}
		if _, err := remote.Address(url); err != nil {
			return nil, fmt.Errorf("%w, in %s", err, file)
		}
		urls = append(urls, url)
	}
	if len(urls) == 0 {
		return strings.Fields(os.Getenv(remote.URLVariable)), nil
	}
	return urls, nil
}

type capability kf.Capability

func (c *capability) UnmarshalText(text []byte) error {
	parts := regexp.MustCompile(`^(\d{1,4})(?:\.(\d{1,4}))?$`).FindStringSubmatch(string(text))
	if parts == nil {
		return fmt.Errorf("want a version such as 7.5, not %q", text)
	}
	c.Major, _ = strconv.Atoi(parts[1])
	c.Minor, _ = strconv.Atoi(parts[2])
	return nil
}

type listedDevice struct {
	// Server is empty for this machine.
	Server     string `json:"server,omitempty"`
	Spec       string `json:"spec"`
	Name       string `json:"name"`
	UUID       string `json:"uuid,omitempty"`
	Backend    string `json:"backend"`
	GPU        bool   `json:"gpu"`
	Memory     int64  `json:"memory"`
	Capability string `json:"capability,omitempty"`
	Units      int    `json:"units"`
	Driver     string `json:"driver"`
	Compiler   string `json:"compiler"`
	Host       string `json:"host"`
}

type missingBackend struct {
	Backend string `json:"backend"`
	Reason  string `json:"reason"`
}

type devicesReport struct {
	Devices []listedDevice   `json:"devices"`
	Missing []missingBackend `json:"missing"`
}

// Run lists all that it can reach before it fails for a server that it cannot.
func (c *devicesCmd) Run(ctx context.Context, out *console) error {
	urls, err := c.urls()
	if err != nil {
		return err
	}
	lent, errs := make([][]kf.DeviceInfo, len(urls)), make([]error, len(urls))
	var asking sync.WaitGroup
	for i, url := range urls {
		asking.Go(func() { lent[i], errs[i] = remote.Devices(ctx, url) })
	}
	backends, err := kf.Backends(ctx)
	asking.Wait()
	if err != nil {
		return err
	}
	report := devicesReport{[]listedDevice{}, []missingBackend{}}
	for _, b := range backends {
		report.Devices = c.appendMatches(report.Devices, "", b.Devices)
		wanted := c.Kind == "any" || c.Kind == "gpu" || c.Kind == b.Name
		if wanted && b.Err != nil {
			reason := strings.TrimPrefix(b.Err.Error(), "kernflow: ")
			report.Missing = append(report.Missing, missingBackend{b.Name, reason})
		}
	}
	for i, url := range urls {
		address, _ := remote.Address(url)
		report.Devices = c.appendMatches(report.Devices, address, lent[i])
	}
	joined, err := c.hubDevices(ctx)
	for _, d := range joined {
		report.Devices = c.appendMatches(report.Devices, cmp.Or(d.Address, d.Host), []kf.DeviceInfo{d.DeviceInfo})
	}
	return errors.Join(append(errs, err, out.report(c.reportFlags, report, report.print))...)
}

func (c *devicesCmd) appendMatches(list []listedDevice, server string, devices []kf.DeviceInfo) []listedDevice {
	for _, d := range devices {
		ofKind := c.Kind == "any" || c.Kind == d.Backend || c.Kind == "gpu" && d.GPU
		recent := d.Capability.AtLeast(c.MinCapability.Major, c.MinCapability.Minor)
		if !ofKind || !recent || d.Memory < int64(c.MinMB)<<20 {
			continue
		}
		listed := listedDevice{
			Server: server, Spec: d.Spec, Name: d.Name, UUID: d.UUID, Backend: d.Backend, GPU: d.GPU,
			Memory: d.Memory, Units: d.Units, Driver: d.Driver, Compiler: d.Compiler, Host: d.Host,
		}
		if d.Capability != (kf.Capability{}) {
			listed.Capability = fmt.Sprintf("%d.%d", d.Capability.Major, d.Capability.Minor)
		}
		list = append(list, listed)
	}
	return list
}

func (r devicesReport) print(w io.Writer) {
	if len(r.Devices) == 0 {
		fmt.Fprintln(w, "no device matches")
	} else {
		fmt.Fprintln(w, "DEVICE\tWHERE\tNAME\tMEMORY\tUNITS\tCAPABILITY")
	}
	for _, d := range r.Devices {
		fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%d\t%s\n",
			d.Spec, cmp.Or(d.Server, "local"), d.Name, byteSize(d.Memory), d.Units, cmp.Or(d.Capability, "-"))
	}
	for _, m := range r.Missing {
		fmt.Fprintf(w, "\nNo %s on this machine: %s\n", m.Backend, m.Reason)
	}
}
