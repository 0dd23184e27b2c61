package op

import "errors"

// MaxBurst is the most work that is given to a queue as one burst.
const MaxBurst = 64

// JoinsBurst reports whether w is a quick launch, which a queue may hold back to
// start it together with the next.
func (w *Work) JoinsBurst() bool { return w.Op != nil && w.Timing == Untimed && !w.Blocks }

// SubmitBurst gives q one piece of work, or several that can join a burst. It stops
// at the first failure, and returns how many it has tried, the failed one included.
//
// Work whose temporaries find no room has started nothing, so it is tried once more
// after reclaim, which waits for memory that is about to be freed.
func SubmitBurst(q Queue, burst []*Work, reclaim func()) (tried int, err error) {
	for i, w := range burst {
		w.Ahead = len(burst) - 1 - i
		err := q.Submit(w)
		if err != nil && errors.Is(err, ErrNoScratch) {
			reclaim()
			err = q.Submit(w)
		}
		if err != nil {
			return i + 1, err
		}
	}
	return len(burst), nil
}
