package recovery

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/topo/topo/internal/dataplane/checkpoint"
	"github.com/topo/topo/internal/dataplane/engine"
	"github.com/topo/topo/internal/dataplane/keyed"
	"github.com/topo/topo/internal/encoding/stored"
	"github.com/topo/topo/internal/storage/objects"
)

// Runs of rows as the first release wrote them, under shards that record no types.
const (
	putsA    = "\x01\x9a\x00\x00\x00\x03\x61a\xa1\x65Total\x03\x00"
	deletesA = "\x01\x9a\x00\x00\x00\x03\x61a\xf7\x00"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func boltWith[V any](name string) *engine.Component {
	return &engine.Component{Name: name, Inputs: make([]*engine.Input, 1), States: []*keyed.Spec{keyed.Declare[string, V]("v")}}
}

func TestAProgramAndItsDescriptionGetOneVerdictOnRowsWithoutTypes(t *testing.T) {
	type total struct{ Total int }
	type sum struct{ Sum float64 }
	toSum := must(stored.NewConversion(func(old total) sum { return sum{float64(old.Total)} }))
	for _, tc := range []struct {
		name, state      string
		runs             []string
		bolt             *engine.Component
		cfg              Config
		refusal, dropped string
		kept             int
	}{
		{name: "unchanged", state: "v", runs: []string{putsA}, bolt: boltWith[total]("b"), kept: 1},
		{name: "removed", state: "v", runs: []string{putsA}, bolt: boltWith[struct{}]("b"), kept: 1, dropped: `the field "Total" of the state "b/v"`},
		{name: "renamed", state: "v", runs: []string{putsA}, bolt: boltWith[sum]("b"), refusal: `Forget("b/v/Total")`},
		{name: "converted", state: "v", runs: []string{putsA}, bolt: boltWith[sum]("b"), cfg: Config{Conversions: []stored.Conversion{toSum}}, kept: 1},
		{name: "retyped", state: "v", runs: []string{putsA}, bolt: boltWith[struct{ Total string }]("b"), refusal: "does not fit string"},
		{name: "gone", state: "v", runs: []string{putsA, deletesA, putsA}, bolt: boltWith[total]("c"), refusal: `Forget("b/v")`},
		{name: "forgotten", state: "v", runs: []string{putsA}, bolt: boltWith[total]("c"), cfg: Config{Forget: []string{"b"}}, dropped: `the state "b/v"`},
		{name: "emptied and gone", state: "v", runs: []string{putsA, deletesA}, bolt: boltWith[total]("c")},
		{name: "parked", state: engine.ParkedState, runs: []string{putsA}, bolt: boltWith[sum]("b"), kept: 1},
		{name: "parked and gone", state: engine.ParkedState, runs: []string{putsA}, bolt: boltWith[sum]("c"), refusal: `Forget("b/(parked)")`},
		{name: "none parked", state: engine.ParkedState, bolt: boltWith[sum]("c")},
	} {
		ctx, store := t.Context(), must(objects.Open(t.TempDir()))
		shard := checkpoint.Shard{Component: "b", State: tc.state, Shape: "values by string"}
		for _, run := range tc.runs {
			part := checkpoint.NewPart(1, []byte(run))
			must(0, store.Put(ctx, part.Name, []byte(run)))
			shard.Parts = append(shard.Parts, part)
		}
		own := must(Declare(tc.cfg, []*engine.Component{tc.bolt}))
		for _, d := range []*Declaration{own, must(ParseDeclaration(must(json.Marshal(own)), tc.cfg.Forget))} {
			kept, dropped, err := d.fit(ctx, store, checkpoint.Content{Shards: []checkpoint.Shard{shard}}, "it")
			if (err != nil) != (tc.refusal != "") || err != nil && !strings.Contains(err.Error(), tc.refusal) ||
				len(kept.Shards) != tc.kept || strings.Join(dropped, "") != tc.dropped {
				t.Errorf("%s: it keeps %d shards and drops %q, with the error %v", tc.name, len(kept.Shards), dropped, err)
			}
		}
	}
}

func TestRowsOfTheSameTypesAreNotRead(t *testing.T) {
	d := must(Declare(Config{}, []*engine.Component{boltWith[int]("b")}))
	from := checkpoint.Content{Shards: []checkpoint.Shard{{
		Component: "b", State: "v", Shape: "values by string", Types: d.States[0].fingerprint(), Parts: make([]checkpoint.Part, 1),
	}}}
	if _, _, err := d.fit(t.Context(), nil, from, "it"); err != nil {
		t.Error(err)
	}
}

func TestASpoutMayGoUnlessAnotherComes(t *testing.T) {
	from := checkpoint.Content{Sources: map[string]map[string]checkpoint.Position{"a": {}, "b": {}}}
	_, dropped, err := (&Declaration{Spouts: []string{"a"}}).fit(t.Context(), nil, from, "it")
	if err != nil || !slices.Equal(dropped, []string{`the positions of "b"`}) {
		t.Errorf("it drops %q, with the error %v", dropped, err)
	}
	_, _, err = (&Declaration{Spouts: []string{"a", "c"}}).fit(t.Context(), nil, from, "it")
	if err == nil || !strings.Contains(err.Error(), `Forget("b")`) {
		t.Errorf("a renamed spout gives %v", err)
	}
}

func TestAMalformedDescriptionIsRefused(t *testing.T) {
	for _, schema := range []string{
		`null`, `{}`, `{"own":1,"nodes":[{"kind":"quaternion"}]}`, `{"own":1,"nodes":[{"kind":"slice","elem":1}]}`,
	} {
		if _, err := ParseDeclaration([]byte(`{"states":[{"key":`+schema+`,"value":`+schema+`}]}`), nil); err == nil {
			t.Errorf("%s is accepted", schema)
		}
	}
}
