package kafka

import (
	"fmt"
	"slices"
	"strings"
)

const (
	// noEpoch is the leader epoch of records from before Kafka 0.11, and of offsets that were skipped unseen.
	noEpoch = -1
	// keptEpochs is how many changes of leader a truncation can reach back over, and still be placed exactly.
	keptEpochs = 4
)

// epochs say under which leaders the records before a position were written, oldest first. An offset alone does not
// identify a record: after an unclean election, the new leader gives the offsets that it lacks to other records.
//
// A value is never changed, so it can be shared.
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

// with notes that the offsets from this one on are of this epoch. Offsets that were skipped just before count as the
// new epoch's. To give them to the old one would claim that it ended later than it did, which is how a truncation looks.
func (e epochs) with(epoch int32, from int64) epochs {
	if epoch == e.last() {
		return e
	}
	if n := len(e); n > 0 && e.last() == noEpoch {
		return e[:n-1].with(epoch, e[n-1].from)
	}
	if epoch != noEpoch && epoch < e.last() { // of another log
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

// divergence returns the offset up to which a log has the records of e. The arguments are its leader's answer: the
// newest epoch that it has up to the one asked for, and where that epoch ends. Records of a later epoch are not in it.
func (e epochs) divergence(epoch int32, end int64) int64 {
	for _, s := range e {
		if s.epoch > epoch {
			return min(end, s.from)
		}
	}
	return end
}

// String gives a stored format, such as 3@100,5@250.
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

// A place is a position in a partition: the next offset to read, and what is known of the records before it.
type place struct {
	offset int64
	epochs epochs
}

// anchor returns the last position whose epoch is known, and that epoch. No record was delivered between it and p, so
// fetching starts there. If no epoch is known it is p itself.
func (p place) anchor() (offset int64, epoch int32) {
	if n := len(p.epochs); n > 1 && p.epochs.last() == noEpoch {
		return p.epochs[n-1].from, p.epochs[n-2].epoch
	}
	return p.offset, p.epochs.last()
}
