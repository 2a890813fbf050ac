package kafka

import (
	"cmp"
	"fmt"
	"slices"
	"sync/atomic"
)

// A stretch is a run of one partition's offsets that only grows. A re-created topic has another id. A log that has
// become shorter under one id starts another generation.
type stretch struct {
	partition
	topicID    string
	generation int
}

// stretchFormat is a stored format. Neither a topic's name nor its id holds a space.
const stretchFormat = "%s partition %d id %s generation %d"

func (s stretch) String() string {
	return fmt.Sprintf(stretchFormat, s.topic, s.index, s.topicID, s.generation)
}

// stableName leaves out the generation, which only a checkpoint knows.
func (s stretch) stableName() string {
	return fmt.Sprintf("%s partition %d id %s", s.topic, s.index, s.topicID)
}

func parseStretch(name string) (s stretch, err error) {
	_, err = fmt.Sscanf(name, stretchFormat, &s.topic, &s.index, &s.topicID, &s.generation)
	return s, err
}

// unopened is the generation of a partition whose leader has never answered.
const unopened = -1

// A mark says how far a stretch has been read. A checkpoint has its epochs in the note on the position.
type mark struct {
	stretch
	place
	name string // by which the runtime knows the partition now, or ""
}

// unread reports whether the offset is no position, but only holds the partition's place.
func (m mark) unread() bool { return m.generation == unopened && m.offset == 0 }

// marks are what a resumed member knows of the partitions that it has no lease for.
//
// Those of a topic that is gone are kept. It may only seem so, as from a broker that is behind or with the wrong
// brokers configured, and would then be counted a second time.
type marks map[partition][]mark

func parseMarks(saved map[string]int64, notes map[string]string) (marks, error) {
	all := marks{}
	for name, next := range saved {
		s, err := parseStretch(name)
		if err != nil {
			return nil, fmt.Errorf("kafka: the checkpoint has the partition %q, which is another kind of spout's: "+
				"give this one another name", name)
		}
		all[s.partition] = append(all[s.partition], mark{s, place{next, parseEpochs(notes[name])}, name})
	}
	return all, nil
}

// put replaces the marks that may be of m's topic.
func (all marks) put(m mark) {
	others := slices.DeleteFunc(all[m.partition], func(o mark) bool { return sameTopic(o.topicID, m.topicID) })
	all[m.partition] = append(others, m)
}

// latest returns where p is to be read in the topic with this id.
func (all marks) latest(p partition, topicID string) mark {
	for _, matches := range []func(a, b string) bool{func(a, b string) bool { return a == b }, sameTopic} {
		found := slices.DeleteFunc(slices.Clone(all[p]), func(m mark) bool { return !matches(m.topicID, topicID) })
		if len(found) > 0 {
			return slices.MaxFunc(found, func(a, b mark) int { return cmp.Compare(a.generation, b.generation) })
		}
	}
	return mark{stretch: stretch{p, topicID, unopened}}
}

// A chapter is the records of a lease that have one name and one note in a checkpoint. It ends with a change of leader
// or of stretch. An ack stands for all the chapter's records before it too.
type chapter struct {
	name, replaces string
	stableName     string
	stretch        stretch
	epochs         epochs
	acked          atomic.Int64 // one past the last such record, or 0
}

// A book is a lease's chapters. It is under the lease's lock.
type book struct {
	generation int
	name       string // as in mark
	current    *span  // of the present chapter; nil before the first record, and after a truncation
	delivered  int64  // one past its last record
	earlier    int64  // the offset that was safe when it began
}

// deliver writes the receipts of the records that have brought the lease to m.
func (b *book) deliver(m mark, records []Record, receipts []Receipt) {
	if len(records) == 0 {
		return
	}
	if b.current == nil || b.current.chapter.stretch != m.stretch || b.current.chapter.epochs.last() != m.epochs.last() {
		c := &chapter{name: m.String(), replaces: b.name, stableName: m.stableName(), stretch: m.stretch, epochs: m.epochs}
		b.earlier, b.current, b.name = b.safe(records[0].Offset), &span{partition: c.name, chapter: c}, c.name
	}
	for i := range records {
		receipts[i] = Receipt{b.current, records[i].Offset}
	}
	b.delivered = records[len(records)-1].Offset + 1
}

func (b *book) rewind() { b.generation, b.current = b.generation+1, nil }

// safe returns the offset to commit, given the next one to read, which may lie behind offsets that hold no record.
func (b *book) safe(next int64) int64 {
	if b.current == nil {
		return next
	}
	acked := b.current.chapter.acked.Load()
	if acked == b.delivered {
		return next
	}
	return max(acked, b.earlier)
}
