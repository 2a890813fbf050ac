//go:build services

package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/logs"
	"github.com/topo/topo/topology"
)

// entry is a record as a service sends it.
type entry struct {
	System  string    `json:"type"`
	Key     string    `json:"key"`
	Time    time.Time `json:"logTime"`
	Message string    `json:"loginfo"`
}

var firstTime = time.Date(2024, 3, 1, 0, 0, 0, 0, time.UTC)

func TestEightSystemsGiveEightTables(t *testing.T) {
	t.Run("generated", func(t *testing.T) { passThroughCluster(t, generatedLines(), deliver) })
	if testserver.Long() {
		t.Run("loghub", func(t *testing.T) { passThroughCluster(t, loghubLines(t), deliverThroughKill) })
	}
}

func generatedLines() map[string][]string {
	lines := map[string][]string{}
	for _, system := range []string{"shop", "shop-eu", "CRM", "crm", "a b", "航班", "payments", "search"} {
		for i := range 2000 {
			lines[system] = append(lines[system], fmt.Sprintf("%s: request %d from \"用户\"", system, i%700))
		}
	}
	return lines
}

// loghubLines reads the samples of https://github.com/logpai/loghub, whose licence keeps them out of the project.
func loghubLines(t *testing.T) map[string][]string {
	dir := os.Getenv("LOGHUB_DIR")
	if dir == "" {
		t.Skip("set LOGHUB_DIR to a folder with Loghub's eight *_2k.log files")
	}
	paths, err := filepath.Glob(filepath.Join(dir, "*_2k.log"))
	check(t, err)
	if len(paths) != 8 {
		t.Fatalf("%s has %d *_2k.log files, want 8", dir, len(paths))
	}
	lines := map[string][]string{}
	for _, path := range paths {
		text, err := os.ReadFile(path)
		check(t, err)
		system := strings.TrimSuffix(filepath.Base(path), "_2k.log")
		for line := range strings.Lines(string(text)) {
			lines[system] = append(lines[system], strings.TrimRight(line, "\r\n"))
		}
	}
	return lines
}

// deliver starts a cluster, and has it move values from the topic to HBase.
func deliver(t *testing.T, bus *topic, values [][]byte) *cluster {
	c := startCluster(t)
	check(t, bus.send(time.Time{}, values...))
	c.submit(bus, 5, hbaseSink(bus, testserver.ZooKeeperAddr, 2))
	return c
}

// deliverThroughKill submits the example's source, as the manual does, and kills a worker while the second half of
// the values is on its way.
func deliverThroughKill(t *testing.T, bus *topic, values [][]byte) *cluster {
	store, c := testserver.StartHBase(t), startCluster(t)
	var err error
	c.program, err = filepath.Abs("../../../examples/logtopology")
	check(t, err)
	check(t, bus.send(time.Time{}, values[:len(values)/2]...))
	c.submit(bus, 2, hbaseSink(bus, store.Addr(), 2))
	bus.awaitNoLag()
	store.Pause()
	check(t, bus.send(time.Time{}, values[len(values)/2:]...))
	killWithUnackedTuples(t, c, bus, store, 0)
	return c
}

// passThroughCluster sends 2,000 lines of each system, and then a few bad records, and reads them back.
func passThroughCluster(t *testing.T, lines map[string][]string, deliver func(*testing.T, *topic, [][]byte) *cluster) {
	bus := newTopic(t)
	var entries []entry
	var values [][]byte
	for system, texts := range lines {
		for i, text := range texts { // 1 and 12 are both keys, and the times are out of order
			e := entry{system, strconv.Itoa(i % 13), firstTime.Add(time.Duration(i*7%2000) * time.Second), text}
			value, err := json.Marshal(e)
			check(t, err)
			entries, values = append(entries, e), append(values, value)
		}
	}
	c := deliver(t, bus, values)
	bus.awaitNoLag()

	s := c.status()
	if s.Workers[0].Host == s.Workers[1].Host || s.Workers[0].Pid == s.Workers[1].Pid {
		t.Errorf("the workers are not apart: %+v", s.Workers)
	}
	rows := c.rowsBySystem()
	for system := range lines {
		if rows[system] != 2000 || len(rows) != 8 {
			t.Errorf("rows by system: %v", rows)
		}
	}
	eventually(t, func() error {
		if lag, shown := c.status().of("bus").Gauges["lag"]; !shown || lag != 0 {
			return fmt.Errorf("the lag is %v", lag)
		}
		return nil
	})

	slices.SortStableFunc(entries, func(a, b entry) int { return a.Time.Compare(b.Time) })
	from, to := firstTime.Add(500*time.Second), firstTime.Add(900*time.Second)
	span := []string{"--from", from.Format(time.RFC3339), "--to", to.Format(time.RFC3339)}
	for system := range lines {
		c.wantQuery(entries, func(e entry) bool { return e.System == system }, "--system", system)
		c.wantQuery(entries, func(e entry) bool {
			return e.System == system && e.Key == "1" && !e.Time.Before(from) && e.Time.Before(to)
		}, append(span, "--system", system, "--key", "1")...)
	}

	passBadRecords(t, bus, c)
	c.kill()
}

func passBadRecords(t *testing.T, bus *topic, c *cluster) {
	notJSON := []byte("\xff\x00 not JSON")
	tooLarge := fmt.Appendf(nil, `{"type":"neighbours","loginfo":"%s"}`, bytes.Repeat([]byte("x"), 11<<20))
	neighbours := slices.Repeat([][]byte{[]byte(`{"type":"neighbours","loginfo":"fine"}`)}, partitions)
	check(t, bus.send(time.Time{}, slices.Concat(neighbours, [][]byte{notJSON, tooLarge, []byte(`{"loginfo":"whose?"}`)}, neighbours)...))
	bus.awaitNoLag()

	if rows := c.rowsBySystem(); rows["neighbours"] != 2*partitions || rows["other"] != 1 {
		t.Errorf("rows by system: %v", rows)
	}
	s, reasons := c.status(), map[string]string{}
	for _, w := range s.Workers {
		for letter, err := range topology.ReadDeadLetters(w.DataDir) {
			check(t, err)
			var record logs.Record
			check(t, letter.Decode(&record))
			reasons[string(record.Raw)] = letter.Component + ": " + letter.Error
		}
	}
	if reason := reasons[string(notJSON)]; !strings.HasPrefix(reason, "bus.parse: ") || !strings.Contains(reason, "JSON") {
		t.Errorf("the reason for the record that is not JSON: %q", reason)
	}
	if reason := reasons[string(tooLarge)]; !strings.HasPrefix(reason, "sink: ") || !strings.Contains(reason, "10 MiB") {
		t.Errorf("the reason for the record that is too large: %q", reason)
	}
	if len(reasons) != 2 || s.deadLettered() != 2 {
		t.Errorf("%d dead letters are stored and %d are counted, want 2", len(reasons), s.deadLettered())
	}
}

func (c *cluster) rowsBySystem() map[string]int {
	var tables []struct {
		System string
		Rows   int
	}
	c.runJSON(&tables, "logtopology", "tables")
	rows := map[string]int{}
	for _, table := range tables {
		rows[table.System] += table.Rows
	}
	return rows
}

// wantQuery checks that a query returns the entries that match, in their order.
func (c *cluster) wantQuery(entries []entry, matches func(entry) bool, flags ...string) {
	c.tb.Helper()
	var got []entry
	for line := range bytes.Lines(c.run("logtopology", append([]string{"query", "-o", "json"}, flags...)...)) {
		var record struct {
			System, Key, Message string
			Time                 time.Time
		}
		check(c.tb, json.Unmarshal(line, &record))
		got = append(got, entry{record.System, record.Key, record.Time, record.Message})
	}
	want := slices.DeleteFunc(slices.Clone(entries), func(e entry) bool { return !matches(e) })
	if len(want) == 0 || !slices.Equal(got, want) {
		c.tb.Errorf("query %q: got %d records, starting %v; want %d, starting %v",
			flags, len(got), got[:min(2, len(got))], len(want), want[:min(2, len(want))])
	}
}
