package hbase

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/bolt/hbase/internal/remote"
	"github.com/topo/topo/bolt/internal/bisect"
	"github.com/topo/topo/topology"
)

// A call ends with the row that takes it to either limit. Servers log a warning
// for each call of more than 5,000 rows.
const (
	callRows  = 5000
	callBytes = 4 << 20
)

// Write stores rows, of any tables, with one call to each region and the
// regions of a table in parallel. It makes Client a [bolt.Writer].
//
// It returns nil if HBase has confirmed every row, and else [bolt.ItemErrors].
// A row that can never be stored has a [topology.Permanent] error. Any other
// failure is [topology.Unavailable]: the row may or may not be stored, and can
// be written again.
//
// Rows with one key are applied in order. If one is unavailable, so are the
// later ones, so that writing the failed rows again leaves the last on top.
func (c *Client) Write(ctx context.Context, rows []Row) error {
	w := write{client: c, rows: rows}
	if slices.ContainsFunc(rows, func(r Row) bool { return !r.Time.IsZero() }) {
		w.now, w.began = c.Now(ctx), time.Now()
	}
	return w.run(ctx)
}

// Delete removes whole rows, of which it needs only the Table and the Key. It
// batches them, and reports on them, as Write does. A cell whose stamp lies in
// the future stays: see [Row.Withdraw].
func (c *Client) Delete(ctx context.Context, rows []Row) error {
	w := write{client: c, rows: rows, deletes: true}
	return w.run(ctx)
}

func (w *write) run(ctx context.Context) error {
	w.errs = make(bolt.ItemErrors, len(w.rows))
	for table, positions := range w.validByTable() {
		w.toTable(ctx, table, positions)
	}
	if !slices.ContainsFunc(w.errs, func(err error) bool { return err != nil }) {
		return nil
	}
	return w.errs
}

// A write is the state of one call of Write or Delete. Its methods take ascending
// positions in rows, and leave each row's latest outcome at its place in errs.
// Goroutines work on different regions, and so on different positions.
type write struct {
	client *Client
	rows   []Row
	errs   bolt.ItemErrors

	deletes    bool
	now, began time.Time // its start, by the cluster's clock and by the host's, if a row has a Time
}

// validByTable fails the rows that HBase could never store and groups the rest.
func (w *write) validByTable() map[string][]int {
	tables, check := map[string][]int{}, (*Row).check
	if w.deletes {
		check = (*Row).checkKey
	}
	for start, end := 0, 0; start < len(w.rows); start = end {
		name := w.rows[start].Table
		for end < len(w.rows) && w.rows[end].Table == name {
			end++
		}
		illegal := checkTableName(name)
		valid := slices.Grow(tables[canonical(name)], end-start)
		for i := start; i < end; i++ {
			if illegal != nil {
				w.errs[i] = topology.Permanent(illegal)
			} else if err := check(&w.rows[i]); err != nil {
				w.errs[i] = topology.Permanent(err)
			} else {
				valid = append(valid, i)
			}
		}
		if len(valid) > 0 {
			tables[canonical(name)] = valid
		}
	}
	return tables
}

// toTable writes rows to one table, and retries while regions move or split. It marks each remaining failure as
// permanent or as an outage.
func (w *write) toTable(ctx context.Context, table string, all []int) {
	todo := all
	_ = w.client.cluster.Retry(ctx, func() error { // the rows keep their own errors
		w.toRegions(ctx, table, todo)
		if todo = w.failed(todo, remote.IsTransient); len(todo) > 0 {
			return w.errs[todo[0]]
		}
		return nil
	})
	w.keepOrder(all)
	for _, i := range all {
		switch err := w.errs[i]; {
		case err == nil || topology.IsPermanent(err):
		case remote.IsDown(err):
			w.errs[i] = bolt.StoreDown(err)
		default:
			w.errs[i] = topology.Unavailable(err)
		}
	}
}

// toRegions makes one try at each row.
func (w *write) toRegions(ctx context.Context, table string, positions []int) {
	find := w.client.layoutForWrite
	if w.deletes {
		find = w.client.cluster.Layout
	}
	layout, err := find(ctx, table)
	if err != nil {
		w.set(positions, err)
		return
	}
	shares := map[int][]int{}
	for _, i := range positions {
		r := layout.Find(w.rows[i].Key)
		share := shares[r]
		if share == nil {
			share = make([]int, 0, 1+len(positions)/len(layout.Regions)*3/2)
		}
		shares[r] = append(share, i)
	}
	var wg sync.WaitGroup
	for r, share := range shares {
		wg.Go(func() { w.toRegion(ctx, &layout.Regions[r], share) })
	}
	wg.Wait()
	w.keepOrder(positions)
}

// toRegion sends rows to their region, in as many calls as their size needs.
func (w *write) toRegion(ctx context.Context, region *remote.Region, positions []int) {
	for len(positions) > 0 {
		n, err := w.call(ctx, region, positions)
		if err != nil && !blamesRow(err) {
			w.set(positions, err) // further calls would only fail in the same way
			return
		}
		bisect.Halves(w.suspects(positions[:n]), func(half []int) []int {
			_, _ = w.call(ctx, region, half) // a half fits in one call, and the rows keep their own errors
			return w.suspects(half)
		})
		positions = positions[n:]
	}
}

// suspects returns the rows of a call that must be sent again in halves. A server gives one row's exception to all the
// rows of the call, so a row's error becomes permanent only when the row has failed alone.
func (w *write) suspects(sent []int) []int {
	w.keepOrder(sent)
	blamed := w.failed(sent, blamesRow)
	if len(sent) == 1 && len(blamed) == 1 {
		w.errs[sent[0]] = topology.Permanent(w.errs[sent[0]])
		return nil
	}
	return blamed
}

// call sends as many of the leading rows as fit in one call, and returns their number. Its error is that of the whole
// call.
func (w *write) call(ctx context.Context, region *remote.Region, positions []int) (n int, err error) {
	puts, now := remote.NewPuts(region), w.now.Add(time.Since(w.began))
	for ; n < min(len(positions), callRows) && puts.Size() < callBytes; n++ {
		if row := &w.rows[positions[n]]; w.deletes {
			puts.DeleteRow(row.Key)
		} else {
			row.addTo(puts, now)
		}
	}
	sent := positions[:n]
	w.set(sent, nil)
	err = w.client.cluster.Put(ctx, region, puts, func(at int, err error) {
		w.errs[sent[at]] = explain(err, &w.rows[sent[at]])
	})
	if err != nil {
		err = explain(err, &w.rows[sent[0]])
		w.set(sent, err)
	}
	return n, err
}

// keepOrder copies the error of a row that will be retried to the later stored rows with the same key, so that they are
// written again after it.
func (w *write) keepOrder(positions []int) {
	var waiting map[string]error
	for _, i := range positions {
		switch err := w.errs[i]; {
		case err == nil && waiting != nil:
			w.errs[i] = waiting[string(w.rows[i].Key)]
		case err != nil && !topology.IsPermanent(err):
			if waiting == nil {
				waiting = map[string]error{}
			}
			waiting[string(w.rows[i].Key)] = err
		}
	}
}

func (w *write) set(positions []int, err error) {
	for _, i := range positions {
		w.errs[i] = err
	}
}

// failed returns the positions whose error is of the given kind.
func (w *write) failed(positions []int, kind func(error) bool) (matches []int) {
	for _, i := range positions {
		if err := w.errs[i]; err != nil && kind(err) {
			matches = append(matches, i)
		}
	}
	return matches
}

// blamesRow reports whether err is an exception about the content of a row. The
// list is closed: an unknown failure must make rows wait, not make dead letters.
func blamesRow(err error) bool {
	e, ok := errors.AsType[*remote.Exception](err)
	return remote.Threw(err, "FailedSanityCheckException", "ConstraintException", "RequestTooBigException") ||
		ok && e.Class == "DoNotRetryIOException" && strings.Contains(e.Message, "exceeds limit") // also thrown for a read-only table
}

// explain turns a failure to write row into a message for the user.
func explain(err error, row *Row) error {
	if e, ok := errors.AsType[*remote.Exception](err); ok && e.Class == "NoSuchColumnFamilyException" {
		for _, cell := range row.Cells {
			if strings.Contains(e.Message, "family "+cell.Family+" does not exist") {
				return fmt.Errorf("family %s is missing from table %s: add it in HBase's shell", cell.Family, row.Table)
			}
		}
	}
	return fmt.Errorf("writing to table %s: %w", row.Table, err)
}
