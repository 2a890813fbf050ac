package kafka

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"sync/atomic"
)

// A stretch is a run of one partition's offsets that only grows. A re-created topic has another id. A log that has
// become shorter under one id starts another generation.
type stretch struct {
	partition
	topicID    string
	generation int
}

// labelPattern is a stored format: a checkpoint's name for a partition. A release that does not know the part in the
// middle refuses the name, where it would ignore one at the end and then keep two positions for the partition.
var labelPattern = regexp.MustCompile(`^(\S+) partition (\d{1,9}) id (\S+)(?: (unread)| epochs (\S+))? generation (\d{1,9})$`)

// A mark says how far a stretch has been read. A checkpoint keeps only a name and an offset, so the rest is in the name.
type mark struct {
	stretch
	place
	unread bool   // its leader has not answered yet, so the offset means nothing
	name   string // by which the runtime knows the partition now, or ""
}

// label returns the name that says all of m.
func (m mark) label() string {
	var state string
	switch {
	case m.unread:
		state = " unread"
	case len(m.epochs) > 0:
		state = " epochs " + m.epochs.String()
	}
	return fmt.Sprintf("%s partition %d id %s%s generation %d", m.topic, m.index, m.topicID, state, m.generation)
}

// marks are what a resumed member knows of the partitions that it has no lease for.
//
// Those of a topic that is gone are kept. It may only seem so, as from a broker that is behind or with the wrong
// brokers configured, and would then be counted a second time.
type marks map[partition][]mark

func parseMarks(saved map[string]int64) (marks, error) {
	all := marks{}
	for name, next := range saved {
		parts := labelPattern.FindStringSubmatch(name)
		if parts == nil {
			return nil, fmt.Errorf("kafka: the checkpoint has the partition %q, which is another kind of spout's: "+
				"give this one another name", name)
		}
		index, _ := strconv.Atoi(parts[2]) // both are a few digits
		generation, _ := strconv.Atoi(parts[6])
		m := mark{
			stretch: stretch{partition{parts[1], int32(index)}, parts[3], generation},
			place:   place{next, parseEpochs(parts[5])}, unread: parts[4] != "", name: name,
		}
		all[m.partition] = append(all[m.partition], m)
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
			return slices.MaxFunc(found, func(a, b mark) int {
				return cmp.Or(cmp.Compare(a.generation, b.generation), cmp.Compare(a.offset, b.offset))
			})
		}
	}
	return mark{stretch: stretch{partition: p, topicID: topicID}, unread: true}
}

// A chapter is the records of a lease that the checkpoint knows under one name. It ends with a change of leader or of
// generation. An ack stands for all the chapter's records before it too.
type chapter struct {
	name, replaces string
	stretch        stretch
	epoch          int32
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
	if b.current == nil || b.current.chapter.stretch != m.stretch || b.current.chapter.epoch != m.epochs.last() {
		c := &chapter{name: m.label(), replaces: b.name, stretch: m.stretch, epoch: m.epochs.last()}
		b.earlier, b.current, b.name = b.safe(records[0].Offset), &span{chapter: c}, c.name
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
