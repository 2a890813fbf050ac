package recovery

import (
	"encoding/json"
	"math/big"
	"strings"
	"testing"

	"github.com/topo/topo/internal/dataplane/checkpoint"
	"github.com/topo/topo/internal/dataplane/engine"
	"github.com/topo/topo/internal/encoding/stored"
	"github.com/topo/topo/internal/storage/objects"
)

func TestATypeThatMarshalsItselfIsNotSilentlyReplaced(t *testing.T) {
	const putsSeven = "\x01\x9a\x00\x00\x00\x03\x61a\xa1\x61N\x81\x417\x00"
	type old struct{ N []big.Int }
	type renamed struct{ Text []string }
	type extended struct {
		N    []string
		More int
	}
	convert := func(c stored.Conversion, err error) Config {
		return Config{Conversions: []stored.Conversion{must(c, err)}}
	}
	earlier := must(Declare(Config{}, []*engine.Component{boltWith[old]("b")})).types()[stateRef{"b", "v"}]
	for name, tc := range map[string]struct {
		bolt    *engine.Component
		cfg     Config
		emptied bool
		refusal string
	}{
		"string": {bolt: boltWith[struct{ N []string }]("b"),
			refusal: "its value.N.(element) was marshalled by big.Int, and would be read as string"},
		"another":   {bolt: boltWith[struct{ N []*big.Rat }]("b"), refusal: "would be read as big.Rat"},
		"pointer":   {bolt: boltWith[*struct{ N []*big.Int }]("b")},
		"removed":   {bolt: boltWith[struct{}]("b")},
		"emptied":   {bolt: boltWith[struct{ N []string }]("b"), emptied: true},
		"renamed":   {bolt: boltWith[renamed]("b"), cfg: convert(stored.NewConversion(func(old) renamed { return renamed{} }))},
		"converted": {bolt: boltWith[extended]("b"), cfg: convert(stored.NewConversion(func(old) extended { return extended{} }))},
	} {
		ctx, store := t.Context(), must(objects.Open(t.TempDir()))
		shard := checkpoint.Shard{Component: "b", State: "v", Shape: "values by string", Types: earlier.fingerprint, Marshalled: earlier.marshalled}
		runs := []string{putsSeven}
		if tc.emptied {
			runs = append(runs, deletesA)
		}
		for _, run := range runs {
			part := checkpoint.NewPart(1, []byte(run))
			must(0, store.Put(ctx, part.Name, []byte(run)))
			shard.Parts = append(shard.Parts, part)
		}
		own := must(Declare(tc.cfg, []*engine.Component{tc.bolt}))
		for _, d := range []*Declaration{own, must(ParseDeclaration(must(json.Marshal(own)), nil))} {
			_, _, err := d.fit(ctx, store, checkpoint.Content{Shards: []checkpoint.Shard{shard}}, "it")
			if (err != nil) != (tc.refusal != "") || err != nil && !strings.Contains(err.Error(), tc.refusal) {
				t.Errorf("%s: got %v", name, err)
			}
		}
	}
}
