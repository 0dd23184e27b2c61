package tune

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"

	"github.com/kernflow/kernflow/job"
)

// MaxListed is the most combinations that a space lists in full. A larger space is
// sampled, and can only be searched on a budget.
const MaxListed = 1 << 17

// Space is the candidates that a search may try.
type Space struct {
	axes     []axis
	defaults Candidate
	allowed  func(Candidate) (bool, error)
	// points holds every allowed point if listed is set, and otherwise a sample.
	points []point
	listed bool
}

type axis struct {
	job.Parameter
	// ordered says that the values are numbers, in ascending order.
	ordered bool
}

// point holds an index into each axis.
type point []int

func (p point) key() string { return fmt.Sprint([]int(p)) }

// SpaceOf returns the space of a job's tune section. The job's vars are its defaults.
func SpaceOf(j *job.Job) (*Space, error) {
	if j.Parameters() == nil {
		return nil, &job.Error{File: j.Name(), Err: errors.New("the job has no tune section")}
	}
	return unlistedOf(j).list()
}

func unlistedOf(j *job.Job) *Space {
	defaults := Candidate{}
	for _, p := range j.Parameters() {
		defaults[p.Name], _ = j.Var(p.Name)
	}
	return unlisted(j.Parameters(), defaults, func(c Candidate) (bool, error) {
		variant, err := j.Set(c.Assignments()...)
		if err != nil {
			return false, err
		}
		return variant.Allowed()
	})
}

// NewSpace returns the combinations of values that allowed accepts, or all of them
// if it is nil. A search tries defaults first, whether or not they are among those.
func NewSpace(params []job.Parameter, defaults Candidate, allowed func(Candidate) (bool, error)) (*Space, error) {
	if allowed == nil {
		allowed = func(Candidate) (bool, error) { return true, nil }
	}
	return unlisted(params, defaults, allowed).list()
}

// list gives the space its points.
func (s *Space) list() (*Space, error) {
	combinations := 1.0
	for _, a := range s.axes {
		combinations *= float64(len(a.Values))
	}
	s.listed = combinations <= MaxListed
	random := rand.New(rand.NewPCG(0, 0))
	for n := range int(min(combinations, MaxListed)) {
		p := make(point, len(s.axes))
		for i, a := range s.axes {
			p[i] = n % len(a.Values)
			n /= len(a.Values)
			if !s.listed {
				p[i] = random.IntN(len(a.Values))
			}
		}
		if ok, err := s.allowed(s.candidate(p)); err != nil {
			return nil, fmt.Errorf("%w, with %s", err, s.candidate(p))
		} else if ok {
			s.points = append(s.points, p)
		}
	}
	if len(s.points) == 0 {
		return nil, errors.New("kernflow: found no candidate that meets the conditions for tuning")
	}
	return s, nil
}

// unlisted returns a space that knows its candidates when it sees them, but has no points.
func unlisted(params []job.Parameter, defaults Candidate, allowed func(Candidate) (bool, error)) *Space {
	s := &Space{defaults: maps.Clone(defaults), allowed: allowed}
	for _, p := range params {
		s.axes = append(s.axes, newAxis(p))
	}
	return s
}

func newAxis(p job.Parameter) axis {
	numbers := map[string]float64{}
	for _, v := range p.Values {
		x, err := strconv.ParseFloat(v, 64)
		if err != nil {
			return axis{Parameter: p}
		}
		numbers[v] = x
	}
	byNumber := func(a, b string) int { return cmp.Compare(numbers[a], numbers[b]) }
	p.Values = slices.SortedStableFunc(slices.Values(p.Values), byNumber)
	return axis{p, true}
}

// Len returns the number of candidates, or -1 for a space past [MaxListed].
func (s *Space) Len() int {
	if !s.listed {
		return -1
	}
	return len(s.points)
}

func (s *Space) candidate(p point) Candidate {
	c := make(Candidate, len(p))
	for i, a := range s.axes {
		c[a.Name] = a.Values[p[i]]
	}
	return c
}

// find returns the point of a candidate, or nil if it is not in the space.
func (s *Space) find(c Candidate) point {
	p := make(point, len(s.axes))
	for i, a := range s.axes {
		if p[i] = slices.Index(a.Values, c[a.Name]); p[i] < 0 {
			return nil
		}
	}
	if ok, _ := s.allowed(c); !ok {
		return nil
	}
	return p
}

// keep returns one trial for each candidate that is in the space or is its default.
func (s *Space) keep(trials []Trial) (kept []Trial) {
	seen := map[string]bool{}
	for _, t := range trials {
		key := t.Candidate.String()
		if !seen[key] && (maps.Equal(t.Candidate, s.defaults) || s.find(t.Candidate) != nil) {
			seen[key] = true
			kept = append(kept, t)
		}
	}
	return kept
}

// mutate returns an allowed point that differs from p along one or two axes, or nil.
func (s *Space) mutate(p point, random *rand.Rand) point {
	p = slices.Clone(p)
	for range 1 + random.IntN(2) {
		i := random.IntN(len(p))
		last := len(s.axes[i].Values) - 1
		if random.IntN(2) == 0 {
			p[i] = random.IntN(last + 1)
		} else {
			p[i] = min(max(p[i]+2*random.IntN(2)-1, 0), last)
		}
	}
	return s.find(s.candidate(p))
}
