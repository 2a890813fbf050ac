package deadletter

// Segments move between hosts whole, and keep their names. The sender deletes a segment only once it is durable at the
// receiver. A crash may therefore leave it on both hosts, and sending it again then changes nothing at the receiver.

import (
	"context"
	"fmt"
	"io"

	"github.com/topo/topo/internal/base/durable"
)

// A Sender makes a segment durable on another host, which calls Receive with the same name and content.
type Sender = func(name string, content io.Reader) error

// HandOver moves each unclaimed segment in the queue of the store in dir to another host. It holds the segment's claim
// meanwhile and not the folder's lock, so workers can go on replaying the other segments.
func HandOver(ctx context.Context, dir string, send Sender) error {
	return eachUnclaimed(ctx, dir, func(c *Claim) error {
		_, err := moveSegment(c.dir, c.name, send)
		return err
	})
}

// Evacuate moves all stored and queued segments of the store in dir to another host, and returns how many letters that
// was. No worker may be using the store, so it ignores claims.
func Evacuate(ctx context.Context, dir string, stored, queued Sender) (total int, _ error) {
	for from, send := range map[string]Sender{dir: stored, QueueDir(dir): queued} {
		n, err := eachSegment(ctx, from, func(name segmentName) (int, error) { return moveSegment(from, name, send) })
		total += n
		if err != nil {
			return total, err
		}
	}
	return total, nil
}

// moveSegment sends a segment, including any damaged parts, and then deletes it. It returns the number of readable
// letters in the segment. The caller holds the folder's lock or the segment's claim.
func moveSegment(dir string, name segmentName, send Sender) (letters int, _ error) {
	s, err := openScanner(dir, name)
	if err != nil {
		return 0, unlessGone(err)
	}
	defer s.close()
	if err := send(name.String(), io.NewSectionReader(s.content, 0, s.size)); err != nil {
		return 0, err
	}
	for _, err := range s.all {
		if err == nil {
			letters++
		}
	}
	return letters, durable.Remove(s.path)
}

// Receive stores a segment from HandOver or Evacuate in dir, which is a store or its queue. The segment appears whole
// and durably, or not at all. A copy from an earlier try is kept, since a worker may have begun to replay it.
func Receive(dir, name string, content io.Reader) error {
	parsed, ok := parseName(name)
	if !ok {
		return fmt.Errorf("%.80q is not the name of a segment", name)
	}
	segment := pendingSegment{dir: dir, name: parsed}
	defer segment.discard()
	if err := segment.open(); err != nil {
		return err
	}
	if _, err := io.Copy(segment.out, content); err != nil {
		return err
	}
	return segment.commitNew()
}
