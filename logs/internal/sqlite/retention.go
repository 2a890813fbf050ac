package sqlite

// Sinks may share a file, a table and even a row, so each row lists the claims on it, and expires only when all allow it.
// A row that an earlier release or another program wrote has no owner until a sink claims it.

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/retention"
)

// batchRows is how many rows one statement expires or claims, so that writes
// can proceed in between.
const batchRows = 5000

// An Owner is the sink that a Store works for.
type Owner struct {
	retention.Owner
	// TTL is how long its rows live, or 0 for ever.
	TTL time.Duration
	// Wrote returns the inputs that may have produced a row that has no owner. It
	// returns none unless the row is certainly this sink's.
	Wrote func(layout.Row) []int
	// MayHaveWritten, if not nil, reports whether such a row may be this sink's, although that is not certain.
	MayHaveWritten func(layout.Row) bool
}

// A querier is a database or a transaction.
type querier interface {
	QueryContext(ctx context.Context, query string, args ...any) (*sql.Rows, error)
	QueryRowContext(ctx context.Context, query string, args ...any) *sql.Row
}

func hasColumn(ctx context.Context, q querier, table, column string) (has bool, err error) {
	err = q.QueryRowContext(ctx, "SELECT count(*) FROM pragma_table_info(?) WHERE name = ?", table, column).Scan(&has)
	return has, err
}

// cutoff returns the earliest stamp of a row that is still alive.
func (s *Store) cutoff(ttl time.Duration) int64 { return s.now().Add(-ttl).UnixMilli() }

// owners returns the distinct owners of a table's rows. It makes one index
// lookup for each owner.
func (s *Store) owners(ctx context.Context, table string) ([]string, error) {
	if has, err := hasColumn(ctx, s.db, table, "owner"); err != nil || !has {
		return nil, err
	}
	var owners sql.NullString
	err := s.db.QueryRowContext(ctx, fmt.Sprintf(`WITH RECURSIVE found(owner) AS (SELECT min(owner) FROM %[1]s
			UNION ALL SELECT (SELECT min(owner) FROM %[1]s WHERE owner > found.owner) FROM found WHERE owner IS NOT NULL)
		SELECT group_concat(owner, ' ') FROM found`, quote(table))).Scan(&owners)
	return strings.Fields(owners.String), err
}

// Expire deletes the sink's rows in a table that are older than both the sink's
// time to live and that of every claim on them. It returns, by id, the claims
// that keep such rows for longer and may once have been the sink's.
func (s *Store) Expire(ctx context.Context, table string) (holding map[int64]retention.Claim, _ error) {
	owners, err := s.owners(ctx, table)
	if err != nil || s.owner.TTL == 0 {
		return nil, s.wrap(err)
	}
	claims, err := s.readClaims(ctx, s.db)
	if err != nil {
		return nil, s.wrap(err)
	}
	holding = map[int64]retention.Claim{}
	for _, owner := range owners {
		if err := s.expire(ctx, table, owner, claims.ttl(owner, s.owner.TTL)); err != nil {
			return nil, s.wrap(err)
		}
		var overdue bool
		err := s.db.QueryRowContext(ctx, "SELECT EXISTS (SELECT 1 FROM "+quote(table)+" WHERE owner = ? AND stamp < ?)",
			owner, s.cutoff(s.owner.TTL)).Scan(&overdue)
		if err != nil {
			return nil, s.wrap(err)
		}
		for _, id := range parseOwner(owner) {
			if v := claims[id]; overdue && v.Relation == retention.Former && retention.Outlives(v.Delete, s.owner.TTL) {
				holding[id] = v.Claim
			}
		}
	}
	return holding, nil
}

func (s *Store) expire(ctx context.Context, table, owner string, ttl time.Duration) error {
	if ttl == 0 {
		return nil
	}
	statement := fmt.Sprintf("DELETE FROM %[1]s WHERE rowid IN (SELECT rowid FROM %[1]s WHERE owner = ? AND stamp < ? LIMIT %d)",
		quote(table), batchRows)
	for {
		result, err := s.db.ExecContext(ctx, statement, owner, s.cutoff(ttl))
		if err != nil {
			return err
		}
		if n, err := result.RowsAffected(); err != nil || n < batchRows {
			return err
		}
	}
}

// Claim gives an owner to the rows that the sink wrote and that have none. A
// row that is stamped in the future is stamped with the present instead.
func (s *Store) Claim(ctx context.Context, table string) error {
	claims, err := s.readClaims(ctx, s.db)
	if err != nil {
		return s.wrap(err)
	}
	for after := (position{stamp: math.MinInt64}); ; {
		rows, last, err := s.unowned(ctx, table, after, math.MaxInt64)
		if err != nil || len(rows) == 0 {
			return s.wrap(err)
		}
		for i := range rows {
			rows[i].Owner = claims.inferOwner(s.owner, rows[i])
		}
		if err := s.claim(ctx, table, slices.DeleteFunc(rows, func(r layout.Row) bool { return r.Owner == "" })); err != nil {
			return s.wrap(err)
		}
		after = last
	}
}

func (s *Store) claim(ctx context.Context, table string, rows []layout.Row) error {
	if len(rows) == 0 {
		return nil
	}
	return s.transact(ctx, func(tx *sql.Tx) error {
		if err := ensureTable(ctx, tx, table); err != nil {
			return err
		}
		now := s.now().UnixMilli()
		return execEach(ctx, tx, "UPDATE "+quote(table)+" SET owner = ?, stamp = min(stamp, ?) WHERE row_key = ? AND owner IS NULL",
			rows, func(r layout.Row) []any { return []any{r.Owner, now, r.Key} })
	})
}

// Overdue returns the oldest few of a table's rows that have no owner, and that
// would have expired if they were the sink's. It does not read their raw bytes.
func (s *Store) Overdue(ctx context.Context, table string) ([]layout.Row, error) {
	rows, _, err := s.unowned(ctx, table, position{stamp: math.MinInt64}, s.cutoff(s.owner.TTL))
	return rows, s.wrap(err)
}

// ClaimStatement returns the SQL that an operator can run to give the sink all
// of a table's rows that have no owner. It returns "" if the sink has never
// opened the file for writing.
func (s *Store) ClaimStatement(ctx context.Context, table string) (string, error) {
	has, err := hasColumn(ctx, s.db, table, "owner")
	if err != nil {
		return "", s.wrap(err)
	}
	claims, err := s.readClaims(ctx, s.db)
	ids := claims.where(func(v retention.Verdict) bool { return v.Relation == retention.Own })
	if err != nil || len(ids) == 0 {
		return "", s.wrap(err)
	}
	statement := fmt.Sprintf("UPDATE %s SET owner = '%s' WHERE owner IS NULL", quote(table), formatOwner(ids))
	if !has {
		statement = fmt.Sprintf(addOwner, quote(table)) + "; " + statement
	}
	return statement, nil
}

// A position is a row's place in the index by stamp.
type position struct{ stamp, rowid int64 }

// unowned returns the next rows without an owner that are stamped before a time, the oldest first, and the
// position of the last.
func (s *Store) unowned(ctx context.Context, table string, after position, before int64,
) (found []layout.Row, last position, _ error) {
	const maxBytes = 16 << 20
	owner, err := ownerColumn(ctx, s.db, table)
	if err != nil {
		return nil, last, err
	}
	rows, err := s.db.QueryContext(ctx, fmt.Sprintf(`SELECT stamp, rowid, row_key, json FROM %s
		WHERE %s IS NULL AND (stamp, rowid) > (?, ?) AND stamp < ? ORDER BY stamp, rowid LIMIT %d`, quote(table), owner, batchRows),
		after.stamp, after.rowid, before)
	if err != nil {
		return nil, last, err
	}
	defer rows.Close()
	for size := 0; size < maxBytes && rows.Next(); {
		row := layout.Row{Table: table}
		if err := rows.Scan(&last.stamp, &last.rowid, &row.Key, &row.JSON); err != nil {
			return nil, last, err
		}
		found, size = append(found, row), size+row.Size()
	}
	return found, last, rows.Err()
}

// ownerColumn returns the SQL for a row's owner. A table that an earlier release made lacks the column.
func ownerColumn(ctx context.Context, q querier, table string) (string, error) {
	has, err := hasColumn(ctx, q, table, "owner")
	if has {
		return "owner", err
	}
	return "NULL", err
}
