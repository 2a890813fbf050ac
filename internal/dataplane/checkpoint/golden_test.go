package checkpoint

import (
	"maps"
	"os"
	"path/filepath"
	"testing"

	"github.com/topo/topo/internal/dataplane/keyed"
	"github.com/topo/topo/internal/encoding/keygroup"
	"github.com/topo/topo/internal/storage/objects"
)

// A checkpoint of format 1, in which the key a has the value 7 and the key b has been deleted.
const (
	goldenPart   = "\x01\x9a\x00\x00\x00\x06\x61\x61\x07\x00\x61\x62\xf7\x00"
	goldenRecord = `topo-checkpoint 1 db0c2614
{"number":2,"time":"2026-01-02T03:04:05Z","owner":{"cluster":"c","epoch":7,"host":"h","run":"R"},"lineage":"saved","sources":{"lines":{"p0":{"next":12,"latest":34}}},"watermarks":{"count":30},"shards":[{"component":"count","state":"counts","shape":"values by string","from":0,"to":32768,"parts":[{"name":"000000000001.A.part","bytes":14,"crc32c":3919700140}]}]}
`
)

func TestTheStoredFormIsPinned(t *testing.T) {
	c := must(decode([]byte(goldenRecord)))
	if again := string(must(c.encode())); again != goldenRecord {
		t.Errorf("the record is written as\n%s", again)
	}

	store, shard := must(objects.Open(t.TempDir())), c.Shards[0]
	must(0, store.Put(t.Context(), shard.Parts[0].Name, []byte(goldenPart)))
	spec := keyed.Declare[string, int]("counts")
	table := spec.NewStore(&keyed.Scope{To: keygroup.Count, Now: 1}).(*keyed.Table[string, int])
	table.Put("b", 1)
	must(0, table.Load(must(shard.Parts[0].Read(t.Context(), store))))
	if got := maps.Collect(table.All()); !maps.Equal(got, map[string]int{"a": 7}) || spec.Shape() != shard.Shape {
		t.Errorf("it restores %v, as %s", got, spec.Shape())
	}
}

func TestASavepointOfFormatOneIsAdopted(t *testing.T) {
	ctx, folder, store := t.Context(), t.TempDir(), must(objects.Open(t.TempDir()))
	for name, text := range map[string]string{"savepoint": goldenRecord, "000000000001.A.part": goldenPart} {
		must(0, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o600))
	}
	c := must(must(Open(ctx, store, Owner{})).Adopt(ctx, must(objects.Open(folder)), "a submission"))
	if got := string(must(c.Shards[0].Parts[0].Read(ctx, store))); got != goldenPart || c.Watermarks["count"] != 30 {
		t.Errorf("the adopted checkpoint is %+v, with the part %q", c, got)
	}
}
