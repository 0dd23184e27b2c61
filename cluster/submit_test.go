package cluster_test

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go/jetstream"
	"golang.org/x/sync/errgroup"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/cluster"
	"github.com/kernflow/kernflow/job"
	"github.com/kernflow/kernflow/remote"
	"github.com/kernflow/kernflow/tune"
)

func TestSubmitAgainFetchesOnlyWhatIsMissing(t *testing.T) {
	slow(t)
	t.Parallel()
	s := newSite(t).withHub()
	stop := s.work(cluster.WorkerConfig{})
	s.sweep("a=8..11")
	stop()
	check(os.RemoveAll(s.path("out/a=8")))
	s.write("out/a=10/more/z.npy", []byte("cut short"))
	s.write("out/a=10/notes.txt", []byte("mine"))
	var kept []bool
	for i, o := range s.sweep("a=8..11") {
		kept = append(kept, o.Kept)
		s.wantOutputs(o.Name, int32(8+i), input)
	}
	if !slices.Equal(kept, []bool{false, true, false, true}) || string(must(os.ReadFile(s.path("out/a=10/notes.txt")))) != "mine" {
		t.Errorf("kept %v", kept)
	}
	s.wantStarts(4)

	// Other data is another run, and so is an output that the hub has lost.
	s.work(cluster.WorkerConfig{})
	check(must(s.connect().JetStream().Stream(s.ctx, cluster.FileStream)).Purge(s.ctx, jetstream.WithPurgeSubject("$O.*.C.>")))
	check(os.RemoveAll(s.out))
	s.sweep("a=9,10")
	s.wantOutputs("a=10", 10, input)
	s.wantStarts(5)
	s.write("x.npy", array([]int32{7}))
	s.sweep("a=9")
	s.wantOutputs("a=9", 9, []int32{7})
}

func TestStatusOfRunsThatAnotherSubmissionFetched(t *testing.T) {
	busy(t)
	s := newSite(t).withHub()
	c := s.connect()
	ctx, cancel := context.WithCancel(s.ctx)
	ended := make(chan error, 1)
	go func() {
		_, err := c.Submit(ctx, s.job, must(cluster.Sweep(s.job, "a=1")), s.out, cluster.Options{})
		ended <- err
	}()
	await(t, "the submission", func() bool { return len(must(c.Status(s.ctx))) == 1 })
	cancel()
	<-ended
	s.work(cluster.WorkerConfig{})
	s.sweep("a=1,2")
	s.sweep("a=1")
	for _, status := range must(c.Status(s.ctx)) {
		if status.Done != status.Runs {
			t.Errorf("got %+v", status)
		}
	}
}

func TestValuesOfTheJobTravel(t *testing.T) {
	busy(t)
	s := newSite(t).withHub()
	s.work(cluster.WorkerConfig{})
	s.write("other.npy", array([]int32{1, 2}))
	s.job = must(must(s.job.Set("a=7")).WithInput("x", "other.npy"))
	s.sweep()
	s.wantOutputs("run", 7, []int32{1, 2})
}

// A job script that is started twice, or a submitter that was thought dead.
func TestSubmittersShareAFolder(t *testing.T) {
	slow(t)
	busy(t)
	s := newSite(t).withHub()
	s.work(cluster.WorkerConfig{})
	const runs = 40
	for round := range 4 {
		s.out = s.path(fmt.Sprint("out", round))
		var g errgroup.Group
		for _, last := range []int{runs, runs, runs - 1} {
			g.Go(func() error {
				_, err := s.submit(cluster.Options{}, fmt.Sprint("a=1..", last))
				return err
			})
		}
		if err := g.Wait(); err != nil {
			t.Fatal(err)
		}
		for a := int32(1); a <= runs; a++ {
			s.wantOutputs(fmt.Sprint("a=", a), a, input)
		}
		if entries := must(os.ReadDir(s.out)); len(entries) != runs {
			t.Errorf("the folder has %d entries, the first of them %s", len(entries), entries[0].Name())
		}
	}
}

func TestSweepOverFiles(t *testing.T) {
	busy(t)
	s := newSite(t).withHub()
	s.work(cluster.WorkerConfig{})
	large := make([]int32, 5<<19) // Two parts.
	for i := range large {
		large[i] = int32(i)
	}
	s.write("in/large.npy", array(large))
	s.write("in/small, too.npy", array(input))
	s.write("in/twin.npy", array(input))
	s.write("in/._twin.npy", []byte("a Mac's notes"))
	s.sweep("x="+s.path("in/*.npy"), "a=2")
	s.wantOutputs("x=large.npy,a=2", 2, large)
	s.wantOutputs("x=small%2C too.npy,a=2", 2, input)
	s.wantOutputs("x=twin.npy,a=2", 2, input)
	s.wantStarts(2)

	sent := s.streamInfo(cluster.FileStream).State.LastSeq
	s.sweep("x="+s.path("in/twin.npy"), "a=3..6")
	if again := s.streamInfo(cluster.FileStream).State.LastSeq; again != sent {
		t.Errorf("the files took %d more writes", again-sent)
	}
}

func TestFailuresAreReportedAndOthersFinish(t *testing.T) {
	slow(t)
	busy(t)
	s := newSite(t).withHub()
	s.work(cluster.WorkerConfig{})
	runs := []cluster.Run{{Name: "crash", Set: []string{"a=666"}}, {Name: "argument", Set: []string{"a=2", "b=0.5"}}, {Name: "good", Set: []string{"a=3"}}}
	for _, starts := range []int{4, 7} {
		got := must(s.connect().Submit(s.ctx, s.job, runs, s.out, cluster.Options{}))
		if !strings.Contains(got[0].Error, "killed") || !strings.Contains(got[0].Error, "3 attempts") ||
			!strings.Contains(got[1].Error, "job.yaml:") || strings.Contains(got[1].Error, "attempts") || got[2].Error != "" {
			t.Errorf("got %+v", got)
		}
		s.wantStarts(starts)
		// A failure is an old one only once its run has left the queue.
		s.awaitMessages(cluster.QueueStream, 0)
	}
	s.wantOutputs("good", 3, input)
	if entries := must(os.ReadDir(s.out)); len(entries) != 1 {
		t.Errorf("the folder has %v", entries)
	}

	s.allow(0)
	if got := must(s.submit(cluster.Options{Timeout: 100 * time.Millisecond}, "a=4")); !strings.Contains(got[0].Error, "time limit of 100ms") {
		t.Errorf("got %+v", got)
	}
	s.write("bad.yaml", []byte("kernels: {k: {params: 'int& y', body: 'y = nonsense;'}}\nbuffers: {y: {type: int32, shape: [1]}}\nsteps: [{run: k, args: [y]}]"))
	s.job = must(job.Load(s.path("bad.yaml")))
	if got := must(s.submit(cluster.Options{})); !strings.Contains(got[0].Error, "nonsense") {
		t.Errorf("got %+v", got)
	}
}

func TestBadSubmissionsQueueNothing(t *testing.T) {
	busy(t)
	s := newSite(t).withHub()
	s.write("text.npy", []byte("not an array"))
	const count = cluster.MaxFileBytes / 4
	header := array(nil)
	s.write("huge.npy", []byte(strings.Replace(string(header), "(0,), }"+strings.Repeat(" ", 8), fmt.Sprintf("(%d,), }", count), 1)))
	check(os.Truncate(s.path("huge.npy"), int64(len(header))+4*count))
	for axis, want := range map[string]string{
		"c=1":                      `unknown var "c"`,
		"a=1,one":                  "a=one: ",
		"a=1,1":                    "share the folder a=1",
		"a=":                       "no empty value",
		"a=1,,2":                   "no empty value",
		"a=2..1":                   "is empty",
		"a=0..9223372036854775807": "at most 100000 runs",
		"extra=-1":                 "extra=-1: ",
		"x=" + s.path("no*.npy"):   "no file matches",
		"x=" + s.path("text.npy"):  "text.npy",
		"x=" + s.path("huge.npy"):  "1024 MiB",
	} {
		_, err := s.submit(cluster.Options{}, axis)
		wantError(t, err, want)
	}
	for _, name := range []string{"", "..", "../up", "/top", `a\b`, ".hidden", strings.Repeat("n", 256)} {
		_, err := s.connect().Submit(s.ctx, s.job, []cluster.Run{{Name: name}}, s.out, cluster.Options{})
		wantError(t, err, "cannot name a run's folder")
	}
	s.out = s.path("log")
	_, err := s.submit(cluster.Options{}, "a=1")
	wantError(t, err, "not a directory")
	if n := s.streamInfo(cluster.QueueStream).State.LastSeq; n != 0 {
		t.Errorf("%d runs were queued", n)
	}
}

func TestOutputsStayInTheirFolder(t *testing.T) {
	busy(t)
	s := newSite(t).withHub()
	s.work(cluster.WorkerConfig{})
	s.write("elsewhere/y.npy", []byte("mine"))
	check(os.Mkdir(s.out, 0o777))
	check(os.Symlink("../elsewhere", s.path("out/a=1")))
	_, err := s.submit(cluster.Options{}, "a=1")
	wantError(t, err, "a=1")
	if string(must(os.ReadFile(s.path("elsewhere/y.npy")))) != "mine" {
		t.Error("a link led outside the folder")
	}
}

func TestSweepNames(t *testing.T) {
	s := newSite(t)
	s.write("one/x.npy", nil)
	t.Chdir(s.dir)
	var got []string
	for _, run := range must(cluster.Sweep(s.job, `a=-1..0, "max(1, 2)",../../b`, "x=x.npy,one/x.npy")) {
		got = append(got, run.Name)
	}
	want := []string{
		"a=-1,x=x.npy", "a=-1,x=one%2Fx.npy", "a=0,x=x.npy", "a=0,x=one%2Fx.npy",
		"a=max(1%2C 2),x=x.npy", "a=max(1%2C 2),x=one%2Fx.npy", "a=..%2F..%2Fb,x=x.npy", "a=..%2F..%2Fb,x=one%2Fx.npy",
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	_, err := cluster.Sweep(s.job, "a=1..1000", "b=1..1000")
	wantError(t, err, "at most")
	_, err = cluster.Sweep(s.job, "a=1", "a=2")
	wantError(t, err, "twice")
}

func TestWaitingStatusAndCancel(t *testing.T) {
	slow(t)
	t.Parallel()
	s := newSite(t).withHub()
	s.allow(0)
	s.work(cluster.WorkerConfig{Devices: []kf.DeviceInfo{{Spec: "cpu", Backend: "cpu", Name: "Test Processor 100"}}})
	c := s.connect()
	opts := cluster.Options{Filter: cluster.Filter{Model: "processor 10"}}
	waiting, ended := make(chan string, 1000), make(chan error, 1)
	go func() {
		_, err := s.submit(cluster.Options{Filter: opts.Filter, Progress: func(p cluster.Progress) { waiting <- p.Waiting }}, "a=1..5")
		ended <- err
	}()
	await(t, "the reason", func() bool { return strings.Contains(<-waiting, `named "processor 10"; of the 1 that`) })
	s.wantStarts(0)

	s.work(cluster.WorkerConfig{})
	var status cluster.Status
	await(t, "a running run", func() bool {
		status = must(c.Status(s.ctx))[0]
		return status.Running == 1 && status.Unfinished == 5 && status.Devices == 1
	})
	if status.Runs != 5 || status.Job != "job.yaml" {
		t.Errorf("got %+v", status)
	}
	wantError(t, c.Cancel(s.ctx, "none"), "no submission")
	wantError(t, c.Cancel(s.ctx, ""), "no submission")
	s.awaitStarts(1)
	check(c.Cancel(s.ctx, status.ID[:4]))
	if err := <-ended; !errors.Is(err, cluster.ErrCancelled) {
		t.Fatalf("got %v", err)
	}
	await(t, "the worker to stop", func() bool {
		return !slices.ContainsFunc(must(c.Devices(s.ctx, cluster.Filter{})), func(d cluster.Device) bool { return d.Running != "" })
	})
	if status = must(c.Status(s.ctx))[0]; !status.Cancelled || status.Unfinished != 0 {
		t.Errorf("got %+v", status)
	}
	s.wantStarts(1)

	s.allow(100)
	must(s.submit(opts, "a=1..5"))
	s.wantOutputs("a=5", 5, input)
	if all := must(c.Status(s.ctx)); len(all) != 1 || all[0].Cancelled || all[0].Done != 5 {
		t.Errorf("got %+v", all)
	}
}

func TestHeartbeatsKeepALongRun(t *testing.T) {
	slow(t)
	t.Parallel()
	s := newSite(t).withHub()
	s.allow(0)
	s.work(cluster.WorkerConfig{})
	s.work(cluster.WorkerConfig{})
	var g errgroup.Group
	g.Go(func() error {
		_, err := s.submit(cluster.Options{}, "a=1")
		return err
	})
	s.awaitStarts(1)
	time.Sleep(11 * time.Second) // A silent worker would have lost it.
	s.allow(100)
	check(g.Wait())
	s.wantStarts(1)
}

func TestRunsGoOnWithoutTheSubmitter(t *testing.T) {
	busy(t)
	s := newSite(t).withHub()
	s.allow(0)
	stop := s.work(cluster.WorkerConfig{})
	ctx, cancel := context.WithCancel(s.ctx)
	defer cancel()
	ended := make(chan error, 1)
	go func() {
		_, err := s.connect().Submit(ctx, s.job, must(cluster.Sweep(s.job, "a=1..3")), s.out, cluster.Options{})
		ended <- err
	}()
	s.awaitStarts(1)
	s.awaitMessages(cluster.QueueStream, 3)
	if cancel(); !errors.Is(<-ended, context.Canceled) {
		t.Error("the submitter was not cancelled")
	}
	// A worker that is stopped hands its run back.
	stop()
	s.allow(100)
	stop = s.work(cluster.WorkerConfig{})
	s.awaitMessages(cluster.ResultStream, 3)
	stop()
	s.sweep("a=1..3")
	s.wantStarts(4)
}

func TestKernelCompilesOnceForAllWorkers(t *testing.T) {
	slow(t)
	s := newSite(t).withHub()
	s.allow(0)
	var configs []cluster.WorkerConfig
	for i := range 3 {
		compiler := filepath.Join(fmt.Sprint("machine", i), "cc")
		s.write(compiler, fmt.Appendf(nil, "#!/bin/sh\necho >>'%s'\nexec '%s' \"$@\"\n", s.path("compiles"), must(exec.LookPath("cc"))))
		check(os.Chmod(s.path(compiler), 0o777))
		configs = append(configs, cluster.WorkerConfig{Env: []string{"CC=" + s.path(compiler)}})
	}
	// A process that starts while a script is being written keeps it from running.
	busy(t)
	for _, config := range configs {
		s.work(config)
	}
	var g errgroup.Group
	g.Go(func() error {
		_, err := s.submit(cluster.Options{}, "a=1..3")
		return err
	})
	s.awaitStarts(3)
	s.allow(100)
	check(g.Wait())
	together := len(must(os.ReadFile(s.path("compiles"))))

	// One worker on a new hub shows how many compilations the job needs. This process
	// would not, as it compiles the cpu's runtime only once.
	s.write("compiles", nil)
	s.withHub().work(configs[0])
	s.sweep("a=4")
	if alone := len(must(os.ReadFile(s.path("compiles")))); together != alone || alone == 0 {
		t.Errorf("three workers compiled %d times, and one machine %d", together, alone)
	}
}

func TestAbsentHubCostsACompilation(t *testing.T) {
	busy(t)
	s := newSite(t).withHub()
	c := s.connect()
	dev := must(kf.Open(s.ctx, "cpu", kf.WithSharedCache(c.SharedCache())))
	defer dev.Close()
	c.Close()
	check(s.job.Run(s.ctx, dev, s.path("out/run")))
	s.wantOutputs("run", 1, input)
}

func TestDevicesOpenRemotely(t *testing.T) {
	busy(t)
	s := newSite(t).withHub()
	server := must(remote.NewServer(must(net.Listen("tcp", "127.0.0.1:0")), remote.ServerConfig{}))
	defer server.Close()
	go server.Serve() //nolint:errcheck // Opening fails if it does.
	stop := s.work(cluster.WorkerConfig{URL: server.URL(), Work: []string{"none"}})
	var devices []cluster.Device
	await(t, "the advert", func() bool {
		devices = must(cluster.Devices(s.ctx, s.url, cluster.Filter{Backends: []string{"cpu"}, Memory: 1 << 30}))
		return len(devices) == 1
	})
	token := strings.TrimPrefix(strings.Split(server.URL(), "@")[0], "kernflow://")
	if text := fmt.Sprintf("%+v %#v", devices, devices); strings.Contains(text, token) || devices[0].Works {
		t.Errorf("got %s", text)
	}
	dev := must(devices[0].Open(s.ctx))
	defer dev.Close()
	check(s.job.Run(s.ctx, dev, s.path("out/run")))
	s.wantOutputs("run", 1, input)

	for _, filter := range []cluster.Filter{{GPU: true}, {Backends: []string{"cuda"}}, {Memory: 2 << 30}, {Model: "processor 1"}, {Name: "Test"}, {Compiler: "other"}} {
		if got := must(cluster.Devices(s.ctx, s.url, filter)); len(got) != 0 {
			t.Errorf("a %v is %+v", filter, got)
		}
	}
	stop()
	if got := must(cluster.Devices(s.ctx, s.url, cluster.Filter{})); len(got) != 0 {
		t.Errorf("after the worker left: %+v", got)
	}
}

func TestTrials(t *testing.T) {
	slow(t)
	busy(t)
	s := newSite(t).withHub()
	s.work(cluster.WorkerConfig{})
	s.work(cluster.WorkerConfig{})
	// 60/61 and 60/62 are both 0, so only these values of b agree with the default.
	text := strings.Replace(string(s.job.Text()), "b: 0", "b: 60", 1) + "tune: {space: {a: [1, 666], b: [0, 60, 61]}, where: ['a == 1 || b == 60']}\n"
	s.write("job.yaml", []byte(text))
	j := must(job.Load(s.path("job.yaml")))
	trials := must(cluster.NewTrials(s.connect(), j, cluster.Options{}, func(_ tune.Candidate, reason string) tune.Trial {
		return tune.Trial{Status: tune.Crashed, Reason: reason}
	}))
	defer trials.Close()
	got := map[string]tune.Status{}
	for _, trial := range must(tune.Search(s.ctx, must(tune.SpaceOf(j)), trials, tune.Options{Parallel: 4})).Trials {
		got[trial.Candidate.String()] = trial.Status
	}
	want := map[string]tune.Status{"a=1 b=0": tune.Wrong, "a=1 b=60": tune.Passed, "a=1 b=61": tune.Passed, "a=666 b=60": tune.Crashed}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
}
