// Cluster measures what a hub costs a run, and how runs scale with workers.
//
// It starts a hub with a synced store, and workers with a connection and a runner
// each, all on this machine. Every time covers a whole submission: checking the runs,
// queueing them and writing their folders.
package main

import (
	"context"
	"embed"
	"encoding/binary"
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/cluster"
	"github.com/kernflow/kernflow/cluster/hub"
	"github.com/kernflow/kernflow/job"
	"github.com/kernflow/kernflow/tune"
)

//go:embed wait.yaml
var files embed.FS

var (
	folder  = flag.String("dir", os.TempDir(), "a folder on the disk to measure")
	runs    = flag.Int("runs", 1000, "runs that do not wait, in one submission")
	workers = flag.Int("workers", 16, "workers to scale to")
	wait    = flag.Duration("wait", 100*time.Millisecond, "how long a run waits, for scaling")
	each    = flag.Int("each", 30, "runs for each worker, for scaling")
	repeats = flag.Int("repeats", 3, "submissions to take the median of")
)

func main() {
	if cluster.IsRunner() {
		os.Exit(cluster.ServeRunner(tune.NewBench))
	}
	flag.Parse()
	if err := measure(context.Background()); err != nil {
		log.Fatal(err)
	}
}

type rig struct {
	dir, url string
	job      *job.Job
	client   *cluster.Client
	working  sync.WaitGroup
	// next keeps the runs of all submissions apart.
	next int
}

func measure(ctx context.Context) (err error) {
	r := new(rig)
	if r.job, err = job.LoadFS(files, "wait.yaml"); err != nil {
		return err
	}
	if r.dir, err = os.MkdirTemp(*folder, "kernflow-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(r.dir)
	h, err := hub.Start(ctx, hub.Config{Store: filepath.Join(r.dir, "store"), Listen: "127.0.0.1:0"})
	if err != nil {
		return err
	}
	defer h.Close()
	r.url = h.URL()
	if r.client, err = cluster.Connect(ctx, r.url); err != nil {
		return err
	}
	defer r.client.Close()
	ctx, stop := context.WithCancel(ctx)
	defer r.working.Wait()
	defer stop()

	var rates []float64
	started := 0
	for _, n := range []int{1, *workers} {
		for ; started < n; started++ {
			r.working.Go(func() { r.work(ctx) })
		}
		if _, err := r.submit(ctx, 10*n, *wait); err != nil {
			return err
		}
		small, err := r.median(ctx, *runs, 0)
		if err != nil {
			return err
		}
		waiting, err := r.median(ctx, *each*n, *wait)
		if err != nil {
			return err
		}
		rates = append(rates, waiting)
		fmt.Printf("%3d workers: %6.0f small runs a second, %.2f ms each; %6.1f runs of %v a second\n", n, small, 1000/small, waiting, *wait)
	}
	fmt.Printf("scaling: %.1f%% of linear\n", 100*rates[1]/rates[0]/float64(*workers))
	return nil
}

func (r *rig) work(ctx context.Context) {
	c, err := cluster.Connect(ctx, r.url)
	if err == nil {
		defer c.Close()
		err = c.Work(ctx, cluster.WorkerConfig{
			Devices: []kf.DeviceInfo{{Spec: "cpu", Backend: "cpu"}},
			Env:     []string{"KERNFLOW_CACHE=" + filepath.Join(r.dir, "cache")},
		})
	}
	if err != nil {
		log.Fatal(err)
	}
}

// median returns runs a second.
func (r *rig) median(ctx context.Context, n int, wait time.Duration) (float64, error) {
	times := make([]time.Duration, *repeats)
	for i := range times {
		var err error
		if times[i], err = r.submit(ctx, n, wait); err != nil {
			return 0, err
		}
	}
	slices.Sort(times)
	return float64(n) / times[len(times)/2].Seconds(), nil
}

// submit times n new runs, and checks their outputs.
func (r *rig) submit(ctx context.Context, n int, wait time.Duration) (time.Duration, error) {
	first, out := r.next, filepath.Join(r.dir, "out")
	r.next += n
	sweep, err := cluster.Sweep(r.job, fmt.Sprintf("a=%d..%d", first, r.next-1), fmt.Sprint("microseconds=", wait.Microseconds()))
	if err != nil {
		return 0, err
	}
	start := time.Now()
	outcomes, err := r.client.Submit(ctx, r.job, sweep, out, cluster.Options{})
	took := time.Since(start)
	for i, o := range outcomes {
		y, err := os.ReadFile(filepath.Join(out, o.Name, "y.npy"))
		if err != nil || int(binary.LittleEndian.Uint32(y[len(y)-4:])) != first+i+255 {
			return 0, fmt.Errorf("%s has no right result: %s", o.Name, o.Error)
		}
	}
	return took, err
}
