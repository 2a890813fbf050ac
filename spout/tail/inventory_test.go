package tail

import (
	"path/filepath"
	"slices"
	"testing"
)

func TestInventory(t *testing.T) {
	r := newRig(t)
	r.cfg.StartAtEnd = true
	r.put("packed", "skipped\n")
	r.run()
	r.append("packed", "1\n")
	r.put("edited", "a\nb\nc\n")
	read := r.run("1", "a", "b", "c")
	r.put("cut", "never read\n")
	r.put("edited", "a\nB\nc\n")
	r.poll(0)
	r.truncate("cut")
	r.expect(0, "B")
	r.expect(searchFor)
	r.compress("packed", "packed.1.gz")
	r.put("unseen", "x\n")

	files := r.inventory() // while the follower holds the lock
	find := func(name string, present bool) (f File, records []Record) {
		i := slices.IndexFunc(files, func(f File) bool {
			return f.Path == r.path(name) && present || f.Path == "" && filepath.Base(f.Name) == name && !present
		})
		if i < 0 {
			t.Fatalf("%s is not in %+v", name, files)
		}
		for record, err := range files[i].Records(t.Context()) {
			r.must(err)
			records = append(records, record)
		}
		return files[i], records
	}
	if f, records := find("packed.1.gz", true); f.Start != 8 || f.Acked != 10 || f.Size != 10 || len(records) != 2 ||
		records[1].Origin != read[0].Origin || records[1].Offset != 8 || records[1].Number != 2 {
		t.Errorf("%+v has %+v", f, records)
	}
	if f, _ := find("cut", false); !slices.Equal(f.Lost, []Range{{0, 11}}) {
		t.Errorf("%+v", f)
	}
	if f, _ := find("unseen", true); f.Origin != 0 {
		t.Errorf("%+v", f)
	}
	_, records := find("edited", true)
	r.wantTexts(records, "B")
}
