package work

import (
	"context"
	"slices"

	"github.com/kernflow/kernflow/internal/engine"
	"github.com/kernflow/kernflow/internal/ir"
)

// steer makes the job for a loop or a branch that the host must steer. It is one
// task, which claims all that its pieces touch and then runs them in turn.
func (l *leaf) steer(u *unit) {
	op := l.Op
	op.Args = slices.Clone(op.Args)
	var uses []engine.Use
	var read engine.Job
	flag := new([4]byte)
	if len(op.Args) > 0 {
		var cond *Buffer
		if op.Args[0], cond = l.resolve(l.Operands[0]); cond != nil {
			l.own(cond)
			first := *cond
			first.Value.Len = min(first.Value.Len, int64(len(flag)))
			l.device.transfer(&first, &Slice{Bytes: flag[:]}, true, &read)
			uses, read.Aside = append(uses, cond.use(ir.Read)), true
		}
	}
	if l.job.Err == nil {
		l.fail(op.Check(nil, nil))
	}
	sure := op.Kind == ir.RepeatOp && op.Shape.Size.X > 0
	body, rest := l.inner(u.body, &uses, sure), l.inner(u.rest, &uses, false)
	l.call.uses = append(l.call.uses[:l.first], merge(uses)...)

	stream := l.stream
	l.job.Run = func(context.Context) error {
		q := engine.Sequence{Stream: stream}
		err := runRounds(&op, &q, body, rest, func() (bool, error) {
			if err := q.Do(read); err != nil {
				return false, err
			}
			err := q.Wait()
			return *flag != [4]byte{}, err
		})
		// The task must outlast its pieces, whatever has failed.
		if last := q.Wait(); err == nil {
			err = last
		}
		return err
	}
}

// inner returns the jobs of units, and gives the job that runs them their order.
func (l *leaf) inner(units []unit, uses *[]engine.Use, sure bool) []engine.Job {
	jobs, outer := make([]engine.Job, len(units)), &l.job
	for i := range units {
		job := l.call.job(&units[i])
		l.fail(job.Err)
		for _, use := range job.Uses {
			if !sure {
				use.Access |= ir.Read
			}
			*uses = append(*uses, use)
		}
		for _, e := range job.Awaits {
			if !slices.Contains(outer.Records, e) {
				outer.Awaits = append(outer.Awaits, e)
			}
		}
		outer.Records, outer.After = append(outer.Records, job.Records...), append(outer.After, job.After...)
		outer.AfterAll, outer.BeforeAll = outer.AfterAll || job.AfterAll, outer.BeforeAll || job.BeforeAll
		jobs[i] = engine.Job{Name: job.Name, Work: job.Work, Run: job.Run}
	}
	return jobs
}

func runRounds(op *ir.Op, q *engine.Sequence, body, rest []engine.Job, test func() (bool, error)) error {
	rounds := op.Shape.Size.X
	if op.Kind == ir.IfOp {
		rounds = 1
	}
	for range rounds {
		jobs := body
		if op.Kind != ir.RepeatOp {
			switch holds, err := test(); {
			case err != nil || !holds && op.Kind == ir.WhileOp:
				return err
			case !holds:
				jobs = rest
			}
		}
		for _, job := range jobs {
			if err := q.Do(job); err != nil {
				return err
			}
		}
	}
	return nil
}
