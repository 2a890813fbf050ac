package deadletter

// What became of a replayed letter is known only where its value, or one that follows from it, fails or is late. The task
// there leaves a note for the command that waits. A note is a Letter with no value, whose ID names the replayed letter's
// tree. A letter that leaves no note has succeeded.

import (
	"errors"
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
	names, err := segments(dir)
	if len(names) == 0 {
		return err
	}
	return locked(dir, func() (err error) {
		for _, name := range names {
			path := filepath.Join(dir, name.String())
			if info, statErr := os.Stat(path); statErr == nil && time.Since(info.ModTime()) > outcomeLife {
				err = errors.Join(err, os.Remove(path))
			}
		}
		return err
	})
}
