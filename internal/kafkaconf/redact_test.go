package kafkaconf

import "testing"

func TestRedactor(t *testing.T) {
	r := newRedactor(map[string]string{
		"sasl.password": "abc", "ssl.key.password": "abcdef", "sasl.oauthbearer.client.secret": "", "sasl.username": "me",
	})
	if got, want := r.Replace("me abc abcdef"), "me [redacted] [redacted]"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}
