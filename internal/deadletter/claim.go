package deadletter

import (
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"

	"github.com/gofrs/flock"
)

// A Claim is one segment of a queue, which no other worker reads while this one has it. It stays on disk until it is
// released, so a crash has its letters replayed again.
type Claim struct {
	dir     string
	name    segmentName
	lock    *flock.Flock
	scanner *scanner
}

// ClaimNext claims the oldest free segment in the queue of the store in dir, leaving out those for which skip is
// true. It returns nil if there is none.
func ClaimNext(dir string, skip func(name string) bool) (*Claim, error) {
	queue := QueueDir(dir)
	names, err := segments(queue)
	if err != nil || len(names) == 0 {
		return nil, err
	}
	var claim *Claim
	err = locked(queue, func() (err error) { // so that no segment is replaced between its lock and its opening
		for _, name := range names {
			if !skip(name.String()) {
				if claim, err = tryClaim(queue, name); claim != nil || err != nil {
					break
				}
			}
		}
		return err
	})
	return claim, err
}

func tryClaim(queue string, name segmentName) (*Claim, error) {
	path := filepath.Join(queue, name.String())
	lock := flock.New(path, flock.SetFlag(os.O_RDONLY))
	if free, err := lock.TryLock(); !free {
		return nil, unlessGone(err)
	}
	scanner, err := openScanner(path, name.marker)
	if err != nil {
		return nil, errors.Join(unlessGone(err), lock.Unlock())
	}
	return &Claim{dir: queue, name: name, lock: lock, scanner: scanner}, nil
}

// Name is the segment's file name.
func (c *Claim) Name() string { return c.name.String() }

// Next returns the next letter, or io.EOF. Reading can go on after any other error.
func (c *Claim) Next() (Letter, error) {
	l, err := c.scanner.next()
	if errors.Is(err, errEnd) {
		err = io.EOF
	}
	return l, err
}

// Release removes the letters that are done from the queue, and gives up the claim.
func (c *Claim) Release(done func(Letter) bool) error {
	c.scanner.close()
	err := locked(c.dir, func() error {
		_, err := sift(c.dir, c.name, math.MaxInt64, done, "")
		return err
	})
	return errors.Join(err, c.lock.Unlock())
}
