package schedule

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/kernflow/kernflow/internal/op"
	"github.com/kernflow/kernflow/internal/testing/fakedevice"
)

// A modelTask is a random request, with what running all requests one at a time makes of it.
type modelTask struct {
	name  string
	uses  []Use
	fails bool
	task  *Task
}

func (m *modelTask) conflictsWith(other *modelTask) bool {
	for _, u := range m.uses {
		for _, v := range other.uses {
			overlap := u.Memory == v.Memory && max(u.Lo, v.Lo) < min(u.Hi, v.Hi)
			if overlap && (u.Access|v.Access)&op.Write != 0 {
				return true
			}
		}
	}
	return false
}

// spoiledBytes is the model of failure: a task fails if it reads a spoiled byte, and
// the bytes that it writes are spoiled exactly if it fails.
type spoiledBytes map[*Allocation]*[modelBytes]bool

const modelBytes = 8

func (spoiled spoiledBytes) run(m *modelTask) {
	for _, u := range m.uses {
		if u.Access&op.Read != 0 && slices.Contains(spoiled[u.Memory][u.Lo:u.Hi], true) {
			m.fails = true
		}
	}
	for _, u := range m.uses {
		for i := u.Lo; i < u.Hi && u.Access&op.Write != 0; i++ {
			spoiled[u.Memory][i] = m.fails
		}
	}
}

// Random requests go to three streams, whose work and compilations end in a random
// order. The outcome must be that of running the requests one at a time.
func TestRandomProgramsAgreeWithSerialOrder(t *testing.T) {
	for seed := range uint64(100) {
		testRig(t, func(t *testing.T, r *rig) {
			tasks := runRandomProgram(r, rand.New(rand.NewPCG(seed, 0)))
			ran := r.fake.Ran()
			for i, m := range tasks {
				if err := m.task.Wait(t.Context()); (err != nil) != m.fails {
					t.Errorf("seed %d: %s ended with %v, but the model has it fail: %v", seed, m.name, err, m.fails)
				}
				at := slices.Index(ran, m.name)
				if at < 0 && !m.fails {
					t.Errorf("seed %d: %s never ran", seed, m.name)
				}
				for _, earlier := range tasks[:i] {
					if at >= 0 && slices.Index(ran, earlier.name) > at && m.conflictsWith(earlier) {
						t.Errorf("seed %d: %s ran before %s", seed, m.name, earlier.name)
					}
				}
			}
		})
	}
}

func runRandomProgram(r *rig, random *rand.Rand) (tasks []*modelTask) {
	var streams []*Stream
	var queues []*fakedevice.Queue
	for range 3 {
		s, q := r.stream()
		q.Hold()
		streams, queues = append(streams, s), append(queues, q)
	}
	buffers := []*Allocation{r.alloc(modelBytes), r.alloc(modelBytes), r.alloc(modelBytes)}
	spoiled := spoiledBytes{buffers[0]: {}, buffers[1]: {}, buffers[2]: {}}
	randomUse := func(access op.Access) Use {
		lo := random.Int64N(modelBytes)
		return part(buffers[random.IntN(len(buffers))], access, lo, lo+1+random.Int64N(modelBytes-lo))
	}
	var compilations []chan struct{}
	makeProgress := func() (moved bool) {
		synctest.Wait()
		if n := len(compilations); n > 0 && random.IntN(4) == 0 {
			i := random.IntN(n)
			close(compilations[i])
			compilations = slices.Delete(compilations, i, i+1)
			return true
		}
		stepped := slices.ContainsFunc(random.Perm(len(queues)), func(i int) bool { return queues[i].Step() })
		return stepped || len(compilations) > 0
	}

	for i := range 40 {
		m := &modelTask{name: fmt.Sprint("task ", i), uses: []Use{randomUse(op.Read), randomUse(op.Write)}}
		request := launch(m.name, m.uses...)
		var script fakedevice.Script
		switch random.IntN(40) {
		case 0:
			script.PrepareErr, m.fails = errBroken, true
		case 1:
			script.SubmitErrs, m.fails = []error{errBroken}, true
		case 2:
			script.RunErr, m.fails = errBroken, true
		case 3, 4, 5, 6:
			compilations = append(compilations, make(chan struct{}))
			script.Compiled = compilations[len(compilations)-1]
		case 7, 8, 9, 10:
			// The default stream's queue is not held, so a host task can note its turn there.
			request = onHost(func() error {
				turn := fakedevice.Launch(m.name)
				return r.queue.Submit(&turn)
			}, m.uses...)
		}
		r.fake.Script(m.name, script)
		spoiled.run(m)
		m.task = submit(streams[random.IntN(len(streams))], request)
		tasks = append(tasks, m)
		if random.IntN(2) == 0 {
			makeProgress()
			tasks[random.IntN(len(tasks))].task.Ready()
		}
		synctest.Wait()
	}
	for makeProgress() {
	}
	return tasks
}
