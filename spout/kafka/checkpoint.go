package kafka

import (
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"
)

// A logID identifies one version of a partition's log, within which offsets only grow. A re-created topic has a new
// topicID, and a truncation starts a new generation.
type logID struct {
	partition
	topicID    string
	generation int
}

// logIDFormat is a stored format. Neither a topic's name nor its id holds a space.
const logIDFormat = "%s partition %d id %s generation %d"

func (s logID) String() string {
	return fmt.Sprintf(logIDFormat, s.topic, s.index, s.topicID, s.generation)
}

// stableName leaves out the generation, which only a checkpoint knows.
func (s logID) stableName() string {
	return fmt.Sprintf("%s partition %d id %s", s.topic, s.index, s.topicID)
}

func parseLogID(name string) (s logID, err error) {
	_, err = fmt.Sscanf(name, logIDFormat, &s.topic, &s.index, &s.topicID, &s.generation)
	return s, err
}

// unopened is the generation of a partition whose leader has never answered.
const unopened = -1

// A savedPosition says how far a log has been read. A checkpoint stores the epochs in the position's note.
type savedPosition struct {
	logID
	position
	name string // the name by which the runtime now knows the partition, or ""
}

// unread reports whether m is only a placeholder for a partition that has never been opened.
func (m savedPosition) unread() bool { return m.generation == unopened && m.offset == 0 }

// savedPositions holds a resumed member's positions in the partitions for which it has no lease.
//
// The positions in a deleted topic are kept. A topic may only appear to be deleted, because a broker's metadata lags or
// the wrong brokers are configured, and without its positions it would be counted a second time.
type savedPositions map[partition][]savedPosition

func parseSavedPositions(saved map[string]int64, notes map[string]string) (savedPositions, error) {
	all := savedPositions{}
	for name, next := range saved {
		s, err := parseLogID(name)
		if err != nil {
			return nil, fmt.Errorf("kafka: the checkpoint has the partition %q, which is another kind of spout's: "+
				"give this one another name", name)
		}
		all[s.partition] = append(all[s.partition], savedPosition{s, position{next, parseEpochs(notes[name])}, name})
	}
	return all, nil
}

// put stores m in place of the positions that may belong to the same incarnation of its topic.
func (all savedPositions) put(m savedPosition) {
	others := slices.DeleteFunc(all[m.partition], func(o savedPosition) bool { return sameTopic(o.topicID, m.topicID) })
	all[m.partition] = append(others, m)
}

// latest returns where p is to be read in the topic with this id.
func (all savedPositions) latest(p partition, topicID string) savedPosition {
	for _, matches := range []func(a, b string) bool{func(a, b string) bool { return a == b }, sameTopic} {
		found := slices.DeleteFunc(slices.Clone(all[p]), func(m savedPosition) bool { return !matches(m.topicID, topicID) })
		if len(found) > 0 {
			return slices.MaxFunc(found, func(a, b savedPosition) int { return cmp.Compare(a.generation, b.generation) })
		}
	}
	return savedPosition{logID: logID{p, topicID, unopened}}
}

// An epochRun is the consecutive records of a lease that share one name and one note in a checkpoint. It ends when the
// leader epoch or the logID changes. An ack covers all the earlier records of the run too.
type epochRun struct {
	name, replaces string
	stableName     string
	logID          logID
	epochs         epochs
	acked          atomic.Int64 // one past the last acked record, or 0
}

// A runTracker tracks the records in flight of a resumed member's lease, by epochRun. The lease's lock guards it.
type runTracker struct {
	generation int
	name       string // as in savedPosition
	current    *span  // the current run's span; nil before the first record, and after a truncation
	delivered  int64  // one past the current run's last record
	earlier    int64  // the offset that was safe when the current run began
}

// deliver writes the receipts of the records that have advanced the lease to m.
func (b *runTracker) deliver(m savedPosition, records []Record, receipts []Receipt) {
	if len(records) == 0 {
		return
	}
	if b.current == nil || b.current.epochRun.logID != m.logID || b.current.epochRun.epochs.last() != m.epochs.last() {
		c := &epochRun{name: m.String(), replaces: b.name, stableName: m.stableName(), logID: m.logID, epochs: m.epochs}
		b.earlier, b.current, b.name = b.safe(records[0].Offset), &span{partition: c.name, epochRun: c}, c.name
	}
	for i := range records {
		receipts[i] = Receipt{b.current, records[i].Offset}
	}
	b.delivered = records[len(records)-1].Offset + 1
}

func (b *runTracker) rewind() { b.generation, b.current = b.generation+1, nil }

// safe returns the offset to commit. next is the next offset to read, which may lie past offsets that hold no record.
func (b *runTracker) safe(next int64) int64 {
	if b.current == nil {
		return next
	}
	acked := b.current.epochRun.acked.Load()
	if acked == b.delivered {
		return next
	}
	return max(acked, b.earlier)
}
