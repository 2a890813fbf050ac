package kafka

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cespare/xxhash/v2"
	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// topicIDPrefix begins the metadata of each commit. The topic's id follows, then a space and the time of the commit,
// and then the other fields that are set, each as a space and NAME=VALUE. This is a stored format.
//
// The time makes each commit differ from the last, by which [SetOffsets] can tell that an idle member is alive.
const topicIDPrefix = "topo:topic="

// A commit is a group's offset in one partition, with what the spout keeps in its metadata.
type commit struct {
	position
	// topicID is "" if another program made the commit.
	//
	// Kafka keys offsets by topic name, and accepts a commit from a consumer that has not yet noticed that the topic
	// was re-created. The id exposes such an offset even when it falls within the new log. A lease takes its id from a
	// snapshot that precedes the choice of its position, so a race can only make a good offset look stale, which
	// repeats records but skips none.
	topicID   string
	selection string // see [Config.selection]
	lost      int64  // see [GroupOffset]
	stateID   string // identifies the state that includes the earlier records, if any: see [topology.Task.CheckpointStore]
	coverage  coverage
	metadata  string // the raw text, if the commit was read from Kafka
}

// selection returns a short hash of the topics or the pattern.
func (c Config) selection() string {
	topics := slices.Compact(slices.Sorted(slices.Values(c.Topics)))
	return fmt.Sprintf("%08x", uint32(xxhash.Sum64String(strings.Join(append(topics, c.Pattern), "\x00"))))
}

// mayBeOf reports whether the commit may belong to the topic with this id.
func (c commit) mayBeOf(topicID string) bool { return c.topicID == "" || sameTopic(c.topicID, topicID) }

// in returns the commit for partition p, in librdkafka's form.
func (c commit) in(p partition) rdkafka.TopicPartition {
	tp := p.at(c.offset)
	metadata := topicIDPrefix + c.topicID + " " + time.Now().UTC().Format(time.RFC3339)
	if c.selection != "" {
		metadata += " selection=" + c.selection
	}
	if len(c.epochs) > 0 {
		metadata += " epochs=" + c.epochs.String()
	}
	if c.lost > 0 {
		metadata += " lost=" + strconv.FormatInt(c.lost, 10)
	}
	if c.stateID != "" {
		metadata += " state=" + c.stateID
	}
	metadata += c.coverage.fields()
	if epoch := c.epochs.last(); epoch != noEpoch { // for other clients
		tp.LeaderEpoch = &epoch
	}
	tp.Metadata = &metadata
	return tp
}

func commitOf(tp rdkafka.TopicPartition) commit {
	c := commit{position: position{offset: int64(tp.Offset)}}
	if epoch := epochOf(tp); epoch != noEpoch && c.offset > 0 {
		c.epochs = epochs{{epoch, c.offset - 1}}
	}
	c.metadata = *cmp.Or(tp.Metadata, new(""))
	rest, ours := strings.CutPrefix(c.metadata, topicIDPrefix)
	if !ours {
		// The records before another program's offset were that program's to read.
		c.coverage = coverage{begun: true, first: c.offset}
		return c
	}
	c.topicID, rest, _ = strings.Cut(rest, " ")
	for field := range strings.FieldsSeq(rest) {
		switch name, value, _ := strings.Cut(field, "="); name {
		case "selection":
			c.selection = value
		case "epochs":
			c.epochs = parseEpochs(value).before(c.offset)
		case "state":
			c.stateID = value
		case "first":
			first, err := strconv.ParseInt(value, 10, 64)
			c.coverage.first, c.coverage.begun = first, err == nil
		case "since":
			c.coverage.since, _ = strconv.ParseInt(value, 10, 64) // or 0
		case "removed":
			c.coverage = c.coverage.with(parseRanges(value)...)
		case "lost":
			c.lost, _ = strconv.ParseInt(value, 10, 64) // or 0
		}
	}
	return c
}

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
