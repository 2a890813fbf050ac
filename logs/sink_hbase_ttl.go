package logs

// HBase expires all cells of a column family alike, whoever wrote them. So each table lists, in an attribute, the sinks
// that write to it and their times to live, and its family has the longest of those. A time to live is shortened only
// once a scan has found no other program's rows. Whatever keeps a sink's ttl from taking effect is a problem.

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/topo/topo/bolt/hbase"
	"github.com/topo/topo/logs/internal/layout"
)

// A tableUser is one entry of a table's list of sinks.
type tableUser struct {
	Signature json.RawMessage `json:"signature"`
	Seconds   int64           `json:"ttl"` // or 0 for ever
}

func (u tableUser) ttl() time.Duration { return time.Duration(u.Seconds) * time.Second }

// hbaseRetention applies one sink's ttl to its tables.
type hbaseRetention struct {
	store   hbaseStore
	tables  *tables
	owner   owner
	authors *authorship
	ttl     time.Duration // in whole seconds
	// expected has the tables that the configuration alone shows the sink to write to.
	expected []string
}

func (out *hbaseOutput) newRetention(client *hbase.Client, s hbaseSettings) *hbaseRetention {
	r := &hbaseRetention{
		store: hbaseStore{client, s.family}, tables: s.tables, owner: out.sink.owner(),
		authors: newAuthorship(out.sink, s.tables), ttl: wholeSeconds(out.ttl),
	}
	for _, source := range out.sink.from {
		if system := source.fixedSystem(); system != "" && !strings.Contains(system, "{") {
			r.expected = append(r.expected, s.tables.placeOf(system))
		}
	}
	return r
}

func wholeSeconds(d time.Duration) time.Duration { return (d + time.Second - 1).Truncate(time.Second) }

func usersAttribute(family string) string { return "topo.sinks." + family }

func newTableUser(o owner, ttl time.Duration) tableUser {
	return tableUser{json.RawMessage(o.String()), int64(wholeSeconds(ttl) / time.Second)}
}

// A userList is stored as JSON, in the table's usersAttribute.
type userList struct {
	Users []tableUser `json:"sinks"`
	// Applied is the family's time to live, in seconds, as a sink last set it. Any other was set by hand.
	Applied int64 `json:"applied"`
}

func (l userList) String() string {
	text, _ := json.Marshal(l) // each signature is JSON
	return string(text)
}

// A tableTTL is a table's retention, as one sink sees it.
type tableTTL struct {
	hbase.Family
	listed  bool        // the table has a list of sinks; one that an earlier release or another program made has none
	own     *tableUser  // or nil
	others  []tableUser // the other sinks
	applied time.Duration
}

func (r *hbaseRetention) read(d hbase.Description) tableTTL {
	t := tableTTL{Family: d.Families[r.store.family]}
	var list userList
	t.listed = json.Unmarshal([]byte(d.Attributes[usersAttribute(r.store.family)]), &list) == nil
	t.applied = time.Duration(list.Applied) * time.Second
	for _, u := range list.Users {
		if r.owner.signed(string(u.Signature)) {
			t.own = &u
		} else {
			t.others = append(t.others, u)
		}
	}
	return t
}

// current reports whether the table's list has the sink as it is now.
func (r *hbaseRetention) current(t tableTTL) bool {
	return t.own != nil && t.own.ttl() == r.ttl && !r.owner.outdates(string(t.own.Signature))
}

// longest returns the longest ttl among the sink's and the other sinks', and the other sink that has it, if one does.
func (r *hbaseRetention) longest(t tableTTL) (ttl time.Duration, other *tableUser) {
	ttl = r.ttl
	for _, u := range t.others {
		if outlives(u.ttl(), ttl) {
			ttl, other = u.ttl(), &u
		}
	}
	return ttl, other
}

// A ttlChange is what a sink may do to a table.
type ttlChange struct {
	enrol    bool // put the sink, with its present ttl, in the table's list
	lengthen bool // raise the family's time to live to the sink's
	shorten  bool // lower it to the longest in the list
}

// A survey is what a scan has found out about a table's rows.
type survey struct{ foreign, notOwn, own, perhapsOwn bool }

// decide returns what the sink may do to a table, and the problem that is left after that. It calls scan only if the
// rows matter. inUse says that the sink is known to write to the table.
func (r *hbaseRetention) decide(table string, t tableTTL, inUse bool, scan func() (survey, error)) (ttlChange, error) {
	if !t.listed {
		return r.decideUnlisted(table, t, inUse, scan)
	}
	if t.own == nil && !inUse {
		return ttlChange{}, nil
	}
	change := ttlChange{enrol: !r.current(t), lengthen: outlives(r.ttl, t.TTL)}
	if !outlives(t.TTL, r.ttl) {
		return change, nil
	}
	longest, other := r.longest(t)
	if outlives(t.TTL, longest) {
		if ttlChanged := t.own != nil && t.own.ttl() != r.ttl; !ttlChanged && t.TTL != t.applied {
			return change, r.problem(table, t, "its time to live was set by hand")
		}
		found, err := scan()
		if err != nil {
			return ttlChange{}, err
		}
		if found.foreign {
			return ttlChange{}, r.problem(table, t, "it has another program's rows, which would expire too")
		}
		change.shorten = true
	}
	if other != nil {
		t.TTL = longest
		return change, r.problem(table, t, parseSignature(string(other.Signature)).String()+" writes to it too, and keeps its rows longer")
	}
	return change, nil
}

func (r *hbaseRetention) decideUnlisted(table string, t tableTTL, inUse bool, scan func() (survey, error)) (ttlChange, error) {
	if t.TTL == r.ttl {
		return ttlChange{}, nil
	}
	found, err := scan()
	switch {
	case err != nil || !inUse && !found.own:
		return ttlChange{}, err
	case found.foreign:
		return ttlChange{}, r.problem(table, t, "it has another program's rows, which the change would affect too")
	case !found.own && !found.notOwn: // an empty table may be anyone's, until the sink has written to it
		return ttlChange{}, nil
	case !found.notOwn:
		return ttlChange{enrol: true, lengthen: true, shorten: true}, nil
	case outlives(r.ttl, t.TTL):
		return ttlChange{lengthen: true}, nil
	}
	return ttlChange{}, r.problem(table, t, "it has rows that another sink may have written")
}

func (r *hbaseRetention) problem(table string, t tableTTL, why string) error {
	setting := "'FOREVER'"
	if r.ttl > 0 {
		setting = strconv.Itoa(int(r.ttl / time.Second))
	}
	return fmt.Errorf("table %s keeps rows %s, but the sink's ttl keeps them %s, and the table is left as it is because %s; "+
		"give the sink the same ttl or a table of its own, or change it for all rows in HBase's shell: "+
		"alter '%s', {NAME => '%s', TTL => %s}", table, spellTTL(t.TTL), spellTTL(r.ttl), why, table, r.store.family, setting)
}

func spellTTL(ttl time.Duration) string {
	const day = 24 * time.Hour
	switch {
	case ttl == 0:
		return "for ever"
	case ttl%day == 0:
		return fmt.Sprintf("for %dd", ttl/day)
	}
	return "for " + ttl.String()
}

// apply makes a change. It reads the list again under the lock, since another sink may have joined it meanwhile.
func (r *hbaseRetention) apply(ctx context.Context, table string, change ttlChange) error {
	if change == (ttlChange{}) {
		return nil
	}
	return r.store.Alter(ctx, table, func(d *hbase.Description) {
		t := r.read(*d)
		before := t
		if change.enrol && !r.current(t) {
			t.own = new(newTableUser(r.owner, r.ttl))
		}
		longest, _ := r.longest(t)
		switch {
		case change.lengthen && outlives(r.ttl, t.TTL):
			t.TTL, t.applied = r.ttl, r.ttl
		case change.shorten && outlives(t.TTL, longest):
			t.TTL, t.applied = longest, longest
		}
		d.Families[r.store.family] = t.Family
		if t.own != nil && (t.own != before.own || t.applied != before.applied) {
			d.Attributes[usersAttribute(r.store.family)] = userList{append(t.others, *t.own), int64(t.applied / time.Second)}.String()
		}
	})
}

// surveySample is how many rows are read of a table that is evidently not the sink's alone.
const surveySample = 1000

// survey reads up to limit rows of a table, or all with 0, and stops once more could not change the decision. The keys
// are enough if the table lists its sinks.
func (r *hbaseRetention) survey(ctx context.Context, table string, t tableTTL, limit int) (found survey, _ error) {
	n := 0
	for row, err := range r.store.Scan(ctx, layout.Scan{Table: table, KeysOnly: t.listed, OwnFamily: true}) {
		if err != nil {
			return found, err
		}
		if t.listed {
			_, ok := layout.Order(row.Key)
			found.foreign = found.foreign || !ok
		} else {
			who := r.authors.of(row)
			found.foreign = found.foreign || who == anotherProgram
			found.notOwn = found.notOwn || who != thisSink
			found.own = found.own || who == thisSink
			found.perhapsOwn = found.perhapsOwn || who == perhapsThisSink
		}
		n++
		settled := found.foreign || found.notOwn && (!found.own || !outlives(r.ttl, t.TTL))
		if n == limit || settled && n >= surveySample {
			break
		}
	}
	return found, nil
}

// candidates returns the tables that have the sink's family, and either fit its names or list it.
func (r *hbaseRetention) candidates(ctx context.Context) ([]hbase.Description, error) {
	all, err := r.store.Describe(ctx)
	return slices.DeleteFunc(all, func(d hbase.Description) bool {
		_, hasFamily := d.Families[r.store.family]
		return !hasFamily || !r.tables.fits(d.Table) && r.read(d).own == nil
	}), err
}

func (r *hbaseRetention) expects(table string) bool {
	return r.tables.isNamed(table) || slices.Contains(r.expected, table)
}

// check returns the problems that a run would have, as far as the first rows of each table show. It changes nothing.
func (r *hbaseRetention) check(ctx context.Context) error {
	const budget = 200_000 // rows, of all tables
	found, err := r.candidates(ctx)
	if err != nil {
		return err
	}
	var problems []error
	for _, d := range found {
		t := r.read(d)
		scan := func() (survey, error) {
			rows, err := r.survey(ctx, d.Table, t, max(budget/len(found), 100))
			rows.own = rows.own || rows.perhapsOwn // a run would know, by writing to the table
			return rows, err
		}
		if _, err := r.decide(d.Table, t, r.expects(d.Table), scan); err != nil {
			problems = append(problems, err)
		}
	}
	return firstFew(problems)
}
