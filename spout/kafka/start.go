package kafka

import "cmp"

// A history says how far a partition has been read, according to the group's offset, a checkpoint, or a running lease.
// Its zero value stands for a partition that was never read.
type history struct {
	known bool
	stale bool // the only known position belongs to an earlier topic of the same name
	position
	// identified is set if the topic's id proves that the position belongs to this incarnation of the topic.
	identified bool
	// fault says why a fetch from the position failed, if it did.
	fault fault
}

// A startPosition is where reading a partition starts or continues.
type startPosition struct {
	position
	lost    int64  // offsets that Kafka had and no longer has
	warning string // why the position differs from the history's, if it does
	// provisional is set if choosing again could give a later position, as with Latest.
	provisional bool
}

// startOf chooses where to read a partition. It is the only rule, for a group, StopAtEnd, checkpoints and [SetOffsets],
// both at the start and after a failed fetch. After a failure, log must have been requested later than that failure.
//
// An end below the position proves nothing by itself: before Kafka 2.2 a newly elected leader reports such an end until
// its followers have caught up. So a position moves back only after the leader has refused a fetch from it.
func startOf(h history, otherwise Start, log logRange) startPosition {
	if h.stale {
		otherwise = Earliest
	}
	if !h.known {
		return startPosition{position: position{offset: otherwise.within(log)}, provisional: otherwise.from != fromEarliest}
	}
	b := startPosition{position: h.position}
	cut := h.fault.truncation
	pastEnd := (h.fault.outOfRange || cut != nil) && h.offset > log.high
	switch {
	case pastEnd && !h.identified && (cut == nil || !cut.elected):
		return startPosition{
			position: position{offset: log.first},
			warning:  "the position is past the end of the log, and may be of an earlier topic; reading from the beginning",
		}
	case cut != nil || pastEnd:
		cut = cmp.Or(cut, &truncation{at: log.high})
		b.offset, b.lost = min(h.offset, cut.at), max(h.offset, cut.high)-cut.at
		b.epochs = h.epochs.before(b.offset)
		b.warning = "the log was truncated, as by an unclean election; continuing from where it diverges"
	}
	if anchor, _ := b.anchor(); anchor < log.first {
		b.epochs = nil
	}
	if b.offset < log.first {
		b.offset, b.lost = log.first, b.lost+log.first-b.offset
		b.warning = cmp.Or(b.warning, "Kafka removed records before they were read; continuing from the earliest that it has")
	}
	return b
}

// within returns the offset that s stands for.
func (s Start) within(log logRange) int64 {
	switch {
	case s.from == fromEarliest:
		return log.first
	case s.from == fromTime && log.atTime >= 0:
		return log.atTime
	}
	return log.end
}
