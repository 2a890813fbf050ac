package deadletter

import (
	"context"
	"fmt"
)

// Purge deletes the stored letters in dir that match, and returns how many records that was. It is safe beside writers.
func Purge(ctx context.Context, dir string, match func(Letter) bool) (int, error) {
	n, err := rewriter{dir: dir, decide: dropping(match), mayErase: true}.rewriteAll(ctx)
	if err != nil {
		return n, fmt.Errorf("removing dead letters from %s: %w", dir, err)
	}
	return n, nil
}

// Enqueue moves the letters in dir that match to its queue, each once, and returns how many. It leaves letters that
// are stored after it has begun, and letters that have failed again while their earlier record is still queued.
func Enqueue(ctx context.Context, dir string, match func(Letter) bool) (int, error) {
	known, err := loadTimelines(dir)
	if err != nil {
		return 0, err
	}
	waiting, copied := IDSet{}, map[recordKey]bool{}
	for l, err := range Valid(dir, QueueDir(dir)) {
		if err == nil {
			waiting.Add(l.identity())
			copied[l.key()] = true
		}
	}
	moved := IDSet{}
	_, err = rewriter{dir: dir, moveTo: QueueDir(dir), decide: func(l *Letter) action {
		switch id := l.identity(); {
		case known.Void(l.Written), copied[l.key()], moved.Has(id):
			return drop
		case waiting.Has(id), !match(*l):
			return keep
		}
		moved.Add(l.identity())
		return move
	}}.rewriteAll(ctx)
	if err != nil {
		stayed := IDSet{} // moved includes the letters of the segment whose rewrite failed
		for l, err := range Valid(dir, dir) {
			if err == nil && moved.Has(l.identity()) {
				stayed.Add(l.identity())
			}
		}
		return len(moved) - len(stayed), fmt.Errorf("queueing the dead letters of %s: %w", dir, err)
	}
	return len(moved), nil
}

// PurgeQueue deletes the letters that match from the queue of the store in dir, and returns how many. It skips claimed
// segments.
func PurgeQueue(ctx context.Context, dir string, match func(Letter) bool) (total int, err error) {
	err = eachUnclaimed(ctx, dir, func(c *Claim) error {
		n, err := rewriter{dir: c.dir, decide: dropping(match), mayErase: true}.rewrite(c.name)
		total += n
		return err
	})
	return total, err
}
