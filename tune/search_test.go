package tune_test

import (
	"context"
	"encoding/xml"
	"errors"
	"fmt"
	"hash/crc32"
	"math"
	"os"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/job"
	"github.com/kernflow/kernflow/tune"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type evaluator func(tune.Candidate) (tune.Trial, error)

func (e evaluator) Evaluate(_ context.Context, c tune.Candidate) (tune.Trial, error) { return e(c) }

// landscape imitates a tiled product: reuse pays, occupancy has steps, some blocks
// do not launch, and each candidate has up to 15% of luck that nothing predicts.
func landscape(c tune.Candidate) (tune.Trial, error) {
	get := func(name string) float64 { return must(strconv.ParseFloat(c[name], 64)) }
	bx, by, bk, tm, tn := get("BX"), get("BY"), get("BK"), get("TM"), get("TN")
	blocks := math.Floor(min(65536/(bx*by*(24+1.5*tm*tn+bk)), 2048/(bx*by), 56000/(bk*(by*tm+bx*tn))))
	if blocks == 0 {
		return tune.Trial{Status: tune.Failed}, nil
	}
	cost := (1 + 1.5/tm + 1.5/tn + 16/(by*tm) + 24/(bx*tn) + 2/bk) * (1 + 150/(blocks*bx*by) + 0.2/blocks)
	luck := 1 + 0.15*float64(crc32.ChecksumIEEE([]byte(c.String())))/math.MaxUint32
	return tune.Trial{Status: tune.Passed, Time: time.Duration(1e5 * cost * luck)}, nil
}

func matmul() *job.Job { return must(job.Load("../examples/jobs/matmul.yaml")) }

func distinct(t *testing.T, r *tune.Result, want int) {
	t.Helper()
	seen := map[string]bool{}
	for _, trial := range r.Trials {
		seen[trial.Candidate.String()] = true
	}
	if len(r.Trials) != want || len(seen) != want {
		t.Errorf("%d trials of %d candidates, want %d", len(r.Trials), len(seen), want)
	}
}

// heavy marks a test that fits many models.
func heavy(t *testing.T) {
	if testing.Short() {
		t.Skip("it makes long searches")
	}
	t.Parallel()
}

func TestBudgetedSearchComesNear(t *testing.T) {
	heavy(t)
	space := must(tune.SpaceOf(matmul()))
	all := must(tune.Search(t.Context(), space, evaluator(landscape), tune.Options{Budget: tune.Exhaustive}))
	if distinct(t, all, space.Len()); space.Len() < 500 {
		t.Errorf("the example has only %d candidates", space.Len())
	}
	hits := 0
	for seed := range uint64(5) {
		r := must(tune.Search(t.Context(), space, evaluator(landscape), tune.Options{Budget: space.Len() / 5, Seed: seed, Parallel: 16}))
		if distinct(t, r, space.Len()/5); float64(r.Best.Time) <= 1.05*float64(all.Best.Time) {
			hits++
		}
	}
	if hits < 4 {
		t.Errorf("%d of 5 searches came within 5%%", hits)
	}
}

func TestSpaceTooLargeToList(t *testing.T) {
	heavy(t)
	params, defaults := []job.Parameter(nil), tune.Candidate{}
	for _, name := range strings.Split("abcdef", "") {
		params, defaults[name] = append(params, job.Parameter{Name: name, Values: strings.Split("3908172645", "")}), "0"
	}
	space := must(tune.NewSpace(params, defaults, func(c tune.Candidate) (bool, error) { return c["a"] != "6", nil }))
	bowl := evaluator(func(c tune.Candidate) (tune.Trial, error) {
		cost := 50
		for _, value := range c {
			x := must(strconv.Atoi(value)) - 6
			cost += x * x
		}
		return tune.Trial{Status: tune.Passed, Time: time.Duration(cost)}, nil
	})
	if r := must(tune.Search(t.Context(), space, bowl, tune.Options{Budget: 100, Parallel: 8})); r.Best.Time < 51 || r.Best.Time > 53 || r.Candidates != -1 {
		t.Errorf("the best of %d is %+v, and the best allowed takes 51", r.Candidates, r.Best)
	}
	if _, err := tune.Search(t.Context(), space, bowl, tune.Options{Budget: tune.Exhaustive}); err == nil {
		t.Error("an exhaustive search was accepted")
	}
}

var someDevice = kf.DeviceInfo{Backend: "cuda", Name: "Some GPU", Compiler: "NVRTC 13.0"}

func TestSearchResumes(t *testing.T) {
	j, store := matmul(), tune.OpenStore(t.TempDir())
	var calls atomic.Int32
	search := func() (*tune.Result, error) {
		return tune.Search(t.Context(), must(tune.SpaceOf(j)), evaluator(func(c tune.Candidate) (tune.Trial, error) {
			if calls.Add(1) == 12 {
				return tune.Trial{Status: tune.Crashed}, kf.ErrDeviceLost
			}
			return landscape(c)
		}), tune.Options{Budget: 30, Parallel: 1, Journal: must(store.Journal(j, someDevice))})
	}
	if r, err := search(); !errors.Is(err, kf.ErrDeviceLost) || len(r.Trials) != 12 {
		t.Fatalf("%d trials, %v", len(r.Trials), err)
	}
	path := must(store.Journal(j, someDevice)).Path()
	if err := os.WriteFile(path, append(must(os.ReadFile(path)), "\n{\"candidate\":{\"B"...), 0o666); err != nil {
		t.Fatal(err)
	}
	r := must(search())
	if distinct(t, r, 30); r.Resumed != 12 || calls.Load() != 30 || len(must(store.Journal(j, someDevice)).Trials()) != 30 {
		t.Errorf("resumed %d, with %d calls in all", r.Resumed, calls.Load())
	}
	if best := must(store.Best(j, someDevice)); best.Time != r.Best.Time {
		t.Errorf("the store has %v, and the search %v", best, r.Best)
	}
	other := someDevice
	other.Name = "Another GPU"
	if must(store.Best(j, other)) != nil || must(store.Best(must(j.Set("n=512")), someDevice)) != nil {
		t.Error("a result was found for another device or size")
	}
}

func TestInterruptedTrialIsNotStored(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	r, err := tune.Search(ctx, must(tune.SpaceOf(matmul())), evaluator(func(tune.Candidate) (tune.Trial, error) {
		cancel()
		return tune.Trial{Status: tune.Uncompiled, Reason: "signal: interrupt"}, nil
	}), tune.Options{})
	if !errors.Is(err, context.Canceled) || len(r.Trials) != 0 {
		t.Errorf("got %v, %v", r.Trials, err)
	}
}

func TestStoredVersion1(t *testing.T) {
	j := must(job.Parse("job.yaml", []byte("vars: {B: 1}\nbuffers: {x: {type: int8, shape: B}}\ntune: {space: {B: [1, 2, 4, 8]}, where: B < 8}"), nil))
	store := tune.OpenStore("testdata/v1")
	// The file also has a wrong trial, and a faster one that is no longer allowed.
	best := must(store.Best(j, someDevice))
	if best == nil || best.Candidate.String() != "B=2" || best.Time != 1500 || best.Candidate.Defines()[0].Value != "2" {
		t.Errorf("the best in %s is %+v", must(store.Journal(j, someDevice)).Path(), best)
	}

	store = tune.OpenStore(t.TempDir())
	if err := os.WriteFile(must(store.Journal(j, someDevice)).Path(), []byte(`{"version": 2, "device": {}}`), 0o666); err != nil {
		t.Fatal(err)
	}
	if _, err := store.Best(j, someDevice); !strings.Contains(fmt.Sprint(err), "format version 2") {
		t.Errorf("a newer format gave %v", err)
	}
}

func TestPlot(t *testing.T) {
	passed := tune.Trial{Candidate: tune.Candidate{"T": "vec<4>&"}, Status: tune.Passed, Time: time.Millisecond}
	for circles, r := range []*tune.Result{
		{Trials: []tune.Trial{{Status: tune.Wrong}}},
		{Trials: []tune.Trial{passed}, Best: &passed, Default: &passed},
		{Trials: []tune.Trial{passed, {Status: tune.Passed}, {Status: tune.Failed}}},
	} {
		var svg strings.Builder
		if err := r.WritePlot(&svg, "<title"); err != nil || strings.Count(svg.String(), "<circle") != circles || strings.Contains(svg.String(), "NaN") {
			t.Errorf("%v in\n%s", err, &svg)
		}
		if err := xml.Unmarshal([]byte(svg.String()), new(struct{})); err != nil {
			t.Error(err)
		}
	}
}
