package kafka

import (
	"cmp"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/tidwall/gjson"
)

const (
	// unpackedReplyBytes is what a reply should take once librdkafka has unpacked it.
	unpackedReplyBytes = 8 << 20
	// messageOverhead is about what librdkafka allocates for each record, beside its bytes.
	messageOverhead = 300
	// The size starts at firstReplyBytes, is never below minReplyBytes, and by default is at most maxReplyBytes.
	firstReplyBytes, minReplyBytes, maxReplyBytes = 4 << 10, 1000, 512 << 10
)

// A replySize adapts librdkafka's fetch.max.bytes. librdkafka unpacks a whole reply at once, to thousands of times its
// size if the records compress well. So the size starts small, and follows the compression ratio in librdkafka's
// statistics.
type replySize struct {
	bytes, most        int
	received, unpacked int64 // the current client's totals when last observed
}

func newReplySize(cfg Config) replySize {
	most := max(cmp.Or(cfg.number("fetch.max.bytes"), cfg.number("message.max.bytes"), maxReplyBytes), minReplyBytes)
	return replySize{bytes: min(firstReplyBytes, most), most: most}
}

// properties returns the size as the settings of a new client. A broker exceeds the size if one batch is larger.
func (s *replySize) properties() rdkafka.ConfigMap {
	s.received, s.unpacked = 0, 0
	// librdkafka requires message.max.bytes <= fetch.max.bytes, though it enforces the former only for a producer.
	return rdkafka.ConfigMap{"fetch.max.bytes": s.bytes, "message.max.bytes": s.bytes, "statistics.interval.ms": 1000}
}

// observe adapts the size to the client's statistics, and reports whether it changed. A change requires a new client.
func (s *replySize) observe(statistics string) bool {
	totals := gjson.GetMany(statistics, "rx_bytes", "rxmsg_bytes", "rxmsgs")
	received, unpacked := totals[0].Int(), totals[1].Int()+messageOverhead*totals[2].Int()
	if unpacked-s.unpacked < unpackedReplyBytes/32 || received <= s.received { // too little data for an estimate
		return false
	}
	ratio := float64(unpacked-s.unpacked) / float64(received-s.received)
	s.received, s.unpacked = received, unpacked
	want := max(int(min(unpackedReplyBytes/ratio, float64(s.most))), minReplyBytes)
	if want < 3*s.bytes && 3*want > s.bytes {
		return false
	}
	s.bytes = want
	return true
}
