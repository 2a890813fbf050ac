package sinktest_test

import (
	"database/sql"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"

	_ "modernc.org/sqlite" // the driver

	"github.com/topo/topo/bolt/sinktest"
	"github.com/topo/topo/logs"
)

func TestSQLite(t *testing.T) {
	t.Parallel()
	sinktest.Run(t, func(t *testing.T) sinktest.Sink[logs.Record] {
		dir := t.TempDir()
		path, configPath := filepath.Join(dir, "logs.db"), filepath.Join(dir, "config.yaml")
		must(t, os.WriteFile(configPath, fmt.Appendf(nil,
			"sources: [{name: in, files: {paths: unused}}]\nsinks: [{name: out, sqlite: {path: %q, flush: %v}}]",
			path, sinktest.FlushAfter), 0o600))
		cfg, err := logs.Load(configPath)
		must(t, err)

		// The faults come from another program that has the file open.
		other, err := sql.Open("sqlite", "file:"+path+"?_pragma=busy_timeout(120000)")
		must(t, err)
		other.SetMaxOpenConns(1)
		t.Cleanup(func() { other.Close() })
		exec := func(statement string) {
			_, err := other.Exec(statement)
			must(t, err)
		}

		return sinktest.Sink[logs.Record]{
			Value: func(r sinktest.Record) logs.Record {
				record := logs.Record{ID: strconv.Itoa(r.ID), System: fmt.Sprint("s", r.Destination), Raw: []byte("text")}
				if r.Rejected {
					record.Raw = make([]byte, 11<<20)
				}
				return record
			},
			RejectReason: "too large",
			Add:          cfg.Sinks[0].Write,
			Stored: func(destination int) (ids []int) {
				reader, err := cfg.Sinks[0].Open(t.Context())
				must(t, err)
				defer reader.Close()
				for record, err := range reader.Records(t.Context(), logs.Query{System: fmt.Sprint("s", destination)}) {
					must(t, err)
					ids = append(ids, number(t, record.ID))
				}
				return ids
			},
			Block: func() func() {
				const asTheSinkWould = "PRAGMA application_id = 0x546f706f; PRAGMA user_version = 1; "
				exec(asTheSinkWould + "CREATE VIEW log_s1 AS SELECT 1") // in the table's place
				return func() { exec("DROP VIEW log_s1") }
			},
			Outage: func() func() {
				exec("BEGIN IMMEDIATE")
				return func() { exec("ROLLBACK") }
			},
		}
	})
}
