package logs

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/topology"
)

func filesConfig(files, rest string) string {
	return "sinks: [{name: out, sqlite: {path: x}}]\nsources: [{name: in, files: {" + files + "}, " + rest + "}]"
}

func TestGroupsOfFilesHaveTheirOwnSystemsAndFields(t *testing.T) {
	dir := t.TempDir()
	t.Setenv("DIR", dir)
	for name, text := range map[string]string{
		"shop.log": "1 failed\r\n\tat a\r\n2 longer\r\n", "pay.txt": "3\n", "other.log": "4\n", "gc.log": "5\n",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	source := mustConfig(t, filesConfig(`
		paths: "${DIR}/*.log", exclude: gc.*, multiline: {start: '^\d'},
		groups: [{paths: "${DIR}/shop*", system: shop, add_fields: {team: web}}, {paths: "${DIR}/*.txt", system: "x-{file}"}]`,
		"system: rest, add_fields: {dc: eu}")).Sources[0]

	var got []string
	topo := topology.New("t", topology.DataDir(t.TempDir()))
	topology.AddBolt(topo, "take", source.Parse(topo, source.ReadOnce(topo).Shuffle()).Shuffle(),
		bolt.Sink(func(_ *topology.Context, r Record) error {
			got = append(got, fmt.Sprintf("%s|%s|%v", r.Message, r.System, r.Fields))
			return nil
		}))
	if err := topology.Run(t.Context(), topo); err != nil {
		t.Fatal(err)
	}
	want := []string{
		"1 failed\n\tat a|shop|[{team web false} {dc eu false}]",
		"2 longer|shop|[{team web false} {dc eu false}]",
		"3|x-pay|[{dc eu false}]",
		"4|rest|[{dc eu false}]",
	}
	slices.Sort(got)
	if !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}

	got = nil
	for _, name := range []string{"shop.log", "pay.txt", "other.log"} {
		for r, err := range source.ParseFile(filepath.Join(dir, name)) {
			if err != nil {
				t.Fatal(err)
			}
			got = append(got, fmt.Sprintf("%s|%s|%v", r.Message, r.System, r.Fields))
		}
	}
	if !slices.Equal(got, want) {
		t.Errorf("ParseFile gives %q, and a run %q", got, want)
	}
}

func TestMistakesInFiles(t *testing.T) {
	for files, want := range map[string]string{
		"encoding: gbk":                             `"paths" is required`,
		"groups: [{system: a}]":                     `groups[0]: "paths" is required`,
		"paths: a, groups: [{paths: a, system: b}]": "already in another group",
		"paths: a, exclude: '[a'":                   `exclude: "[a" is not a valid pattern`,
		"paths: a, multiline: '^a'":                 "expected java, or the pattern",
		"paths: a, multiline: {start: '('}":         "multiline.start: error parsing regexp",
		"paths: a, multiline: {starts: a}":          `did you mean "start"`,
		"paths: a, start: ending":                   `unknown value "ending"`,
		"paths: a, max_record: 1GiB":                "up to 16 MiB",
		"paths: a, multiline: JAVA, wait: 2":        "with a unit",
	} {
		if _, err := parseConfig("f", []byte(filesConfig(files, ""))); !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: %v; want %q", files, err, want)
		}
	}
}
