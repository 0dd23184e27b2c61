package main

import (
	"context"
	"errors"
	"image"
	"math/rand/v2"

	kf "github.com/kernflow/kernflow"
)

// side is the picture's width and height. It shows the square from -2 to 2.
const side = 512

type particle struct{ X, Y, VX, VY float32 }

var (
	types = kf.Prelude("typedef struct { float x, y, vx, vy; } Particle;")

	orbit = kf.For("orbit", "float dt, const Particle& p, Particle& q", `
		float d = sqrt(p.x*p.x + p.y*p.y + 0.01f), pull = dt / (d*d*d);
		q.vx = p.vx - pull*p.x;  q.x = p.x + dt*q.vx;
		q.vy = p.vy - pull*p.y;  q.y = p.y + dt*q.vy;`, types)
	splat = kf.For("splat", "const Particle& p, int side, int* hits", `
		float x = (p.x + 2) / 4 * side, y = (p.y + 2) / 4 * side;
		if (x >= 0 && x < side && y >= 0 && y < side) atomic_add(&hits[(int)y*side + (int)x], 1);`, types)
	shade = kf.For("shade", "const int& hits, uint8_t& pixel", "pixel = 255 - 255*4 / (hits + 4);")
)

// nozzle returns particles that start near one point, at nearly one velocity.
func nozzle(n int) []particle {
	random := rand.New(rand.NewPCG(1, 2))
	near := func(mean float64) float32 { return float32(mean + 0.04*random.NormFloat64()) }
	particles := make([]particle, n)
	for i := range particles {
		particles[i] = particle{near(1.4), near(0), near(0), near(0.7)}
	}
	return particles
}

// A simulation lives until its device is closed.
type simulation struct {
	dev      *kf.Device
	frame    *kf.Graph
	count    *kf.Var[int]
	dt       *kf.Var[float32]
	from, to *kf.BufferVar[particle]
	picture  *image.Gray
}

func newSimulation(dev *kf.Device, start []particle) (*simulation, error) {
	// A particle waits at its start, in both buffers, until the count reaches it.
	ping, errPing := kf.FromSlice(dev, start)
	pong, errPong := kf.FromSlice(dev, start)
	if err := errors.Join(errPing, errPong); err != nil {
		return nil, err
	}
	s := &simulation{
		dev: dev, count: kf.NewVar("count", 0), dt: kf.NewVar("dt", float32(0)),
		from: kf.NewBufferVar("from", ping), to: kf.NewBufferVar("to", pong),
		picture: image.NewGray(image.Rect(0, 0, side, side)),
	}
	hits, pixels := kf.Temp[int32](side*side), kf.Temp[uint8](side*side)
	s.frame = kf.NewGraph("frame",
		kf.Dynamic("move", func(scope *kf.Scope) kf.Op {
			n := s.count.Get(scope)
			from, to := s.from.Get(scope).Slice(0, n), s.to.Get(scope).Slice(0, n)
			return kf.Group("particles", orbit.Each(s.dt, from, to), splat.Each(to, side, hits))
		}),
		shade.Each(hits, pixels),
		kf.Download(s.picture.Pix, pixels),
	)
	return s, nil
}

// advance moves the first count particles on by dt, and draws them. count may only grow.
func (s *simulation) advance(ctx context.Context, count int, dt float32) error {
	s.count.Set(count)
	s.dt.Set(dt)
	drawn := s.dev.Do(s.frame)

	// The launch keeps the values that it was given, so the swap need not wait.
	from, to := s.from.Get(nil), s.to.Get(nil)
	s.from.Set(to)
	s.to.Set(from)
	return drawn.Wait(ctx)
}
