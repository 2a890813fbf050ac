package logs

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/topo/topo/bolt/hbase"
)

func TestWhatASinkMayDoToATablesTTL(t *testing.T) {
	const hour, day, year = time.Hour, 24 * time.Hour, 365 * 24 * time.Hour
	me, other := owner{signature: signature{Sink: "me"}}, owner{signature: signature{Sink: "other"}}
	listed := func(ttl, own time.Duration, others ...time.Duration) tableTTL {
		t := tableTTL{Family: hbase.Family{TTL: ttl}, listed: true, applied: ttl}
		if own >= 0 {
			t.own = new(newTableUser(me, own))
		}
		for _, ttl := range others {
			t.others = append(t.others, newTableUser(other, ttl))
		}
		return t
	}
	byHand := listed(year, day)
	byHand.applied = day
	earlier := func(ttl time.Duration) tableTTL { return tableTTL{Family: hbase.Family{TTL: ttl}} }
	own, mixed, foreign := survey{own: true}, survey{own: true, notOwn: true}, survey{foreign: true, notOwn: true}
	for name, c := range map[string]struct { // the sink's ttl is a day
		table   tableTTL
		inUse   bool
		rows    survey
		want    ttlChange
		problem string
	}{
		"unchanged":              {listed(day, day), true, own, ttlChange{}, ""},
		"longer":                 {listed(hour, hour), false, foreign, ttlChange{true, true, false}, ""},
		"shorter":                {listed(0, 0), false, own, ttlChange{true, false, true}, ""},
		"shorter, with stranger": {listed(0, 0), true, foreign, ttlChange{}, "another program's rows"},
		"shorter, with a sink":   {listed(0, 0, year), true, own, ttlChange{true, false, true}, `sink "other"`},
		"both shortened":         {listed(0, day, day), false, own, ttlChange{shorten: true}, ""},
		"joining a briefer":      {listed(hour, -1, hour), true, own, ttlChange{true, true, false}, ""},
		"joining a longer":       {listed(0, -1, 0), true, own, ttlChange{enrol: true}, "TTL => 86400"},
		"another sink's":         {listed(0, -1, 0), false, own, ttlChange{}, ""},
		"set by hand":            {byHand, true, own, ttlChange{}, "by hand"},
		"earlier, own":           {earlier(0), false, own, ttlChange{true, true, true}, ""},
		"earlier, shared":        {earlier(0), false, mixed, ttlChange{}, "another sink may"},
		"earlier, shared, brief": {earlier(hour), false, mixed, ttlChange{lengthen: true}, ""},
		"a stranger's":           {earlier(hour), false, foreign, ttlChange{}, ""},
		"a stranger's, in use":   {earlier(hour), true, foreign, ttlChange{}, "another program's rows"},
		"empty":                  {earlier(0), true, survey{}, ttlChange{}, ""},
	} {
		r := hbaseRetention{owner: me, ttl: day}
		got, err := r.decide("t", c.table, c.inUse, func() (survey, error) { return c.rows, nil })
		if got != c.want || (err == nil) != (c.problem == "") || !strings.Contains(fmt.Sprint(err), c.problem) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}
