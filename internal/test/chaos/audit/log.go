package audit

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// The further ways in which a reader or a relay of a [Log] fails.
var (
	ErrLossMiscounted = errors.New("lost records counted wrongly")
	ErrOutOfOrder     = errors.New("out of order")
)

// Entry is a record at its place in Kafka. After a truncation two entries can have the same place, and after a
// producer's retry the same value, but never both.
type Entry struct {
	Topic     string
	Partition int32
	Offset    int64
	Value     string
}

// String is the name by which a reader knows the entry.
func (e Entry) String() string {
	return fmt.Sprintf("%s/%d/%d/%s", e.Topic, e.Partition, e.Offset, e.Value)
}

// Log is what a producer wrote during one fault, and what Kafka has kept of it.
type Log struct {
	// Sent has every record that was sent, with the offset that Kafka last confirmed for it.
	Sent []Entry
	// Earlier is what the topics held of those records some time before a cut. A write that timed out and was sent
	// again is there twice, and its first copy may be where the logs diverge.
	Earlier []Entry
	// Kept is what the topics held of those records in the end, in the order of each partition.
	Kept []Entry
}

type place struct {
	topic     string
	partition int32
}

func (e Entry) place() place { return place{e.Topic, e.Partition} }

// Gone returns the entries that Kafka is known to have had, and no longer has.
func (l Log) Gone() (gone []Entry) {
	seen := map[Entry]bool{}
	for _, e := range l.Kept {
		seen[e] = true
	}
	for _, e := range slices.Concat(l.Sent, l.Earlier) {
		if !seen[e] {
			gone, seen[e] = append(gone, e), true
		}
	}
	return gone
}

// CheckReader judges a reader by how often it took each entry, and by the loss that it reported. It must have taken
// each kept entry once. In a partition that was cut back it must also have taken, once, each offset from where the logs
// diverge up to some position, and the loss must be the sum of those distances. The log may have been cut once only.
func (l Log) CheckReader(taken map[Entry]int, reportedLoss int64) error {
	if len(l.Kept) == 0 {
		return errNothingSent
	}
	found, kept, sent := failures{}, map[Entry]bool{}, map[string]place{}
	for _, e := range l.Kept {
		kept[e] = true
		if taken[e] == 0 {
			found.add(ErrUndercounted, "%v", e)
		}
	}
	for _, e := range l.Sent {
		sent[e.Value] = e.place()
	}
	diverge := map[place]int64{}
	for _, e := range l.Gone() {
		if offset, known := diverge[e.place()]; !known || e.Offset < offset {
			diverge[e.place()] = e.Offset
		}
	}

	// An entry that is neither kept nor gone was stored by a leader that died before it could confirm it.
	position, takenAndLost := map[place]int64{}, int64(0)
	for e, times := range taken {
		if times > 1 {
			found.add(ErrOvercounted, "%v, %d times", e, times)
		}
		if kept[e] {
			continue
		}
		if from, cut := diverge[e.place()]; !cut || e.Offset < from || sent[e.Value] != e.place() {
			found.add(ErrForeign, "%v", e)
			continue
		}
		position[e.place()] = max(position[e.place()], e.Offset+1)
		takenAndLost++
	}
	var loss int64
	for p, next := range position {
		loss += next - diverge[p]
	}
	if takenAndLost < loss {
		found.add(ErrUndercounted, "%d of the %d offsets that it passed before the cut", loss-takenAndLost, loss)
	}
	if reportedLoss != loss {
		found.add(ErrLossMiscounted, "%d for %d, with the positions %v and the logs diverging at %v",
			reportedLoss, loss, position, diverge)
	}
	return found.err()
}

// CheckRelay judges the copies that a relay made of entries, which are in the order of each partition. There must be
// one copy of each, in order. But an entry for which atRisk is true may have any number: it was written to a topic that
// went through an unclean election, where the producer's idempotence is lost with the records.
func CheckRelay(entries, copies []Entry, atRisk func(Entry) bool) error {
	if len(entries) == 0 {
		return errNothingSent
	}
	found, times, last := failures{}, map[Entry]int{}, map[place]int64{}
	for _, e := range entries {
		times[e] = 0
	}
	for _, e := range copies {
		if _, known := times[e]; !known {
			found.add(ErrForeign, "%v", e)
			continue
		}
		times[e]++
		if times[e] == 1 && e.Offset < last[e.place()] {
			found.add(ErrOutOfOrder, "%v, after the offset %d", e, last[e.place()])
		}
		last[e.place()] = max(last[e.place()], e.Offset)
	}
	for _, e := range entries {
		switch {
		case times[e] == 1 || atRisk(e):
		case times[e] == 0:
			found.add(ErrMissing, "%v", e)
		default:
			found.add(ErrRepeated, "%v, %d times", e, times[e])
		}
	}
	return found.err()
}

// ParseEntry reverses [Entry.String], for a value without spaces.
func ParseEntry(name string) (e Entry, err error) {
	topic, rest, _ := strings.Cut(name, "/")
	e.Topic = topic
	if _, err := fmt.Sscanf(rest, "%d/%d/%s", &e.Partition, &e.Offset, &e.Value); err != nil {
		return e, fmt.Errorf("%q names no entry: %w", name, err)
	}
	return e, nil
}
