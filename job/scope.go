package job

import (
	"cmp"
	"fmt"
	"math"

	"github.com/expr-lang/expr"

	kf "github.com/kernflow/kernflow"
)

// scope gives names their values for one use of a job. It works each out when it is
// first needed, so the order of vars and buffers in the file does not matter. Like
// the parser, it keeps its first error and goes on with zero values.
type scope struct {
	job *Job
	// values holds nil for a name that is being worked out.
	values map[string]any
	err    error
}

func (j *Job) newScope() *scope { return &scope{job: j, values: map[string]any{}} }

func (s *scope) fail(line int, format string, args ...any) {
	if s.err == nil {
		s.err = s.job.errorAt(line, format, args...)
	}
}

func (j *Job) variable(name string) *formula { return cmp.Or(j.set[name], j.vars[name]) }

// lookUp returns the value of a name that is used on a line.
func (s *scope) lookUp(name string, line int) any {
	value, started := s.values[name]
	if value != nil {
		return value
	} else if started {
		s.fail(line, "%s depends on itself", name)
		return 0
	}
	s.values[name] = nil
	if b := s.job.buffers[name]; b != nil {
		value = s.layOut(b)
	} else {
		value = s.value(s.job.variable(name))
	}
	s.values[name] = value
	return value
}

func (s *scope) value(f *formula) any {
	if f.constant != nil {
		return f.constant
	} else if f.fault != nil {
		s.fail(f.line, "%s: %w", f.text, f.fault)
		return 0
	} else if f.program == nil {
		return s.lookUp(f.uses[0], f.line)
	}
	env := make(map[string]any, len(f.uses))
	for _, name := range f.uses {
		env[namePrefix+name] = s.lookUp(name, f.line)
	}
	value, err := expr.Run(f.program, env)
	if err != nil {
		s.fail(f.line, "%w", f.explain(err))
	}
	if value == nil {
		s.fail(f.line, "%q has no value", f.text)
		return 0
	}
	return value
}

// number returns an int, a uint64 or a float64. A bool is 0 or 1.
func (s *scope) number(f *formula) any {
	value := s.value(f)
	if b, ok := value.(bool); ok {
		if b {
			return 1
		}
		return 0
	}
	if _, err := toFloat(value); err != nil {
		if v := s.job.variable(f.text); v != nil && v.fault != nil {
			err = fmt.Errorf("%w: %w", err, v.fault)
		}
		s.fail(f.line, "%s: %w", f.text, err)
		return 0
	}
	return value
}

func (s *scope) float(f *formula) float64 {
	x, _ := toFloat(s.number(f))
	return x
}

// size returns a whole number from 0, or 0 for no formula.
func (s *scope) size(f *formula) int {
	if f == nil {
		return 0
	}
	x := s.float(f)
	switch {
	case x != math.Trunc(x):
		s.fail(f.line, "%s is %v, and a size is a whole number: round it with floor or ceil", f.text, x)
	case x < 0 || x >= maxExact:
		s.fail(f.line, "%s is %v, which is out of range for a size", f.text, x)
	default:
		return int(x)
	}
	return 0
}

// dim reads up to three sizes, x first, or takes them from one buffer's shape.
func (s *scope) dim(axes []*formula) kf.Dim {
	sizes := [3]int{1, 1, 1}
	for i, f := range axes {
		l, isBuffer := s.value(f).(layout)
		if !isBuffer || len(axes) > 1 {
			sizes[i] = s.size(f)
		} else if len(l.Shape) > len(sizes) {
			s.fail(f.line, "%s has %d axes, and a kernel runs over at most 3", f.text, len(l.Shape))
		} else {
			for k, axis := range l.Shape {
				sizes[len(l.Shape)-1-k] = axis
			}
		}
	}
	return kf.D3(sizes[0], sizes[1], sizes[2])
}
