package sink

import (
	"encoding/json"
	"slices"
	"time"

	"github.com/topo/topo/bolt/hbase"
	"github.com/topo/topo/logs/internal/retention"
)

// usersAttribute returns the name of the table attribute that lists the claims on a column family.
func usersAttribute(family string) string { return "topo.sinks." + family }

// A claimList is stored as JSON, in the table's usersAttribute. Its times are in seconds, with 0 for ever.
type claimList struct {
	Claims []listedClaim `json:"claims"`
	// Applied is the family's time to live as a sink last set it. If the family has another, it was set by hand.
	Applied int64 `json:"applied"`
	// Partial is set if the table is older than its list, so that others may have written to it.
	Partial bool `json:"partial,omitempty"`
}

type listedClaim struct {
	Signature string `json:"signature"`
	TTL       int64  `json:"ttl"`
}

// maxListed bounds the list, to which each host of a fleet may add. Further claims are stored without a signature, so
// that one entry stands for all claims with the same ttl.
const maxListed = 256

// A tableTTL is a table's retention, as one sink sees it.
type tableTTL struct {
	hbase.Family
	listed bool // the claims cover every writer of the table; false if an earlier release or another program made it
	claims []retention.Verdict
	// outdated reports that the stored claims differ from claims, and ttlChanged that they differ in a time to live.
	outdated, ttlChanged bool
	applied              time.Duration
}

// read decodes a table's list of claims, and has the sink's owner review them.
func (r *hbaseRetention) read(d hbase.Description) tableTTL {
	t := tableTTL{Family: d.Families[r.store.Family]}
	var list claimList
	err := json.Unmarshal([]byte(d.Attributes[usersAttribute(r.store.Family)]), &list)
	t.listed = err == nil && list.Claims != nil && !list.Partial
	t.applied = time.Duration(list.Applied) * time.Second
	var stored []retention.Claim
	for _, c := range list.Claims {
		ages := retention.Ages{Delete: time.Duration(c.TTL) * time.Second}
		stored = append(stored, retention.Claim{Signature: c.Signature, Ages: ages})
	}
	t.claims = r.owner.Review(stored)
	for i := range t.claims {
		v := &t.claims[i]
		v.Delete = wholeSeconds(v.Delete)
		t.outdated, t.ttlChanged = t.outdated || v.Claim != stored[i], t.ttlChanged || v.Delete != stored[i].Delete
	}
	return t
}

func (t tableTTL) has(relation retention.Relation) bool {
	return slices.ContainsFunc(t.claims, func(v retention.Verdict) bool { return v.Relation == relation })
}

// related reports whether the sink has written to the table, or may have.
func (t tableTTL) related() bool { return t.has(retention.Own) || t.has(retention.Former) }

// current reports whether the table's list is up to date, and has the sink's claim for each of the inputs.
func (t tableTTL) current(inputs []int) bool {
	return !t.outdated && len(retention.Unclaimed(t.claims, inputs)) == 0
}

// list returns the JSON of the table's list as it should be, with the sink's claim for each of the inputs.
func (r *hbaseRetention) list(t tableTTL, inputs []int) string {
	list := claimList{Claims: []listedClaim{}, Applied: int64(t.applied / time.Second), Partial: !t.listed}
	add := func(c retention.Claim) {
		if entry := (listedClaim{c.Signature, int64(wholeSeconds(c.Delete) / time.Second)}); !slices.Contains(list.Claims, entry) {
			list.Claims = append(list.Claims, entry)
		}
	}
	for _, v := range t.claims {
		add(v.Claim)
	}
	for _, input := range retention.Unclaimed(t.claims, inputs) {
		c := r.owner.Claims()[input]
		if len(list.Claims) >= maxListed {
			c.Signature = ""
		}
		add(c)
	}
	text, _ := json.Marshal(list) // it holds only strings and numbers
	return string(text)
}
