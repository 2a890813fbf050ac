package sqlite

// Sinks may share a file and even a table, so each row holds the id of its owner, and a sink expires only its own.
// A row that an earlier release or another program wrote has no owner until a sink claims it.

import (
	"context"
	"database/sql"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/topo/topo/logs/internal/layout"
)

// ownersTable has a space in its name, which no table of rows can have.
const ownersTable = "topo owners"

// step is how many rows are expired or claimed at a time, so that writes go on.
const step = 5000

// An Owner is the sink that a Store works for.
type Owner struct {
	// TTL is how long its rows live, or 0 for ever.
	TTL time.Duration
	// Signature is stored in the file, and Signed reports whether one that was stored earlier is this sink's too.
	Signature string
	Signed    func(stored string) bool
	// Wrote reports whether a row that has no owner is certainly this sink's.
	Wrote func(layout.Row) bool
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

// findOwner sets the ids that the sink has in the file. It has several if it has taken over another's sources.
func (s *Store) findOwner(ctx context.Context, q querier) error {
	if has, err := hasColumn(ctx, q, ownersTable, "id"); err != nil || !has {
		return err
	}
	rows, err := q.QueryContext(ctx, "SELECT id, signature FROM "+quote(ownersTable)+" ORDER BY id")
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		var id int64
		var signature string
		if err := rows.Scan(&id, &signature); err != nil {
			return err
		}
		if s.owner.Signed(signature) {
			s.ids = append(s.ids, id)
		}
	}
	return rows.Err()
}

// register stores the sink's present signature and time to live, and gives it an id if it has none.
func (s *Store) register(ctx context.Context, tx *sql.Tx) error {
	owners := quote(ownersTable)
	_, err := tx.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS "+owners+
		" (id INTEGER PRIMARY KEY, signature TEXT NOT NULL, ttl INTEGER NOT NULL)")
	if err != nil {
		return err
	}
	if err := s.findOwner(ctx, tx); err != nil {
		return err
	}
	if len(s.ids) > 0 {
		_, err = tx.ExecContext(ctx, "UPDATE "+owners+" SET signature = ?, ttl = ? WHERE id IN "+s.idList(),
			s.owner.Signature, s.owner.TTL.Milliseconds())
		return err
	}
	s.ids = make([]int64, 1)
	return tx.QueryRowContext(ctx, "INSERT INTO "+owners+" (signature, ttl) VALUES (?, ?) RETURNING id",
		s.owner.Signature, s.owner.TTL.Milliseconds()).Scan(&s.ids[0])
}

func (s *Store) idList() string {
	var ids []string
	for _, id := range s.ids {
		ids = append(ids, strconv.FormatInt(id, 10))
	}
	return "(" + strings.Join(ids, ", ") + ")"
}

// cutoff returns the earliest stamp of a row of the sink that is still alive.
func (s *Store) cutoff() int64 { return s.now().Add(-s.owner.TTL).UnixMilli() }

// Expire deletes the sink's own rows of a table that arrived more than its time to live ago.
func (s *Store) Expire(ctx context.Context, table string) error {
	if has, err := hasColumn(ctx, s.db, table, "owner"); err != nil || !has || s.owner.TTL == 0 {
		return s.wrap(err)
	}
	statement := fmt.Sprintf("DELETE FROM %[1]s WHERE rowid IN (SELECT rowid FROM %[1]s WHERE owner IN %s AND stamp < ? LIMIT %d)",
		quote(table), s.idList(), step)
	for {
		result, err := s.db.ExecContext(ctx, statement, s.cutoff())
		if err != nil {
			return s.wrap(err)
		}
		if n, err := result.RowsAffected(); err != nil || n < step {
			return s.wrap(err)
		}
	}
}

// Claim makes the sink the owner of the rows that it wrote and that have none. One that is stamped in the future counts
// as arriving now.
func (s *Store) Claim(ctx context.Context, table string) error {
	for after := (position{stamp: math.MinInt64}); ; {
		rows, last, err := s.unowned(ctx, table, after, math.MaxInt64)
		if err != nil || len(rows) == 0 {
			return s.wrap(err)
		}
		own := slices.DeleteFunc(rows, func(r layout.Row) bool { return !s.owner.Wrote(r) })
		if err := s.claim(ctx, table, own); err != nil {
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
			rows, func(r layout.Row) []any { return []any{s.ids[0], now, r.Key} })
	})
}

// owns reports whether a row is the sink's, or would be once it is claimed.
func (s *Store) owns(r layout.Row) bool {
	return slices.Contains(s.ids, r.Owner) || r.Owner == 0 && s.owner.Wrote(r)
}

// Overdue returns the oldest few of a table's rows that have no owner, and would have expired if they were the sink's.
// They lack their raw bytes.
func (s *Store) Overdue(ctx context.Context, table string) ([]layout.Row, error) {
	rows, _, err := s.unowned(ctx, table, position{stamp: math.MinInt64}, s.cutoff())
	return rows, s.wrap(err)
}

// ClaimStatement returns the SQL by which a person gives the sink all of a table's rows that have no owner, or "" if the
// sink has never opened the file for writing.
func (s *Store) ClaimStatement(ctx context.Context, table string) (string, error) {
	has, err := hasColumn(ctx, s.db, table, "owner")
	if err != nil || len(s.ids) == 0 {
		return "", s.wrap(err)
	}
	statement := fmt.Sprintf("UPDATE %s SET owner = %d WHERE owner IS NULL", quote(table), s.ids[0])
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
		WHERE %s IS NULL AND (stamp, rowid) > (?, ?) AND stamp < ? ORDER BY stamp, rowid LIMIT %d`, quote(table), owner, step),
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
