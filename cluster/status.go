package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"
)

// ErrCancelled reports a submission that [Client.Cancel] has stopped.
var ErrCancelled = errors.New("kernflow: the submission was cancelled")

// Submission is a set of runs of one job.
type Submission struct {
	// ID is the same whenever the same runs are submitted.
	ID      string    `json:"id"`
	Job     string    `json:"job"`
	Filter  Filter    `json:"filter"`
	Host    string    `json:"host"`
	Started time.Time `json:"started"`
	// Of the Runs, the submitter has so far had the results of Done, and seen Failed
	// fail. Equal runs count once.
	Runs   int `json:"runs"`
	Done   int `json:"done"`
	Failed int `json:"failed"`
}

func (s Submission) ended() int { return s.Done + s.Failed }

// Status is a submission as the hub has it now.
type Status struct {
	Submission
	// Unfinished counts its runs that are queued or running, and Running the devices
	// that were working for it at their last heartbeat.
	Unfinished int  `json:"unfinished"`
	Running    int  `json:"running"`
	Cancelled  bool `json:"cancelled"`
	// Devices counts those that could take its runs.
	Devices int `json:"devices"`
}

// Status lists the submissions that have not expired, oldest first.
func (c *Client) Status(ctx context.Context) ([]Status, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	submissions, err1 := getAll[Submission](ctx, c, c.submissions, submissionKey)
	adverts, err2 := getAll[advert](ctx, c, c.live, workerKey)
	cancelled, err3 := c.keys(ctx, c.submissions, cancelledKey)
	queued, err4 := c.subjectSuffixes(ctx, queueStream, queuePrefix)
	if err := cmp.Or(err1, err2, err3, err4); err != nil {
		return nil, err
	}
	unfinished := map[string]int{}
	for subject := range queued {
		at, _ := parseSubject(subject)
		unfinished[at.submission]++
	}
	all := make([]Status, len(submissions))
	for i, s := range submissions {
		all[i] = Status{Submission: s, Unfinished: unfinished[s.ID], Cancelled: cancelled[s.ID]}
		for _, d := range devicesOf(adverts, s.Filter) {
			if d.Works {
				all[i].Devices++
			}
			if d.Running == s.ID && all[i].Running < all[i].Unfinished {
				all[i].Running++
			}
		}
	}
	slices.SortFunc(all, func(a, b Status) int { return a.Started.Compare(b.Started) })
	return all, nil
}

// Cancel drops the queued runs of the submission whose ID starts with id, and has
// workers stop its running ones within a heartbeat. Its results stay, and submitting
// it again resumes it.
func (c *Client) Cancel(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	ids, err := c.keys(ctx, c.submissions, submissionKey)
	if err != nil {
		return err
	}
	matches := slices.DeleteFunc(slices.Sorted(maps.Keys(ids)), func(known string) bool {
		return id == "" || !strings.HasPrefix(known, id)
	})
	switch len(matches) {
	case 0:
		return fmt.Errorf(`kernflow: no submission has the ID %q: see "kernflow status"`, id)
	case 1:
		return c.withdraw(ctx, matches[0])
	default:
		return fmt.Errorf("kernflow: %q is the start of several IDs: %s", id, strings.Join(matches, ", "))
	}
}
