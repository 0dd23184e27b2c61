package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"time"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/cluster"
	"github.com/kernflow/kernflow/job"
	"github.com/kernflow/kernflow/remote"
	"github.com/kernflow/kernflow/tune"
)

const runnerCommand = "runner"

func init() {
	register(runnerCommand, "Make a cluster's runs for a server.", &runnerCmd{}, `hidden:""`)
}

type runnerCmd struct{}

func (*runnerCmd) Run(context.Context, *console) error {
	if !cluster.IsRunner() {
		return errors.New(`only "kernflow serve" starts a runner`)
	}
	os.Exit(cluster.ServeRunner(tune.NewBench))
	return nil
}

// hubFlags is embedded in every command that can reach a hub.
type hubFlags struct {
	Hub string `placeholder:"FILE" help:"A file with the hub's URL, or the URL. By default $$KERNFLOW_HUB."`
}

func (f *hubFlags) hasHub() bool { return cmp.Or(f.Hub, os.Getenv(cluster.HubVariable)) != "" }

// outlastRestart lets the commands that would wait for a hub later start without it.
var outlastRestart = cluster.WithStartWait(10 * time.Second)

func (f *hubFlags) connect(ctx context.Context, out *console, opts ...cluster.Option) (*cluster.Client, error) {
	return cluster.Connect(ctx, f.Hub, append(opts, cluster.WithLogger(newLogger(out, false)))...)
}

func newLogger(out *console, asJSON bool) *slog.Logger {
	if asJSON {
		return slog.New(slog.NewJSONHandler(out.stderr, nil))
	}
	return slog.New(slog.NewTextHandler(out.stderr, nil))
}

// hubDevices lists the cluster's devices, if there is a hub.
func (f *hubFlags) hubDevices(ctx context.Context) ([]cluster.Device, error) {
	if !f.hasHub() {
		return nil, nil
	}
	return cluster.Devices(ctx, f.Hub, cluster.Filter{})
}

// workFlags is serve's part in a cluster.
type workFlags struct {
	hubFlags
	Work []string `env:"KERNFLOW_DEVICE" placeholder:"SPEC" help:"The devices that take the hub's runs, such as cuda:0,cuda:1, or none. By default every GPU, or else the processor."`
}

// join makes the server a worker of the hub, if there is one, until ctx ends or leave
// is called. An error that ends the work before that is sent to failed.
func (f *workFlags) join(
	ctx context.Context, out *console, server *remote.Server, log *slog.Logger, failed chan<- error,
) (leave func(), err error) {
	if !f.hasHub() {
		return func() {}, nil
	}
	program, err := os.Executable()
	if err != nil {
		return nil, err
	}
	devices, err := server.Devices(ctx)
	if err != nil {
		return nil, err
	}
	c, err := cluster.Connect(ctx, f.Hub, cluster.WithLogger(log), outlastRestart)
	if err != nil {
		return nil, err
	}
	log.Info("joining the hub", "devices", len(devices))
	ctx, stop := context.WithCancel(ctx)
	left := make(chan struct{})
	go func() {
		defer close(left)
		defer c.Close()
		config := cluster.WorkerConfig{
			Devices: devices, URL: server.URL(), Work: f.Work,
			Command: []string{program, runnerCommand}, Output: out.stderr,
		}
		if err := c.Work(ctx, config); err != nil {
			failed <- err
		}
	}()
	return func() {
		stop()
		<-left
	}, nil
}

// spreadFlags is tune's part in a cluster.
type spreadFlags struct {
	hubFlags
	Cluster bool   `help:"Spread the trials over the hub's devices of one model."`
	Model   string `placeholder:"WORDS" help:"With --cluster, words of that model's name, such as H100."`
}

func (f *spreadFlags) spreads() bool { return f.Cluster || f.Model != "" || f.Hub != "" }

func (f *spreadFlags) spread(ctx context.Context, out *console, c *tuneCmd, j *job.Job, space *tune.Space) error {
	if !f.Cluster {
		return errors.New("--model and --hub need --cluster")
	}
	client, err := f.connect(ctx, out, outlastRestart)
	if err != nil {
		return err
	}
	defer client.Close()
	filter := cluster.Filter{Backends: j.Backends(), Model: f.Model}
	if c.Device != "" {
		if !slices.Contains(filter.Backends, c.Device) {
			return fmt.Errorf("with --cluster, --device is one of %q for this job", filter.Backends)
		}
		filter.Backends = []string{c.Device}
	}
	devices, err := oneModel(ctx, client, filter)
	if err != nil {
		return err
	}
	model := devices[0].DeviceInfo
	out.say("tuning on %d × %s (%s)", len(devices), model.Name, model.Backend)
	sameModel := cluster.Filter{Backends: []string{model.Backend}, Name: model.Name, Compiler: model.Compiler}
	opts := cluster.Options{Filter: sameModel, Progress: sayWaiting(out)}
	trials, err := cluster.NewTrials(client, j, opts, func(candidate tune.Candidate, reason string) tune.Trial {
		return tune.Trial{Candidate: candidate, Status: tune.Crashed, Reason: reason}
	})
	if err != nil {
		return err
	}
	defer trials.Close()
	// One more for each device is in the queue while its last result travels.
	c.Parallel = cmp.Or(c.Parallel, 2*len(devices))
	return c.search(ctx, out, j, space, trials, model)
}

// oneModel returns the working devices of the best kind that filter takes. Times on
// different models cannot be compared, so the user must choose among several.
func oneModel(ctx context.Context, client *cluster.Client, filter cluster.Filter) ([]cluster.Device, error) {
	devices, err := client.Devices(ctx, filter)
	if err != nil {
		return nil, err
	}
	devices = slices.DeleteFunc(devices, func(d cluster.Device) bool { return !d.Works })
	if len(devices) == 0 {
		return nil, fmt.Errorf(`%w: no worker takes runs on a %v: see "kernflow devices"`, kf.ErrNoDevice, filter)
	}
	type kind struct {
		backend string
		gpu     bool
	}
	bestFirst := []kind{{"cuda", true}, {"opencl", true}, {"cpu", false}, {"opencl", false}}
	rank := func(d cluster.Device) int { return slices.Index(bestFirst, kind{d.Backend, d.GPU}) }
	best := slices.MinFunc(devices, func(a, b cluster.Device) int { return rank(a) - rank(b) })
	byCompiler := map[string][]cluster.Device{}
	names := map[string]bool{}
	for _, d := range devices {
		if rank(d) == rank(best) {
			byCompiler[d.Compiler] = append(byCompiler[d.Compiler], d)
			names[d.Name] = true
		}
	}
	if len(names) > 1 && names[filter.Model] {
		filter.Name = filter.Model
		return oneModel(ctx, client, filter)
	} else if len(names) > 1 {
		return nil, fmt.Errorf("choose a model with --model: the cluster has %q", slices.Sorted(maps.Keys(names)))
	}
	compilers := slices.Sorted(maps.Keys(byCompiler))
	commonest := slices.MaxFunc(compilers, func(a, b string) int { return len(byCompiler[a]) - len(byCompiler[b]) })
	return byCompiler[commonest], nil
}

// sayWaiting returns a function that says what a submission waits for, when that changes.
func sayWaiting(out *console) func(cluster.Progress) {
	said := ""
	return func(p cluster.Progress) {
		if p.Waiting != said && p.Waiting != "" {
			out.say("waiting for %s", p.Waiting)
		}
		said = p.Waiting
	}
}
