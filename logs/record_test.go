package logs

import (
	"fmt"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

func TestTheInternalRecordHasTheSameLayout(t *testing.T) {
	var compare func(path string, a, b reflect.Type)
	compare = func(path string, a, b reflect.Type) {
		switch {
		case a == b:
		case a.Kind() == reflect.Slice && b.Kind() == reflect.Slice:
			compare(path+"[]", a.Elem(), b.Elem())
		case a.Kind() == reflect.Struct && b.Kind() == reflect.Struct && a.NumField() == b.NumField():
			for i := range a.NumField() {
				x, y := a.Field(i), b.Field(i)
				if x.Name != y.Name || x.Offset != y.Offset {
					t.Errorf("field %d of %s is %s at %d, and internally %s at %d", i, path, x.Name, x.Offset, y.Name, y.Offset)
				}
				compare(path+"."+x.Name, x.Type, y.Type)
			}
		default:
			t.Errorf("%s is a %v, which differs from %v", path, a, b)
		}
	}
	compare("Record", reflect.TypeFor[Record](), reflect.TypeFor[record.Record]())
}

func TestWithFieldLeavesTheOriginalAlone(t *testing.T) {
	for _, n := range []int{2, 100} {
		r := Record{Fields: make([]Field, 0, 200)}
		for i := range n {
			r.Fields = append(r.Fields, Field{Name: fmt.Sprint(i), Value: "old"})
		}
		changed := r.WithField("1", "new")
		if r.Fields[1].Value != "old" || changed.Fields[1].Value != "new" || len(changed.Fields) != n {
			t.Errorf("%v became %v", r.Fields, changed.Fields)
		}
	}
}

// The last release wrote testdata/released, when a source with `format: json` met the line "INFO paid". A replay goes
// by the name of the value's type, so this fails if Record moves to another package or becomes an alias.
func TestADeadLetterOfTheLastReleaseIsReplayed(t *testing.T) {
	var letters []topology.DeadLetter
	for letter, err := range topology.ReadDeadLetters(filepath.Join("testdata", "released")) {
		if err != nil {
			t.Fatal(err)
		}
		letters = append(letters, letter)
	}
	dir := t.TempDir()
	cfg := mustConfig(t, "sources: [{name: in, files: {paths: x}, format: log4j, pattern: '%p %m'}]\n"+
		"sinks: [{name: out, "+sqliteAt(filepath.Join(dir, "logs.db"))+"}]")
	topo, in := newTopology(dir), cfg.Sources[0]
	topology.AddReplay(topo, "replay", spout.Values(letters...))
	cfg.Sinks[0].Write(topo, in.Parse(topo, in.ReadNothing(topo).Shuffle()).Shuffle())
	run(t, topo)

	want := []Record{{
		ID: "c66fb6a91860b827-0000000000000000", System: "other", Time: time.Date(2026, 3, 14, 9, 2, 11, 0, time.UTC),
		Message: "paid", Fields: []Field{{Name: "level", Value: "INFO"}, {Name: "team", Value: "web"}},
		Origin: Origin{Host: "vm", File: "/tmp/shop/app.log"}, Raw: []byte("INFO paid"),
	}}
	if diff := cmp.Diff(want, query(t, openReader(t, cfg), Query{})); diff != "" {
		t.Errorf("the dead letters are %v, and the rows differ: %s", deadLetters(t, dir), diff)
	}
}
