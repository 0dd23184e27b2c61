package tune

import (
	"math"
	"slices"
)

// noise is the share of the variance that the model puts down to measurement, and to
// effects too sharp for it to follow.
const noise = 0.01

// model is a Gaussian process over a fixed list of points. It learns their values
// one by one, in the list's order, which builds a Cholesky factor column by column.
type model struct {
	axes []axis
	// scales says how far along each axis two points are still alike.
	scales []float64
	points []estimate
	// known counts the points that it has learnt, and best is their highest value.
	known int
	best  float64
}

type estimate struct {
	point
	mean, variance float64
	factor         []float64
}

// fit returns a model that can choose among pool. It rescales the observations in place.
func fit(axes []axis, observed []observation, pool []point) *model {
	standardise(observed)
	scales := slices.Repeat([]float64{1}, len(axes))
	_, best := learn(axes, scales, observed, nil)
	for _, ratio := range []float64{2, 1.5} {
		for i := range scales {
			for _, change := range []float64{ratio, 1 / ratio} {
				other := slices.Clone(scales)
				other[i] *= change
				if _, likelihood := learn(axes, other, observed, nil); likelihood > best {
					scales, best = other, likelihood
					break
				}
			}
		}
	}
	m, _ := learn(axes, scales, observed, pool)
	return m
}

func standardise(observed []observation) {
	var mean, variance float64
	for _, o := range observed {
		mean += o.speed / float64(len(observed))
	}
	for _, o := range observed {
		variance += (o.speed - mean) * (o.speed - mean) / float64(len(observed))
	}
	for i, o := range observed {
		observed[i].speed = (o.speed - mean) / max(math.Sqrt(variance), 1e-9)
	}
}

// learn returns a model with these scales, and the log of the likelihood that it
// gives the observations, up to a constant.
func learn(axes []axis, scales []float64, observed []observation, pool []point) (m *model, likelihood float64) {
	m = &model{axes: axes, scales: scales, best: math.Inf(-1)}
	prior := func(p point) estimate { return estimate{p, 0, 1, make([]float64, 0, len(observed))} }
	for _, o := range observed {
		m.points = append(m.points, prior(o.point))
	}
	for _, p := range pool {
		m.points = append(m.points, prior(p))
	}
	for _, o := range observed {
		likelihood += m.observe(o.speed)
	}
	return m, likelihood
}

// observe learns the value of the first unknown point, and returns how likely it was.
func (m *model) observe(value float64) (likelihood float64) {
	at := m.points[m.known]
	deviation := math.Sqrt(at.variance + noise)
	residual := (value - at.mean) / deviation
	m.known++
	m.best = max(m.best, value)
	for i := m.known; i < len(m.points); i++ {
		b := &m.points[i]
		covariance := m.covariance(at.point, b.point)
		for k, x := range at.factor {
			covariance -= x * b.factor[k]
		}
		weight := covariance / deviation
		b.factor = append(b.factor, weight)
		b.mean += weight * residual
		b.variance = max(b.variance-weight*weight, 1e-12)
	}
	return -residual*residual/2 - math.Log(deviation)
}

// covariance is the Matérn 5/2 covariance. Numbers are as far apart as their places in
// the list of values, and any two texts are equally far apart.
func (m *model) covariance(p, q point) float64 {
	squares := 0.0
	for i, a := range m.axes {
		if p[i] == q[i] {
			continue
		}
		distance := 0.7 / m.scales[i]
		if a.ordered {
			distance = float64(p[i]-q[i]) / float64(len(a.Values)-1) / m.scales[i]
		}
		squares += distance * distance
	}
	r := math.Sqrt(5 * squares)
	return (1 + r + r*r/3) * math.Exp(-r)
}

// next returns the unknown point with the highest expected improvement. It then takes
// that point to be as it expects, so that the next choice looks elsewhere.
func (m *model) next() point {
	choice, highest := m.known, math.Inf(-1)
	for i := m.known; i < len(m.points); i++ {
		deviation := math.Sqrt(m.points[i].variance)
		z := (m.points[i].mean - m.best) / deviation
		gain := deviation * (z*math.Erfc(-z/math.Sqrt2)/2 + math.Exp(-z*z/2)/math.Sqrt(2*math.Pi))
		if gain > highest {
			choice, highest = i, gain
		}
	}
	chosen := m.points[choice]
	m.points[choice], m.points[m.known] = m.points[m.known], chosen
	m.observe(chosen.mean)
	return chosen.point
}
