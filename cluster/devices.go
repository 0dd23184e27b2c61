package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"unicode"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/remote"
)

// Filter chooses devices. Its zero value takes any.
type Filter struct {
	// Backends lists the kinds to take, of "cuda", "opencl" and "cpu".
	Backends []string `json:"backends,omitempty"`
	// GPU leaves out processors.
	GPU bool `json:"gpu,omitempty"`
	// Model is whole words of a device's name, in any case: "a10" takes no A100.
	Model string `json:"model,omitempty"`
	// Memory is the least, in bytes.
	Memory int64 `json:"memory,omitempty"`
	// Name and Compiler must equal the device's.
	Name     string `json:"name,omitempty"`
	Compiler string `json:"compiler,omitempty"`
}

// Match reports whether the filter takes d.
func (f Filter) Match(d kf.DeviceInfo) bool {
	ofKind := (len(f.Backends) == 0 || slices.Contains(f.Backends, d.Backend)) && (d.GPU || !f.GPU)
	ofModel := f.Model == "" || strings.Contains(words(d.Name), words(f.Model))
	exact := cmp.Or(f.Name, d.Name) == d.Name && cmp.Or(f.Compiler, d.Compiler) == d.Compiler
	return ofKind && ofModel && exact && d.Memory >= f.Memory
}

// words puts a space on each side of each word, so that a search finds only whole words.
func words(name string) string {
	apart := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	return " " + strings.Join(strings.FieldsFunc(strings.ToLower(name), apart), " ") + " "
}

// String describes what the filter takes, as in `cuda GPU named "H100"`.
func (f Filter) String() string {
	text := "device"
	if f.GPU {
		text = "GPU"
	}
	text = strings.TrimSpace(strings.Join(f.Backends, " or ") + " " + text)
	if name := cmp.Or(f.Name, f.Model); name != "" {
		text += fmt.Sprintf(" named %q", name)
	}
	if f.Compiler != "" {
		text += " with " + f.Compiler
	}
	if f.Memory > 0 {
		text += fmt.Sprintf(" with at least %g GiB", float64(f.Memory)/(1<<30))
	}
	return text
}

// Device is a device that a worker advertises.
type Device struct {
	kf.DeviceInfo
	// Address is the host and port of its server, or "" if it is not lent.
	Address string
	// Works says that it takes runs, and Running is the ID of the [Submission] that
	// it was working for at its last heartbeat, if any.
	Works   bool
	Running string
	// url holds a token. It is a function so that no verb of fmt prints it.
	url func() string
}

// Open opens the device as a remote device.
func (d Device) Open(ctx context.Context, opts ...remote.Option) (*kf.Device, error) {
	if d.Address == "" {
		return nil, fmt.Errorf("%w: %s on %s is not lent by a server", kf.ErrNoDevice, d.Spec, d.Host)
	}
	return remote.Open(ctx, d.url(), d.Spec, opts...)
}

// Devices lists the devices of the hub at url, which is as for [Connect].
func Devices(ctx context.Context, url string, filter Filter) ([]Device, error) {
	c, err := Connect(ctx, url)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	return c.Devices(ctx, filter)
}

// Devices lists the devices that filter takes, by host. A worker that dies is listed
// for up to eight seconds more.
func (c *Client) Devices(ctx context.Context, filter Filter) ([]Device, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	adverts, err := getAll[advert](ctx, c, c.live, workerKey)
	return devicesOf(adverts, filter), err
}

func devicesOf(adverts []advert, filter Filter) []Device {
	devices := []Device{}
	for _, a := range adverts {
		address, _ := remote.Address(a.URL) // A worker with no server has no URL.
		for _, info := range a.Devices {
			if filter.Match(info) {
				info.Host = a.Host
				running, works := a.Running[info.Spec]
				devices = append(devices, Device{info, address, works, running, func() string { return a.URL }})
			}
		}
	}
	slices.SortStableFunc(devices, func(a, b Device) int {
		return cmp.Or(cmp.Compare(a.Host, b.Host), cmp.Compare(a.Address, b.Address))
	})
	return devices
}
