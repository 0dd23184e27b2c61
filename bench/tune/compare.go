package main

import (
	"context"
	"fmt"

	"github.com/kernflow/kernflow/job"
	"github.com/kernflow/kernflow/tune"
)

// near is how much slower than the best of all a search's winner may be.
const near = 1.05

// table evaluates a candidate by looking up its measured trial.
type table map[string]tune.Trial

func (t table) Evaluate(_ context.Context, c tune.Candidate) (tune.Trial, error) {
	return t[c.String()], nil
}

func compare(ctx context.Context, j *job.Job, all *tune.Result) error {
	if all.Speedup() == 0 {
		return fmt.Errorf("the default did not pass: %+v", all.Default)
	}
	ratio := func(t *tune.Trial) float64 { return float64(t.Time) / float64(all.Best.Time) }
	times, counts, good := table{}, map[tune.Status]int{}, 0
	for _, t := range all.Trials {
		if times[t.Candidate.String()] = t; t.Status == tune.Passed && ratio(&t) <= near {
			good++
		}
		counts[t.Status]++
	}
	fmt.Printf("outcomes: %v, of which %d within 5%% of the best\n", counts, good)
	fmt.Printf("default: %s, %v\nbest:    %s, %v: %.2fx the default\n",
		all.Default.Candidate, all.Default.Time, all.Best.Candidate, all.Best.Time, all.Speedup())

	space, err := tune.NewSpace(j.Parameters(), all.Default.Candidate, func(c tune.Candidate) (bool, error) {
		return times[c.String()].Status != "", nil
	})
	if err != nil {
		return err
	}
	hits := 0
	for seed := range *seeds {
		r, err := tune.Search(ctx, space, times, tune.Options{Budget: max(space.Len()/5, 1), Seed: seed, Parallel: *parallel})
		if err != nil {
			return err
		}
		if ratio(r.Best) <= near {
			hits++
		}
		fmt.Printf("seed %d: %d trials, %s, %v: %.1f%% above the best, %.2fx the default\n",
			seed, len(r.Trials), r.Best.Candidate, r.Best.Time, 100*(ratio(r.Best)-1), r.Speedup())
	}
	fmt.Printf("%d of %d searches came within 5%% of the best\n", hits, *seeds)
	return nil
}
