package layout

import (
	"strings"
	"testing"
)

func TestTopicNames(t *testing.T) {
	topics, err := ParseTopics("log.{system}")
	if err != nil {
		t.Fatal(err)
	}
	for system, want := range map[string]string{
		"shop": "log.shop", "a_b": "log.a_b", "a.b": "log.a_b--2e7336dc8eba87ef", "CRM": "log.crm--130f70ae5b44ed4c",
	} {
		if got := topics.Topic(system); got != want {
			t.Errorf("%q has the topic %q, want %q", system, got, want)
		}
	}
	asKafkaCompares := map[string]string{}
	for _, system := range []string{
		"a.b", "a_b", "a b", "A_b", "a_b--2e7336dc8eba87ef", "a.b--2e7336dc8eba87ef",
		"航班", "..", strings.Repeat("a.", 200),
	} {
		topic := topics.Topic(system)
		name := strings.ReplaceAll(topic, ".", "_")
		if other, taken := asKafkaCompares[name]; taken || !topicPart.MatchString(topic) || !topics.Matches(topic) {
			t.Errorf("%q has the topic %q, which is illegal or collides with that of %q", system, topic, other)
		}
		asKafkaCompares[name] = system
	}
	long := strings.Repeat("x", 186) + "{system}"
	for _, bad := range []string{"", "..", "{system}", "a {system}", "{system}.{system}", long} {
		if _, err := ParseTopics(bad); err == nil {
			t.Errorf("%q was accepted", bad)
		}
	}
}
