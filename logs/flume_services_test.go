//go:build services

package logs

import (
	"database/sql"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/internal/testkit/testserver"
)

// awaitLong is for what waits on a JVM, or on another program's back-off.
var awaitLong = poll.Limit(testserver.Patience).Until

// A numberedFile is a log in which every other line is the same, and none has a time.
type numberedFile struct {
	t     *testing.T
	path  string
	lines map[int64]string // by offset
	size  int64
}

func newNumberedFile(t *testing.T) *numberedFile {
	return &numberedFile{t: t, path: filepath.Join(t.TempDir(), "app.log"), lines: map[int64]string{}}
}

func (f *numberedFile) add(n int) {
	var text []byte
	for range n {
		line := "同一行"
		if len(f.lines)%2 == 0 {
			line = fmt.Sprintf("line %d %s", len(f.lines), strings.Repeat("x", len(f.lines)%300))
		}
		f.lines[f.size+int64(len(text))] = line
		text = append(append(text, line...), '\n')
	}
	file, err := os.OpenFile(f.path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err == nil {
		defer file.Close()
		_, err = file.Write(text)
	}
	f.size += int64(len(text))
	if err != nil {
		f.t.Fatal(err)
	}
}

// taildir is the settings of the source r, which follows the file, and gives each event what an id needs.
func (f *numberedFile) taildir() string {
	return fmt.Sprintf(`
a.sources.r.type = TAILDIR
a.sources.r.filegroups = f
a.sources.r.filegroups.f = %s
a.sources.r.fileHeader = true
a.sources.r.byteOffsetHeader = true
a.sources.r.maxBackoffSleep = 100
a.sources.r.headers.f.host = web1
a.sources.r.headers.f.topic = shop
a.sources.r.headers.f.key = u1
a.sources.r.interceptors = token
a.sources.r.interceptors.token.type = static
a.sources.r.interceptors.token.key = topo.token
a.sources.r.interceptors.token.value = secret
`, f.path)
}

// compare counts the lines that the records lack, and their repeats. It fails on a record that is not of the file.
func (f *numberedFile) compare(records []Record) (missing, repeats int) {
	seen := map[int64]bool{}
	for _, r := range records {
		var offset int64
		text, _ := r.Field("byteoffset")
		if _, err := fmt.Sscan(text, &offset); err != nil || r.Message != f.lines[offset] {
			f.t.Fatalf("this is no line of the file: %+v", r)
		}
		seen[offset] = true
	}
	return len(f.lines) - len(seen), len(records) - len(seen)
}

// storedNow returns what the sink of a running pipeline holds so far.
func (p *livePipeline) storedNow(q Query) (records []Record) {
	reader, err := p.cfg.Sinks[0].Open(p.t.Context())
	if err != nil {
		return nil
	}
	defer reader.Close()
	for r, err := range reader.Records(p.t.Context(), q) {
		if err != nil {
			return nil
		}
		records = append(records, r)
	}
	return records
}

// failingSink returns a sink's settings, and a function that starts an outage of it and returns the one that ends it.
func failingSink(t *testing.T) (settings string, outage func() (end func())) {
	if testserver.Long() {
		hbase := testserver.StartHBase(t)
		return fmt.Sprintf("hbase: {zookeeper: %q, regions: 1}", hbase.Addr()), func() func() {
			hbase.Kill()
			return hbase.Start
		}
	}
	path := filepath.Join(t.TempDir(), "logs.db")
	return fmt.Sprintf("sqlite: {path: %q}", path), func() func() {
		db, err := sql.Open("sqlite", "file:"+path+"?_pragma=busy_timeout(60000)")
		if err == nil {
			db.SetMaxOpenConns(1)
			_, err = db.Exec("BEGIN IMMEDIATE")
		}
		if err != nil {
			t.Fatal(err)
		}
		return func() { db.Close() }
	}
}

// One agent sends a file through three Avro sinks, while our sink fails and then the pipeline is restarted.
func TestAFlumeAgentDelivers(t *testing.T) {
	t.Parallel()
	step := 2000
	if testserver.Long() {
		step = 30_000
	}
	cert, key, _ := writeCertificate(t)
	ways := []struct{ name, theirs, ours string }{
		{"plain", "", ""},
		{"deflate", "compression-type = deflate", "headers: {id: [host, file, byteoffset]}"},
		{"secure", "compression-type = deflate; ssl = true; trust-all-certs = true", fmt.Sprintf(
			"headers: {id: [host, file, byteoffset]}, token: secret, tls: {cert_file: %q, key_file: %q}", cert, key)},
	}
	file := newNumberedFile(t)
	sink, outage := failingSink(t)
	config := fmt.Sprintf("sinks: [{name: out, %s}]\nsources:\n", sink)
	agent := file.taildir() + "a.sources = r\n"
	for _, list := range []string{"a.channels", "a.sinks", "a.sources.r.channels"} {
		agent += list + " = plain deflate secure\n"
	}
	for _, way := range ways {
		addr := testserver.FreeAddr(t)
		host, port, _ := net.SplitHostPort(addr)
		config += fmt.Sprintf("- {name: %s, system: %[1]s, flume: {listen: %q, stall_after: 500ms, %s}}\n",
			way.name, addr, way.ours)
		agent += fmt.Sprintf("a.channels.%s.type = memory\na.channels.%[1]s.capacity = 100000\n"+
			"a.channels.%[1]s.keep-alive = 1\n", way.name)
		settings := fmt.Sprintf("type = avro; channel = %s; hostname = %s; port = %s; request-timeout = 2000; %s",
			way.name, host, port, way.theirs)
		for setting := range strings.SplitSeq(strings.TrimSuffix(settings, "; "), "; ") {
			agent += fmt.Sprintf("a.sinks.%s.%s\n", way.name, setting)
		}
	}

	p := serve(t, config)
	awaitAll := func() {
		t.Helper()
		for _, way := range ways {
			awaitLong(t, way.name+" has every line", func() bool {
				missing, _ := file.compare(p.storedNow(Query{System: way.name}))
				return missing == 0
			})
		}
	}
	file.add(step)
	flume := testserver.StartFlume(t, agent)
	awaitAll()

	// The agent gives up on the batch that is in the pipeline, sends it again, and is refused.
	refused := func(name string) uint64 { return p.report(name).GetCounters()["batches_refused"] }
	end, before := outage(), map[string]uint64{}
	for _, way := range ways {
		before[way.name] = refused(way.name)
	}
	file.add(step)
	for _, way := range ways {
		awaitLong(t, way.name+" refuses", func() bool { return refused(way.name) > before[way.name] })
	}
	awaitLong(t, "the agent has heard", func() bool { return strings.Contains(flume.Log(), "Status: FAILED") })
	end()
	awaitAll()

	p.drain()
	p = serve(t, config)
	file.add(step)
	awaitAll()

	records := p.stored()
	for _, way := range ways {
		own := slices.DeleteFunc(slices.Clone(records), func(r Record) bool { return r.System != way.name })
		missing, repeats := file.compare(own)
		t.Logf("%s: %d lines, %d repeated", way.name, len(file.lines), repeats)
		if missing > 0 || repeats > 0 {
			t.Errorf("%s: %d lines are missing, and %d repeated", way.name, missing, repeats)
		}
		r := own[0]
		if _, leaked := r.Field("topo.token"); leaked || r.Key != "u1" || r.Origin.Host != "web1" ||
			r.Origin.File != file.path || file.lines[r.Origin.Offset] != r.Message {
			t.Errorf("%s: a record is %+v", way.name, r)
		}
	}
}

// A file goes by Flume's Kafka sink to our Kafka source, and by our Kafka sink to Flume's Kafka source. That passes
// each event on through its Avro sink, which shows what it has understood.
func TestFlumesEventsInKafka(t *testing.T) {
	t.Parallel()
	name, addr := testserver.UniqueName(t), testserver.FreeAddr(t)
	host, port, _ := net.SplitHostPort(addr)
	client, err := kgo.NewClient(kgo.SeedBrokers(testserver.KafkaAddr), kgo.AllowAutoTopicCreation())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	if err := client.ProduceSync(t.Context(), &kgo.Record{Topic: name, Value: []byte("garbage")}).FirstErr(); err != nil {
		t.Fatal(err)
	}
	file := newNumberedFile(t)
	file.add(500)

	hop := serve(t, fmt.Sprintf(`
sources:
  - name: in
    kafka: {brokers: %q, topics: %s, group: %[2]s, value: flume, headers: {system: topic}}
    add_fields: {via: 航班}
sinks: [{name: out, kafka: {brokers: %[1]q, topic: "%[2]s.{system}", value: flume}}]`, testserver.KafkaAddr, name))
	end := serve(t, fmt.Sprintf("sources: [{name: in, flume: {listen: %q, headers: {id: byteoffset}}}]\n"+
		"sinks: [{name: out, sqlite: {path: %q}}]", addr, filepath.Join(t.TempDir(), "logs.db")))
	testserver.StartFlume(t, file.taildir()+fmt.Sprintf(`
a.sources = r back
a.channels = there back
a.sinks = there back
a.channels.there.type = memory
a.channels.back.type = memory
a.sources.r.channels = there
a.sinks.there.channel = there
a.sinks.there.type = org.apache.flume.sink.kafka.KafkaSink
a.sinks.there.kafka.bootstrap.servers = %s
a.sinks.there.kafka.topic = %s
a.sinks.there.allowTopicOverride = false
a.sinks.there.useFlumeEventFormat = true
a.sources.back.channels = back
a.sources.back.type = org.apache.flume.source.kafka.KafkaSource
a.sources.back.kafka.bootstrap.servers = %[1]s
a.sources.back.kafka.topics = %[2]s.shop
a.sources.back.kafka.consumer.group.id = %[2]s.flume
a.sources.back.kafka.consumer.auto.offset.reset = earliest
a.sources.back.batchSize = 100
a.sources.back.migrateZookeeperOffsets = false
a.sources.back.useFlumeEventFormat = true
a.sinks.back.channel = back
a.sinks.back.type = avro
a.sinks.back.hostname = %[3]s
a.sinks.back.port = %[4]s
`, testserver.KafkaAddr, name, host, port))

	awaitLong(t, "every line has come round", func() bool {
		missing, _ := file.compare(end.storedNow(Query{}))
		return missing == 0 && hop.report("in.parse").GetDeadLettered() > 0
	})
	for _, r := range end.stored() {
		if via, _ := r.Field("via"); via != "航班" || r.Key != "u1" || r.Origin.File != file.path || r.Time.IsZero() {
			t.Fatalf("a record is %+v", r)
		}
	}
	hop.drain()
	if letters := deadLetters(t, hop.dataDir); len(letters) != 1 || !strings.Contains(letters["garbage"], "not a Flume event") {
		t.Errorf("the dead letters are %q", letters)
	}
}
