package kafkaconf

import (
	"cmp"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
)

func (t *translation) useJavaNames() {
	for _, old := range slices.Sorted(maps.Keys(javaNames)) {
		name := javaNames[old]
		if t.in[name] != "" {
			t.ignore(name+" is set too", old)
		} else if value := t.take(old); value != "" {
			t.in[name] = value
			t.keys = append(t.keys, name)
		}
	}
}

const (
	hourMs = 3_600_000
	// maxMessageBytes is librdkafka's limit on a request.
	maxMessageBytes = 1_000_000_000
)

// connections translates what consumers and producers have in common.
func (t *translation) connections() {
	t.ignore("the brokers setting applies", "bootstrap.servers", "metadata.broker.list")
	t.ignore("Java's classes cannot be loaded", "interceptor.classes", "metric.reporters")
	t.ignore("${...} in a value stays as it is written", "config.providers")
	if t.in["client.dns.lookup"] == "default" {
		t.ignore("all of a broker's addresses are tried", "client.dns.lookup")
	}
	// Java's -1, which means the system's default or never, is librdkafka's 0.
	for _, key := range []string{"send.buffer.bytes", "receive.buffer.bytes", "connections.max.idle.ms"} {
		if t.in[key] == "-1" {
			t.in[key] = "0"
		}
	}
	t.number("send.buffer.bytes", "socket.send.buffer.bytes", 0, 100_000_000)
	t.number("receive.buffer.bytes", "socket.receive.buffer.bytes", 0, 100_000_000)
	t.number("connections.max.idle.ms", "connections.max.idle.ms", 0, math.MaxInt32)
	t.number("socket.connection.setup.timeout.ms", "socket.connection.setup.timeout.ms", 1000, math.MaxInt32)
	t.backoff("reconnect.backoff", 0, hourMs, 10_000)
	t.backoff("retry.backoff", 1, 300_000, 1000)
}

// backoff raises a back-off's ceiling to its start, as Java does. librdkafka refuses one that is lower.
func (t *translation) backoff(prefix string, least, most, defaultCeiling int64) {
	start, ceiling := prefix+".ms", prefix+".max.ms"
	if n := t.number(start, start, least, most); n > cmp.Or(t.number(ceiling, ceiling, least, most), defaultCeiling) {
		t.out[ceiling] = t.out[start]
	}
}

func (t *translation) consumer() {
	t.ignore("it is a producer's", "acks", "retries", "batch.size", "linger.ms", "compression.type", "delivery.timeout.ms",
		"enable.idempotence", "max.in.flight.requests.per.connection", "transactional.id", "transaction.timeout.ms")
	t.ignore("the spout commits offsets itself, once their records are acked",
		"enable.auto.commit", "auto.commit.enable", "auto.commit.interval.ms")
	t.ignore("the start setting says where a new group begins", "auto.offset.reset")
	t.ignore("the group setting applies", "group.id")
	t.ignore("each task has an id of its own", "group.instance.id")
	t.ignore("the spout hands on a record's bytes as they are", "key.deserializer", "value.deserializer")
	t.ignore("the spout's pending limit bounds the records in flight", "max.poll.records")
	// In librdkafka this key bounds a cache, and a low value breaks the group's view of its topics.
	t.ignore("the spout looks for new partitions every ten seconds", "metadata.max.age.ms")

	// librdkafka's own request.timeout.ms is only how long a broker may take over a write.
	t.number("request.timeout.ms", "socket.timeout.ms", 1000, 300_000)
	t.number("fetch.max.wait.ms", "fetch.wait.max.ms", 0, 300_000)
	t.number("fetch.min.bytes", "fetch.min.bytes", 1, 100_000_000)
	t.number("max.partition.fetch.bytes", "max.partition.fetch.bytes", 1, maxMessageBytes)
	// librdkafka requires message.max.bytes <= fetch.max.bytes, even for a consumer.
	if n := t.number("fetch.max.bytes", "fetch.max.bytes", 1000, maxMessageBytes); n > 0 && n < 1_000_000 {
		t.out["message.max.bytes"] = t.out["fetch.max.bytes"]
	}
	t.number("heartbeat.interval.ms", "heartbeat.interval.ms", 1, hourMs)
	session := cmp.Or(t.number("session.timeout.ms", "session.timeout.ms", 1, hourMs), 45_000)
	t.number("max.poll.interval.ms", "max.poll.interval.ms", session, 24*hourMs)
	if session > 300_000 && t.out["max.poll.interval.ms"] == "" {
		t.out["max.poll.interval.ms"] = t.out["session.timeout.ms"]
	}
	t.assignors()
}

var assignors = map[string]string{
	"RangeAssignor": "range", "RoundRobinAssignor": "roundrobin", "CooperativeStickyAssignor": "cooperative-sticky",
	"range": "range", "roundrobin": "roundrobin", "cooperative-sticky": "cooperative-sticky",
}

func (t *translation) assignors() {
	const key = "partition.assignment.strategy"
	var names []string
	for _, class := range SplitList(t.take(key)) {
		if name, ok := assignors[simpleName(class)]; ok {
			names = append(names, name)
		} else {
			t.warnf("%s: %.80q is left out: librdkafka has range, roundrobin and cooperative-sticky", key, class)
		}
	}
	// Java rebalances eagerly if any assignor of its list must, and librdkafka refuses such a list.
	eager := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return name == "cooperative-sticky" })
	if len(eager) > 0 && len(eager) < len(names) {
		t.warnf("%s: the cooperative assignor is left out: librdkafka cannot offer it beside others", key)
		names = eager
	}
	if len(names) > 0 {
		t.out[key] = strings.Join(names, ",")
	}
}

func (t *translation) producer() {
	t.ignore("it is a consumer's", "group.id", "group.instance.id", "group.protocol", "enable.auto.commit",
		"auto.commit.enable", "auto.commit.interval.ms", "auto.offset.reset", "partition.assignment.strategy",
		"session.timeout.ms", "heartbeat.interval.ms", "max.poll.interval.ms", "fetch.min.bytes", "fetch.max.bytes",
		"max.partition.fetch.bytes", "isolation.level", "check.crcs")
	t.ignore("the bolt writes a record's bytes as they are", "key.serializer", "value.serializer", "serializer.class")
	t.ignore("the bolt does not write in transactions", "transactional.id", "transaction.timeout.ms")
	t.ignore("a full buffer causes back-pressure, for as long as it takes", "max.block.ms")
	t.ignore("the bolt tries a write until it succeeds", "retries", "delivery.timeout.ms")
	const inFlight = "max.in.flight.requests.per.connection"
	t.number(inFlight, inFlight, 1, 5) // the most that an idempotent producer may have

	if t.number("request.timeout.ms", "request.timeout.ms", 1000, 300_000) > 0 {
		t.out["socket.timeout.ms"] = t.out["request.timeout.ms"]
	}
	t.number("metadata.max.age.ms", "topic.metadata.refresh.interval.ms", 1000, hourMs)
	t.number("linger.ms", "linger.ms", 0, 900_000)
	t.number("batch.size", "batch.size", 1, math.MaxInt32)
	t.number("max.request.size", "message.max.bytes", 1000, maxMessageBytes)
	const buffer = "queue.buffering.max.kbytes"
	if n := t.number("buffer.memory", buffer, 1<<10, math.MaxInt32<<10); n > 0 {
		t.out[buffer] = strconv.FormatInt(n>>10, 10)
	}
	t.number("compression."+strings.ToLower(t.in["compression.type"])+".level", "compression.level", -1, 12)
	t.partitioner()
}

func (t *translation) partitioner() {
	switch class := t.take("partitioner.class"); class {
	case "":
	case "org.apache.kafka.clients.producer.internals.DefaultPartitioner":
		t.out["partitioner"] = "murmur2_random"
	default:
		t.warnf("partitioner.class is ignored: %.80q cannot be loaded, so a record's key chooses its partition, "+
			"as with Java's default", class)
	}
}
