package cluster

import (
	"encoding/csv"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/kernflow/kernflow/job"
)

// Sweep returns a run for each combination of values. An axis is NAME=V,V, and a
// value that has a comma goes in double quotes.
//
// If NAME is a var, 1..9 stands for those integers. If it is a buffer that the job
// loads, the values are files or patterns such as photos/*.png, relative to the
// working folder. Runs are named like "a=1,picture=cat.png", with % and two digits
// for a byte that some system forbids in a file's name. With no axes there is one
// run, named "run".
func Sweep(j *job.Job, axes ...string) ([]Run, error) {
	if len(axes) == 0 {
		return []Run{{Name: "run"}}, nil
	}
	runs := []Run{{}}
	swept := map[string]bool{}
	for _, text := range axes {
		name, list, _ := strings.Cut(text, "=")
		name = strings.TrimSpace(name)
		choices, err := parseAxis(j, name, list)
		if err == nil && swept[name] {
			err = errors.New("it is swept twice")
		} else if err == nil && len(choices) > MaxRuns/len(runs) {
			err = errTooMany
		}
		if err != nil {
			return nil, fmt.Errorf("kernflow: cannot sweep %s: %w", name, err)
		}
		runs = combine(runs, choices)
		swept[name] = true
	}
	return runs, nil
}

var errTooMany = fmt.Errorf("a submission has at most %d runs", MaxRuns)

func combine(runs, choices []Run) []Run {
	product := make([]Run, 0, len(runs)*len(choices))
	for _, run := range runs {
		for _, choice := range choices {
			load := map[string]string{}
			maps.Copy(load, run.Load)
			maps.Copy(load, choice.Load)
			name := strings.TrimPrefix(run.Name+","+choice.Name, ",")
			product = append(product, Run{name, slices.Concat(run.Set, choice.Set), load})
		}
	}
	return product
}

func parseAxis(j *job.Job, name, list string) ([]Run, error) {
	reader := csv.NewReader(strings.NewReader(list))
	reader.TrimLeadingSpace, reader.LazyQuotes, reader.FieldsPerRecord = true, true, -1
	lines, err := reader.ReadAll()
	values := slices.Concat(lines...)
	if err != nil || len(values) == 0 || slices.Contains(values, "") {
		return nil, errors.New("want NAME=VALUE,VALUE with no empty value")
	}
	if _, isInput := j.Inputs()[name]; isInput {
		return fileAxis(name, values)
	}
	var choices []Run
	for _, value := range values {
		expanded, err := expandRange(strings.TrimSpace(value))
		if err != nil {
			return nil, err
		}
		for _, v := range expanded {
			choices = append(choices, Run{Name: escape(name) + "=" + escape(v), Set: []string{name + "=" + v}})
		}
		if len(choices) > MaxRuns {
			return nil, errTooMany
		}
	}
	return choices, nil
}

func expandRange(value string) ([]string, error) {
	from, to, _ := strings.Cut(value, "..")
	first, errFirst := strconv.ParseInt(from, 10, 64)
	last, errLast := strconv.ParseInt(to, 10, 64)
	switch {
	case errFirst != nil || errLast != nil:
		return []string{value}, nil
	case last < first:
		return nil, fmt.Errorf("the range %s is empty", value)
	case uint64(last-first) >= MaxRuns:
		return nil, errTooMany
	}
	var values []string
	for i := range last - first + 1 {
		values = append(values, strconv.FormatInt(first+i, 10))
	}
	return values, nil
}

// fileAxis names a run by its file's base name, or its path where that is not enough.
func fileAxis(buffer string, patterns []string) ([]Run, error) {
	var files []string
	for _, pattern := range patterns {
		matches := []string{pattern}
		if _, err := os.Stat(pattern); err != nil {
			if matches, _ = filepath.Glob(pattern); len(matches) == 0 { // A bad pattern matches nothing.
				return nil, fmt.Errorf("no file matches %s", pattern)
			}
			// As in a shell, a pattern takes hidden files only if it asks for them.
			matches = slices.DeleteFunc(matches, func(m string) bool { return isHidden(m) && !isHidden(pattern) })
		}
		files = append(files, matches...)
	}
	if len(files) == 0 {
		return nil, errors.New("only hidden files match")
	}
	bases := map[string]int{}
	for _, name := range files {
		bases[filepath.Base(name)]++
	}
	choices := make([]Run, len(files))
	for i, name := range files {
		absolute, err := filepath.Abs(name)
		if err != nil {
			return nil, err
		}
		if base := filepath.Base(name); bases[base] == 1 {
			name = base
		}
		choices[i].Name = escape(buffer) + "=" + escape(filepath.ToSlash(name))
		choices[i].Load = map[string]string{buffer: absolute}
	}
	return choices, nil
}

func isHidden(name string) bool { return strings.HasPrefix(filepath.Base(name), ".") }

func escape(value string) string {
	var b strings.Builder
	for i, c := range []byte(value) {
		droppedByWindows := i == len(value)-1 && (c == '.' || c == ' ')
		if c < ' ' || strings.IndexByte(`/\:*?"<>|%,`, c) >= 0 || droppedByWindows {
			fmt.Fprintf(&b, "%%%02X", c)
		} else {
			b.WriteByte(c)
		}
	}
	return b.String()
}
