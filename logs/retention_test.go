package logs

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func ownerIn(t *testing.T, path, text string) owner {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	cfg, err := Load(path)
	if err != nil {
		t.Fatal(err)
	}
	return cfg.Sinks[0].owner()
}

func TestASinkKnowsItsOwnSignature(t *testing.T) {
	const (
		files = "sources: [{name: in, files: {paths: [/logs/a]}}]\nsinks: [{name: out, sqlite: {path: db}}]"
		kafka = "sources: [{name: in, kafka: {brokers: 'a,b', topics: [x], group: g}}]\nsinks: [{name: out, sqlite: {path: db}}]"
	)
	for _, c := range []struct {
		name, text, from, to string
		here, elsewhere      bool // after an edit in place, and in another file
	}{
		{"a ttl", files, "db}", "db, ttl: 1d}", true, true},
		{"another path too", files, "/logs/a", "/logs/a, /logs/b", true, true},
		{"another source too", files, "}}]\n", "}}, {name: more, http: {}}]\n", true, true},
		{"a renamed source", files, "name: in", "name: app", true, true},
		{"another path", files, "/logs/a", "/logs/b", true, false},
		{"another data_dir", files, "sinks:", "data_dir: d\nsinks:", true, false},
		{"a renamed sink", files, "name: out", "name: db", true, false},
		{"a second sink", files, "sinks: [", "sinks: [{name: db, sqlite: {path: db}}, ", false, false},
		{"another source", files, "in, files: {paths: [/logs/a", "app, files: {paths: [/logs/b", false, false},
		{"a replaced broker", kafka, "a,b", "b,c", true, true},
		{"another cluster", kafka, "a,b", "c", true, false},
		{"another group", kafka, "group: g", "group: h", true, false},
		{"another topic", kafka, "[x]", "[y]", true, false},
	} {
		dir := t.TempDir()
		stored := ownerIn(t, filepath.Join(dir, "a.yaml"), c.text).String()
		edited := strings.Replace(c.text, c.from, c.to, 1)
		here := ownerIn(t, filepath.Join(dir, "a.yaml"), edited).signed(stored)
		elsewhere := ownerIn(t, filepath.Join(dir, "b.yaml"), edited).signed(stored)
		if here != c.here || elsewhere != c.elsewhere {
			t.Errorf("%s: recognised in place: %t, and in another file: %t", c.name, here, elsewhere)
		}
	}
}

func TestVariablesMakeTwoPipelinesOfOneFile(t *testing.T) {
	const text = "sources: [{name: in, files: {paths: '/logs/${APP}'}}]\nsinks: [{name: out, sqlite: {path: db}}]"
	path := filepath.Join(t.TempDir(), "a.yaml")
	t.Setenv("APP", "shop")
	stored := ownerIn(t, path, text).String()
	t.Setenv("APP", "mail")
	o := ownerIn(t, path, text)
	if o.signed(stored) || o.signed("") || o.signed("{}") || !o.signed(o.String()) || o.outdates(o.String()) {
		t.Errorf("%s and %s", o, stored)
	}
}
