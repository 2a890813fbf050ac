//go:build services

package logs

import (
	"context"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/logs/internal/kafkaio"
	"github.com/topo/topo/spout/kafka"
	"github.com/topo/topo/topology"
)

// BenchmarkPipeline takes Kafka's records from memory, through the engine, to a real store. The server is another
// process, so cpu-ns/op and a profile show the pipeline's own work:
//
//	go test -tags services ./logs -run '^$' -bench Pipeline/hbase/flat -benchtime 1000000x
func BenchmarkPipeline(b *testing.B) {
	for _, sink := range [][2]string{
		{"hbase", fmt.Sprintf(`{zookeeper: %q, table: "%%s_{system}", regions: 2}`, testserver.ZooKeeperAddr)},
		{"elasticsearch", fmt.Sprintf(`{url: %q, index: "%%s-{system}"}`, testserver.ElasticsearchURL)},
	} {
		for _, shape := range recordShapes {
			b.Run(sink[0]+"/"+shape.name, func(b *testing.B) {
				cfg := mustConfig(b, fmt.Sprintf("sources: [{name: in, kafka: {brokers: b, topics: t, group: g}, %s}]\n"+
					"sinks: [{name: out, %s: %s}]", shape.settings, sink[0], fmt.Sprintf(sink[1], testserver.UniqueName(b))))
				values := shape.values(100_000)
				t, source := newTopology(b.TempDir()), cfg.Sources[0]
				records := topology.AddSpout(t, "in", func(context.Context, topology.Task) (*backlog, error) {
					return &backlog{values: values, end: b.N}, nil
				})
				cfg.Sinks[0].Write(t, cfg.Sinks[0].Group(source.Parse(t, source.Group(records))))
				b.ReportAllocs()
				b.ResetTimer()
				before, _ := usage(b)
				if err := topology.Run(b.Context(), t); err != nil {
					b.Fatal(err)
				}
				after, _ := usage(b)
				b.ReportMetric(float64(after-before)/float64(b.N), "cpu-ns/op")
				for _, task := range t.Status() {
					if task.GetFailed()+task.GetDeadLettered() > 0 {
						b.Error(task)
					}
				}
			})
		}
	}
}

// A backlog is a spout of so many of Kafka's records. Like the real one, it copies their values into shared chunks.
type backlog struct {
	values    [][]byte
	chunk     []byte
	next, end int
}

func (s *backlog) Next(context.Context) (Record, int, error) {
	if s.next == s.end {
		return Record{}, 0, io.EOF
	}
	value := s.values[s.next%len(s.values)]
	s.next++
	if cap(s.chunk) < len(value) {
		s.chunk = make([]byte, max(16<<10, len(value)))
	}
	n := copy(s.chunk, value)
	value, s.chunk = s.chunk[:n:n], s.chunk[n:]
	r := kafkaio.ToRecord(kafka.Record{Topic: "bus", Offset: int64(s.next), Time: sentAt, Value: value})
	return *public(&r), s.next, nil
}

func (*backlog) Ack(int) {}

// A recordShape is one kind of log record. Its text takes a system's number, a user's, and a count.
type recordShape struct{ name, settings, text string }

// sentAt is the timestamp in Kafka of the benchmarks' records. It is later than their own times, as it would be in use.
var sentAt = time.Date(2026, 3, 15, 0, 0, 0, 0, time.UTC)

var recordShapes = []recordShape{
	{"flat", "format: json, fields: {system: type, time: logTime, message: loginfo}",
		`{"type":"system%d","key":"user%06d","logTime":1700%09[3]d,"level":"INFO","loginfo":"order %09[3]d was accepted ` +
			`for delivery after its payment had been confirmed by the bank, and a receipt was sent by mail"}`},
	{"nested", "format: json, fields: {system: service.name, key: user.id, time: '@timestamp'}",
		`{"@timestamp": "2026-03-14T09:02:11.%09[3]d+08:00", "log.level": "info", "message": "GET /orders/%[3]d 200", ` +
			`"service": {"name": "system%[1]d", "version": "1.4.2"}, "user": {"id": "user%06[2]d", "roles": ["buyer", "seller"]}, ` +
			`"http": {"request": {"method": "GET", "bytes": 0}, "response": {"status_code": 200, "bytes": 612}}, "ok": true}`},
	{"escaped", "format: json",
		`{"system":"system%d","key":"user%06d","time":"2026-03-14T09:02:11.%09dZ","message":"\u7528\u6237 \"ann\" 登陆失败，密码错误",` +
			`"stack":"java.lang.IllegalStateException: closed` +
			strings.Repeat(`\n\tat com.example.shop.LoginController.login(LoginController.java:42)`, 6) + `"}`},
	{"log4j", `format: log4j, pattern: '%d [%X{system}] [%X{key}] %p %c - %m%n', time: {zone: UTC}`,
		"2026-03-14 09:02:11,123 [system%d] [user%06d] INFO com.example.shop.LoginController - 用户登陆入参：order = %d, channel = web"},
	{"nginx", "format: nginx, system: web, fields: {key: remote_user}",
		`192.0.2.%d - user%06d [14/Mar/2026:09:02:11 +0800] "GET /orders/%d?full=1 HTTP/1.1" 200 612 "https://example.com/" ` +
			`"Mozilla/5.0 (X11; Linux x86_64)"`},
}

func (s recordShape) values(n int) (values [][]byte) {
	for i := range n {
		values = append(values, fmt.Appendf(nil, s.text, i%8, i*7919%100_000, i))
	}
	return values
}
