package sink

import (
	"database/sql"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/record"
)

func TestAnUpgradedPipelineStillExpiresItsAgentsRows(t *testing.T) {
	const agents, files = "kafka: {brokers: b, group: g, topics: agents}", "files: {paths: /logs/other}"
	for name, c := range map[string]struct {
		source, other string // other is the sink of another pipeline, which has started
		oldest        int    // in days
		want          string
	}{
		"the same configuration":  {agents, "", 9, "[new]"},
		"no relaying source":      {files, "", 9, "[new old relayed]"},
		"a ttl that is new":       {agents, "", 30, "[new old relayed]"},
		"another pipeline":        {agents, "ttl: 90d", 9, "[new old relayed]"},
		"a briefer pipeline":      {agents, "ttl: 8d", 9, "[new]"},
		"other pipeline's tables": {agents, "table: 'x_{system}'", 9, "[new]"},
	} {
		dir := t.TempDir()
		path := filepath.Join(dir, "logs.db")
		sink := func(file, source, settings string) *Sink {
			const text = "sources: [{name: in, %s}]\nsinks: [{name: %s, sqlite: {path: %q, %s}}]"
			return fileAt(t, filepath.Join(dir, file), fmt.Sprintf(text, source, file, path, settings)).Sinks[0]
		}
		runSQLiteSink(t, sink("a", c.source, "ttl: 7d"), nil)
		if c.other != "" {
			runSQLiteSink(t, sink("b", files, c.other), nil)
		}
		db, err := sql.Open("sqlite", path)
		if err == nil {
			_, err = db.Exec("CREATE TABLE log_app (row_key BLOB PRIMARY KEY, stamp INTEGER NOT NULL, json TEXT NOT NULL, raw BLOB)")
		}
		for id, days := range map[string]int{"old": c.oldest, "relayed": c.oldest, "new": 3} {
			r := record.Record{ID: id, System: "app", Origin: record.Origin{Host: "web1", File: "/logs/app"}}
			if id == "relayed" {
				r.Origin = record.Origin{Topic: "upstream"}
			}
			if err == nil {
				stamp := time.Now().AddDate(0, 0, -days).UnixMilli()
				_, err = db.Exec("INSERT INTO log_app VALUES (?, ?, ?, NULL)", layout.RowKey("", r.Time, id), stamp, string(r.AppendJSON(nil)))
			}
		}
		if err != nil || db.Close() != nil {
			t.Fatal(err)
		}
		upgraded := sink("a", c.source, "ttl: 7d")
		if problem := upgraded.Output.Check(t.Context()); c.other != "ttl: 8d" && (problem != nil) != (c.source == agents && c.want != "[new]") {
			t.Errorf("%s: check returns %v", name, problem)
		}
		if _, kept := runSQLiteSink(t, upgraded, nil); fmt.Sprint(slices.Sorted(maps.Keys(kept))) != c.want {
			t.Errorf("%s: kept %v, want %s", name, kept, c.want)
		}
	}
}
