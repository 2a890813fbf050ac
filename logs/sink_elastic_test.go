package logs

import (
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestElasticSettingsAreChecked(t *testing.T) {
	const config = `sources: [{name: in, files: {paths: x}}]
sinks:
  - name: search
    elasticsearch:
      url: ["https://127.0.0.1:1", "https://127.0.0.1:2"]
      username: topo
      password: "${PASSWORD}"
      ca_file: ca.pem
      gzip: true
      index: "log-{system}"
      alias: log
      roll: quarter
      zone: UTC
      close_after: 270d
      delete_after: 730d
      settings: {number_of_replicas: 0}
      mappings: {properties: {fields: {properties: {amount: {type: long}}}}}
`
	if kind := mustConfig(t, config).Sinks[0].Kind(); kind != "elasticsearch" {
		t.Errorf("the kind is %q", kind)
	}
	for _, c := range []struct{ old, new, want string }{
		{"url:", "urls:", `f:5: sinks[0].elasticsearch: unknown key "urls": did you mean "url"?`},
		{`password: "${PASSWORD}"`, "api_key: k", "a user name and a password go together"},
		{"log-{", "Log-{", `f:10: sinks[0].elasticsearch.index: "Log-{system}" is not a valid pattern for index names`},
		{"alias: log", "alias: log-all", "the alias log-all could be"},
		{"quarter", "quater", `f:12: sinks[0].elasticsearch.roll: unknown value "quater": did you mean "quarter"?`},
		{"quarter", "all", "f:12: sinks[0].elasticsearch.roll: with all, no index is ever finished"},
		{"UTC", "CST", `f:13: sinks[0].elasticsearch.zone: unknown zone "CST"`},
		{"730d", "270d", "f:15: sinks[0].elasticsearch.delete_after: must be longer than close_after"},
		{"{number_of_replicas: 0}", "none", "f:16: sinks[0].elasticsearch.settings: expected keys and values"},
		{"replicas: 0", "replicas: .nan", "f:16: sinks[0].elasticsearch.settings: this cannot be written as JSON"},
		{"{fields:", "{order:", `f:17: sinks[0].elasticsearch.mappings: the sink depends on its own mapping of "order"`},
		{"{fields:", "{key:", `the sink depends on its own mapping of "key"`},
		{"{fields:", "{system:", `the sink depends on its own mapping of "system"`},
		{"mappings: {", "mappings: {_source: {enabled: false}, ", `its own "_source"`},
	} {
		_, err := parseConfig("f", []byte(strings.Replace(config, c.old, c.new, 1)))
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %s: got %v, want %s", c.new, err, c.want)
		}
	}
}

func TestOnlyAnAgeWithTheWrongUnitIsRefused(t *testing.T) {
	for settings, want := range map[string]string{
		"delete_after: 6m":              "6m is 6 minutes, not months: write months in days, such as 186d",
		"roll: day, delete_after: 24m":  "24m is 24 minutes",
		"roll: all, delete_after: 120m": "120m is 120 minutes",
		"close_after: 3m":               "3m is 3 minutes",
		"delete_after: 6h":              "6h is too short for indices that each hold a quarter",
		"roll: month, close_after: 90s": "90s is too short for indices that each hold a month",
		"close_after: 12h":              "",
		"delete_after: 1d":              "",
		"roll: day, delete_after: 6h":   "",
		"roll: all, delete_after: 30d":  "",
	} {
		_, err := parseConfig("f", []byte(`sources: [{name: in, files: {paths: x}}]
sinks: [{name: out, elasticsearch: {url: "http://127.0.0.1:1", `+settings+`}}]`))
		if (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("with %s: got %v", settings, err)
		}
	}
}

func TestElasticCredentialsComeFromVariables(t *testing.T) {
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		user, password, _ := r.BasicAuth()
		if user+":"+password != "topo:s3cret" && !strings.EqualFold(r.Header.Get("Authorization"), "ApiKey s3cret") {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, "{}")
	}))
	defer server.Close()
	caFile := filepath.Join(t.TempDir(), "ca.pem")
	certificate := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	if err := os.WriteFile(caFile, certificate, 0o600); err != nil {
		t.Fatal(err)
	}
	t.Setenv("URL", server.URL)
	t.Setenv("CA", caFile)
	for _, credentials := range []string{`username: topo, password: "${SECRET}"`, `api_key: "${SECRET}"`} {
		sink := mustConfig(t, `sources: [{name: in, files: {paths: x}}]
sinks: [{name: out, elasticsearch: {url: "${URL}", ca_file: "${CA}", `+credentials+`}}]`).Sinks[0]
		t.Setenv("SECRET", "s3cret")
		if _, err := sink.Indices(t.Context()); err != nil {
			t.Errorf("with %s: %v", credentials, err)
		}
		t.Setenv("SECRET", "wr0ng")
		_, err := sink.Indices(t.Context())
		if text := fmt.Sprint(err); !strings.Contains(text, "401") || strings.Contains(text, "wr0ng") {
			t.Errorf("with %s and a wrong secret: %v", credentials, err)
		}
	}
}
