package sqlite

// A row from an earlier release names no owner, and if its record came through an agent, its origin does not show one
// either. That release applied a sink's time to live to every row of the sink's tables. Such a row therefore still
// expires if the table shows that this time to live was in force, and if no other claim could be for the row. It is
// never given an owner, so that a sink which makes its claims later still protects it.

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/retention"
)

// stampLead is how far an earlier release's stamp may be ahead of the write. It took the record's own time if that was
// later, which it is for a time that is read in the wrong zone.
const stampLead = 26 * time.Hour

// UnownedTTL returns the age at which the sink may delete the rows of a table that have no owner and may be its own, or
// 0 if it never may.
func (s *Store) UnownedTTL(ctx context.Context, table string) (time.Duration, error) {
	if s.owner.TTL == 0 || s.owner.MayHaveWritten == nil {
		return 0, nil
	}
	column, err := ownerColumn(ctx, s.db, table)
	if err != nil {
		return 0, s.wrap(err)
	}
	var span sql.NullInt64
	err = s.db.QueryRowContext(ctx, fmt.Sprintf(`SELECT (SELECT max(stamp) FROM %[1]s WHERE %[2]s IS NULL AND stamp <= ?) -
		(SELECT min(stamp) FROM %[1]s WHERE %[2]s IS NULL)`, quote(table), column), s.now().UnixMilli()).Scan(&span)
	if err != nil || !span.Valid || span.Int64 > (s.owner.TTL+stampLead).Milliseconds() { // the oldest rows had outlived it
		return 0, s.wrap(err)
	}
	owners, err := s.owners(ctx, table)
	if err != nil {
		return 0, s.wrap(err)
	}
	claims, err := s.readClaims(ctx, s.db)
	ttl := s.owner.TTL
	for id, v := range claims {
		hasRows := slices.ContainsFunc(owners, func(owner string) bool { return slices.Contains(parseOwner(owner), id) })
		if !v.Present && (v.SameNames || hasRows) {
			ttl = retention.Longer(ttl, v.Delete)
		}
	}
	return ttl, s.wrap(err)
}

// ExpireUnowned deletes the rows that have no owner, may be the sink's, and are older than UnownedTTL. It reads each row
// only once in the life of the Store, and must not be called concurrently.
func (s *Store) ExpireUnowned(ctx context.Context, table string) error {
	ttl, err := s.UnownedTTL(ctx, table)
	if err != nil || ttl == 0 {
		return err
	}
	after, begun := s.examined[table]
	if !begun {
		after.stamp = math.MinInt64
	}
	for {
		rows, last, err := s.unowned(ctx, table, after, s.cutoff(ttl))
		if err != nil || len(rows) == 0 {
			return s.wrap(err)
		}
		rows = slices.DeleteFunc(rows, func(r layout.Row) bool { return !s.owner.MayHaveWritten(r) })
		err = s.transact(ctx, func(tx *sql.Tx) error {
			column, err := ownerColumn(ctx, tx, table)
			if err != nil {
				return err
			}
			statement := "DELETE FROM " + quote(table) + " WHERE row_key = ? AND " + column + " IS NULL AND stamp <= ?"
			return execEach(ctx, tx, statement, rows, func(r layout.Row) []any { return []any{r.Key, last.stamp} })
		})
		if err != nil {
			return s.wrap(err)
		}
		after, s.examined[table] = last, last
	}
}
