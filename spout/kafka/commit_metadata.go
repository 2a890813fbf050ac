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
