package listen

import (
	"crypto/tls"
	"strings"
	"testing"
)

func TestValidate(t *testing.T) {
	plain, mutual := &tls.Config{}, &tls.Config{ClientAuth: tls.RequireAndVerifyClientCert}
	for _, c := range []struct {
		cfg  Config
		want string
	}{
		{Config{Addr: "4141"}, ""},
		{Config{Addr: "127.0.0.2:4141"}, ""},
		{Config{Addr: "[::1]:4141"}, ""},
		{Config{Addr: "LocalHost:4141"}, ""},
		{Config{Addr: ":4141"}, "not loopback"},
		{Config{Addr: "0.0.0.0:4141", Token: "t"}, "not loopback"},
		{Config{Addr: "logs.example:4141", TLS: plain}, "not loopback"},
		{Config{Addr: ":4141", TLS: &tls.Config{ClientAuth: tls.RequireAnyClientCert}}, "not loopback"},
		{Config{Addr: ":4141", TLS: plain, Token: "t"}, ""},
		{Config{Addr: ":4141", TLS: mutual}, ""},
		{Config{Addr: ":4141", Insecure: true}, ""},
		{Config{}, "HOST:PORT"},
		{Config{Addr: "localhost"}, "HOST:PORT"},
		{Config{Addr: "http://localhost:80"}, "HOST:PORT"},
		{Config{Addr: "65536"}, "1 to 65535"},
		{Config{Addr: "4141", Token: "secret\n"}, "line end"},
		{Config{Addr: "4141", MaxBatchBytes: -1}, "1 GiB"},
	} {
		err := c.cfg.Validate()
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v, want %q", c.cfg, err, c.want)
		}
	}
	if got := (Config{Addr: "4141"}).Address(); got != "127.0.0.1:4141" {
		t.Errorf("a port alone is %s", got)
	}
}
