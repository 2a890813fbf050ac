//go:build services

package e2e

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topo/topo/bolt"
	kafkabolt "github.com/topo/topo/bolt/kafka"
	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/spout/kafka"
	"github.com/topo/topo/topology"
)

// endlessSession outlasts the tests' patience, so whatever waits for a member to time out fails, on any machine.
var endlessSession = map[string]string{"session.timeout.ms": "1800000", "max.poll.interval.ms": "1800000"}

func TestKafka1(t *testing.T) {
	if !testserver.Long() {
		t.Skip("it fetches and starts Kafka 1.1: set TOPO_TEST_LONG=1")
	}
	broker := testserver.StartOldKafka(t)
	for fetcher, properties := range fetchers {
		for name, test := range map[string]func(*testing.T, *topic, kafka.Config){
			"a group goes on where it stopped":  testGroupRestart,
			"records arrive whole":              testWholeRecords,
			"aborted records are left out":      testTransactions,
			"offsets are shown and moved":       testOffsets,
			"state counts each record once":     testState,
			"a new epoch waits for no time-out": testHandOver,
		} {
			t.Run(fetcher+"/"+name, func(t *testing.T) {
				bus := newTopicOn(t, broker, nil)
				test(t, bus, bus.source(properties, endlessSession))
			})
		}
	}
	t.Run("the bolt", func(t *testing.T) { testBolt(t, broker) })
}

// readToEnd returns the values that a spout with StopAtEnd reads.
func readToEnd(t *testing.T, cfg kafka.Config) []string {
	t.Helper()
	cfg.StopAtEnd = true
	run := startReading(t, cfg, 2)
	run.wait()
	return run.values()
}

func testGroupRestart(t *testing.T, bus *topic, cfg kafka.Config) {
	check(t, kafka.Check(t.Context(), cfg))
	for round, tasks := range []int{1, 3, 1} {
		before := bus.sendNumbers(time.Time{}, round*2000, round*2000+1000)
		run := startReading(t, cfg, tasks)
		bus.awaitNoLag()
		during := bus.sendNumbers(time.Time{}, round*2000+1000, round*2000+2000)
		bus.awaitNoLag()
		run.drain()
		got := run.values()
		if tasks > 1 {
			got = slices.Compact(got) // a task's join may repeat what is in flight
		}
		wantValues(t, got, before, during)
	}
	last := bus.sendNumbers(time.Time{}, -100, 0)
	wantValues(t, readToEnd(t, cfg), last)
	bus.awaitNoLag()
}

func testWholeRecords(t *testing.T, bus *topic, cfg kafka.Config) {
	var want []kafka.Record
	for _, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression()} {
		client := bus.kafka.Client(kgo.ProducerBatchCompression(codec))
		defer client.Close()
		for _, r := range []kafka.Record{
			{Key: []byte("\xff\x00"), Value: []byte(strings.Repeat("over the size of a fetch ", 100_000))},
			{Key: []byte("a tombstone")},
			{Key: []byte{}, Value: []byte{}},
			{Value: []byte("no key"), Headers: []kafka.Header{{Key: "h", Value: []byte("1")}, {Key: "h", Value: []byte("2")}}},
		} {
			r.Topic, r.Offset, r.Time = bus.name, int64(len(want)), firstTime.Add(time.Duration(len(want))*time.Millisecond)
			want = append(want, r)
			sent := &kgo.Record{Key: r.Key, Value: r.Value, Timestamp: r.Time}
			for _, h := range r.Headers {
				sent.Headers = append(sent.Headers, kgo.RecordHeader(h))
			}
			check(t, client.ProduceSync(t.Context(), sent).FirstErr())
		}
	}
	cfg.StopAtEnd = true
	run := startReading(t, cfg, 1)
	run.wait()
	sameBytes := cmp.Comparer(func(a, b []byte) bool { return bytes.Equal(a, b) && (a == nil) == (b == nil) })
	if diff := cmp.Diff(want, run.records, sameBytes); diff != "" {
		t.Errorf("the records differ (-sent +read):\n%.3000s", diff)
	}
}

func testTransactions(t *testing.T, bus *topic, cfg kafka.Config) {
	client := bus.kafka.Client(kgo.TransactionalID(bus.name), kgo.TransactionTimeout(patience))
	defer client.Close()
	begin := func(value string) {
		check(t, client.BeginTransaction())
		check(t, client.ProduceSync(t.Context(), kgo.StringRecord(value)).FirstErr())
	}
	for _, outcome := range []kgo.TransactionEndTry{kgo.TryCommit, kgo.TryAbort, kgo.TryCommit, kgo.TryAbort} {
		begin(fmt.Sprint("committed: ", outcome))
		check(t, client.EndTransaction(t.Context(), outcome))
	}
	begin("still open")
	wantValues(t, readToEnd(t, cfg), []string{"committed: true", "committed: true"})
}

func testOffsets(t *testing.T, bus *topic, cfg kafka.Config) {
	const each = 25 // records of each age in each partition
	older := bus.sendNumbers(firstTime, 0, each*partitions)
	newer := bus.sendNumbers(firstTime.Add(time.Hour), each*partitions, 2*each*partitions)
	wantCommitted := func(offset int64) {
		t.Helper()
		var want []kafka.GroupOffset
		for p := range int32(partitions) {
			want = append(want, kafka.GroupOffset{Topic: bus.name, Partition: p, Committed: offset, Latest: 2 * each})
		}
		got, err := kafka.Offsets(t.Context(), cfg)
		check(t, err)
		if !slices.Equal(got, want) {
			t.Errorf("the offsets are %v, want %v", got, want)
		}
	}
	move := func(seek kafka.Seek) {
		t.Helper()
		_, err := kafka.SetOffsets(t.Context(), cfg, seek)
		check(t, err)
	}
	wantCommitted(-1)
	cfg.Start = kafka.At(firstTime.Add(time.Minute))
	wantValues(t, readToEnd(t, cfg), newer)
	wantCommitted(2 * each)

	move(kafka.Seek{To: kafka.Earliest})
	wantCommitted(0)
	wantValues(t, readToEnd(t, cfg), older, newer)
	move(kafka.Seek{To: cfg.Start})
	wantCommitted(each)
	move(kafka.Seek{To: kafka.Latest})
	wantCommitted(2 * each)
	move(kafka.Seek{Offsets: []kafka.Offset{{Topic: bus.name, Partition: 0, Offset: 2*each - 1}}})
	wantValues(t, readToEnd(t, cfg), newer[len(newer)-1:]) // which went to partition 0
}

func testState(t *testing.T, bus *topic, cfg kafka.Config) {
	var mu sync.Mutex
	state, dir := topology.NewState[string, int]("counts"), t.TempDir()
	want, got := map[string]int{}, map[string]int{}
	lastDigit := func(r kafka.Record) string { return string(r.Value[len(r.Value)-1:]) }
	for round, tasks := range []int{2, 3, 1} {
		for _, text := range bus.sendNumbers(time.Time{}, 0, 1001) {
			want[text[len(text)-1:]]++
		}
		cfg.StopAtEnd = round == 2
		run := newStandalone(t, dir)
		records := topology.AddSpout(run.Topology, "source", kafka.Spout(cfg), topology.Tasks(tasks))
		count := bolt.Sink(func(c *topology.Context, r kafka.Record) error {
			n := state.Update(c, lastDigit(r))
			*n++
			mu.Lock()
			defer mu.Unlock()
			got[lastDigit(r)] = *n
			return nil
		})
		topology.AddBolt(run.Topology, "count", topology.Fields(records, lastDigit), count, topology.Tasks(tasks), topology.Keep(state))
		run.start()
		if !cfg.StopAtEnd {
			bus.awaitNoLag()
			run.cancel()
		}
		run.wait()
		if !maps.Equal(got, want) {
			t.Fatalf("run %d has the counts %v, want %v", round, got, want)
		}
		// It is the checkpoint that holds the position, so this must change nothing.
		_, err := kafka.SetOffsets(t.Context(), cfg, kafka.Seek{To: kafka.Earliest})
		check(t, err)
	}
}

// testHandOver replaces a cluster's workers. This broker has no static members, so a task that stays in the group for
// its successor keeps its partitions from everyone.
func testHandOver(t *testing.T, bus *topic, cfg kafka.Config) {
	c := startCluster(t)
	c.properties = cfg.Properties
	c.submit(bus, 2, hbaseSink(bus, testserver.ZooKeeperAddr, 1))
	flow := func() {
		t.Helper()
		check(t, bus.send(time.Time{}, slices.Repeat([][]byte{[]byte(`{"type":"shop","loginfo":"sold"}`)}, 100)...))
		bus.awaitNoLag()
	}
	flow()
	config, err := os.ReadFile(filepath.Join(c.dir, configFile))
	check(t, err)
	check(t, os.WriteFile(filepath.Join(c.dir, configFile), append(config, "# the next revision\n"...), 0o600))
	for _, command := range [][]string{
		{"upgrade", topologyName, "--file", configFile, "--watch=0", "--timeout=" + patience.String()},
		{"rebalance", topologyName, "--tasks=bus=3"},
		{"rebalance", topologyName, "--tasks=bus=1"},
	} {
		c.run("topo", command...)
		flow()
	}
	if rows := c.rowsBySystem(); rows["shop"] != int(bus.sent.Load()) {
		t.Errorf("rows by system: %v, of %d records", rows, bus.sent.Load())
	}
	c.kill()
}

// testBolt writes to a compacted topic. This broker answers a record without a key as it would a corrupt one, which
// librdkafka sends again for ever.
func testBolt(t *testing.T, broker *testserver.Server) {
	out, dir := newTopicOn(t, broker, map[string]string{"cleanup.policy": "compact"}), t.TempDir()
	cfg := kafkabolt.Config{Brokers: broker.Addr(), Topic: out.name, Properties: map[string]string{"compression.type": "lz4"}}
	check(t, kafkabolt.Check(t.Context(), cfg))
	var inputs, want []string
	for n := range 1000 {
		inputs, want = append(inputs, fmt.Sprint(n)), append(want, fmt.Sprint(n))
		if n == 500 {
			inputs = append(inputs, "keyless")
		}
	}
	run := newStandalone(t, dir)
	values := topology.AddSpout(run.Topology, "values", spout.Values(inputs...))
	topology.AddBolt(run.Topology, "publish", values.Shuffle(), kafkabolt.Bolt(cfg, func(text string) (kafkabolt.Record, error) {
		r := kafkabolt.Record{Partition: new(int32(1)), Value: []byte(text), Time: firstTime}
		if text != "keyless" {
			r.Key, r.Headers = []byte(text), []kafkabolt.Header{{Key: "copy", Value: []byte(text)}}
		}
		return r, nil
	}))
	run.start()
	run.wait()

	var got []string
	for _, r := range out.kafka.Records() {
		got = append(got, string(r.Value))
		headers := []kgo.RecordHeader{{Key: "copy", Value: r.Value}}
		if r.Partition != 1 || string(r.Key) != string(r.Value) || !r.Timestamp.Equal(firstTime) || !cmp.Equal(r.Headers, headers) {
			t.Fatalf("a record was written as %+v", r)
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the topic differs (-want +got):\n%s", diff)
	}
	var letters []string
	for letter, err := range topology.ReadDeadLetters(filepath.Join(dir, "standalone")) {
		check(t, err)
		var text string
		check(t, letter.Decode(&text))
		letters = append(letters, text)
		if !strings.Contains(letter.Error, "key") {
			t.Errorf("a dead letter does not name its cause: %s", letter.Error)
		}
	}
	wantValues(t, letters, []string{"keyless"})
}
