package letters

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"os"
	"slices"
	"strings"
	"syscall"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/stored"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	// partBytes is how much of a value travels at once, so that nimbus never holds a large one.
	partBytes    = 256 << 10
	previewBytes = 200
)

// Folder is the Store in one topology's durable folder. It is safe beside the topology's workers.
type Folder struct {
	Dir string
	// Host is the id of the supervisor that has the folder, if one does.
	Host string
	// Hide, if set, takes secrets out of an error's text.
	Hide func(string) string
	// Queued, if set, is called after letters may have been queued.
	Queued func()
	// As, if set, calls do on the same goroutine, with the rights of the user whose folder it is.
	As func(do func() error) error
}

func (f Folder) as(do func() error) error {
	if f.As == nil {
		return do()
	}
	return f.As(do)
}

// tally has do fill in a tally, with the owner's rights.
func (f Folder) tally(ctx context.Context, do func(*topov1.LetterTally)) (*topov1.LetterTally, error) {
	t := &topov1.LetterTally{}
	return t, f.as(func() error {
		do(t)
		return ctx.Err()
	})
}

func (f Folder) store() string { return deadletter.Dir(f.Dir) }
func (f Folder) queue() string { return deadletter.QueueDir(f.store()) }

func (f Folder) shown(text string) string {
	if f.Hide != nil {
		text = f.Hide(text)
	}
	return validText(text)
}

// Read implements Store.
func (f Folder) Read(ctx context.Context, q *topov1.LetterQuery) iter.Seq2[*topov1.LetterPart, error] {
	sources := []source{f.parts(f.queue(), q)}
	if !q.GetQueuedOnly() {
		sources = append(sources, f.parts(f.store(), q))
	}
	return merge(ctx, sources)
}

// parts reads the store or its queue.
func (f Folder) parts(dir string, q *topov1.LetterQuery) source {
	read := func(ctx context.Context, send func(*topov1.LetterPart)) {
		match := matcher(q, f.shown)
		for l, err := range deadletter.Read(dir) {
			switch {
			case ctx.Err() != nil:
				return
			case err != nil:
				send(&topov1.LetterPart{Problem: validText(err.Error())})
			case !match(l):
			case q.GetValues():
				first := min(len(l.Value), partBytes)
				send(&topov1.LetterPart{Letter: f.describe(l, dir), Value: l.Value[:first]})
				for more := range slices.Chunk(l.Value[first:], partBytes) {
					send(&topov1.LetterPart{Value: more})
				}
			default:
				head := f.describe(l, dir)
				head.Preview = preview(l.Value)
				send(&topov1.LetterPart{Letter: head})
			}
		}
	}
	return func(ctx context.Context, send func(*topov1.LetterPart)) {
		if err := f.as(func() error { read(ctx, send); return nil }); err != nil {
			send(&topov1.LetterPart{Problem: validText(err.Error())})
		}
	}
}

func (f Folder) describe(l deadletter.Letter, dir string) *topov1.Letter {
	return &topov1.Letter{
		Id: validText(l.ID), Time: timestamppb.New(l.Time), Component: validText(l.Component), Task: int64(l.Task),
		Input: validText(l.Input), Type: validText(l.Type), Error: f.shown(l.Error),
		Host: f.Host, Queued: dir == f.queue(), Size: uint64(len(l.Value)),
	}
}

// preview is empty for a value that cannot be shown.
func preview(value []byte) string {
	text, _ := stored.JSON(value)
	if len(text) <= previewBytes {
		return string(text)
	}
	return strings.ToValidUTF8(string(text[:previewBytes]), "") + "…"
}

// Count implements Store.
func (f Folder) Count(ctx context.Context, q *topov1.LetterQuery) (*topov1.LetterTally, error) {
	return f.tally(ctx, func(t *topov1.LetterTally) {
		t.Stored, t.Others = f.count(ctx, f.store(), q, t)
		t.Queued, _ = f.count(ctx, f.queue(), q, t)
	})
}

// count adds what it cannot read to t's problems.
func (f Folder) count(ctx context.Context, dir string, q *topov1.LetterQuery, t *topov1.LetterTally) (in, out uint64) {
	match := matcher(q, f.shown)
	for l, err := range deadletter.Read(dir) {
		switch {
		case ctx.Err() != nil:
			return in, out
		case err != nil:
			note(t, err)
		case match(l):
			in++
		default:
			out++
		}
	}
	return in, out
}

// Purge implements Store.
func (f Folder) Purge(ctx context.Context, q *topov1.LetterQuery) (*topov1.LetterTally, error) {
	if err := f.checkOwner(); err != nil {
		return nil, err
	}
	return f.tally(ctx, func(t *topov1.LetterTally) {
		match := matcher(q, f.shown)
		fromStore, storeErr := deadletter.Purge(ctx, f.store(), match)
		fromQueue, queueErr := deadletter.PurgeQueue(ctx, f.store(), match)
		t.Stored, t.Queued = uint64(fromStore), uint64(fromQueue)
		note(t, errors.Join(storeErr, queueErr))
		if queueErr == nil {
			t.Claimed, _ = f.count(ctx, f.queue(), q, t)
		}
	})
}

// Replay implements Store.
func (f Folder) Replay(ctx context.Context, q *topov1.LetterQuery) (*topov1.LetterTally, error) {
	if err := f.checkOwner(); err != nil {
		return nil, err
	}
	if f.Queued != nil {
		defer f.Queued()
	}
	return f.tally(ctx, func(t *topov1.LetterTally) {
		n, err := deadletter.Enqueue(ctx, f.store(), matcher(q, f.shown))
		t.Queued = uint64(n)
		note(t, err)
	})
}

// checkOwner keeps another user, such as root, from replacing segments with files that the workers cannot open.
func (f Folder) checkOwner() error {
	if info, err := os.Stat(f.store()); err == nil && f.As == nil {
		if owner := int(info.Sys().(*syscall.Stat_t).Uid); owner != os.Geteuid() {
			return fmt.Errorf("%s belongs to user %d, who could not read what this would write: run it as that user",
				f.store(), owner)
		}
	}
	return nil
}

// note adds err, unless it is nil, to t's problems.
func note(t *topov1.LetterTally, err error) {
	if err != nil {
		t.Problems = Problems(t.GetProblems()).With(validText(err.Error()))
	}
}
