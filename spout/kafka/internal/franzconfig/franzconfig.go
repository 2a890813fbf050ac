// Package franzconfig translates librdkafka's properties into the settings of a franz-go client that only fetches.
//
// It knows a closed list of properties, each of which has the same meaning in both libraries. Anything else is refused,
// and the caller then fetches with librdkafka, so no setting is ever approximated.
package franzconfig

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"
)

// Settings are the properties in franz-go's terms.
type Settings struct {
	Options []kgo.Opt

	Rack          string
	ReadCommitted bool
	CheckCRCs     bool
	MaxWait       time.Duration
	MinBytes      int32
	// MaxBytes and MaxPartitionBytes bound a reply, and one partition's part of it. They are 0 if they are not set.
	MaxBytes, MaxPartitionBytes int32
	// MaxReceiveBytes bounds a reply that is larger by force of one batch, and a record once it is decompressed.
	MaxReceiveBytes int32
	// Fetching pauses while this many bytes or records wait to be read.
	QueueBytes, QueueRecords int
	RefreshEvery             time.Duration
}

// unused are the properties that have no bearing on this client.
var unused = []string{
	// These configure the group, which librdkafka manages.
	"group.protocol", "group.protocol.type", "group.remote.assignor", "partition.assignment.strategy", "session.timeout.ms",
	"heartbeat.interval.ms", "max.poll.interval.ms", "coordinator.query.interval.ms", "auto.commit.interval.ms",
	// Fetching resumes the moment that the queue has room, which is within any back-off.
	"fetch.queue.backoff.ms",
}

// properties holds the properties that have not been translated yet.
type properties struct {
	left map[string]string
	err  error // of the first value that could not be read
}

// take removes a property and returns its value, or fallback. If several of its names are set, the first wins.
func (p *properties) take(fallback string, names ...string) string {
	for _, name := range slices.Backward(names) {
		if value, set := p.left[name]; set {
			fallback = value
		}
		delete(p.left, name)
	}
	return fallback
}

func (p *properties) number(fallback int32, names ...string) int32 {
	n, err := strconv.ParseInt(p.take(strconv.Itoa(int(fallback)), names...), 0, 32)
	p.check(err, names[0])
	return int32(n)
}

func (p *properties) millis(fallback int32, name string) time.Duration {
	return time.Duration(p.number(fallback, name)) * time.Millisecond
}

func (p *properties) flag(fallback, name string) bool {
	on, err := strconv.ParseBool(strings.ToLower(p.take(fallback, name)))
	p.check(err, name)
	return on
}

// check records that a property's value is unusable. It omits the text of err, which may quote a secret.
func (p *properties) check(err error, name string) {
	if err != nil && p.err == nil {
		p.err = fmt.Errorf("only librdkafka can use this value of %s", name)
	}
}

// Translate converts properties that librdkafka has accepted. Its error says why only librdkafka can fetch with them.
func Translate(brokers string, given map[string]string) (Settings, error) {
	p := &properties{left: maps.Clone(given)}
	p.take("", unused...)
	s := Settings{
		Rack:              p.take("", "client.rack"),
		ReadCommitted:     !strings.EqualFold(p.take("", "isolation.level"), "read_uncommitted"),
		CheckCRCs:         p.flag("true", "check.crcs"),
		MaxWait:           p.millis(500, "fetch.wait.max.ms"),
		MinBytes:          p.number(1, "fetch.min.bytes"),
		MaxBytes:          p.number(0, "fetch.max.bytes", "message.max.bytes"),
		MaxPartitionBytes: p.number(0, "fetch.message.max.bytes", "max.partition.fetch.bytes"),
		MaxReceiveBytes:   p.number(100_000_000, "receive.message.max.bytes"),
		QueueBytes:        int(p.number(0, "queued.max.messages.kbytes")) << 10,
		QueueRecords:      int(p.number(0, "queued.min.messages")),
		RefreshEvery:      p.millis(0, "topic.metadata.refresh.interval.ms"),
	}
	const room, most = 1 << 20, 1 << 30 // room for a reply's headers, and franz-go's limit
	s.MaxReceiveBytes = min(max(s.MaxReceiveBytes, s.MaxBytes), most-room)
	s.MaxBytes = min(s.MaxBytes, s.MaxReceiveBytes)
	s.Options = []kgo.Opt{
		kgo.SeedBrokers(seeds(brokers)...),
		kgo.ClientID(p.take("", "client.id")),
		kgo.RequestTimeoutOverhead(p.millis(60_000, "socket.timeout.ms")),
		kgo.BrokerMaxReadBytes(s.MaxReceiveBytes + room),
		kgo.FetchMaxBytes(room), // unused by our requests, but franz-go requires it to be within BrokerMaxReadBytes
		kgo.DisableClientMetrics(),
	}
	s.Options = append(s.Options, p.security()...)
	if names := slices.Sorted(maps.Keys(p.left)); len(names) > 0 {
		return s, cmp.Or(p.err, fmt.Errorf("only librdkafka has the property %.100s", names[0]))
	}
	return s, p.err
}

// seeds splits a list of brokers, each of which may begin with its protocol.
func seeds(brokers string) []string {
	all := strings.FieldsFunc(brokers, func(r rune) bool { return r == ',' || r == ' ' || r == '\t' })
	for i, broker := range all {
		if _, address, found := strings.Cut(broker, "://"); found {
			all[i] = address
		}
	}
	return all
}

func (p *properties) security() []kgo.Opt {
	protocol := strings.ToLower(p.take("plaintext", "security.protocol"))
	dial := (&net.Dialer{Timeout: connectTimeout}).DialContext
	if config := p.tls(); strings.HasSuffix(protocol, "ssl") {
		dial = withTLS(dial, config)
	}
	options := []kgo.Opt{kgo.Dialer(dial)}

	mechanism := p.take("GSSAPI", "sasl.mechanisms", "sasl.mechanism")
	user, password := p.take("", "sasl.username"), p.take("", "sasl.password")
	if !strings.HasPrefix(protocol, "sasl") {
		return options
	}
	switch mechanism {
	case "PLAIN":
		return append(options, kgo.SASL(plain.Auth{User: user, Pass: password}.AsMechanism()))
	case "SCRAM-SHA-256":
		return append(options, kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha256Mechanism()))
	case "SCRAM-SHA-512":
		return append(options, kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha512Mechanism()))
	}
	p.err = fmt.Errorf("only librdkafka has the SASL mechanism %.40s", mechanism)
	return nil
}
