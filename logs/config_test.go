package logs

import (
	"strings"
	"testing"
)

const validConfig = `data_dir: ./data
sources:
  - name: bus
    kafka: {brokers: "127.0.0.1:1", topics: [self_log], group: logs, start: earliest}
    tasks: 5
    format: json
    fields: {system: type, key: key, time: logTime, message: loginfo}
  - name: shop
    files: {paths: ["/var/log/shop/*.log"], encoding: utf-8}
    hosts: {role: web}
    format: regex
    pattern: '^(?P<time>\S+ \S+) (?P<level>\w+) (?P<message>.*)$'
    time: {layout: "yyyy-MM-dd HH:mm:ss,SSS", zone: Asia/Shanghai}
sinks:
  - name: hbase
    hbase:
      zookeeper: "127.0.0.1:1"
      table: "log_{system}"
      tables: {payments: "audit:payments"}
      ttl: 180d
  - {name: local, from: [shop], sqlite: {path: logs.db, flush: 1s}}
`

func TestEachMistakeHasItsLineAndItsFix(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{"data_dir", "datadir", `f:1: unknown key "datadir": did you mean "data_dir"?`},
		{"sources", "Sources", `f:2: unknown key "Sources": did you mean "sources"?`},
		{"brokers", "broker", `f:4: sources[0].kafka: unknown key "broker": did you mean "brokers"?`},
		{"group: logs, ", "", `f:4: sources[0].kafka: "group" is required`},
		{"group:", "pattern: x, group:", `f:4: sources[0].kafka.pattern: cannot be used with "topics"`},
		{"[self_log]", `["a b"]`, `f:4: sources[0].kafka: `},
		{"earliest", "earlist", `did you mean "earliest"?`},
		{"start: earliest", "rate_limit: -1", `f:4: sources[0].kafka.rate_limit: expected a number`},
		{"tasks: 5", "tasks: 0", `f:5: sources[0].tasks: expected a whole number from 1 to 1024, found "0"`},
		{"tasks: 5", "tasks: ${N}", `f:5: sources[0].tasks: this setting cannot come from a variable`},
		{"tasks: 5", "tasks: 5\n    tasks: 6", `f:6: sources[0]: the key "tasks" is already set on line 5`},
		{"tasks: 5", "pipeline: []", `f:5: sources[0]: unknown key "pipeline": choose from add_fields, `},
		{"tasks: 5", "mask: {fields: pin}", `f:5: sources[0]: unknown key "mask": it belongs in an item of clean, as in clean: [{mask: …}]`},
		{"hosts: {role: web}", "multiline: java", `f:10: sources[1]: unknown key "multiline": it belongs in files`},
		{"encoding: utf-8", "format: json", `f:9: sources[1].files: unknown key "format": it belongs one level up, in sources[1]`},
		{"from: [shop]", "ttl: 7d", `f:21: sinks[1]: unknown key "ttl": it belongs in sqlite`},
		{"tasks: 5", "data_dir: x", `f:5: sources[0]: unknown key "data_dir": it belongs at the top level`},
		{"tasks: 5", "pattern: %d %p %m%n", `in 'single quotes'`},
		{`["/var/log/shop/*.log"]`, "*.log", `in 'single quotes'`},
		{`["/var/log/shop/*.log"]`, "*log", `in 'single quotes'`},
		{"format: json", "format: jsno", `f:6: sources[0].format: unknown value "jsno": did you mean "json"?`},
		{"    format: json", "\tformat: json", `see line 6: YAML is indented with spaces`},
		{"name: bus", "name:\u00a0bus", `see line 3: replace the non-breaking`},
		{"name: shop", "name: hbase", `f:15: sinks[0].name: another source or sink is already called "hbase"`},
		{"{role: web}", "{role: “web”}", `f:10: "“web”" has typographic quotes`},
		{"{role: web}", "{role\u200b: web}", `f:10: "role\u200b" has an invisible character`},
		{"tasks: 5", "tasks：5", `see line 5: replace the wide colon`},
		{"tasks: 5", "tasks:5", `see line 5: put a space after the colon`},
		{"- name: shop", "– name: shop", `see line 8: start an item of a list with a plain hyphen`},
		{`\w+)`, `\w+)` + strings.Repeat(`\pL{1000}`, 1100), `f:12: sources[1].pattern: the file's regular expressions would take`},
		{"name: bus", "name: a/b", `f:3: sources[0].name: "a/b" is not allowed`},
		{"utf-8", "utf-9", `f:9: sources[1].files.encoding: unknown encoding "utf-9"`},
		{"*.log", "[.log", `f:9: sources[1].files.paths[0]: `},
		{"*.log", "${1}", `f:9: sources[1].files.paths[0]: a variable is written ${NAME}`},
		{`["/var/log/shop/*.log"]`, "[${DIR}/x]", `see line 9: inside {…} or […]`},
		{"{role: web}", "web", `f:10: sources[1].hosts: expected keys and values`},
		{"    format: regex\n", "", `f:11: sources[1].pattern: this key needs "format: log4j" or "format: regex"`},
		{`\w+)`, `\w+`, `f:12: sources[1].pattern: error parsing regexp`},
		{"hosts: {role: web}", "fields: {key: levl}",
			`f:10: sources[1].fields.key: the source's format gives no member "levl": did you mean "level"?`},
		{"P<time>", "P<when>", `f:13: sources[1].time: the source's format gives no member "time"`},
		{"yyyy-MM-dd HH:mm:ss,SSS", "epoch_mss", `did you mean "epoch_ms"?`},
		{"Asia/Shanghai", "CST", `f:13: sources[1].time.zone: unknown zone "CST"`},
		{`"log_{system}"`, "logs", `f:18: sinks[0].hbase.table: "logs" must hold {system} once`},
		{"audit:payments", "a/b", `f:19: sinks[0].hbase.tables.payments: "a/b" is not a table name`},
		{"180d", "180", `f:20: sinks[0].hbase.ttl: expected a duration of 1s or more, with a unit`},
		{"ttl: 180d", "compression: gzip", `f:20: sinks[0].hbase.compression: unknown value "gzip": did you mean "gz"?`},
		{"[shop]", "[shpo]", `f:21: sinks[1].from[0]: there is no source "shpo": did you mean "shop"?`},
		{"name: hbase", "name: hbase\n    from: shop", `f:3: sources[0]: no sink takes the source "bus"`},
		{"sqlite:", "sqllite:", `f:21: sinks[1]: unknown key "sqllite": did you mean "sqlite"?`},
		{"sinks:", "---\nsinks:", `f:14: a second YAML document`},
		{validConfig, "# nothing\n", `f is empty`},
		{validConfig, strings.Repeat("#", 2<<20), `larger than 1 MiB`},
	} {
		_, err := parseConfig("f", []byte(strings.Replace(validConfig, c.old, c.new, 1)))
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("with %.40q: %v\nwant %s", c.new, err, c.want)
		} else if knockOn := c.new == "Sources" || c.old == "name: shop"; !knockOn && strings.Contains(err.Error(), "\n") {
			t.Errorf("with %.40q, one mistake gave several errors:\n%v", c.new, err)
		}
	}
}

func TestWaysToWriteTheSameConfiguration(t *testing.T) {
	for name, text := range map[string]string{
		"as it is":        validConfig,
		"from Windows":    "\ufeff" + strings.ReplaceAll(validConfig, "\n", "\r\n"),
		"with markers":    "---\n" + validConfig + "---\n",
		"in capitals":     strings.NewReplacer("json", "JSON", "earliest", "Earliest", "180d", "180D").Replace(validConfig),
		"with no lists":   strings.NewReplacer("[self_log]", "self_log", "[shop]", "shop").Replace(validConfig),
		"with a merge":    strings.Replace(validConfig, "tasks: 5", "<<: [&a {tasks: 5, format: text}, *a, {tasks: 9}]", 1),
		"with a variable": strings.Replace(validConfig, "log_{system}", "${NOT_SET_ANYWHERE}_{system}", 1),
	} {
		cfg, err := parseConfig("f", []byte(text))
		if err != nil {
			t.Errorf("%s: %v", name, err)
		} else if cfg.Sources[0].tasks != 5 || len(cfg.Sinks[0].From()) != 2 || cfg.Sinks[1].From()[0].Name() != "shop" {
			t.Errorf("%s: read as %+v", name, cfg)
		}
	}
}

func TestVariablesAreReadOnlyWhenUsed(t *testing.T) {
	cfg := mustConfig(t, strings.Replace(validConfig, "./data", `"${LOGS_A}/$${literal}/$B/${LOGS_B}"`, 1))
	_, err := cfg.DataDir()
	if err == nil || !strings.Contains(err.Error(), "f:1: data_dir: the environment variable LOGS_A is not set") ||
		!strings.Contains(err.Error(), "LOGS_B") {
		t.Errorf("error %v", err)
	}
	t.Setenv("LOGS_A", "${LOGS_B}")
	t.Setenv("LOGS_B", "")
	if dir, err := cfg.DataDir(); err != nil || dir != "${LOGS_B}/${literal}/$B/" {
		t.Errorf("%q, %v", dir, err)
	}
}

func TestOnAClusterLocalPathsAreAbsoluteAndPinned(t *testing.T) {
	t.Setenv("TOPO_DESCRIBE", "/dev/null")
	if _, err := parseConfig("f", []byte(validConfig)); err == nil ||
		!strings.Contains(err.Error(), `f:21: sinks[1].sqlite.path: "logs.db" must be an absolute path`) {
		t.Errorf("error %v", err)
	}
	absolute := strings.Replace(validConfig, "logs.db", "/logs.db", 1)
	for text, want := range map[string]string{
		absolute: "shop on each, shop.parse on each, local on one",
		strings.Replace(absolute, "hosts: {role: web}", "tasks: 1", 1): "shop on one, shop.parse on one, local on one",
	} {
		graph, err := wire(mustConfig(t, text), t.TempDir()).Graph()
		if err != nil {
			t.Fatal(err)
		}
		var pinned []string
		for _, c := range graph.GetComponents() {
			if p := c.GetPlacement(); p.GetEachHost() && p.GetLabels()["role"] == "web" {
				pinned = append(pinned, c.GetName()+" on each")
			} else if p != nil && c.GetTasks() == 1 {
				pinned = append(pinned, c.GetName()+" on one")
			}
		}
		if got := strings.Join(pinned, ", "); got != want {
			t.Errorf("pinned: %s; want %s", got, want)
		}
	}
}

func FuzzConfig(f *testing.F) {
	f.Add(validConfig)
	f.Add("sources: &a [{<<: *a, kafka: , files: []}]\nsinks: [~, 1]")
	f.Fuzz(func(t *testing.T, text string) {
		cfg, err := parseConfig("f", []byte(text))
		if err != nil {
			if !strings.HasPrefix(err.Error(), "f") {
				t.Fatalf("the error does not name the file: %v", err)
			}
			return
		}
		if _, err := wire(cfg, "unused").Graph(); err != nil {
			t.Fatalf("an accepted configuration gives no graph: %v", err)
		}
	})
}
