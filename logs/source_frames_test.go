package logs

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/source"
	"github.com/topo/topo/spout/http"
	"github.com/topo/topo/topology"
)

// brief shows a record's time of day if that is its own, its message unless that is all its text, and its fields.
func brief(r Record) string {
	var parts []string
	if r.Time.Year() == 2020 {
		parts = append(parts, r.Time.UTC().Format("02T15:04"))
	}
	if r.Key != "" {
		parts = append(parts, "key:"+r.Key)
	}
	if _, part := r.Field(record.PartOfField); part || r.Message != strings.ReplaceAll(string(r.Raw), "\r\n", "\n") {
		parts = append(parts, r.Message)
	}
	for _, f := range r.Fields {
		if f.Name == record.PartOfField {
			f.Value = strings.TrimLeft(f.Value[17:], "0")
		}
		parts = append(parts, f.Name+"="+f.Value)
	}
	return strings.Join(parts, "|")
}

// matches compares results. A wanted error is "error: " and a part of its text.
func matches(got, want string) bool {
	reason, isError := strings.CutPrefix(want, "error: ")
	return got == want || isError && strings.HasPrefix(got, "error: ") && strings.Contains(got, reason)
}

const (
	csvSource   = "format: delimited, separator: ',', time: {zone: UTC}"
	csvColumns  = csvSource + ", columns: [time, user, message]"
	log4jSource = "format: log4j, pattern: '%d %p %m%n', time: {zone: UTC}"
	at1, at2    = "2020-05-01 10:01:00,000", "2020-05-01 10:02:00,000"
	t1, t2      = "2020-05-01T10:01:00Z", "2020-05-01T10:02:00Z"
)

var framingCases = map[string]struct {
	files, source, data string
	want                []string
}{
	"a message of several lines": {"", log4jSource, at1 + " ERROR no\nSELECT 1\n2020-04-30 is late\n\tat a\n" + at2 + " INFO ok\n",
		[]string{"01T10:01|no\nSELECT 1\n2020-04-30 is late\n\tat a|level=ERROR", "01T10:02|ok|level=INFO"}},
	"java with log4j": {"multiline: java", log4jSource, at1 + " ERROR no\nOriginal Stack Trace:\n",
		[]string{"01T10:01|no\nOriginal Stack Trace:|level=ERROR"}},
	"another pattern": {"", log4jSource, at1 + " INFO a\n" + at2 + " [main] INFO b\n",
		[]string{"01T10:01|a|level=INFO", "error: expected %p"}},
	"no line of the pattern": {"", log4jSource, "a\nb\n", []string{"error: :1:", "error: :2:"}},
	"a thread first": {"", "format: log4j, pattern: '[%t] %p %m%n'", "[main] WARN a\n[1, 2]\n[main] INFO b\n",
		[]string{"a\n[1, 2]|thread=main|level=WARN", "b|thread=main|level=INFO"}},
	"only a message": {"", "format: log4j, pattern: '> %m%n'", "> a\n\tat b\n> c\n", []string{"a\n\tat b", "c"}},
	"colours": {"", "format: log4j, pattern: '%highlight{%p %m%n}'", "\x1b[32mINFO a\n\x1b[m\x1b[33mWARN b\n\x1b[m",
		[]string{"a|level=INFO", "b|level=WARN"}},

	"a cut line": {"max_record: 4", "", "a\nbcdefg\n", []string{"", "bcde|truncated=true|part_of=2", "fg|truncated=true|part_of=2"}},
	"a cut trace": {"max_record: 36", log4jSource, at1 + " ERROR no\n\tat a.B.c\n",
		[]string{"01T10:01|no\n|level=ERROR|truncated=true|part_of=", "01T10:01|\tat a.B.c|level=ERROR|truncated=true|part_of="}},
	"a part that looks like a record": {"max_record: 8", "format: json", `{"long":{"a":1}` + "\n{\"b\":2}\n",
		[]string{"error: was cut", "error: a later part", "b=2"}},
	"a secret across a cut": {"max_record: 12", "clean: [{mask: {fields: [password]}}]", "password=hunter2\nok\n",
		[]string{"error: across the cut", "error: across the cut", "ok"}},

	"pretty objects": {"", "format: json", "{\r\n  \"a\": [\r\n    {\r\n    }\r\n  ]\r\n}\r\n\r\n{\n\"b\":\n{\"c\":\"}\\\"\"}\n}",
		[]string{"a=[\n    {\n    }\n  ]", `b={"c":"}\""}`}},
	"an array":             {"", "format: json", "[\n  {\n    \"a\": 1\n  }, {\n    \"a\": 2\n  },\n  {\"a\": 3}\n]\n", []string{"a=1", "a=2", "a=3"}},
	"an array on one line": {"max_record: 12", "format: json", `[{"a":1},{"a":"],"},{"a":3},{"a":4}]`, []string{"a=1", "a=],", "a=3", "a=4"}},
	"broken JSON Lines": {"", "format: json", "{\"a\":\n{\"a\":1}\n{\"a\":\"x\n{\"a\":2}\n{\n{\"a\":3}\n{\"a\":[\npanic\n[1]\n{\"a\":4},\"b\":5}\n",
		[]string{"error: :1:", "a=1", "error: :3:", "a=2", "error: :5:", "a=3", "error: :7:", "error: :8:", "error: :9:", "error: :10:"}},
	"a broken pretty object": {"", "format: json", "{\n \"a\": [\n  {\"b\": 1}\n{\n \"a\": 2\n}\n", []string{"error: :1:", "a=2"}},

	"a header in another order": {"", csvColumns, "\ufeffMessage, USER ,Time,ip\nhi,kim," + t1 + ",::1\n",
		[]string{"01T10:01|hi|user=kim|ip=::1"}},
	"a header of other names": {"", csvColumns, "Timestamp,Who,What\n" + t1 + ",kim,hi\n", []string{"01T10:01|hi|user=kim"}},
	"skipped columns":         {"", "format: delimited, separator: ',', columns: [user, '-', message]", "pin,message,user\n1,hi,kim\n", []string{"hi|user=kim"}},
	"no columns": {"", csvSource + ", fields: {key: user}", "# export\nTIME,User,n,n,\n" + t1 + ",kim,1,2,\n,,,,\n",
		[]string{"01T10:01|key:kim|n=1|n_4=2"}},
	"a timestamp": {"", csvSource, "user,Timestamp\nkim," + t1 + "\n", []string{"01T10:01|user=kim"}},
	"a layout for the time of day": {"", "format: delimited, separator: ' ', columns: [date, time, c-ip], time: 'HH:mm:ss'",
		"2020-05-01 10:01:00 ::1\n", []string{"01T10:01|date=2020-05-01|c-ip=::1"}},
	"no header":       {"", csvSource, t1 + ",kim\n", []string{"error: no header names the columns"}},
	"other separator": {"", csvSource, t1 + "|kim\n", []string{`error: its separator may be "|"`}},
	"semicolons":      {"", csvColumns, "time;user;message\n" + t1 + ";kim;1,5\n", []string{"01T10:01|1,5|user=kim"}},
	"a title":         {"", csvSource, "Logins,\nfor May\ntime,user\n" + t1 + ",kim\n", []string{"error: :2:", "01T10:01|user=kim"}},
	"a changed header": {"", csvSource, "time,user\n" + t1 + ",kim\ntime,user\nuser,ip,time\nlee,::1," + t2 + "\n",
		[]string{"01T10:01|user=kim", "01T10:02|user=lee|ip=::1"}},
	"Excel's separator": {"", csvColumns, "sep=;\r\ntime;user;message\r\n" + t1 + ";kim;\"a;b\"\r\n", []string{"01T10:01|a;b|user=kim"}},
	"rows like comments": {"", "format: delimited, separator: ',', columns: [id, user]", "# a, b\n#note\n#7,kim\n#go,lee\n#8\nuser,kim\n",
		[]string{"id=#7|user=kim", "id=#go|user=lee", "error: :5:", "id=user|user=kim"}},
	"W3C": {"", "format: delimited, separator: ' '", "#Software: IIS 10\r\n#Fields: date time c-ip cs-uri-query\r\n" +
		"2020-05-01 10:01:00 ::1 -\r\n#Date: 2020-05-02 00:00:00\r\n#Fields: time date\r\n10:02:00 2020-05-02\r\n",
		[]string{"01T10:01|date=2020-05-01|c-ip=::1", "02T10:02|date=2020-05-02"}},
	"quoted line ends": {"", csvColumns, t1 + ",\"k\r\nm\",\"a\r\n\r\n# b,\"\"c\"\",d\r\ntime,user,message\r\n\"\r\n" + t2 + ",5\" lee,hi\r\n",
		[]string{"01T10:01|a\n\n# b,\"c\",d\ntime,user,message\n|user=k\nm", "01T10:02|hi|user=5\" lee"}},
	"stray quotes": {"", csvColumns, t1 + ",\"kim,a\n" + t1 + ",lee,b\n" + t1 + ",\"max\",c\n" + t1 + ",ann,\"d\n" + t2 + ",bo,e\n",
		[]string{"error: :1:", "01T10:01|b|user=lee", "01T10:01|c|user=max", "error: :4:", "01T10:02|e|user=bo"}},
	"a stray quote and the limit": {"max_record: 60", csvColumns, t1 + ",kim,\"a\n" + strings.Repeat(t2+",lee,b\n", 3),
		[]string{"error: :1:", "01T10:02|b|user=lee", "01T10:02|b|user=lee", "01T10:02|b|user=lee"}},
	"rows with traces": {"multiline: java", "format: delimited, separator: '|', columns: [level, message...]",
		"level|message\nWARN|a|b\n\tat c\n", []string{"a|b\n\tat c|level=WARN"}},
}

func framingSource(t *testing.T, files, settings, data string) (_ *Source, path string) {
	path = filepath.Join(t.TempDir(), "app.log")
	if err := os.WriteFile(path, []byte(data), 0o600); err != nil {
		t.Fatal(err)
	}
	return mustConfig(t, filesConfig(fmt.Sprintf("paths: %q, %s", path, files), settings)).Sources[0], path
}

func wantParsed(t *testing.T, source *Source, path string, want []string) {
	t.Helper()
	var got []string
	for r, err := range source.ParseFile(path) {
		if err != nil {
			got = append(got, "error: "+err.Error())
		} else {
			got = append(got, brief(r))
		}
	}
	if !slices.EqualFunc(got, want, matches) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestHowFilesBecomeRecords(t *testing.T) {
	for name, c := range framingCases {
		t.Run(name, func(t *testing.T) {
			source, path := framingSource(t, c.files, c.source, c.data)
			wantParsed(t, source, path, c.want)
		})
	}
}

// readOnce returns what a run parses of the source, in its order.
func readOnce(t *testing.T, source *Source, dataDir string) (got []string) {
	topo := newTopology(dataDir)
	topology.AddBolt(topo, "take", source.Parse(topo, source.ReadOnce(topo).Shuffle()).Shuffle(),
		bolt.Sink(func(_ *topology.Context, r Record) error {
			got = append(got, brief(r))
			return nil
		}))
	run(t, topo)
	return got
}

func TestARestartKnowsTheLinesBeforeIt(t *testing.T) {
	filler := strings.Repeat("# a comment\n", 10_000)
	for name, c := range map[string]struct{ source, before, after, want string }{
		"a header":      {csvSource, "time,user\nuser,time\n" + filler + "kim," + t1 + "\n", "lee," + t2 + "\n", "01T10:02|user=lee"},
		"a trace":       {log4jSource, at1 + " ERROR no\n" + filler, "\tat a\n", "01T10:01|\tat a|level=ERROR|part_of="},
		"a stray quote": {csvSource, "time,user\n" + t1 + ",\"kim\nuser,time\nmax," + t1 + "\n", "lee," + t2 + "\n", "01T10:02|user=lee"},
		"an array":      {"format: json", "[{\"a\":1},\n", " {\"a\":2}]\n", "a=2"},
	} {
		t.Run(name, func(t *testing.T) {
			source, path := framingSource(t, "", c.source, c.before)
			dataDir := t.TempDir()
			if got := readOnce(t, source, dataDir); len(got) != 1 {
				t.Fatalf("the first run gives %.100q", got)
			}
			if err := os.WriteFile(path, []byte(c.before+c.after), 0o600); err != nil {
				t.Fatal(err)
			}
			if got := readOnce(t, source, dataDir); !slices.Equal(got, []string{c.want}) {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestHeadersThatArriveAsRecords(t *testing.T) {
	check := func(input string, records func(*Source) []record.Record, want ...string) {
		t.Helper()
		source := mustConfig(t, "sinks: [{name: out, sqlite: {path: x}}]\nsources: [{name: in, "+input+"}]").Sources[0]
		p, err := source.spec.NewParser()
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, r := range records(source) {
			if err := p.Parse(&r); err != nil {
				got = append(got, "error: "+err.Error())
			} else {
				got = append(got, brief(*public(&r)))
			}
		}
		if !slices.EqualFunc(got, want, matches) {
			t.Errorf("got  %q\nwant %q", got, want)
		}
	}
	const dropped = "error: dropped"
	check("kafka: {brokers: b, topics: t, group: g}, "+csvColumns, func(*Source) (records []record.Record) {
		for _, text := range []string{"Time,User,Message\r\n", "# note", t1 + ",kim,hi", "user,time,message"} {
			records = append(records, record.Record{Message: text})
		}
		return records
	}, dropped, dropped, "01T10:01|hi|user=kim", "error: a header that differs")

	check("http: {}, "+csvSource, func(src *Source) (records []record.Record) {
		bodies := src.spec.Input.(*source.HTTP).NewBodyFramer()
		for _, text := range []string{"message,time\n\"a\nb\"," + t1, t2 + ",hi"} {
			body := []byte(text)
			for i, line := range strings.Split(text, "\n") {
				records = append(records, record.Record{Message: line})
				bodies.Frame(&records[len(records)-1], source.PostedLine{Line: http.Line{Number: i + 1, Arrived: time.Unix(1, 0)}, Body: body})
			}
		}
		return records
	}, dropped, "01T10:01|a\nb", dropped, "error: no header names the columns")
}

func TestRecordsThatArriveOneByOneNeedColumns(t *testing.T) {
	_, err := parseConfig("f", []byte("sinks: [{name: out, sqlite: {path: x}}]\n"+
		"sources: [{name: in, kafka: {brokers: b, topics: t, group: g}, "+csvSource+"}]"))
	if !strings.Contains(fmt.Sprint(err), `"columns" is required`) {
		t.Errorf("got %v", err)
	}
}
