package search

import (
	"encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/topo/topo/logs/internal/retention"
)

// A named is a sink whose signature is its name.
type named struct {
	name string
	spec *Spec
}

func (n named) Claims() []retention.Claim {
	return []retention.Claim{{Signature: n.name, Ages: n.ages()}}
}
func (named) Describe(s string) string               { return s }
func (named) Reads(_, _, _ string) (Evidence, []int) { return Possible, []int{0} }

func (n named) ages() retention.Ages {
	return retention.Ages{Close: n.spec.CloseAfter, Delete: n.spec.DeleteAfter}
}

func (n named) Review(stored []retention.Claim) (verdicts []retention.Verdict) {
	for _, c := range stored {
		v := retention.Verdict{Claim: c}
		if c.Signature == n.name {
			v.Ages, v.Relation = n.ages(), retention.Own
		}
		verdicts = append(verdicts, v)
	}
	return verdicts
}

func claimBy(signature string, closeAfter, deleteAfter time.Duration) claim {
	return claim{Claim: retention.Claim{Signature: signature, Ages: retention.Ages{Close: closeAfter, Delete: deleteAfter}}}
}

func TestWhatUpkeepDoes(t *testing.T) {
	const day = 24 * time.Hour
	spec := newSpec(t, "log-{system}", Quarter, "UTC")
	spec.CloseAfter, spec.DeleteAfter = 100*day, 400*day
	now := instant(t, "2026-12-25T00:00:00Z")
	started := now.Add(-3 * day)
	own, brief := claimBy("me", 0, 0), claimBy("other", 0, day)
	for _, c := range []struct {
		period string
		Index
		want upkeepAction
	}{
		{"2026q3", Index{}, noAction}, // its start is old enough, but not its end
		{"2026q2", Index{}, closing},
		{"2026q2", Index{created: now.Add(-time.Hour)}, noAction},
		{"2026q2", Index{created: now.Add(-2 * day)}, closing},
		{"2026q2", Index{OpenUntil: now.Add(time.Hour)}, noAction},
		{"2026q2", Index{OpenUntil: now.Add(-time.Hour)}, closing},
		{"2026q2", Index{Closed: true, aliases: []string{"theirs"}}, noAction},
		{"2026q4", Index{Closed: true, aliases: []string{"log"}}, closing},
		{"2026q2", Index{markClosed: true}, reopening},
		{"2025q3", Index{Closed: true}, deleting},
		{"2025q3", Index{OpenUntil: now.Add(time.Hour)}, deleting},
		{"undated", Index{}, noAction},
		{"all", Index{}, noAction},
		{"2025q3", Index{claims: claims{"b": brief}}, noAction},
		{"2026q4", Index{claims: claims{"b": brief}, Closed: true, aliases: []string{"log"}}, noAction},
		{"2025q3", Index{claims: claims{unsigned: {}}}, noAction},
		{"2025q3", Index{claims: claims{"a": own, unsigned: {}}}, noAction},
		{"2025q3", Index{claims: claims{"a": own, unsigned: {released: true}}}, deleting},
		{"2025q3", Index{claims: claims{"a": own, "b": brief}}, deleting},
		{"2026q3", Index{claims: claims{"a": own, "b": brief}}, noAction},
		{"2025q3", Index{claims: claims{"a": own, "b": claimBy("keeper", 0, 0)}}, noAction},
		{"2025q3", Index{claims: claims{"a": own, "b": claimBy("closer", day, 0)}}, closing},
	} {
		c.address, _ = spec.split("log-shop-"+c.period, time.UTC)
		if c.claims == nil {
			c.claims = claims{"a": own}
		}
		if got, _ := spec.due(c.Index, started, now); got != c.want {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func TestGoldenClaim(t *testing.T) {
	spec := newSpec(t, "log-{system}", Quarter, "UTC")
	spec.DeleteAfter = 48 * time.Hour
	const want = `"topo_writers":{"properties":{"w2744ccd10c7533bd":{"type":"keyword","null_value":"me",` +
		`"meta":{"close_after":"0s","delete_after":"48h0m0s"}}}}`
	if got, err := json.Marshal(spec.firstClaims().mappings()); !strings.Contains(string(got), want) {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestAFleetOfSinksStaysWithinTheLimitOnFields(t *testing.T) {
	spec, all := newSpec(t, "log-{system}", Quarter, "UTC"), claims{}
	for i := range 2000 {
		spec.Owner, spec.DeleteAfter = named{fmt.Sprint("host", i), spec}, time.Hour
		if i == 1500 {
			spec.DeleteAfter = 0
		}
		maps.Copy(all, spec.ownClaims(all, []int{0}))
	}
	if shared := "w544a378ffb4f369d"; all[shared].Delete != time.Hour {
		t.Errorf("the claim that sinks with these ages share must keep its stored name, %s", shared)
	}
	spec.Owner = named{"host0", spec}
	ix := Index{claims: all}
	ix.address, _ = spec.split("log-a-2020q1", time.UTC)
	if action, _ := spec.due(ix, time.Now(), time.Now()); len(all) != maxClaims+2 || action != noAction {
		t.Errorf("there are %d claims, and upkeep would %q what one sink keeps for ever", len(all), action)
	}
}

func TestWhatMayHaveExpired(t *testing.T) {
	ago := func(days int) time.Time { return time.Now().AddDate(0, 0, -days) }
	for _, c := range []struct {
		roll          Roll
		time, arrival time.Time
		want          bool
	}{
		{Quarter, ago(200), ago(1), true},
		{Quarter, ago(1), time.Time{}, false},
		{Quarter, time.Time{}, ago(8), true},
		{Quarter, time.Time{}, ago(6), false},
		{Quarter, ago(-900), ago(8), true},
		{Quarter, time.Unix(1, 0), ago(6), false},
		{All, ago(200), ago(6), false},
		{Day, ago(0), ago(8), true},
	} {
		spec := newSpec(t, "log-{system}", c.roll, "UTC")
		spec.DeleteAfter = 7 * 24 * time.Hour
		if got := spec.MayHaveExpired(c.time, c.arrival); got != c.want {
			t.Errorf("%+v: got %v", c, got)
		}
	}
}
