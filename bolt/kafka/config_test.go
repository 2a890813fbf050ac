package kafka

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestBadConfigs(t *testing.T) {
	with := func(properties map[string]string) Config {
		return Config{Brokers: "127.0.0.1:1", Properties: properties}
	}
	for words, cfg := range map[string]Config{
		"no brokers":             {Brokers: " , "},
		"not a topic's name":     {Brokers: "127.0.0.1:1", Topic: "a/b"},
		"FlushAfter is negative": {Brokers: "127.0.0.1:1", FlushAfter: -1},
		"use all, 1 or 0":        with(map[string]string{"acks": "2"}),
		"needs acks=all":         with(map[string]string{"request.required.acks": "1", "enable.idempotence": "TRUE"}),
		`"linger"`:               with(map[string]string{"linger": "5"}),
	} {
		if err := Check(t.Context(), cfg); err == nil || !strings.Contains(err.Error(), words) {
			t.Errorf("got %v, want %q", err, words)
		}
	}
}

func TestPropertiesOfAJavaFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "producer.properties")
	text := "acks = 1\r\nlinger.ms=9\r\ndelivery.timeout.ms=1000\r\nno.such.key=x\r\n"
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	properties, warnings, err := ReadProperties(path)
	if err != nil || !strings.Contains(fmt.Sprint(warnings), "no.such.key") {
		t.Fatalf("got %q, %v", warnings, err)
	}
	properties["queue.buffering.max.ms"], properties["topic.message.timeout.ms"] = "20", "5"
	cfg := Config{Brokers: "b", Properties: properties}
	got := cfg.properties()
	for key, want := range map[string]any{
		"acks": "1", "enable.idempotence": false, "max.in.flight.requests.per.connection": 1, "linger.ms": "20",
		"delivery.timeout.ms": 0, "topic.message.timeout.ms": nil, "queue.buffering.max.ms": nil,
	} {
		if got[key] != want {
			t.Errorf("%s is %v, want %v", key, got[key], want)
		}
	}
	var log strings.Builder
	reserved.WarnOfIgnored(cfg.Properties, slog.New(slog.NewTextHandler(&log, nil)))
	if !strings.Contains(log.String(), "message.timeout.ms") {
		t.Errorf("the log is %q", &log)
	}
}
