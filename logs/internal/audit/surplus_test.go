package audit

import (
	"reflect"
	"testing"
	"time"

	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/record"
)

func TestSurplusIncludesTheRowsOfABoltAndTheParts(t *testing.T) {
	const known, repeated, other = 1, 2, 3
	f := NewSurplusFinder(map[uint64]bool{known: true}, 1<<20)
	defer f.Close()
	add := func(id, message string, fields ...record.Field) {
		if err := f.Add(&record.Record{ID: id, Message: message, Time: time.Unix(1, 0), Fields: fields}); err != nil {
			t.Fatal(err)
		}
	}
	for origin, third := range map[uint64]string{known: "a\n\tat b", repeated: "a", other: "c"} {
		id := layout.FileID(origin, 0)
		add(id, "a")
		add(layout.Numbered(id, true, "split", 2), "a")
		add(layout.Numbered(id, true, "split", 3), third)
	}
	add(layout.FileID(repeated, 6), "\tat b", record.PartFields(layout.FileID(repeated, 0), false)...)

	got, err := f.Find(t.Context())
	if want := map[uint64]Surplus{known: {4, []string{"0000000000000002-"}}}; err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v and %v, want %v", got, err, want)
	}
}
