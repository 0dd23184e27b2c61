// Tune measures how well the budgeted search does. It times every candidate of a job,
// and then replays searches with a fifth of the trials against those times.
//
//	go run ./bench/tune -save times.json   # on a GPU
//	go run ./bench/tune -replay times.json # anywhere
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"time"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/job"
	"github.com/kernflow/kernflow/tune"
)

var (
	jobFile  = flag.String("job", "examples/jobs/matmul.yaml", "the job to tune")
	vars     = flag.String("set", "", "NAME=VALUE for some of its vars, with spaces between")
	device   = flag.String("device", "cuda", "the device")
	save     = flag.String("save", "", "write the measured times to this file")
	replay   = flag.String("replay", "", "read the times from this file, and use no device")
	seeds    = flag.Uint64("seeds", 5, "the number of searches")
	parallel = flag.Int("parallel", runtime.GOMAXPROCS(0), "how many candidates compile at once")
	limit    = flag.Duration("limit", 10*time.Minute, "stop measuring after this long, and search among the candidates measured")
	child    = flag.Bool("compiler", false, "compile for another run of this program")
)

func main() {
	flag.Parse()
	log.SetFlags(0)
	if err := run(context.Background()); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	j, err := job.Load(*jobFile)
	if err != nil {
		return err
	}
	if j, err = j.Set(strings.Fields(*vars)...); err != nil {
		return err
	}
	if *child {
		return tune.ServeCompiler(ctx, j, os.Stdin, os.Stdout)
	}
	all := new(tune.Result)
	if *replay != "" {
		err = readTimes(all)
	} else if all, err = measure(ctx, j); all != nil && *save != "" {
		err = errors.Join(err, writeTimes(all))
	}
	if err != nil {
		return err
	}
	return compare(ctx, j, all)
}

func readTimes(all *tune.Result) error {
	text, err := os.ReadFile(*replay)
	if err != nil {
		return err
	}
	return json.Unmarshal(text, all)
}

func writeTimes(all *tune.Result) error {
	text, err := json.Marshal(all)
	if err != nil {
		return err
	}
	return os.WriteFile(*save, text, 0o666)
}

func measure(ctx context.Context, j *job.Job) (*tune.Result, error) {
	start := time.Now()
	ctx, cancel := context.WithTimeout(ctx, *limit)
	defer cancel()
	space, err := tune.SpaceOf(j)
	if err != nil {
		return nil, err
	}
	dev, err := kf.Open(ctx, *device)
	if err != nil {
		return nil, err
	}
	defer dev.Close()
	bench, err := tune.NewBench(ctx, j, dev)
	if err != nil {
		return nil, err
	}
	defer bench.Close()
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	bench.Compilers = tune.NewCompilers(dev.Info(), *parallel, func() *exec.Cmd {
		return exec.Command(self, "-compiler", "-job", *jobFile, "-set", *vars)
	})
	defer bench.Compilers.Close()
	all, err := tune.Search(ctx, space, bench, tune.Options{Budget: tune.Exhaustive, Parallel: *parallel})
	fmt.Printf("%s: measured %d of %d candidates in %.1f s, with %d compilations in this process\n",
		dev.Info().Name, len(all.Trials), space.Len(), time.Since(start).Seconds(), dev.Stats().Compiles)
	if ctx.Err() != nil {
		return all, nil
	}
	return all, err
}
