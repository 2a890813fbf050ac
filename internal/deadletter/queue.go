package deadletter

// What is done to a queue by others than the workers that replay it. They take the same claims as workers do, so no
// letter is deleted or moved under a worker that is replaying it.

import (
	"context"
	"errors"
)

// PurgeQueue deletes the letters that match from the queue of the store in dir, but for those in claimed segments. It
// returns how many.
func PurgeQueue(ctx context.Context, dir string, match func(Letter) bool) (total int, err error) {
	err = eachUnclaimed(ctx, dir, func(c *Claim) error {
		n, err := sieve{dir: c.dir, judge: dropping(match), purges: true}.sift(c.name)
		total += n
		return err
	})
	return total, err
}

// eachUnclaimed claims each free segment of a queue in turn, for as long as f takes.
func eachUnclaimed(ctx context.Context, dir string, f func(*Claim) error) error {
	queue := NewQueue(dir)
	for ctx.Err() == nil {
		c, err := queue.Claim()
		if c == nil {
			return err
		}
		queue.Skip(c)
		if err := errors.Join(err, f(c), c.abandon()); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// Claimed reports whether some segment in the queue of the store in dir is claimed.
func Claimed(dir string) (claimed bool, err error) {
	queue := QueueDir(dir)
	err = locked(queue, func() error { // workers claim under this lock, so none of them meets these trials
		names, err := segments(queue)
		for i := 0; i < len(names) && err == nil && !claimed; i++ {
			var c *Claim
			if c, err = tryClaim(queue, names[i]); c != nil {
				err = c.abandon()
			}
			claimed = c == nil && err == nil
		}
		return err
	})
	return claimed, unlessGone(err)
}
