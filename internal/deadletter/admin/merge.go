package admin

import (
	"context"
	"iter"
	"slices"
	"sync"
	"time"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

// A source sends letters in parts, oldest first, until it has no more or ctx ends.
type source func(ctx context.Context, send func(*topov1.LetterPart))

// merge yields the letters of the sources in order of time. Each source runs on its own goroutine, so that all of them
// search concurrently, and is never more than a few parts ahead.
func merge(ctx context.Context, sources []source) iter.Seq2[*topov1.LetterPart, error] {
	return func(yield func(*topov1.LetterPart, error) bool) {
		var running sync.WaitGroup
		defer running.Wait()
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()

		var feeds []*feed
		for _, run := range sources {
			f := &feed{parts: make(chan *topov1.LetterPart, 4)}
			feeds = append(feeds, f)
			running.Go(func() {
				defer close(f.parts)
				run(ctx, func(part *topov1.LetterPart) {
					if ctx.Err() == nil { // once a part has been dropped, none may follow it
						select {
						case f.parts <- part:
						case <-ctx.Done():
						}
					}
				})
			})
		}
		for _, f := range feeds {
			if !f.advance(yield) {
				return
			}
		}
		for ctx.Err() == nil {
			if feeds = slices.DeleteFunc(feeds, func(f *feed) bool { return f.head == nil }); len(feeds) == 0 {
				return
			}
			f := slices.MinFunc(feeds, func(a, b *feed) int { return a.time.Compare(b.time) })
			if !yield(f.head, nil) || !f.advance(yield) {
				return
			}
		}
		yield(nil, ctx.Err())
	}
}

// A feed is a running source, and the first part of its next letter.
type feed struct {
	parts chan *topov1.LetterPart
	head  *topov1.LetterPart // nil at the end
	time  time.Time          // head's
}

// advance yields the parts that precede the feed's next letter: the rest of the previous letter's value, and problems.
func (f *feed) advance(yield func(*topov1.LetterPart, error) bool) bool {
	for f.head = range f.parts {
		if l := f.head.GetLetter(); l != nil {
			f.time = l.GetTime().AsTime()
			return true
		}
		if !yield(f.head, nil) {
			return false
		}
	}
	f.head = nil
	return true
}
