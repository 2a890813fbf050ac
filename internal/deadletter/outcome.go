package deadletter

// What became of a replayed letter is known only where its value, or one that follows from it, fails or is late. The task
// there leaves a note for the command that waits. A note is a Letter with no value, whose ID names the replayed letter's
// tree. A letter that leaves no note has succeeded.

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"
)

// outcomeLife is how long the notes are kept, at least.
const outcomeLife = 24 * time.Hour

// OutcomeDir is where the store in dir has the notes on replayed letters that did not succeed.
func OutcomeDir(dir string) string { return filepath.Join(dir, "outcomes") }

// Outcome returns the note that the replayed letter with the given root was late, or else has failed again.
func Outcome(root uint64, late bool) Letter {
	return Letter{ID: fmt.Sprintf("%016x", root), Late: late}
}

// ForgetOutcomes deletes old notes from the store in dir.
func ForgetOutcomes(dir string) error {
	dir = OutcomeDir(dir)
	_, err := eachSegment(context.Background(), dir, func(name segmentName) (int, error) {
		if info, err := os.Stat(name.path(dir)); err == nil && time.Since(info.ModTime()) > outcomeLife {
			return 0, os.Remove(name.path(dir))
		}
		return 0, nil
	})
	return err
}
