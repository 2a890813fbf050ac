package deadletter

import (
	"context"
	"fmt"
)

// Purge deletes the stored letters in dir that match, and returns how many records that was. It is safe beside writers.
func Purge(ctx context.Context, dir string, match func(Letter) bool) (int, error) {
	n, err := sieve{dir: dir, judge: dropping(match), purges: true}.siftAll(ctx)
	if err != nil {
		return n, fmt.Errorf("removing dead letters from %s: %w", dir, err)
	}
	return n, nil
}

// Enqueue moves the letters in dir that match to its queue, each once, and returns how many. Letters that are stored
// after it has begun, such as those that fail again, stay. So does one that is being replayed and has failed again.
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
	_, err = sieve{dir: dir, moveTo: QueueDir(dir), judge: func(l *Letter) fate {
		switch id := l.identity(); {
		case known.Void(l.Written), copied[l.key()], moved.Has(id):
			return drop
		case waiting.Has(id), !match(*l):
			return keep
		}
		moved.Add(l.identity())
		return move
	}}.siftAll(ctx)
	if err != nil {
		stayed := IDSet{} // the segment at which it failed was judged, and not moved
		for l, err := range Valid(dir, dir) {
			if err == nil && moved.Has(l.identity()) {
				stayed.Add(l.identity())
			}
		}
		return len(moved) - len(stayed), fmt.Errorf("queueing the dead letters of %s: %w", dir, err)
	}
	return len(moved), nil
}
