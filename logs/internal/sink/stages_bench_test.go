package sink

import (
	"errors"
	"fmt"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/kafkaio"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/spout/kafka"
)

// BenchmarkStages is the pipeline's own work on a record from Kafka: reading and parsing it, and then also encoding
// it for each kind of sink.
func BenchmarkStages(b *testing.B) {
	for _, shape := range recordShapes {
		cfg := mustFile(b, fmt.Sprintf("sources: [{name: in, kafka: {brokers: b, topics: t, group: g}, %s}]\n"+
			"sinks: [{name: rows, hbase: {zookeeper: z}}, {name: bus, kafka: {brokers: b, topic: u}},"+
			"{name: docs, elasticsearch: {url: 'http://e'}}]", shape.settings))
		p, _ := cfg.Sources[0].NewParser()
		s, _ := conf.Resolve(cfg.Sinks[0].Output.(*HBase).settings)
		rows := &hbaseWriter{tables: s.Tables, family: s.family, origins: newAttribution(cfg.Sinks[0])}
		batch, encoded := []record.Record(nil), new(hbaseRows)
		out := cfg.Sinks[1].Output.(*Kafka)
		k, _, _ := out.Resolve()
		messages := out.NewMessageMaker(k.Topics)
		e, _ := conf.Resolve(cfg.Sinks[2].Output.(*Elastic).settings)
		documents := documentMaker{origins: newAttribution(cfg.Sinks[2]), indices: e.spec.On(nil).NewWriter(nil)}
		values := shape.values(1000)
		for _, sink := range []struct {
			name   string
			encode func(record.Record) error
		}{
			{"parse", func(record.Record) error { return nil }},
			{"hbase", func(r record.Record) error {
				if batch = append(batch, r); len(batch) == 1000 {
					refused := rows.encode(encoded, batch)
					batch = batch[:0]
					return errors.Join(refused...)
				}
				return nil
			}},
			{"elasticsearch", func(r record.Record) error { _, err := documents.Document(&r); return err }},
			{"kafka", func(r record.Record) error { _, err := messages.Message(&r); return err }},
		} {
			b.Run(shape.name+"/"+sink.name, func(b *testing.B) {
				b.ReportAllocs()
				before, _ := usage(b)
				m := kafka.Record{Topic: "self_log", Time: sentAt}
				for b.Loop() {
					m.Offset++
					m.Value = values[m.Offset%1000]
					r := kafkaio.ToRecord(m)
					if err := p.Parse(&r); err != nil || p.SawBadTime || r.Key == "" {
						b.Fatal(err, r)
					}
					if err := sink.encode(r); err != nil {
						b.Fatal(err)
					}
				}
				after, _ := usage(b)
				b.ReportMetric(float64(after-before)/float64(b.N), "cpu-ns/op")
			})
		}
	}
}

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

// A recordShape is one kind of log record. Its text takes a system's number, a user's, and a count.
type recordShape struct{ name, settings, text string }

func (s recordShape) values(n int) (values [][]byte) {
	for i := range n {
		values = append(values, fmt.Appendf(nil, s.text, i%8, i*7919%100_000, i))
	}
	return values
}

// usage returns the process's CPU time so far, and its peak resident memory in megabytes.
func usage(b *testing.B) (cpu time.Duration, peak float64) {
	var u syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &u); err != nil {
		b.Fatal(err)
	}
	peak = float64(u.Maxrss) / 1e6
	if runtime.GOOS == "linux" {
		peak *= 1024
	}
	return time.Duration(u.Utime.Nano() + u.Stime.Nano()), peak
}

// sentAt is the timestamp in Kafka of the benchmarks' records. It is later than their own times, as it would be in use.
var sentAt = time.Date(2026, 3, 15, 0, 0, 0, 0, time.UTC)
