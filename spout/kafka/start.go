package kafka

import "cmp"

// A history is all that is known of how far a partition has been read, whether it comes from the group's offset, from a
// checkpoint, or from a lease that is being fetched. Its zero value stands for a partition that was never read.
type history struct {
	known bool
	stale bool // all that is known is of an earlier topic of the same name
	place
	// identified says that the topic's id proves the place to be in this very topic, and not in an earlier one of its name.
	identified bool
	// fault is what a fetch from that place has met, if anything.
	fault fault
}

// A beginning is where a partition is read from.
type beginning struct {
	place
	lost    int64  // offsets that Kafka had and no longer has
	warning string // why it is not where the history ends
	// provisional is set if it would come out later if it were chosen again, as Latest does.
	provisional bool
}

// startOf chooses where to read a partition. It is the one rule for a group, for StopAtEnd, for checkpoints and for
// [SetOffsets], at the start and after a failed fetch. The extent must have been asked for after that failure.
//
// An end that lies before the position proves nothing by itself: before Kafka 2.2 a newly elected leader reports one
// until its followers have caught up. So a position moves back only once the leader has refused a fetch from it.
func startOf(h history, otherwise Start, log extent) beginning {
	if h.stale {
		otherwise = Earliest
	}
	if !h.known {
		return beginning{place: place{offset: otherwise.within(log)}, provisional: otherwise.from != fromEarliest}
	}
	b := beginning{place: h.place}
	cut := h.fault.truncation
	pastEnd := (h.fault.outOfRange || cut != nil) && h.offset > log.high
	switch {
	case pastEnd && !h.identified && (cut == nil || !cut.elected):
		return beginning{
			place:   place{offset: log.first},
			warning: "the position is past the end of the log, and may be of an earlier topic; reading from the beginning",
		}
	case cut != nil || pastEnd:
		cut = cmp.Or(cut, &truncation{at: log.high})
		b.offset, b.lost = min(h.offset, cut.at), max(h.offset, cut.high)-cut.at
		b.epochs = h.epochs.before(b.offset)
		b.warning = "the log was truncated, as by an unclean election; going on from where it diverges"
	}
	if anchor, _ := b.anchor(); anchor < log.first {
		b.epochs = nil
	}
	if b.offset < log.first {
		b.offset, b.lost = log.first, b.lost+log.first-b.offset
		b.warning = cmp.Or(b.warning, "Kafka removed records before they were read; going on from the earliest that it has")
	}
	return b
}

// within returns the offset that s stands for.
func (s Start) within(log extent) int64 {
	switch {
	case s.from == fromEarliest:
		return log.first
	case s.from == fromTime && log.atTime >= 0:
		return log.atTime
	}
	return log.end
}
