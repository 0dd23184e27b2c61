package op

import "fmt"

// Kind says what an Op does.
type Kind uint8

// The kinds of Op, with the Args of each.
const (
	ForOp     Kind = iota + 1 // the kernel's arguments
	LaunchOp                  // the kernel's arguments
	CopyOp                    // destination, source; they may overlap
	FillOp                    // destination, value
	CaptureOp                 // none
	RepeatOp                  // none; Domain counts the rounds
	WhileOp                   // condition; Domain limits the rounds
	IfOp                      // condition
)

// IsControlFlow reports whether the op is a loop or a branch.
func (k Kind) IsControlFlow() bool { return k >= RepeatOp }

// Op is work that needs nothing but its device.
type Op struct {
	Kind Kind
	// Group is the slash-separated path of the graphs and groups around the op.
	Group string
	// For is the kernel of a ForOp, and Kernel that of a LaunchOp.
	For    *ForKernel
	Kernel *Kernel
	// Capture is the function of a CaptureOp.
	Capture *Capture
	Domain  Domain
	Args    []Value
	// Uses lists memory that the op touches without taking it as an argument.
	Uses []Value
	// Body is a loop's body or an IfOp's first branch, and Else its second.
	Body, Else []Op
}

// Capture is a CUDA library's calls. It cannot leave its process.
type Capture struct {
	Name string
	// Call puts the work on stream. pointers holds the address of each of the
	// op's Uses.
	Call func(stream uintptr, capturing bool, pointers []uintptr) error
}

var kindNames = [...]string{CopyOp: "copy", FillOp: "fill", RepeatOp: "repeat", WhileOp: "while", IfOp: "if"}

// Name is the op's name in plans, traces and errors.
func (o *Op) Name() string {
	var name string
	switch o.Kind {
	case ForOp:
		name = o.For.Name
	case LaunchOp:
		name = o.Kernel.Name
	case CaptureOp:
		name = o.Capture.Name
	default:
		name = kindNames[o.Kind]
	}
	if o.Group == "" {
		return name
	}
	return o.Group + "/" + name
}

// Place adds to an error of the op the graphs and groups that it is in.
func (o *Op) Place(err error) error {
	if err == nil || o.Group == "" {
		return err
	}
	return fmt.Errorf("%w (in %s)", err, o.Group)
}

// Graph is a list of ops that is planned once and launched many times, each
// time with values for its Slots. Executors know a graph by its address.
type Graph struct {
	Name string
	Ops  []Op
	// Passes is the set of optimisations to apply.
	Passes Passes
}

// Passes is a set of optimisations. None changes a result.
type Passes uint8

// The optimisations.
const (
	PassFuse    Passes = 1 << iota // For steps, fills and copies of one size share a kernel
	PassFold                       // one-element steps and the ends of reductions join a neighbour
	PassUnroll                     // a loop's body holds several rounds
	PassLanes                      // independent launches run side by side
	PassEarly                      // a kernel starts while its predecessor ends
	PassScratch                    // temporaries share memory, or stay in registers
	PassHoist                      // a variable that many kernels use is patched in one place

	AllPasses = PassHoist<<1 - 1
)

// Walk calls visit for every op, parents before their bodies, until it fails.
func Walk(ops []Op, visit func(*Op) error) error {
	for i := range ops {
		o := &ops[i]
		if err := visit(o); err != nil {
			return err
		}
		if err := Walk(o.Body, visit); err != nil {
			return err
		}
		if err := Walk(o.Else, visit); err != nil {
			return err
		}
	}
	return nil
}
