package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"time"

	kf "github.com/kernflow/kernflow"
)

func init() { register("cache", "See and manage the cache of compiled kernels.", &cacheCmd{}) }

type cacheCmd struct {
	List  cacheListCmd  `cmd:"" default:"withargs" help:"List the entries, most recently used first."`
	Why   cacheWhyCmd   `cmd:"" help:"Say why an entry had to be compiled."`
	Trim  cacheTrimCmd  `cmd:"" help:"Remove the least recently used entries."`
	Clear cacheClearCmd `cmd:"" help:"Remove all entries."`
}

func (*cacheCmd) Help() string {
	return `The cache is in $KERNFLOW_CACHE, or else in your cache folder.

Examples:

  kernflow cache list
  kernflow cache why blur.cu
  kernflow cache trim --mb 200`
}

type cacheListCmd struct{ reportFlags }

func (c *cacheListCmd) Run(_ context.Context, out *console) error {
	cache := kf.OpenCache("")
	entries, err := cache.List()
	if err != nil {
		return err
	}
	var total int64
	for _, e := range entries {
		total += e.Bytes
	}
	report := map[string]any{"dir": cache.Dir(), "bytes": total, "limit": cache.Limit(), "entries": orEmpty(entries)}
	return out.report(c.reportFlags, report, func(w io.Writer) {
		if len(entries) > 0 {
			fmt.Fprintln(w, "KEY\tNAME\tTARGET\tSIZE\tUSED")
		}
		for _, e := range entries {
			if e.Damaged {
				e.Name = "(damaged)"
			}
			fmt.Fprintf(w, "%.12s\t%.40s\t%.30s\t%s\t%s\n",
				e.Key, e.Name, e.Target, byteSize(e.Bytes), e.Used.Format(time.DateTime))
		}
		dir := cmp.Or(cache.Dir(), "a cache that is off")
		fmt.Fprintf(w, "%s, %s of %s, in %s\n",
			countEntries(len(entries)), byteSize(total), byteSize(cache.Limit()), dir)
	})
}

func countEntries(n int) string {
	if n == 1 {
		return "1 entry"
	}
	return fmt.Sprint(n, " entries")
}

type cacheWhyCmd struct {
	reportFlags
	Entry string `arg:"" optional:"" help:"The start of a key, or a program's name. By default the latest entry."`
}

func (c *cacheWhyCmd) Run(_ context.Context, out *console) error {
	miss, err := kf.OpenCache("").Why(c.Entry)
	if err != nil {
		return err
	}
	miss.Changes = orEmpty(miss.Changes)
	return out.report(c.reportFlags, miss, func(w io.Writer) {
		if miss.Nearest == nil {
			fmt.Fprintf(w, "%s (%.12s) is the first entry of that name\n", miss.Entry.Name, miss.Entry.Key)
			return
		}
		fmt.Fprintf(w, "%s (%.12s) differs from %.12s in:\n", miss.Entry.Name, miss.Entry.Key, miss.Nearest.Key)
		for _, change := range miss.Changes {
			fmt.Fprintf(w, "  %s\t%s -> %s\n", change.Input, cmp.Or(change.Old, "(none)"), cmp.Or(change.New, "(none)"))
		}
	})
}

type cacheTrimCmd struct {
	reportFlags
	MB *uint32 `name:"mb" placeholder:"N" help:"The mebibytes to keep. By default the cache's own limit."`
}

func (c *cacheTrimCmd) Run(_ context.Context, out *console) error {
	cache := kf.OpenCache("")
	keep := cache.Limit()
	if c.MB != nil {
		keep = int64(*c.MB) << 20
	}
	removed, err := cache.Trim(keep)
	return cmp.Or(err, reportRemoval(out, c.reportFlags, removed))
}

type cacheClearCmd struct{ reportFlags }

func (c *cacheClearCmd) Run(_ context.Context, out *console) error {
	removed, err := kf.OpenCache("").Clear()
	return cmp.Or(err, reportRemoval(out, c.reportFlags, removed))
}

func reportRemoval(out *console, flags reportFlags, removed kf.CacheRemoval) error {
	return out.report(flags, removed, func(w io.Writer) {
		fmt.Fprintf(w, "removed %s, %s\n", countEntries(removed.Entries), byteSize(removed.Bytes))
	})
}
