package lower

import (
	"context"
	"slices"

	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/schedule"
)

// steer makes the job for a loop or a branch that the host must steer. It is one
// task, which claims all that its pieces touch and then runs them in turn.
func (l *leaf) steer(u *unit) {
	o := l.Op
	o.Args = slices.Clone(o.Args)
	var uses []schedule.Use
	var read schedule.Request
	flag := new([4]byte)
	if len(o.Args) > 0 {
		var cond *Buffer
		if o.Args[0], cond = l.resolve(l.Operands[0]); cond != nil {
			l.own(cond)
			first := *cond
			first.Value.Len = min(first.Value.Len, int64(len(flag)))
			l.device.transfer(&first, &Slice{Bytes: flag[:]}, true, &read)
			uses, read.Aside = append(uses, cond.use(op.Read)), true
		}
	}
	if l.job.Err == nil {
		l.fail(o.Check(nil, nil))
	}
	sure := o.Kind == op.RepeatOp && o.Domain.Size.X > 0
	body, rest := l.inner(u.body, &uses, sure), l.inner(u.rest, &uses, false)
	l.call.uses = append(l.call.uses[:l.first], merge(uses)...)

	stream := l.stream
	l.job.Run = func(context.Context) error {
		q := schedule.Sequence{Stream: stream}
		err := runRounds(&o, &q, body, rest, func() (bool, error) {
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
func (l *leaf) inner(units []unit, uses *[]schedule.Use, sure bool) []schedule.Request {
	jobs, outer := make([]schedule.Request, len(units)), &l.job
	for i := range units {
		job := l.call.job(&units[i])
		l.fail(job.Err)
		for _, use := range job.Uses {
			if !sure {
				use.Access |= op.Read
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
		jobs[i] = schedule.Request{Name: job.Name, Work: job.Work, Run: job.Run}
	}
	return jobs
}

func runRounds(o *op.Op, q *schedule.Sequence, body, rest []schedule.Request, test func() (bool, error)) error {
	rounds := o.Domain.Size.X
	if o.Kind == op.IfOp {
		rounds = 1
	}
	for range rounds {
		jobs := body
		if o.Kind != op.RepeatOp {
			switch holds, err := test(); {
			case err != nil || !holds && o.Kind == op.WhileOp:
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
