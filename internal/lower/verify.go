package lower

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sort"

	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/schedule"
)

// Verify returns a task that runs each segment of n both optimised and with no
// optimisation, from the same data, and fails if the results differ. It keeps the
// memory to itself meanwhile, and leaves it as it was. Of the other pieces it runs
// those that change only device memory, and it runs each loop around them once.
func (d *Dispatcher) Verify(n *Expr) (task *schedule.Task, finding *error) {
	c := d.newCall(d.Default)
	defer func() {
		c.end(task)
		runtime.KeepAlive(n)
	}()
	c.gather([]*Expr{n})
	v := &verifier{device: d, sequence: schedule.Sequence{Stream: d.Default}}
	var jobs []schedule.Request
	var uses []schedule.Use
	finding = new(error)
	eachUnit(c.units, func(u *unit) {
		job := c.job(u)
		if *finding == nil {
			*finding = job.Err
		}
		if u.segment != nil || u.step.Kind == UploadOp || u.step.Kind == DeviceOp && !u.step.Controls() {
			job.Uses = slices.Clone(job.Uses)
			jobs, uses = append(jobs, job), append(uses, job.Uses...)
		}
	})
	if *finding != nil {
		return schedule.Failed(nil), finding
	}
	// A finding goes around the task, whose failure Sync would report again.
	run := func(context.Context) error {
		var err error
		*finding, err = v.run(jobs, uses)
		return err
	}
	// As a barrier that only reads, it neither mends nor spoils the device's memory.
	claims := slices.Clone(uses)
	for i, u := range claims {
		if claims[i].Access |= op.Read; u.Memory == nil || u.Memory.Scheduler == d.Scheduler {
			claims[i].Access = op.Read
		}
	}
	c.jobs = append(c.jobs, schedule.Request{Name: "Verify", Run: run, Uses: merge(claims), AfterAll: true, BeforeAll: true})
	return d.Default.Submit(&schedule.Batch{Requests: c.jobs}), finding
}

type verifier struct {
	device   *Dispatcher
	sequence schedule.Sequence
}

// An image is a copy, on the host, of the memory that some uses touch. What they
// only read is there too, as a faulty kernel may write it.
type image struct {
	uses []schedule.Use
	data [][]byte
}

func rangeOf(u schedule.Use) op.Range {
	return op.Range{Buffer: u.Memory.ID, Off: u.Lo, Len: u.Hi - u.Lo}
}

func save(uses []schedule.Use) (*image, error) {
	uses = slices.DeleteFunc(slices.Clone(uses), func(u schedule.Use) bool { return u.Memory == nil || u.Lo == u.Hi })
	for i := range uses {
		uses[i].Access = op.Write
	}
	im := &image{uses: merge(uses)}
	for _, u := range im.uses {
		data := make([]byte, u.Hi-u.Lo)
		if err := u.Memory.Scheduler.Executor.Read(data, rangeOf(u)); err != nil {
			return nil, err
		}
		im.data = append(im.data, data)
	}
	return im, nil
}

func (im *image) restore() error {
	for i, u := range im.uses {
		if err := u.Memory.Scheduler.Executor.Write(rangeOf(u), im.data[i]); err != nil {
			return err
		}
	}
	return nil
}

// run returns what it found, and apart from that any failure to restore the memory.
func (v *verifier) run(jobs []schedule.Request, uses []schedule.Use) (finding, lost error) {
	original, err := save(uses)
	if err != nil {
		return err, nil
	}
	for _, job := range jobs {
		if job.Work.Graph != nil {
			finding = v.segment(job)
		} else {
			finding = v.do(schedule.Request{Name: job.Name, Work: job.Work, Run: job.Run})
		}
		if finding != nil {
			break
		}
	}
	return finding, original.restore()
}

func (v *verifier) do(job schedule.Request) error {
	q := v.sequence
	return errors.Join(q.Do(job), q.Wait())
}

func (v *verifier) segment(job schedule.Request) error {
	before, err := save(job.Uses)
	if err != nil {
		return err
	}
	ops := job.Work.Graph.Ops
	difference, err := v.compare(job, ops, before)
	if err != nil || difference == "" {
		return err
	}
	first := sort.Search(len(ops)-1, func(i int) bool {
		found, _ := v.compare(job, ops[:i+1], before)
		if found != "" {
			difference = found
		}
		return found != ""
	})
	return fmt.Errorf("kernflow: after step %s the optimised and the serial run differ %s: the step, or one before it, "+
		"races or touches memory that it does not declare", ops[first].Name(), difference)
}

// compare runs ops both ways from before, and says where the results first differ.
func (v *verifier) compare(job schedule.Request, ops []op.Op, before *image) (string, error) {
	var results [2]*image
	for i, passes := range []op.Passes{job.Work.Graph.Passes, 0} {
		graph := &op.Graph{Name: job.Name, Ops: ops, Passes: passes}
		// The second launch of a graph is the first to run as a native one.
		var err error
		for launch := 0; launch < 2-i && err == nil; launch++ {
			if err = before.restore(); err == nil {
				err = v.do(schedule.Request{Name: job.Name, Work: op.Work{Graph: graph, Slots: job.Work.Slots}})
			}
		}
		v.device.Executor.Release(graph)
		if err != nil {
			return "", err
		}
		if results[i], err = save(job.Uses); err != nil {
			return "", err
		}
	}
	for i, u := range results[0].uses {
		if a, b := results[0].data[i], results[1].data[i]; !bytes.Equal(a, b) {
			at := 0
			for a[at] == b[at] {
				at++
			}
			return fmt.Sprintf("at byte %d of %s", u.Lo+int64(at), u.Memory.Name()), nil
		}
	}
	return "", nil
}
