package wire

import (
	"errors"
	"fmt"
	"reflect"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"google.golang.org/protobuf/proto"

	"github.com/kernflow/kernflow/internal/compiler/codegen"
	"github.com/kernflow/kernflow/internal/op"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// filled returns a T with no zero in it, so that a field that the protocol lacks shows.
func filled[T any]() *T {
	var count int64
	var fill func(v reflect.Value)
	fill = func(v reflect.Value) {
		switch count++; {
		case v.Kind() == reflect.Struct:
			for i := range v.NumField() {
				fill(v.Field(i))
			}
		case v.Kind() == reflect.Slice:
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
			fill(v.Index(0))
		case v.Kind() == reflect.String:
			v.SetString(fmt.Sprint("text", count))
		case v.Kind() == reflect.Bool:
			v.SetBool(true)
		default:
			v.Set(reflect.ValueOf(count).Convert(v.Type()))
		}
	}
	value := new(T)
	fill(reflect.ValueOf(value).Elem())
	return value
}

func sent[M proto.Message](m M) M {
	received := m.ProtoReflect().New().Interface().(M)
	return must(received, proto.Unmarshal(must(proto.Marshal(m)), received))
}

func same[T any](t *testing.T, got, want T, options ...cmp.Option) {
	t.Helper()
	if diff := cmp.Diff(want, got, options...); diff != "" {
		t.Error(diff)
	}
}

func TestDescriptionsKeepEveryField(t *testing.T) {
	info, stats, plan := filled[op.DeviceInfo](), filled[op.Stats](), filled[op.Explanation]()
	same(t, sent(NewDeviceInfo(*info)).Decode(), *info)
	same(t, sent(NewStats(*stats)).Decode(), *stats, cmpopts.IgnoreFields(op.Stats{}, "Streams"))
	if _, err := NewExplanation(plan).Decode(); err == nil {
		t.Error("a plan with edges to nowhere was taken")
	}
	plan.Launches = append(plan.Launches, make([]op.Launch, 100)...)
	same(t, must(sent(NewExplanation(plan)).Decode()), plan, cmpopts.IgnoreFields(op.Edge{}, "Memory"))
}

func TestErrorsKeepTheirTypes(t *testing.T) {
	compile, argument, bounds := filled[op.CompileError](), filled[op.ArgumentError](), filled[op.BoundsError]()
	original := fmt.Errorf("caf\xe9: %w", errors.Join(compile, argument, bounds))
	err := sent(NewError(original)).Err()
	same(t, err.Error(), original.Error())
	far, _ := errors.AsType[*remoteError](err)
	same(t, far.causes, []error{compile, argument, bounds})
	for _, sentinel := range sentinels {
		err := sent(NewError(fmt.Errorf("%w: here", sentinel))).Err()
		for _, other := range sentinels {
			same(t, errors.Is(err, other), other == sentinel) //nolint:errorlint // These are the sentinels themselves.
		}
	}
}

func TestTablesStayBounded(t *testing.T) {
	var e Encoder
	d, body := NewDecoder(maxTableBytes+2<<20), strings.Repeat(" ", 1<<20)
	for i := range maxTableBytes>>20 + 8 {
		p := &op.Program{Language: op.CUDA, Name: "a.cu", Source: fmt.Sprint("// \xe9", i%36, body)}
		e.Trim()
		index := e.Kernel(&op.Kernel{Program: p, Name: "k"})
		must(0, e.err)
		for rest := e.Batch; len(rest) > 0; {
			e.Batch, rest = rest.Cut()
			must(0, e.Batch.Each(func(c *Command, _ bool) error { return d.Define(c) }))
		}
		e.Batch = nil
		same(t, must(d.Kernels.At(index)).Program.Key(), p.Key())
	}
}

func TestAddReportsAFaultyPartOnce(t *testing.T) {
	var e Encoder
	huge := op.Value{Kind: op.MemoryValue, Type: op.Type{Class: op.Struct, Size: MaxElementBytes + 1}}
	g := &op.Graph{Ops: []op.Op{{Kind: op.FillOp, Args: []op.Value{huge}}}}
	for range 2 {
		err := e.Add(&Command{Kind: &Command_Submit{e.Submit(1, &op.Work{Graph: g})}})
		if !errors.Is(err, op.ErrUnsupported) || len(e.Batch) > 0 {
			t.Errorf("the error is %v, and %d bytes were added", err, len(e.Batch))
		}
	}
	must(0, e.Add(&Command{Kind: &Command_Mark{1}}))
}

func TestLaunchCarriesOnlyChanges(t *testing.T) {
	k := must(codegen.NewFor("k", "int64_t a", "", nil))
	g := &op.Graph{Ops: []op.Op{{Kind: op.ForOp, For: k, Domain: op.Domain{Slot: 1}, Args: []op.Value{{Slot: 2}}}}}
	var e Encoder
	d := NewDecoder(1 << 20)
	launch := func(a int64) (*Launch, *op.Slots) {
		b := &op.Slots{Values: []op.Value{op.IntValue(1), op.IntValue(a)}, Domains: []op.Domain{{Size: op.Dim{X: 3}}}}
		m := sent(e.Submit(1, &op.Work{Graph: g, Slots: b}))
		must(0, e.err)
		must(0, e.Batch.Each(func(c *Command, _ bool) error { return d.Define(c) }))
		e.Batch = nil
		var w op.Work
		must(d.Work(m, &w))
		same(t, w.Slots, b)
		same(t, w.Graph, g)
		return m.GetLaunch(), w.Slots
	}
	_, first := launch(5)
	if m, again := launch(5); again != first || m.Values != nil {
		t.Errorf("a launch that changes nothing carries %v, or has new slots", m)
	}
	if m, _ := launch(6); len(m.Values) != 1 || m.Domains != nil || first.Values[1].Bits != 5 {
		t.Errorf("a launch with one new value carries %v, and leaves the launch before it %v", m, first)
	}
}
