//go:build services

package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/topo/topo/bolt/elastic"
	"github.com/topo/topo/internal/testkit/testserver"
)

// The format is that of Loghub's HPC file.
const searchConfig = `
sources:
  - name: bus
    kafka: {brokers: "${KAFKA}", topics: ["${TOPIC}"], group: "${GROUP}"}
    system: hpc
    format: regex
    pattern: '^\d+ (?P<key>\S+) (?P<component>\S+) \S+ (?P<time>\d+) -?\d+ (?P<message>.*)$'
    time: epoch_s
    add_fields: {type: 航班}
sinks:
  - name: search
    tasks: 2
    elasticsearch: {url: %q, index: "${TOPIC}-{system}", timeout: 2m, settings: {number_of_replicas: 0}}
`

func TestTwelveQuartersFromKafka(t *testing.T) {
	t.Parallel()
	var generated []string
	for i := range 2000 { // out of order, and each line twice
		at := time.Date(2003, time.Month(7+i%1000*7%36), 1+i%10, 0, 0, 0, 0, time.UTC)
		generated = append(generated, fmt.Sprintf("1 node-%d unix.hw up %d 1 航班CA%d取消", i%5, at.Unix(), i%1000))
	}
	testserver.SearchServers(t, func(t *testing.T, url string) {
		t.Run("generated", func(t *testing.T) { testCommandsOnIndices(loadQuarters(t, url, generated)) })
		if !testserver.Long() {
			return
		}
		t.Run("HPC", func(t *testing.T) {
			dir := os.Getenv("LOGHUB_DIR")
			if dir == "" {
				t.Skip("set LOGHUB_DIR to a folder with Loghub's HPC_2k.log")
			}
			text, err := os.ReadFile(filepath.Join(dir, "HPC_2k.log"))
			if err != nil {
				t.Fatal(err)
			}
			loadQuarters(t, url, strings.FieldsFunc(string(text), func(r rune) bool { return r == '\r' || r == '\n' }))
		})
	})
}

// A searchPipeline goes from a topic of its own to indices whose names start with the topic's.
type searchPipeline struct {
	*pipeline
	server *elastic.Client
}

func (p searchPipeline) ask(method, path string, result any) {
	p.Helper()
	if err := p.server.Do(context.WithoutCancel(p.Context()), method, path, nil, result); err != nil {
		p.Fatal(err)
	}
}

func (p searchPipeline) expectAliasCount(want int) {
	p.Helper()
	for _, alias := range []string{p.topic, p.topic + "-hpc"} {
		var got struct{ Count int }
		p.ask("GET", "/"+alias+"/_count", &got)
		if got.Count != want {
			p.Errorf("the alias %s counts %d, want %d", alias, got.Count, want)
		}
	}
}

// indices runs a verb of `indices`, and returns the number of records in each index that it lists, or -1 if closed.
func (p searchPipeline) indices(args ...string) map[string]int64 {
	p.Helper()
	var rows []indexRow
	if err := json.Unmarshal([]byte(p.logtopology(slices.Concat([]string{"indices", "-o", "json"}, args)...)), &rows); err != nil {
		p.Fatal(err)
	}
	counts := map[string]int64{}
	for _, row := range rows {
		counts[row.Index] = -1
		if row.Status == "open" {
			counts[row.Index] = *row.Records
		}
	}
	return counts
}

// loadQuarters sends 2,000 lines of 12 quarters through Kafka, twice, and checks where they land.
func loadQuarters(t *testing.T, url string, lines []string) searchPipeline {
	server, err := elastic.Open(elastic.Config{URLs: []string{url}, Timeout: 2 * time.Minute}, nil)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { server.Close() })
	p := searchPipeline{&pipeline{t, t.TempDir(), testserver.UniqueName(t), testserver.UniqueName(t)}, server}
	if err := os.WriteFile(filepath.Join(p.dir, "logs.yaml"), fmt.Appendf(nil, searchConfig, url), 0o600); err != nil {
		t.Fatal(err)
	}
	var records []*kgo.Record
	want := map[string]int64{}
	for i, line := range lines {
		records = append(records, &kgo.Record{Partition: int32(i % 4), Value: []byte(line)})
		seconds, err := strconv.ParseInt(strings.Fields(line)[4], 10, 64)
		if err != nil {
			t.Fatal(err)
		}
		at := time.Unix(seconds, 0).UTC()
		want[fmt.Sprintf("%s-hpc-%dq%d", p.topic, at.Year(), (at.Month()-1)/3+1)]++
	}
	p.produce(records...)
	t.Cleanup(func() {
		names := append(slices.Collect(maps.Keys(want)), p.topic+"-hpc-outliers")
		p.ask("DELETE", "/"+strings.Join(names, ",")+"?ignore_unavailable=true", nil)
		p.ask("DELETE", "/_index_template/topo-"+p.topic+"-hpc", nil)
	})

	for range 2 {
		p.expect("read 2000, stored 2000, dead-lettered 0", "run", "--once")
		got, placed := p.indices("list"), map[string]int64{}
		for index, n := range want {
			if _, earned := got[index]; !earned && n < 60 { // a quarter with so few records may have no index
				index = p.topic + "-hpc-outliers"
			}
			placed[index] += n
		}
		if !maps.Equal(got, placed) {
			t.Errorf("the indices hold %v, want %v", got, placed)
		}
		p.expectAliasCount(2000)
		p.group += "again" // a replay from offset 0
	}
	got := strings.Split(p.logtopology("query", "-o", "raw"), "\n")
	for i := range got {
		got[i] = strings.TrimSpace(got[i])
	}
	for i := range lines {
		lines[i] = strings.TrimSpace(lines[i])
	}
	if !slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(lines))) {
		t.Errorf("the %d lines that were read back differ from those that were sent", len(got))
	}
	return p
}

func testCommandsOnIndices(p searchPipeline) {
	p.expect("2", "query", "--sink", "elasticsearch", "--text", "航班ca12", "--field", "type=航班", "--count")
	p.expect("400", "query", "--sink", "search", "--system", "hpc", "--key", "node-1", "--count")

	age := time.Since(time.Date(2004, 2, 1, 0, 0, 0, 0, time.UTC)).String()
	first, second := p.topic+"-hpc-2003q3", p.topic+"-hpc-2003q4"
	before := p.indices("list", "--older-than", age)
	// A sink of another name, in a copy of the file, is another pipeline's.
	original := p.dir
	config, err := os.ReadFile(filepath.Join(original, "logs.yaml"))
	if err != nil {
		p.Fatal(err)
	}
	p.dir = p.TempDir()
	p.write("logs.yaml", strings.Replace(string(config), "name: search", "name: other", 1))
	if out := p.logtopology("indices", "close", "--older-than", age); strings.Contains(out, "closed") {
		p.Errorf("it closed the indices of others:\n%s", out)
	}
	p.dir = original
	p.indices("adopt", "--older-than", age)
	if got := p.indices("close", "--older-than", age); !maps.Equal(got, map[string]int64{first: -1, second: -1}) {
		p.Fatalf("closed %v", got)
	}
	left := 2000 - int(before[first]+before[second])
	p.expectAliasCount(left)

	warning := "closed indices were not read: " + first + ", " + second + "\n"
	for args, want := range map[string]string{
		"query --count": fmt.Sprintln(left), "query --to 2004-01-01": "No records found", "tables": "-hpc-2004q1",
	} {
		cmd := exec.CommandContext(p.Context(), name, append(strings.Fields(args), "--config", "logs.yaml")...)
		cmd.Dir, cmd.Env = p.dir, append(os.Environ(), "TOPIC="+p.topic)
		out, err := cmd.CombinedOutput()
		if cmd.ProcessState.ExitCode() != exitPartial || !strings.Contains(string(out), warning) || !strings.Contains(string(out), want) {
			p.Errorf("%s: %v\n%s", args, err, out)
		}
	}

	if got := p.indices("open", first, second, "--for", "2d"); !maps.Equal(got, before) {
		p.Errorf("opened %v, want %v", got, before)
	}
	p.expectAliasCount(2000)
	row := strings.Fields(p.logtopology("indices", "list", "--system", "hpc", first))
	if got := strings.Join(row, " "); !strings.Contains(got, fmt.Sprint(first, " hpc 2003-07-01 2003-10-01 open ", before[first])) {
		p.Errorf("the list is %s", got)
	}
	if until, err := time.Parse(time.RFC3339, row[len(row)-1]); err != nil || time.Until(until).Round(24*time.Hour) != 2*24*time.Hour {
		p.Errorf("it is kept open until %v, %v", until, err)
	}
}
