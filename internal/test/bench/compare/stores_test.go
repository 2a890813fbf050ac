//go:build linux

package compare

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/logs"
)

// Each run into a store has a new server, whose compilers the untimed part of the backlog warms too.

func intoHBase(r *run) result {
	s := r.servers
	if r.system == "limit" && s.rows == "" {
		r.tb.Fatal("this limit sends the rows that Topo has stored: select hbase/topo too")
	}
	b, zookeeper := r.backlog(plain, 1_500_000), testserver.StartHBase(r.tb).Addr()
	sink := fmt.Sprintf(`hbase: {zookeeper: %q, table: "log_{system}", regions: 2}`, zookeeper)
	config := r.writeConfig(b, sink)
	flags := []string{"-config=" + config}
	switch r.system {
	case "storm":
		flags = append(r.readFlags(b), "-zookeeper="+zookeeper)
	case "limit":
		few := b
		few.from = b.to - sizeStep
		flags = []string{"-config=" + r.writeConfig(few, sink), "-store=" + zookeeper, "-rows=" + s.rows}
	}
	figures := r.store(b, config, flags)

	if r.system == "topo" && s.rows == "" {
		rows := filepath.Join(s.tb.TempDir(), "rows")
		save := exec.Command(filepath.Join(*bin, "clients"), "-job=save-rows", "-store="+zookeeper, "-rows="+rows)
		if out, err := save.CombinedOutput(); err != nil {
			r.tb.Fatalf("saving the rows: %v: %s", err, out)
		}
		s.rows = rows
	}
	return figures
}

func intoElasticsearch(r *run) result {
	const sink = `elasticsearch: {url: "http://%s", index: "log-{system}"}`
	b, server := r.backlog(plain, 600_000), testserver.StartElasticsearch(r.tb).Addr()
	config := r.writeConfig(b, fmt.Sprintf(sink, server))
	flags := []string{"-config=" + config}
	if r.system == "limit" {
		proxy := testserver.FreeAddr(r.tb)
		flags = []string{"-config=" + r.writeConfig(b, fmt.Sprintf(sink, proxy)), "-proxy=" + proxy, "-store=" + server}
	}
	return r.store(b, config, flags)
}

// writeConfig returns the path of a log pipeline from a backlog to a sink.
func (r *run) writeConfig(b backlog, sink string) string {
	group := r.newGroup(b)
	path := filepath.Join(r.dir, group+".yaml")
	check(r.tb, os.WriteFile(path, fmt.Appendf(nil, `
sources:
  - name: source
    tasks: %[1]d
    kafka: {brokers: %[2]q, topics: [%[3]s], group: %[4]s}
    format: json
    fields: {system: type, key: key, time: logTime, message: loginfo}
sinks:
  - {name: store, tasks: %[1]d, %[5]s}
`, r.parallelism, b.brokers, b.name, group, sink), 0o600))
	return path
}

// store runs a subject on a backlog, and then counts what the sink of a configuration has.
func (r *run) store(b backlog, config string, flags []string) result {
	figures, last := r.throughBacklog(b.size(), flags...)
	cfg, err := logs.Load(config)
	check(r.tb, err)
	reader, err := cfg.Sinks[0].Open(r.tb.Context())
	check(r.tb, err)
	defer reader.Close()
	poll.Limit(testserver.Patience).UntilNil(r.tb, func() error { // an index shows its documents after a refresh
		if stored, err := reader.Count(r.tb.Context(), logs.Query{}); err != nil || stored != b.size() {
			return fmt.Errorf("%d of %d records are stored: %w", stored, b.size(), err)
		}
		return nil
	})
	if last.Received != b.size() || last.Failed > 0 {
		r.tb.Fatalf("of %d records, %d were written and %d failed", b.size(), last.Received, last.Failed)
	}
	return figures
}
