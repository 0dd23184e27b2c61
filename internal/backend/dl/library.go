// Package dl is what all bindings share: it opens C libraries without cgo, calls
// their functions, and keeps them from breaking Go's signal handling.
//
// It imports no other package of kernflow.
package dl

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Library is a loaded C library. Its errors have no "kernflow: " prefix, as the
// caller knows what the library is for and wraps them.
type Library struct {
	// Path is the name or path that it was opened by.
	Path   string
	handle uintptr
}

// Open loads the first of candidates that loads. A bare name is looked up by the
// system's loader. The error lists every attempt.
func Open(candidates ...string) (*Library, error) {
	if len(candidates) == 0 {
		return nil, errors.New("no library to try on this system")
	}
	var tried []string
	for _, path := range candidates {
		handle, err := open(path)
		if err == nil {
			return &Library{Path: path, handle: handle}, nil
		}
		reason := strings.TrimPrefix(err.Error(), path+": ")
		tried = append(tried, fmt.Sprintf("%s (%s)", path, reason))
	}
	return nil, errors.New("tried " + strings.Join(tried, ", "))
}

// Lookup returns the address of an optional symbol, or 0 if there is none.
func (l *Library) Lookup(symbol string) Func { return Func(lookup(l.handle, symbol)) }

// Bind looks up required symbols. The error lists all that are missing.
func (l *Library) Bind(symbols map[string]*Func) error {
	var missing []string
	for symbol, f := range symbols {
		if *f = l.Lookup(symbol); *f == 0 {
			missing = append(missing, symbol)
		}
	}
	if missing != nil {
		slices.Sort(missing)
		return fmt.Errorf("%s lacks %s", l.Path, strings.Join(missing, ", "))
	}
	return nil
}

// Close unloads the library. None of its code may be running.
func (l *Library) Close() error { return unload(l.handle) }
