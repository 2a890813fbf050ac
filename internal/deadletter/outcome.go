package deadletter

// A replayed tuple, or a tuple derived from it, may fail or be late in any task on any host. Only that task knows, so
// it writes an outcome for the replay command to read. An outcome is a Letter without a value, whose ID is the root of
// the replayed tuple. A replay without an outcome has succeeded.

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// outcomeRetention is the least time for which outcomes are kept.
const outcomeRetention = 24 * time.Hour

// OutcomeDir returns the folder in which the store in dir keeps the outcomes of replays that did not succeed.
func OutcomeDir(dir string) string { return filepath.Join(dir, "outcomes") }

// Outcome returns the record which says that the replayed tuple with the given root was late, or otherwise has failed
// again.
func Outcome(root uint64, late bool) Letter {
	return Letter{ID: fmt.Sprintf("%016x", root), Late: late}
}

// ForgetOutcomes deletes old outcomes from the store in dir.
func ForgetOutcomes(dir string) error {
	dir = OutcomeDir(dir)
	_, err := eachSegment(context.Background(), dir, func(name segmentName) (int, error) {
		if info, err := os.Stat(name.path(dir)); err == nil && time.Since(info.ModTime()) > outcomeRetention {
			return 0, os.Remove(name.path(dir))
		}
		return 0, nil
	})
	return err
}
