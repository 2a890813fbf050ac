package sink

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/topo/topo/bolt/hbase"
	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/reader"
	"github.com/topo/topo/logs/internal/retention"
	"github.com/topo/topo/topology"
)

// maxAnnounced bounds the tables that a task remembers having begun to write to.
const maxAnnounced = 4096

// An hbaseUpkeep maintains the claims and the time to live of the tables that one task writes to. It claims a table
// before the task acks its first rows there, and reviews the tables in the background.
type hbaseUpkeep struct {
	*hbaseRetention
	task topology.Task // the zero Task if there is no background

	mu      sync.Mutex
	writing map[string][]int // the inputs whose records the task has begun to write to each table
	joined  map[string][]int // the inputs whose records the task has written, and claimed if it could

	ahead sync.Map // the tables that the task has marked as having rows dated far ahead

	surveys   map[surveyKey]rowSurvey // only the background uses this and restamped
	restamped map[string]bool

	again, stop chan struct{}
	background  sync.WaitGroup
	cancel      context.CancelFunc
}

// A surveyKey holds a table's settings, so that the table is scanned again only when they have changed.
type surveyKey struct {
	table  string
	ttl    time.Duration
	listed bool
}

func newHBaseUpkeep(r *hbaseRetention) *hbaseUpkeep {
	return &hbaseUpkeep{
		hbaseRetention: r, writing: map[string][]int{}, joined: map[string][]int{},
		surveys: map[surveyKey]rowSurvey{}, restamped: map[string]bool{},
		again: make(chan struct{}, 1), stop: make(chan struct{}),
	}
}

func (u *hbaseUpkeep) inputsIn(set map[string][]int, table string) []int {
	u.mu.Lock()
	defer u.mu.Unlock()
	return set[table]
}

func (u *hbaseUpkeep) addInputs(set map[string][]int, table string, inputs []int) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if len(u.writing) >= maxAnnounced { // records can invent systems, whose tables are then refused
		maps.DeleteFunc(u.writing, func(other string, _ []int) bool { return other != table })
	}
	set[table] = retention.Union(set[table], inputs)
}

// announce must be called before a write. If the write creates the table, the table then has its claims from the start.
func (u *hbaseUpkeep) announce(table string, inputs []int) { u.addInputs(u.writing, table, inputs) }

func (u *hbaseUpkeep) firstAttributes(table string) map[string]string {
	t := tableTTL{listed: true, applied: u.ttl}
	return map[string]string{usersAttribute(u.store.Family): u.list(t, u.inputsIn(u.writing, table))}
}

var errNoScan = errors.New("the table is scanned in the background")

// claim adds the sink's claims to a table after a write, so that another sink's shorter ttl does not expire the rows. A
// change that needs a scan, or a permission that the sink lacks, is left to the background, which reports the problem.
func (u *hbaseUpkeep) claim(ctx context.Context, table string, inputs []int) error {
	if joined := u.inputsIn(u.joined, table); len(retention.Union(joined, inputs)) == len(joined) {
		return nil
	}
	found, err := u.store.Describe(ctx, table)
	if err != nil && !hbase.IsDenied(err) {
		return err
	}
	settled := true
	for _, d := range found {
		change, problem := u.decide(table, u.read(d), inputs, true, func() (rowSurvey, error) { return rowSurvey{}, errNoScan })
		if err = u.apply(ctx, table, change); err != nil && !hbase.IsDenied(err) {
			return err
		}
		settled = err == nil && problem == nil
	}
	u.addInputs(u.joined, table, inputs)
	if !settled {
		wait.Wake(u.again)
	}
	return nil
}

// aheadAttribute marks a table that has rows dated more than maxLead after their stamps. A query by time cannot skip
// the old cells of such a table.
const aheadAttribute = "topo.dated_ahead"

// maxLead is an hour less than the margin that a query allows, which leaves that hour for differences between clocks.
const maxLead = reader.ClockMargin - time.Hour

func (u *hbaseUpkeep) markAhead(ctx context.Context, table string) error {
	if _, marked := u.ahead.Load(table); marked {
		return nil
	}
	err := u.store.Alter(ctx, table, func(d *hbase.Description) { d.Attributes[aheadAttribute] = "true" })
	if err == nil {
		u.ahead.Store(table, true)
	}
	return err
}

// start reviews the tables in the background: at once, then periodically, and whenever a write finds a table that needs
// it.
func (u *hbaseUpkeep) start(ctx context.Context, task topology.Task) {
	u.task = task
	ctx, u.cancel = context.WithCancel(ctx)
	u.background.Go(func() {
		for {
			u.review(ctx)
			select {
			case <-u.again:
			case <-time.After(retentionEvery):
			case <-u.stop:
				if len(u.again) > 0 {
					u.review(ctx)
				}
				return
			}
		}
	})
}

// close gives a review some time to finish. Otherwise a series of short runs would never apply a changed ttl.
func (u *hbaseUpkeep) close(timeout time.Duration) {
	defer u.cancel()
	defer time.AfterFunc(timeout, u.cancel).Stop()
	close(u.stop)
	u.background.Wait()
}

// review applies the ttl. The first task reviews all tables. Any other task reviews only the tables that it has written
// to and that do not list its claims yet.
func (u *hbaseUpkeep) review(ctx context.Context) {
	first := u.task.Index() == 0
	found, err := u.candidates(ctx)
	if err != nil { // the writes report an outage already
		u.task.Logger().Debug("cannot review the tables' ttl", "error", err)
		return
	}
	var problems []error
	for _, d := range found {
		t, joined := u.read(d), u.inputsIn(u.joined, d.Table)
		if d.Attributes[aheadAttribute] == "" { // the table may have been dropped and made again
			u.ahead.Delete(d.Table)
		}
		if !first && (joined == nil || t.listed && len(retention.Unclaimed(t.claims, joined)) == 0) {
			continue
		}
		if err := u.reviewTable(ctx, d.Table, t, joined); ctx.Err() != nil {
			u.task.Logger().Warn("the run ended before the sink had applied its ttl; the next one starts again", "table", d.Table)
			return
		} else if err != nil {
			problems = append(problems, err)
		}
	}
	u.task.SetProblem(ttlSubject, firstFew(problems))
}

func (u *hbaseUpkeep) reviewTable(ctx context.Context, table string, t tableTTL, joined []int) error {
	inUse := joined != nil || !t.listed && u.expects(table)
	key := surveyKey{table, t.TTL, t.listed}
	change, problem := u.decide(table, t, joined, inUse, func() (found rowSurvey, err error) {
		if found, known := u.surveys[key]; known {
			return found, nil
		}
		if found, err = u.survey(ctx, table, t, 0); err == nil && (found.foreign || found.notOwn) {
			u.surveys[key] = found
		}
		return found, err
	})
	if err := u.apply(ctx, table, change); err != nil {
		return u.problem(table, t, fmt.Sprintf("the change failed (%v)", err))
	}
	// The sink whose claim caused the problem may have changed that claim meanwhile.
	if change.updateClaims && !change.lengthen && !change.shorten && problem != nil {
		if found, err := u.store.Describe(ctx, table); err == nil && len(found) == 1 && u.read(found[0]).current(joined) {
			return u.reviewTable(ctx, table, u.read(found[0]), joined)
		}
	}
	if change.lengthen || change.shorten {
		u.task.Logger().Info("changed a table's time to live", "table", table, "ttl", describeTTL(u.ttl))
	}
	if problem != nil || t.listed && !t.related() || u.ttl == 0 || u.restamped[table] {
		return problem
	}
	err := u.restamp(ctx, table)
	u.restamped[table] = err == nil
	return err
}

// restamp rewrites the sink's rows that an earlier release stamped with a time in the future, so that they age from now
// on.
func (u *hbaseUpkeep) restamp(ctx context.Context, table string) error {
	now := u.store.Now(ctx)
	var batch []hbase.Row
	size := 0
	for row, err := range u.store.scan(ctx, layout.Scan{Table: table, MinStamp: now.Add(skewMargin)}) {
		if err != nil {
			return err
		}
		if u.authors.of(row) != thisSink {
			continue
		}
		if row.Stamp.Sub(now) > maxLead {
			if err := u.markAhead(ctx, table); err != nil {
				return err
			}
		}
		cells := AppendCells(nil, u.store.Family, row.JSON, row.Raw)
		batch, size = append(batch, hbase.Row{Table: table, Key: row.Key, Cells: cells, Withdraw: row.Stamp}), size+row.Size()
		if size >= hbaseBatchBytes {
			if err := u.store.Write(ctx, batch); err != nil {
				return err
			}
			batch, size = nil, 0
		}
	}
	return u.store.Write(ctx, batch)
}

// creations tracks the tables that HBase is creating for a task. If that takes long, it shows in the task's status that
// records are waiting.
type creations struct {
	task topology.Task

	mu     sync.Mutex
	tables map[string]bool
	since  time.Time
}

const (
	creationSubject = "creating tables"
	slowCreation    = 5 * time.Second
)

func (c *creations) begin(table string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.tables) == 0 {
		c.tables, c.since = map[string]bool{}, time.Now()
	}
	c.tables[table] = true
	if time.Since(c.since) > slowCreation {
		c.task.SetProblem(creationSubject, fmt.Errorf("records wait while HBase creates tables for new systems, now %s; "+
			"this ends by itself, and fewer regions or a list of systems would shorten it", table))
	}
}

// end is called after each write to the table.
func (c *creations) end(table string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.tables[table] {
		return
	}
	delete(c.tables, table)
	if len(c.tables) == 0 {
		c.task.SetProblem(creationSubject, nil)
	}
}
