package sink

// HBase expires all cells of a column family alike, whoever wrote them. So each table lists, in an attribute, the claims
// of the sinks that write to it, and its family has the longest time to live among those claims. The time to live is
// shortened only once a scan has found no rows of another program. Anything that keeps a sink's ttl from taking effect
// is reported as a problem.

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/topo/topo/bolt/hbase"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/retention"
	"github.com/topo/topo/logs/internal/tablemap"
)

// hbaseRetention applies one sink's ttl to its tables.
type hbaseRetention struct {
	store   HBaseStore
	tables  *tablemap.Map
	owner   *owner
	authors *authorship
	ttl     time.Duration // in whole seconds
	// expected has the tables that the sink is certain to write to, because a source has a fixed system.
	expected []string
}

func (out *HBase) newRetention(client *hbase.Client, s hbaseSettings, deployed string) *hbaseRetention {
	r := &hbaseRetention{
		store: HBaseStore{client, s.family}, tables: s.Tables, owner: out.sink.owner(deployed),
		authors: newAuthorship(out.sink, s.Tables), ttl: wholeSeconds(out.TTL),
	}
	for _, source := range out.sink.From {
		if system := source.FixedSystem(); system != "" && !strings.Contains(system, "{") {
			r.expected = append(r.expected, s.Tables.PlaceOf(system))
		}
	}
	return r
}

func wholeSeconds(d time.Duration) time.Duration { return (d + time.Second - 1).Truncate(time.Second) }

// A ttlChange is what a sink may do to a table.
type ttlChange struct {
	updateClaims bool // bring the table's list up to date, with a claim for each of the inputs
	inputs       []int
	complete     bool // the list then covers every writer of the table
	lengthen     bool // raise the family's time to live to the sink's
	shorten      bool // lower the time to live to the longest in the list
}

// A rowSurvey is what a scan has found out about a table's rows.
type rowSurvey struct {
	foreign, notOwn, own, perhapsOwn bool
	inputs                           []int // of the sink's own rows
}

// decide returns what the sink may do to a table, and the problem that is left after that change. Inputs are those
// whose records the sink has written to the table, and inUse reports that the sink is known to write there. It calls
// scan only if the decision depends on the rows.
func (r *hbaseRetention) decide(table string, t tableTTL, inputs []int, inUse bool, scan func() (rowSurvey, error)) (ttlChange, error) {
	change := ttlChange{updateClaims: !t.current(inputs), inputs: inputs}
	if !t.listed {
		return r.decideUnlisted(table, t, change, inUse, scan)
	}
	if !t.related() && !inUse {
		return ttlChange{}, nil
	}
	change.lengthen = retention.Outlives(r.ttl, t.TTL) && (inUse || t.has(retention.Own))
	if !retention.Outlives(t.TTL, r.ttl) {
		return change, nil
	}
	if longest, _ := r.longest(t); retention.Outlives(t.TTL, longest) {
		if !t.ttlChanged && t.TTL != t.applied {
			return change, r.problem(table, t, "its time to live was set by hand")
		}
		found, err := scan()
		if err == nil && found.foreign {
			err = r.problem(table, t, "it has another program's rows, which would expire too")
		}
		if err != nil {
			return change, err
		}
		change.shorten = true
	}
	return change, r.heldLonger(table, t)
}

// decideUnlisted is decide for a table whose list does not cover all its writers.
func (r *hbaseRetention) decideUnlisted(table string, t tableTTL, change ttlChange, inUse bool, scan func() (rowSurvey, error),
) (ttlChange, error) {
	if t.TTL == r.ttl {
		return change, nil
	}
	found, err := scan()
	switch {
	case err != nil || !inUse && !found.own:
		return change, err
	case found.foreign:
		return change, r.problem(table, t, "it has another program's rows, which the change would affect too")
	case !found.own && !found.notOwn: // an empty table may be anyone's, until the sink has written to it
		return change, nil
	case !found.notOwn:
		inputs := retention.Union(change.inputs, found.inputs)
		return ttlChange{updateClaims: true, inputs: inputs, complete: true, lengthen: true, shorten: true}, r.heldLonger(table, t)
	case retention.Outlives(r.ttl, t.TTL):
		change.lengthen = true
		return change, nil
	}
	return change, r.problem(table, t, "it has rows that another sink may have written")
}

// longest returns the longest ttl among the sink's and the claims'. The holder is the claim that has it, or nil if it
// is the sink's own.
func (r *hbaseRetention) longest(t tableTTL) (ttl time.Duration, holder *retention.Verdict) {
	ttl = r.ttl
	for _, v := range t.claims {
		if retention.Outlives(v.Delete, ttl) {
			ttl, holder = v.Delete, &v
		}
	}
	return ttl, holder
}

// heldLonger returns a problem if some claim keeps the table from having the sink's ttl.
func (r *hbaseRetention) heldLonger(table string, t tableTTL) error {
	longest, holder := r.longest(t)
	if holder == nil || !retention.Outlives(t.TTL, r.ttl) {
		return nil
	}
	if retention.Outlives(t.TTL, longest) {
		t.TTL = longest
	}
	if holder.Relation == retention.Own {
		return r.problem(table, t, "another sink of this file writes the same source to it, and keeps its rows longer")
	}
	return r.problem(table, t, r.owner.Describe(holder.Signature)+" has written to it too, and keeps its rows longer")
}

func (r *hbaseRetention) problem(table string, t tableTTL, why string) error {
	setting := "'FOREVER'"
	if r.ttl > 0 {
		setting = strconv.Itoa(int(r.ttl / time.Second))
	}
	return fmt.Errorf("table %s keeps rows %s, but the sink's ttl keeps them %s, and the table is left as it is because %s; "+
		"give the sink the same ttl or a table of its own, or change it for all rows in HBase's shell: "+
		"alter '%s', {NAME => '%s', TTL => %s}", table, describeTTL(t.TTL), describeTTL(r.ttl), why, table, r.store.Family, setting)
}

func describeTTL(ttl time.Duration) string {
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
	if !change.updateClaims && !change.lengthen && !change.shorten {
		return nil
	}
	return r.store.Alter(ctx, table, func(d *hbase.Description) {
		t := r.read(*d)
		longest, _ := r.longest(t)
		switch {
		case change.lengthen && retention.Outlives(r.ttl, t.TTL):
			t.TTL, t.applied = r.ttl, r.ttl
		case change.shorten && retention.Outlives(t.TTL, longest):
			t.TTL, t.applied = longest, longest
		case change.complete || t.ttlChanged: // from now on the family's time to live does not count as set by hand
			t.applied = t.TTL
		}
		t.listed = t.listed || change.complete
		d.Families[r.store.Family] = t.Family
		d.Attributes[usersAttribute(r.store.Family)] = r.list(t, change.inputs)
	})
}

// surveySample is how many rows are read of a table that is evidently not the sink's alone.
const surveySample = 1000

// survey reads up to limit rows of a table, or all rows if limit is 0. It stops once more rows could not change the
// decision. If the table lists its sinks, only the row keys are read.
func (r *hbaseRetention) survey(ctx context.Context, table string, t tableTTL, limit int) (found rowSurvey, _ error) {
	n := 0
	for row, err := range r.store.Scan(ctx, layout.Scan{Table: table, KeysOnly: t.listed, OwnFamily: true}) {
		if err != nil {
			return found, err
		}
		if t.listed {
			_, ok := layout.Order(row.Key)
			found.foreign = found.foreign || !ok
		} else {
			verdict := r.authors.of(row)
			found.foreign = found.foreign || verdict == anotherProgram
			found.notOwn = found.notOwn || verdict != thisSink
			found.own = found.own || verdict == thisSink
			found.perhapsOwn = found.perhapsOwn || verdict == perhapsThisSink
			if verdict == thisSink {
				found.inputs = retention.Union(found.inputs, r.owner.inputsOfRow(row))
			}
		}
		n++
		settled := found.foreign || found.notOwn && (!found.own || !retention.Outlives(r.ttl, t.TTL))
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
		_, hasFamily := d.Families[r.store.Family]
		return !hasFamily || !r.tables.Fits(d.Table) && !r.read(d).related()
	}), err
}

func (r *hbaseRetention) expects(table string) bool {
	return r.tables.IsNamed[table] || slices.Contains(r.expected, table)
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
		scan := func() (rowSurvey, error) {
			rows, err := r.survey(ctx, d.Table, t, max(budget/len(found), 100))
			rows.own = rows.own || rows.perhapsOwn // a run would know, by writing to the table
			return rows, err
		}
		if _, err := r.decide(d.Table, t, nil, r.expects(d.Table), scan); err != nil {
			problems = append(problems, err)
		}
	}
	return firstFew(problems)
}
