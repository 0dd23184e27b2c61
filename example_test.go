package kernflow_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"sync"

	kf "github.com/kernflow/kernflow"
)

// must keeps the examples short.
func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func Example() {
	ctx := context.Background()
	dev, err := kf.Open(ctx, "cpu") // "" picks a GPU if there is one
	if err != nil {
		log.Fatal(err)
	}
	defer dev.Close()

	x, errX := kf.FromSlice(dev, []float32{1, 2, 3})
	y, errY := kf.Alloc[float32](dev, 3)
	if err := errors.Join(errX, errY); err != nil {
		log.Fatal(err)
	}
	axpy := kf.For("axpy", "float a, const float& x, float& y", "y = a*x + y;")
	a := kf.NewVar("a", float32(2))
	step := kf.NewGraph("step", axpy.Each(a, x, y))

	dev.Do(step)
	a.Set(10) // the launch above keeps 2
	dev.Do(step)
	fmt.Println(y.Read(ctx))
	// Output: [12 24 36] <nil>
}

func ExampleFor() {
	ctx := context.Background()
	dev := must(kf.Open(ctx, "cpu"))
	defer dev.Close()

	stats := kf.For("stats", "const float& x, sum float& total, max float& top", "total += x; top = max(top, x);")
	x, results := must(kf.FromSlice(dev, []float32{3, 1, 4, 1, 5})), must(kf.Alloc[float32](dev, 2))
	dev.Do(stats.Each(x, results.Slice(0, 1), results.Slice(1, 2)))
	fmt.Println(must(results.Read(ctx)))
	// Output: [14 5]
}

func ExampleForKernel_Over() {
	ctx := context.Background()
	dev := must(kf.Open(ctx, "cpu"))
	defer dev.Close()

	transpose := kf.For("transpose", "const int* in, int& out", "out = in[ix*ny + iy];")
	in, out := must(kf.FromSlice(dev, []int32{1, 2, 3, 4, 5, 6})), must(kf.Alloc[int32](dev, 6))
	dev.Do(transpose.Over(kf.D2(2, 3), in, out))
	fmt.Println(must(out.Read(ctx)))
	// Output: [1 4 2 5 3 6]
}

func ExamplePrelude() {
	ctx := context.Background()
	dev := must(kf.Open(ctx, "cpu"))
	defer dev.Close()

	type particle struct{ X, V float32 }
	drift := kf.For("drift", "Particle& p", "p.x += DT*p.v;",
		kf.Prelude("struct Particle { float x, v; };"), kf.Define("DT", float32(0.5)))
	particles := must(kf.FromSlice(dev, []particle{{0, 1}, {1, -4}}))
	dev.Do(drift.Each(particles))
	fmt.Println(must(particles.Read(ctx)))
	// Output: [{0.5 1} {-1 -4}]
}

// This needs a CUDA device.
func ExampleNewProgram() {
	ctx := context.Background()
	dev := must(kf.Open(ctx, "cuda"))
	defer dev.Close()

	scale := kf.NewProgram(kf.CUDA, `
		template <class T> __global__ void scale(T a, T* x, int n) {
			int i = blockIdx.x*blockDim.x + threadIdx.x;
			if (i < n) x[i] *= a;
		}`).Kernel("scale<float>")
	x := must(kf.FromSlice(dev, []float32{1, 2, 3}))
	dev.Do(scale.Over(kf.D1(x.Len()), 2, x, x.Len()))
	fmt.Println(must(x.Read(ctx)))
}

func ExampleCopy() {
	ctx := context.Background()
	dev := must(kf.Open(ctx, "cpu"))
	defer dev.Close()

	x := must(kf.FromSlice(dev, []int32{1, 2, 3, 4}))
	dev.Do(kf.Copy(x.Slice(1, 4), x.Slice(0, 3)), kf.Fill(x.Slice(0, 1), 0))
	fmt.Println(must(x.Read(ctx)))
	// Output: [0 1 2 3]
}

// An error reaches whoever reads what the failed op should have written.
func ExampleDevice_Do() {
	ctx := context.Background()
	dev := must(kf.Open(ctx, "cpu"))
	defer dev.Close()

	x, y := must(kf.Alloc[int32](dev, 2)), must(kf.Alloc[int32](dev, 2))
	dev.Do(kf.For("set", "int a, int& x", "x = a;").Each(1.5, x))
	dev.Do(kf.Copy(y, x))
	_, err := y.Read(ctx)
	if bad, ok := errors.AsType[*kf.ArgumentError](err); ok {
		fmt.Println("bad argument", bad.Param, "of", bad.Kernel)
	}

	dev.Do(kf.Fill(y, 7))
	fmt.Println(y.Read(ctx))
	// Output:
	// bad argument a of set
	// [7 7] <nil>
}

func ExampleDevice_NewStream() {
	ctx := context.Background()
	dev := must(kf.Open(ctx, "cpu"))
	defer dev.Close()
	stream := must(dev.NewStream())
	defer stream.Close()

	x, y := must(kf.Alloc[int32](dev, 2)), must(kf.Alloc[int32](dev, 2))
	dev.Do(kf.Fill(x, 1))
	stream.Do(kf.Copy(y, x)) // waits for the first fill
	dev.Do(kf.Fill(x, 2))    // waits for the copy
	fmt.Println(must(x.Read(ctx)), must(y.Read(ctx)))
	// Output: [2 2] [1 1]
}

func ExampleWhile() {
	ctx := context.Background()
	dev := must(kf.Open(ctx, "cpu"))
	defer dev.Close()

	collatz := kf.For("collatz", "int& x, int& steps, max int& more",
		"if (x > 1) { x = x%2 ? 3*x + 1 : x/2; steps += 1; } more = max(more, x > 1);")
	x, steps, more := must(kf.FromSlice(dev, []int32{6, 7, 27})), must(kf.Alloc[int32](dev, 3)), kf.Temp[int32](1)
	dev.Do(kf.Fill(more, 1), kf.While(more, 1000, collatz.Each(x, steps, more)))
	fmt.Println(must(steps.Read(ctx)))
	// Output: [8 16 111]
}

func ExampleTemp() {
	ctx := context.Background()
	dev := must(kf.Open(ctx, "cpu"))
	defer dev.Close()

	add := kf.For("add", "const float& x, sum float& total", "total += x;")
	divide := kf.For("divide", "float total, float& x", "x /= total;")
	x, total := must(kf.FromSlice(dev, []float32{1, 3, 4})), kf.Temp[float32](1)
	dev.Do(kf.NewGraph("normalise", add.Each(x, total), divide.Each(total, x)))
	fmt.Println(must(x.Read(ctx)))
	// Output: [0.125 0.375 0.5]
}

func ExampleDynamic() {
	ctx := context.Background()
	dev := must(kf.Open(ctx, "cpu"))
	defer dev.Close()

	count := kf.For("count", "int& x", "x += 1;")
	x, active := must(kf.Alloc[int32](dev, 4)), kf.NewVar("active", 0)
	g := kf.NewGraph("g", kf.Dynamic("prefix", func(s *kf.Scope) kf.Op {
		return count.Each(x.Slice(0, active.Get(s)))
	}))
	for _, n := range []int{2, 3, 4} {
		active.Set(n)
		dev.Do(g)
	}
	fmt.Println(must(x.Read(ctx)))
	// Output: [3 3 2 1]
}

func ExampleHost() {
	ctx := context.Background()
	dev := must(kf.Open(ctx, "cpu"))
	defer dev.Close()

	double := kf.For("double", "int& x", "x *= 2;")
	x, seen := must(kf.FromSlice(dev, []int32{1, 2})), make([]int32, 2)
	report := kf.Host("report", func(context.Context) error {
		fmt.Println(seen)
		return nil
	}, kf.ReadOnly(seen))
	if err := dev.Do(kf.Repeat(2, double.Each(x), kf.Download(seen, x), report)).Wait(ctx); err != nil {
		log.Fatal(err)
	}
	// Output:
	// [2 4]
	// [4 8]
}

func ExampleGraph_With() {
	ctx := context.Background()
	dev := must(kf.Open(ctx, "cpu"))
	defer dev.Close()

	scale := kf.For("scale", "int a, int& x", "x *= a;")
	a, data := kf.NewVar("a", 1), kf.NewBufferVar[int32]("data", nil)
	g := kf.NewGraph("g", scale.Each(a, data))

	results := make([][]int32, 3)
	var requests sync.WaitGroup
	for i := range results {
		requests.Go(func() {
			x := must(kf.FromSlice(dev, []int32{1, 2}))
			defer x.Close()
			dev.Do(g.With(a.Is(i), data.Is(x)))
			results[i] = must(x.Read(ctx))
		})
	}
	requests.Wait()
	fmt.Println(results)
	// Output: [[0 0] [1 2] [2 4]]
}

func ExampleGraph_Explain() {
	ctx := context.Background()
	dev := must(kf.Open(ctx, "cpu"))
	defer dev.Close()

	square := kf.For("square", "float& x", "x *= x;")
	rotate := kf.For("rotate", "const float* x, float& y", "y = x[(i+1) % n];")
	x, y := must(kf.Alloc[float32](dev, 1024)).Named("x"), must(kf.Alloc[float32](dev, 1024))
	plan := must(kf.NewGraph("g", kf.Fill(x, 3), square.Each(x), rotate.Each(x, y)).Explain(ctx, dev))
	for _, launch := range plan.Launches {
		fmt.Println(launch.Steps)
	}
	fmt.Println(plan.Edges)
	// Output:
	// [g/fill g/square]
	// [g/rotate]
	// [after 0: read after write of x, bytes 0 to 4096]
}

func ExampleWithChecks() {
	ctx := context.Background()
	dev := must(kf.Open(ctx, "cpu", kf.WithChecks()))
	defer dev.Close()

	shift := kf.For("shift", "const float* x, float& y", "y = x[i+1];")
	x, y := must(kf.Alloc[float32](dev, 8)), must(kf.Alloc[float32](dev, 8))
	if e, ok := errors.AsType[*kf.BoundsError](dev.Do(shift.Each(x, y)).Wait(ctx)); ok {
		fmt.Printf("%s reads %s[%d] of %d\n", e.Kernel, e.Param, e.Index, e.Len)
	}
	// Output: shift reads x[8] of 8
}

func ExampleElapsed() {
	ctx := context.Background()
	dev := must(kf.Open(ctx, "cpu"))
	defer dev.Close()

	x := must(kf.Alloc[float32](dev, 1<<20))
	start, end := kf.NewEvent("start"), kf.NewEvent("end")
	dev.Do(kf.Record(start), kf.Await(start), kf.Fill(x, 1), kf.Record(end))
	fmt.Println("the fill took", must(kf.Elapsed(ctx, start, end)))
}

func ExampleWriteDOT() {
	x, y := kf.NewBufferVar[float32]("x", nil), kf.NewBufferVar[float32]("y", nil)
	g := kf.NewGraph("g", kf.Fill(x, 1), kf.Copy(y, x))

	var picture strings.Builder
	if err := kf.WriteDOT(context.Background(), &picture, kf.DOTOptions{LeftToRight: true}, g); err != nil {
		log.Fatal(err)
	}
	first, _, _ := strings.Cut(picture.String(), "\n")
	fmt.Println(first)
	// Output: digraph kernflow {
}
