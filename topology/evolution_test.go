package topology_test

import (
	"net/netip"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/bolt/window"
	"github.com/topo/topo/internal/rpc/privatepb"
	"github.com/topo/topo/internal/testkit/rig"
	topov1 "github.com/topo/topo/proto/topo/v1"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

// An evolution runs one version of a program after another, on one store.
type evolution struct {
	t     *testing.T
	store string
	runs  int
}

func newEvolution(t *testing.T) *evolution { return &evolution{t: t, store: t.TempDir()} }

// run runs a version, which gets at least one input with the key 0.
func (e *evolution) run(declare func(*topology.Topology, ints), settings ...topology.Setting) error {
	e.runs++
	f := newStateful(e.t, 0, e.store, settings...)
	declare(f.Topology, topology.AddSpout(f.Topology, "in", spout.Values(make([]int, e.runs)...)))
	return topology.Run(e.t.Context(), f.Topology)
}

func (e *evolution) must(err error) {
	e.t.Helper()
	if err != nil {
		e.t.Fatal(err)
	}
}

// keeping declares a bolt whose state "v" is given to visit for each input.
func keeping[V any](name string, visit func(call, topology.State[int, V])) func(*topology.Topology, ints) {
	return func(t *topology.Topology, in ints) {
		s := topology.NewState[int, V]("v")
		topology.AddBolt(t, name, byKey(in), bolt.Sink(func(c call, _ int) error { visit(c, s); return nil }), topology.Keep(s))
	}
}

func writing[V any](name string, v V) func(*topology.Topology, ints) {
	return keeping(name, func(c call, s topology.State[int, V]) { s.Put(c, 0, v) })
}

func stores[V any](t *testing.T, v V) *evolution {
	e := newEvolution(t)
	e.must(e.run(writing("b", v)))
	return e
}

func read[V any](e *evolution, settings ...topology.Setting) (got V, err error) {
	err = e.run(keeping("b", func(c call, s topology.State[int, V]) { got, _ = s.Get(c, 0) }), settings...)
	return got, err
}

func wantRead[V any](e *evolution, want V, settings ...topology.Setting) {
	e.t.Helper()
	if got, err := read[V](e, settings...); err != nil || !reflect.DeepEqual(got, want) {
		e.t.Errorf("read %+v with the error %v, want %+v", got, err, want)
	}
}

// advised returns the Forget that a refusal advises.
func advised(t *testing.T, refusal error) topology.Setting {
	t.Helper()
	wantError(t, refusal, "topology.Forget(")
	names := regexp.MustCompile(`topology\.Forget\("(.*)"\)`).FindStringSubmatch(refusal.Error())[1]
	return topology.Forget(strings.Split(names, `", "`)...)
}

type (
	withTotal struct{ Total int }
	withSum   struct{ Sum int }
)

func totalToSum(old withTotal) withSum { return withSum{old.Total} }

// renames checks a value that holds a withTotal, whose field becomes Sum.
func renames[Old, New any](t *testing.T, old Old, converted, forgotten New) {
	t.Helper()
	e := stores(t, old)
	_, refusal := read[New](e)
	wantError(t, refusal, `Total"`, `Sum"`, "topology.Convert", `topology.Forget("b/v/Total")`)
	wantRead(e, old) // the refusal has changed nothing
	for range 2 {
		wantRead(e, converted, topology.Convert(totalToSum))
	}
	wantRead(e, converted)
	_, err := read[Old](e) // as in a rollback
	wantError(t, err, `topology.Forget("b/v/Sum")`)
	wantRead(stores(t, old), forgotten, advised(t, refusal))
}

func TestARenamedFieldIsRefusedAtAnyDepthUntilItIsConvertedOrForgotten(t *testing.T) {
	type in[T any] struct {
		Name  string
		Inner T
	}
	renames(t, withTotal{3}, withSum{3}, withSum{})
	renames(t, in[withTotal]{"a", withTotal{3}}, in[withSum]{"a", withSum{3}}, in[withSum]{Name: "a"})
	renames(t, []*withTotal{nil, {3}}, []*withSum{nil, {3}}, []*withSum{nil, {}})
	renames(t, map[int][1]withTotal{7: {{3}}}, map[int][1]withSum{7: {{3}}}, map[int][1]withSum{7: {}})
}

func TestAMovedFieldIsRefused(t *testing.T) {
	type Base struct{ Total int }
	type embedding struct{ Base }
	e := stores(t, Base{5})
	_, err := read[embedding](e)
	wantError(t, err, `lose "Total" and gain "Base"`)
	wantRead(e, embedding{Base{5}}, topology.Convert(func(b Base) embedding { return embedding{b} }))
	_, err = read[Base](e)
	wantError(t, err, `lose "Base" and gain "Total"`)

	_, err = read[struct{ A, B struct{ X, Y int } }](stores(t, struct {
		A struct{ X, Y, Z int }
		B struct{ X int }
	}{}))
	wantError(t, err, `lose "A.Z" and gain "B.Y"`)

	_, err = read[struct{ Later *Base }](stores(t, struct {
		Total int
		Later *struct{}
	}{Total: 5}))
	wantError(t, err, `lose "Total"`)
}

func TestAFieldMayBeAddedOrRemoved(t *testing.T) {
	type both struct{ Total, Sum int }
	e := stores(t, []withTotal{{3}})
	wantRead(e, []both{{3, 0}})
	wantRead(e, []struct{ Total *int8 }{{new(int8(3))}})
	wantRead(e, []struct{}{{}})
}

func TestAChangedTypeIsRefusedUntilItIsConverted(t *testing.T) {
	type floating struct{ Total float64 }
	e := stores(t, withTotal{3})
	_, refusal := read[floating](e)
	wantError(t, refusal, "found an integer in Total, which does not fit float64", `give a new name to "b/v"`)
	_, err := read[floating](e, advised(t, refusal))
	wantError(t, err, "does not fit float64") // Forget alone empties no state
	_, err = read[floating](e, topology.Convert(func(int) float64 { panic("no rate") }))
	wantError(t, err, `state "v" of b cannot be restored`, "no rate")
	for range 2 {
		wantRead(e, floating{1.5}, topology.Convert(func(n int) float64 { return float64(n) / 2 }))
	}
	e.must(e.run(writing("new", ""), advised(t, refusal)))

	_, err = read[int8](stores(t, 300))
	wantError(t, err, "does not fit int8")
	_, err = read[netip.Addr](stores(t, []byte("odd")))
	wantError(t, err, "found bytes, which does not fit netip.Addr")
	_, err = read[map[withTotal]int](stores(t, map[struct{ Total, Day int }]int{{1, 1}: 1, {1, 2}: 2}))
	wantError(t, err, `a map's key with the field "Day"`)
}

func TestAConversionThatCannotWorkIsRefused(t *testing.T) {
	for want, setting := range map[string]topology.Setting{
		"are stored alike":           topology.Convert(func(cents int32) int { return int(cents) / 100 }),
		"Addr and string are stored": topology.Convert(netip.Addr.String),
		"no state's values hold":     topology.Convert(totalToSum),
		"needs a function":           topology.Convert[string, int](nil),
		"is an interface":            topology.Convert(func(any) int { return 0 }),
	} {
		_, err := read[int](newEvolution(t), setting)
		wantError(t, err, want)
	}
}

func TestAStateThatIsGoneNeedsForgetOnlyIfItHasKeys(t *testing.T) {
	e := newEvolution(t)
	stays := writing("stays", 1)
	e.must(e.run(func(t *topology.Topology, in ints) {
		stays(t, in)
		writing("a", 1)(t, in)
		writing("b", 1)(t, in)
		keeping("empty", func(call, topology.State[int, int]) {})(t, in)
	}))
	refusal := e.run(stays)
	wantError(t, refusal, `topology.Forget("a/v", "b/v")`)
	wantError(t, e.run(stays, topology.Forget("a")), `topology.Forget("b/v")`)
	e.must(e.run(stays, advised(t, refusal)))
	e.must(e.run(stays))
}

func TestTheAdviceForAChangedWindowWorks(t *testing.T) {
	zero := func(int) int { return 0 }
	counting := func(size time.Duration) func(*topology.Topology, ints) {
		return func(t *topology.Topology, in ints) {
			window.Count(t, "w", window.Keyed(in, zero), window.Tumbling(size))
		}
	}
	const year = 365 * 24 * time.Hour
	e := newEvolution(t)
	e.must(e.run(counting(year)))
	refusal := e.run(counting(2 * year))
	wantError(t, refusal, `topology.Forget("w/tumbling-8760h0m0s")`)
	e.must(e.run(counting(2*year), advised(t, refusal)))
}

func TestAWindowsAccumulatorIsConverted(t *testing.T) {
	e, shape, zero := newEvolution(t), window.TumblingCount(100), func(int) int { return 0 }
	e.must(e.run(func(t *topology.Topology, in ints) {
		window.Aggregate(t, "w", window.Keyed(in, zero), shape,
			window.Fold(func(a *withTotal, _ int) { a.Total += 10 }, nil, func(a *withTotal) int { return a.Total }))
	}))
	var sum int
	renamed := func(t *topology.Topology, in ints) {
		window.Aggregate(t, "w", window.Keyed(in, zero), shape,
			window.Fold(func(a *withSum, _ int) { sum = a.Sum }, nil, func(a *withSum) int { return a.Sum }))
	}
	wantError(t, e.run(renamed), `lose "Open.Total" and gain "Open.Sum"`)
	e.must(e.run(renamed, topology.Convert(totalToSum)))
	wantEqual(t, "the accumulator", sum, 10)
}

func TestAStagedWorkerRefusesBeforeItStandsBy(t *testing.T) {
	e := stores(t, withTotal{3})
	f := newStateful(t, 1, e.store)
	writing("b", withSum{})(f.Topology, topology.AddSpout(f.Topology, "in", spout.Values(0)))
	f.startRig(rig.Config{Amend: func(o *privatepb.Orders) { o.Activity = topov1.Activity_ACTIVITY_STAND_BY }})
	wantError(t, f.rig.Wait(0), `topology.Forget("b/v/Total")`)
}
