package kafka

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A Range is the offsets from From up to, and not including, To.
type Range struct{ From, To int64 }

// keptRanges is how many ranges of lost offsets a commit has room for.
const keptRanges = 16

// A coverage records which offsets below a group's position the group has never read. It is stored in each commit, so
// that we can tell whether a record was read even after Kafka has removed it. Values are immutable.
type coverage struct {
	begun   bool    // whether first is known
	first   int64   // the offset at which the group began
	since   int64   // the Unix time at or after which it began; 0 if unknown
	removed []Range // offsets that Kafka removed before they were read; sorted and disjoint
}

// coverageFromNow is the coverage of a group that begins now.
func coverageFromNow(first int64) coverage {
	return coverage{begun: true, first: first, since: time.Now().Unix()}
}

// with adds ranges of removed offsets. Beyond keptRanges, the oldest ranges are merged.
func (c coverage) with(removed ...Range) coverage {
	all := slices.SortedFunc(slices.Values(slices.Concat(c.removed, removed)), func(a, b Range) int {
		return cmp.Compare(a.From, b.From)
	})
	c.removed = nil
	for _, r := range all {
		if last := len(c.removed) - 1; last >= 0 && r.From <= c.removed[last].To {
			c.removed[last].To = max(c.removed[last].To, r.To)
		} else if r.From < r.To {
			c.removed = append(c.removed, r)
		}
	}
	if extra := len(c.removed) - keptRanges; extra > 0 {
		c.removed[extra].From = c.removed[0].From
		c.removed = c.removed[extra:]
	}
	return c
}

// after returns the coverage after [SetOffsets] has made a move. A group without an offset begins at the move's target.
func (c coverage) after(m Move) coverage {
	if m.Committed == noOffset {
		return coverageFromNow(m.To)
	}
	c.first = min(c.first, m.To)
	return c.with(Range{m.Committed, m.Earliest})
}

// fields returns the coverage as fields of a commit's metadata.
func (c coverage) fields() string {
	var text strings.Builder
	if c.begun {
		fmt.Fprintf(&text, " first=%d", c.first)
	}
	if c.since > 0 {
		fmt.Fprintf(&text, " since=%d", c.since)
	}
	separator := " removed="
	for _, r := range c.removed {
		fmt.Fprintf(&text, "%s%d-%d", separator, r.From, r.To)
		separator = ","
	}
	return text.String()
}

// parseRanges skips malformed items.
func parseRanges(text string) (ranges []Range) {
	for item := range strings.SplitSeq(text, ",") {
		var r Range
		if _, err := fmt.Sscanf(item, "%d-%d", &r.From, &r.To); err == nil {
			ranges = append(ranges, r)
		}
	}
	return ranges
}
