package main

import (
	"context"
	"errors"
	"fmt"

	kf "github.com/kernflow/kernflow"
	"github.com/kernflow/kernflow/job"
)

const (
	axpyParams, axpyBody = "float a, const float& x, float& y", "y = a*x + y;"
	sumParams, sumBody   = "const float& x, sum float& total", "total += x;"
	rounds               = 20
)

var axpy, sum = kf.For("axpy", axpyParams, axpyBody), kf.For("sum", sumParams, sumBody)

// data is what an operation works on.
type data struct {
	ctx         context.Context
	dev         *kf.Device
	n           int
	x, y, total *kf.Buffer[float32]
	flag        *kf.Buffer[int32]
	host        []float32
}

// An operation is an op or else a call. step is the same in a job file, if it can be.
type operation struct {
	name string
	op   func(d *data) kf.Op
	call func(d *data) error
	step string
}

const axpyStep = "{run: axpy, args: [2, x, y]}"

var operations = []operation{
	{name: "Alloc", call: func(d *data) error { return d.discard(kf.Alloc[float32](d.dev, d.n)) }},
	{name: "FromSlice", call: func(d *data) error { return d.discard(kf.FromSlice(d.dev, d.host)) }},
	{name: "Write", call: func(d *data) error { return d.x.Write(d.ctx, d.host) }},
	{name: "Read", call: func(d *data) error { _, err := d.x.Read(d.ctx); return err }},
	{name: "Upload", op: func(d *data) kf.Op { return kf.Upload(d.x, d.host) }},
	{name: "Download", op: func(d *data) kf.Op { return kf.Download(d.host, d.x) }},
	{name: "Fill", op: func(d *data) kf.Op { return kf.Fill(d.x, 1.5) }, step: "{fill: x, value: 1.5}"},
	{name: "Copy", op: func(d *data) kf.Op { return kf.Copy(d.y, d.x) }, step: "{copy: x, to: y}"},
	{name: "shift", op: func(d *data) kf.Op { return kf.Copy(d.x.Slice(1, d.n), d.x.Slice(0, d.n-1)) }, step: `{copy: "x[:n-1]", to: "x[1:]"}`},
	{name: "map", op: func(d *data) kf.Op { return axpy.Each(2, d.x, d.y) }, step: axpyStep},
	{name: "unaligned", op: func(d *data) kf.Op { return axpy.Each(2, d.x.Slice(1, d.n), d.y.Slice(0, d.n-1)) }},
	{name: "sum", op: func(d *data) kf.Op { return sum.Each(d.x, d.total) }, step: "{run: sum, args: [x, total]}"},
	{name: "Temp", op: func(d *data) kf.Op {
		t := kf.Temp[float32](d.n)
		return kf.Group("", axpy.Each(2, d.x, t), sum.Each(t, d.total))
	}},
	{name: "Repeat", op: func(d *data) kf.Op { return kf.Repeat(rounds, axpy.Each(2, d.x, d.y)) }, step: "{repeat: rounds, steps: [" + axpyStep + "]}"},
	{name: "While", op: func(d *data) kf.Op { return kf.While(d.flag, rounds, axpy.Each(2, d.x, d.y)) }, step: "{while: flag, limit: rounds, steps: [" + axpyStep + "]}"},
	{name: "If", op: func(d *data) kf.Op { return kf.If(d.flag, axpy.Each(2, d.x, d.y), nil) }, step: "{if: flag, then: [" + axpyStep + "]}"},
	{name: "Dynamic", op: func(d *data) kf.Op { return kf.Dynamic("", func(*kf.Scope) kf.Op { return axpy.Each(2, d.x, d.y) }) }},
	{name: "Host", op: func(d *data) kf.Op {
		return kf.Group("", axpy.Each(2, d.x, d.y), kf.Host("nothing", func(context.Context) error { return nil }, d.y), axpy.Each(2, d.x, d.y))
	}},
}

func (d *data) discard(b *kf.Buffer[float32], err error) error {
	if err != nil {
		return err
	}
	return errors.Join(b.Close(), d.dev.Sync(d.ctx))
}

func (o *operation) time(ctx context.Context, dev *kf.Device, n int, asGraph bool) (float64, error) {
	if asGraph && o.op == nil {
		return 0, errors.ErrUnsupported
	}
	d := &data{ctx: ctx, dev: dev, n: n, host: make([]float32, n)}
	for i := range d.host {
		d.host[i] = float32(i % 100)
	}
	var errs [4]error
	d.x, errs[0] = kf.FromSlice(dev, d.host)
	d.y, errs[1] = kf.FromSlice(dev, d.host)
	d.total, errs[2] = kf.Alloc[float32](dev, 1)
	d.flag, errs[3] = kf.FromSlice(dev, []int32{1})
	if err := errors.Join(errs[:]...); err != nil {
		return 0, err
	}
	defer func() { _ = errors.Join(d.x.Close(), d.y.Close(), d.total.Close(), d.flag.Close()) }()
	if o.op == nil {
		return median(func() error { return o.call(d) })
	}
	op := o.op(d)
	if asGraph {
		g := kf.NewGraph(o.name, op)
		defer g.Close()
		op = g
	}
	return median(func() error { return dev.Do(op).Wait(ctx) })
}

// timeJob times a whole run of a job, which also makes its buffers and its graph.
func (o *operation) timeJob(ctx context.Context, dev *kf.Device, n int) (float64, error) {
	if o.step == "" {
		return 0, errors.ErrUnsupported
	}
	j, err := job.Parse(o.name, fmt.Appendf(nil, `
vars: {n: %d, rounds: %d}
kernels: {axpy: {params: %q, body: %q}, sum: {params: %q, body: %q}}
buffers:
  x: {type: float32, shape: [n]}
  y: {like: x}
  total: {type: float32, shape: [1]}
  flag: {type: int32, shape: [1], fill: 1}
steps: [%s]`, n, rounds, axpyParams, axpyBody, sumParams, sumBody, o.step), nil)
	if err != nil {
		return 0, err
	}
	return median(func() error { return j.RunTo(ctx, dev, nil) })
}
