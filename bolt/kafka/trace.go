package kafka

import (
	"regexp"
	"strconv"
	"strings"
	"sync"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// traceContexts make librdkafka log two lines for each batch that it sends, and a hundred for each connection.
const traceContexts = "msg,feature"

// A trace reads two facts from librdkafka's debug log that its API does not expose: why it retries a batch, and whether
// it writes to a broker in an old format, in which it drops the headers.
type trace struct {
	rounds  sync.Map // by topic, the *round that is under way
	formats sync.Map // by a broker's id, as a string: whether it takes the record format of Kafka 0.11
}

var (
	failedBatch  = regexp.MustCompile(`: (\S+) \[\d+\]: MessageSet with .* encountered error: (.*) \(actions `)
	brokerFormat = regexp.MustCompile(`/(\d+): (En|Dis)abling feature MsgVer2$`)
)

func (t *trace) read(line rdkafka.LogEvent) {
	switch {
	case strings.Contains(line.Message, "encountered error"):
		if m := failedBatch.FindStringSubmatch(line.Message); m != nil {
			if r, ok := t.rounds.Load(m[1]); ok {
				r.(*round).noteFailure(m[2])
			}
		}
	case strings.HasSuffix(line.Message, "MsgVer2"):
		if m := brokerFormat.FindStringSubmatch(line.Message); m != nil {
			t.formats.Store(m[1], m[2] == "En")
		}
	}
}

// hasOldBroker reports whether one of the brokers was older than Kafka 0.11 when the client last connected to it, and
// whether the client has connected to any.
func (t *trace) hasOldBroker(brokers []rdkafka.BrokerMetadata) (old, known bool) {
	for _, b := range brokers {
		if modern, met := t.formats.Load(strconv.Itoa(int(b.ID))); met {
			old, known = old || !modern.(bool), true
		}
	}
	return old, known
}
