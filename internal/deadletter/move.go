package deadletter

// Segments travel between hosts whole, under their own names. One is deleted only once it is durable at the other end,
// so a crash may leave it in both places, and sending it again then changes nothing there.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/topo/topo/internal/base/durable"
)

// Evacuate empties the store in dir, which no worker may be using, and returns how many letters it moved. Each stored
// segment is passed to stored, and each queued one to queued; they must make it durable elsewhere, with Receive.
func Evacuate(ctx context.Context, dir string, stored, queued func(name string, content io.Reader) error) (int, error) {
	total := 0
	for from, send := range map[string]func(string, io.Reader) error{dir: stored, QueueDir(dir): queued} {
		names, err := segments(from)
		for i := 0; i < len(names) && err == nil; i++ {
			err = errors.Join(ctx.Err(), locked(from, func() error {
				n, err := sendAway(from, names[i], send)
				total += n
				return err
			}))
		}
		if err != nil {
			return total, err
		}
	}
	return total, nil
}

// sendAway moves one segment, damaged parts and all, and returns how many letters can be read in it.
func sendAway(dir string, name segmentName, send func(string, io.Reader) error) (letters int, err error) {
	path := filepath.Join(dir, name.String())
	scanner, err := openScanner(path, name.marker)
	if err != nil {
		return 0, unlessGone(err)
	}
	defer scanner.close()
	if err := send(name.String(), scanner.whole()); err != nil {
		return 0, err
	}
	for _, err := scanner.next(); !errors.Is(err, errEnd); _, err = scanner.next() {
		if err == nil {
			letters++
		}
	}
	return letters, durable.Remove(path)
}

// Receive puts a segment from HandOver or Evacuate in dir, a store or its queue, whole and durably or not at all. If it
// is there from an earlier try, that copy stays, since a worker may have begun on it.
func Receive(dir, name string, content io.Reader) error {
	parsed, ok := parseName(name)
	if !ok {
		return fmt.Errorf("%.80q is not the name of a segment", name)
	}
	segment := draft{dir: dir, name: parsed}
	defer segment.discard()
	if err := segment.open(); err != nil {
		return err
	}
	if _, err := io.Copy(segment.out, content); err != nil {
		return err
	}
	return segment.commitNew()
}
