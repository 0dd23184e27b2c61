package tune

import (
	"cmp"
	"math/rand/v2"
	"slices"
)

// These bound the work of choosing, whatever the size of the space or the budget.
const maxObserved, maxPool = 200, 2000

// chooser picks candidates that have not been tried. Its choice depends on the seed
// and on the set of trials, not on the order in which they ended.
type chooser struct {
	space  *Space
	random *rand.Rand
	// observed is sorted, fastest first.
	observed []observation
	taken    map[string]bool
}

// observation is a point's speed as a share of the best, or 0 if it did not pass.
// Modelling that, and not time, spends the model on the points that might win.
type observation struct {
	point
	speed float64
}

func newChooser(space *Space, trials []Trial, seed uint64) *chooser {
	c := &chooser{space: space, random: rand.New(rand.NewPCG(seed, uint64(len(trials)))), taken: map[string]bool{}}
	best := fastest(trials)
	for _, t := range trials {
		o := observation{point: space.find(t.Candidate)}
		if t.Status == Passed {
			o.speed = float64(best.Time+1) / float64(t.Time+1)
		}
		if o.point != nil && c.take(o.point) {
			c.observed = append(c.observed, o)
		}
	}
	slices.SortFunc(c.observed, func(a, b observation) int {
		return cmp.Or(cmp.Compare(b.speed, a.speed), slices.Compare(a.point, b.point))
	})
	return c
}

// take reports whether p has not been taken before.
func (c *chooser) take(p point) bool {
	key := p.key()
	isNew := !c.taken[key]
	c.taken[key] = true
	return isNew
}

func (c *chooser) sample(n int) (points []point) {
	for _, i := range c.random.Perm(len(c.space.points)) {
		if len(points) == n {
			break
		} else if p := c.space.points[i]; c.take(p) {
			points = append(points, p)
		}
	}
	return points
}

// pool returns the points for the model to choose among: all that are left, or else
// a sample with the surroundings of the leaders.
func (c *chooser) pool() []point {
	const leaders = 8
	points := c.sample(maxPool)
	if len(points) == maxPool || !c.space.listed {
		for i := range maxPool / 2 {
			leader := c.observed[i%min(leaders, len(c.observed))]
			if p := c.space.mutate(leader.point, c.random); p != nil && c.take(p) {
				points = append(points, p)
			}
		}
	}
	return points
}

func (c *chooser) byModel(n int) (batch []point) {
	if len(c.observed) < 2 || c.observed[0].speed == 0 {
		return c.sample(n)
	}
	pool, observed := c.pool(), c.observed
	if len(observed) > maxObserved {
		rest := observed[maxObserved/2:]
		c.random.Shuffle(len(rest), func(i, j int) { rest[i], rest[j] = rest[j], rest[i] })
		observed = observed[:maxObserved]
	}
	m := fit(c.space.axes, observed, pool)
	for range min(n, len(pool)) {
		batch = append(batch, m.next())
	}
	return batch
}
