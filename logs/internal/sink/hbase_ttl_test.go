package sink

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/topo/topo/bolt/hbase"
	"github.com/topo/topo/logs/internal/retention"
)

func TestWhatASinkMayDoToATablesTTL(t *testing.T) {
	const hour, day, year = time.Hour, 24 * time.Hour, 365 * 24 * time.Hour
	me := mustFile(t, "sources: [{name: in, files: {paths: x}}]\nsinks: [{name: me, hbase: {zookeeper: z, ttl: 1d}}]").Sinks[0].owner("")
	listed := func(ttl, own time.Duration, others ...time.Duration) tableTTL {
		t := tableTTL{Family: hbase.Family{TTL: ttl}, listed: true, applied: ttl}
		if own >= 0 {
			t.claims = []retention.Verdict{{Claim: me.Claims()[0], Relation: retention.Own}}
			t.outdated, t.ttlChanged = own != day, own != day
		}
		for _, ttl := range others {
			other := retention.Claim{Signature: `{"sink":"other"}`, Ages: retention.Ages{Delete: ttl}}
			t.claims = append(t.claims, retention.Verdict{Claim: other})
		}
		return t
	}
	type steps struct{ enrol, lengthen, shorten bool }
	byHand := listed(year, day)
	byHand.applied = day
	earlier := func(ttl time.Duration) tableTTL { return tableTTL{Family: hbase.Family{TTL: ttl}} }
	own, mixed, foreign := rowSurvey{own: true}, rowSurvey{own: true, notOwn: true}, rowSurvey{foreign: true, notOwn: true}
	for name, c := range map[string]struct { // the sink's ttl is a day
		table   tableTTL
		inUse   bool
		rows    rowSurvey
		want    steps
		problem string
	}{
		"unchanged":              {listed(day, day), true, own, steps{}, ""},
		"longer":                 {listed(hour, hour), false, foreign, steps{true, true, false}, ""},
		"shorter":                {listed(0, 0), false, own, steps{true, false, true}, ""},
		"shorter, with stranger": {listed(0, 0), true, foreign, steps{enrol: true}, "another program's rows"},
		"shorter, with a sink":   {listed(0, 0, year), true, own, steps{true, false, true}, `sink "other"`},
		"both shortened":         {listed(0, day, day), false, own, steps{shorten: true}, ""},
		"joining a briefer":      {listed(hour, -1, hour), true, own, steps{true, true, false}, ""},
		"joining a longer":       {listed(0, -1, 0), true, own, steps{enrol: true}, "TTL => 86400"},
		"another sink's":         {listed(0, -1, 0), false, own, steps{}, ""},
		"set by hand":            {byHand, true, own, steps{}, "by hand"},
		"earlier, own":           {earlier(0), false, own, steps{true, true, true}, ""},
		"earlier, shared":        {earlier(0), false, mixed, steps{}, "another sink may"},
		"earlier, shared, brief": {earlier(hour), false, mixed, steps{lengthen: true}, ""},
		"a stranger's":           {earlier(hour), false, foreign, steps{}, ""},
		"a stranger's, in use":   {earlier(hour), true, foreign, steps{enrol: true}, "another program's rows"},
		"empty":                  {earlier(0), true, rowSurvey{}, steps{enrol: true}, ""},
	} {
		r := hbaseRetention{owner: me, ttl: day}
		var written []int
		if c.inUse {
			written = []int{0}
		}
		change, err := r.decide("t", c.table, written, c.inUse, func() (rowSurvey, error) { return c.rows, nil })
		got := steps{change.updateClaims, change.lengthen, change.shorten}
		if got != c.want || (err == nil) != (c.problem == "") || !strings.Contains(fmt.Sprint(err), c.problem) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}
