package kafka

import (
	"math"
	"strings"
	"testing"
	"time"
)

func TestValidate(t *testing.T) {
	for want, change := range map[string]func(*Config){
		"":                          func(*Config) {},
		"no brokers":                func(c *Config) { c.Brokers = " , " },
		"no group":                  func(c *Config) { c.Group = "" },
		"nothing to read":           func(c *Config) { c.Topics = nil },
		"keep one":                  func(c *Config) { c.Pattern = "a.*" },
		`"a,b" is not a topic's`:    func(c *Config) { c.Topics = []string{"a,b"} },
		`"^log.*" is not a topic's`: func(c *Config) { c.Topics = []string{"^log.*"} },
		"not a regular expression":  func(c *Config) { c.Topics, c.Pattern = nil, "*" },
		"rate limit is -1":          func(c *Config) { c.RateLimit = -1 },
		"rate limit is NaN":         func(c *Config) { c.RateLimit = math.NaN() },
		"before 1970":               func(c *Config) { c.Start = At(time.Time{}) },
	} {
		cfg := Config{Brokers: "127.0.0.1:1", Group: "g", Topics: []string{"log.a-b_C"}}
		change(&cfg)
		if err := cfg.Validate(); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("Validate(%+v) = %v, want %q", cfg, err, want)
		}
	}
}

func TestPatternMatchesWholeNames(t *testing.T) {
	for _, c := range []struct {
		pattern, name string
		want          bool
	}{
		{`log\..*`, "log.shop", true},
		{`^log\..*$`, "log.shop", true},
		{`log`, "log.shop", false},
		{`shop`, "log.shop", false},
		{`log|log2`, "log2", true},
		{`.*`, "__consumer_offsets", false},
	} {
		if got := newTopicWatcher(Config{Pattern: c.pattern}).matches(c.name); got != c.want {
			t.Errorf("%#q matches %q: %v, want %v", c.pattern, c.name, got, c.want)
		}
	}
}

func TestPropertiesPassThroughUnlessReserved(t *testing.T) {
	got := Config{Brokers: "127.0.0.1:1", Group: "g", Properties: map[string]string{
		"client.id":                 "mine",
		"session.timeout.ms":        "7000",
		"enable.auto.commit":        "true",
		"topic.enable.auto.commit":  "true",
		"{topic}.auto.offset.reset": "latest",
		"metadata.broker.list":      "127.0.0.1:2",
		"group.instance.id":         "shared",
		"go.events.channel.enable":  "true",
	}}.properties()
	for key, want := range map[string]any{
		"client.id": "mine", "session.timeout.ms": "7000", "enable.auto.commit": false, "auto.offset.reset": "error",
		"topic.enable.auto.commit": nil, "{topic}.auto.offset.reset": nil, "metadata.broker.list": nil,
		"group.instance.id": nil, "go.events.channel.enable": nil,
	} {
		if got[key] != want {
			t.Errorf("%s = %v, want %v", key, got[key], want)
		}
	}
}
