package kafka

import (
	"fmt"
	"slices"
	"strings"
)

const (
	// noEpoch is the leader epoch of records from before Kafka 0.11, and of offsets that were skipped without a record.
	noEpoch = -1
	// keptEpochs is how many leader epochs are remembered. A truncation that reaches further back is not located
	// exactly.
	keptEpochs = 4
)

// epochs lists the leader epochs of the records before a position, oldest first. An offset alone does not identify a
// record: after an unclean election, the new leader reuses the offsets that it lacks for other records.
//
// Values are immutable, so they can be shared.
type epochs []epochStart

type epochStart struct {
	epoch int32
	from  int64
}

func (e epochs) last() int32 {
	if len(e) == 0 {
		return noEpoch
	}
	return e[len(e)-1].epoch
}

// with records that the offsets starting at from belong to epoch. Offsets that were skipped just before are attributed
// to the new epoch. Attributing them to the old one would make it end later than it did on the broker, which looks like
// a truncation.
func (e epochs) with(epoch int32, from int64) epochs {
	if epoch == e.last() {
		return e
	}
	if n := len(e); n > 0 && e.last() == noEpoch {
		return e[:n-1].with(epoch, e[n-1].from)
	}
	if epoch != noEpoch && epoch < e.last() { // the earlier epochs belong to another log
		e = nil
	}
	return append(slices.Clip(e[max(0, len(e)-keptEpochs+1):]), epochStart{epoch, from})
}

// before returns the epochs of the records below offset.
func (e epochs) before(offset int64) epochs {
	for len(e) > 0 && e[len(e)-1].from >= offset {
		e = e[:len(e)-1]
	}
	return e
}

// divergence returns the offset up to which the leader's log has the records of e. The arguments are the leader's reply
// to OffsetForLeaderEpoch: its newest epoch that is not after the requested one, and where that epoch ends. The log has
// none of our records from later epochs.
func (e epochs) divergence(epoch int32, end int64) int64 {
	for _, s := range e {
		if s.epoch > epoch {
			return min(end, s.from)
		}
	}
	return end
}

// String returns a stored format, such as 3@100,5@250.
func (e epochs) String() string {
	parts := make([]string, len(e))
	for i, s := range e {
		parts[i] = fmt.Sprintf("%d@%d", s.epoch, s.from)
	}
	return strings.Join(parts, ",")
}

// parseEpochs returns nil for text that String did not write.
func parseEpochs(text string) (e epochs) {
	for part := range strings.SplitSeq(text, ",") {
		var s epochStart
		if _, err := fmt.Sscanf(part, "%d@%d", &s.epoch, &s.from); err != nil {
			return nil
		}
		e = append(e, s)
	}
	return e
}

// A position is the next offset to read in a partition, with the leader epochs of the records before it.
type position struct {
	offset int64
	epochs epochs
}

// anchor returns the last offset up to p whose preceding epoch is known, and that epoch. No record lies between the
// anchor and p, so fetching can start at the anchor. If no epoch is known, the anchor is p itself.
func (p position) anchor() (offset int64, epoch int32) {
	if n := len(p.epochs); n > 1 && p.epochs.last() == noEpoch {
		return p.epochs[n-1].from, p.epochs[n-2].epoch
	}
	return p.offset, p.epochs.last()
}
