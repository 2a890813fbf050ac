package sqlite

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/topo/topo/logs/internal/layout"
)

// maxCell is HBase's limit, so that both stores take the same records.
const maxCell = 10 << 20

// CheckRow returns why a row can never be stored, or nil.
func CheckRow(r layout.Row) error {
	if n := len(r.Key) + max(len(r.JSON), len(r.Raw)); n > maxCell {
		return fmt.Errorf("the record is too large: a cell of %d bytes with its key, and the limit is %d (10 MiB)",
			n, maxCell)
	}
	if strings.HasPrefix(r.Table, "sqlite_") {
		return fmt.Errorf("SQLite keeps the table name %s for itself: give the sink's table another prefix", r.Table)
	}
	return nil
}

const addOwner = "ALTER TABLE %s ADD COLUMN owner TEXT"

// ensureTable creates a table, or brings one that an earlier release made up to date.
func ensureTable(ctx context.Context, tx *sql.Tx, name string) error {
	table := quote(name)
	_, err := tx.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS "+table+
		" (row_key BLOB PRIMARY KEY, stamp INTEGER NOT NULL, json TEXT NOT NULL, raw BLOB, owner TEXT)")
	if err != nil {
		return err
	}
	has, err := hasColumn(ctx, tx, name, "owner")
	if err == nil && !has {
		_, err = tx.ExecContext(ctx, fmt.Sprintf(addOwner, table))
	}
	if err != nil {
		return err
	}
	_, err = tx.ExecContext(ctx, fmt.Sprintf("DROP INDEX IF EXISTS %s; CREATE INDEX IF NOT EXISTS %s ON %s (owner, stamp)",
		quote(name+" by stamp"), quote(name+" by owner"), table))
	return err
}

// Write stores rows as the sink's own, stamped with the present time, and
// creates their tables if necessary. It replaces rows that have the same keys.
// When it returns nil, all the rows are durable in the file at the Store's
// path.
func (s *Store) Write(ctx context.Context, rows []layout.Row) error { return s.Replace(ctx, rows, nil) }

// Replace writes some rows and then deletes others, in one transaction. A row that has a Stamp keeps it and its Owner.
func (s *Store) Replace(ctx context.Context, written, deleted []layout.Row) error {
	if err := s.CheckInPlace(); err != nil {
		return err
	}
	err := s.transact(ctx, func(tx *sql.Tx) error {
		for rows := range byTable(written) {
			if err := s.insert(ctx, tx, rows); err != nil {
				return err
			}
		}
		for rows := range byTable(deleted) {
			err := execEach(ctx, tx, "DELETE FROM "+quote(rows[0].Table)+" WHERE row_key = ?", rows,
				func(r layout.Row) []any { return []any{r.Key} })
			if err != nil {
				return err
			}
		}
		return nil
	})
	return cmp.Or(s.CheckInPlace(), s.wrap(err)) // with a rollback journal, a move is what makes the write fail
}

// insert writes rows of one table. A row that is written again keeps the claims
// of both writes.
func (s *Store) insert(ctx context.Context, tx *sql.Tx, rows []layout.Row) error {
	if err := ensureTable(ctx, tx, rows[0].Table); err != nil {
		return err
	}
	statement := fmt.Sprintf(`INSERT INTO %s AS stored (row_key, stamp, json, raw, owner)
		VALUES (?, ?, CAST(? AS TEXT), nullif(?, x''), nullif(?, ''))
		ON CONFLICT (row_key) DO UPDATE SET stamp = excluded.stamp, json = excluded.json, raw = excluded.raw,
			owner = iif(stored.owner IS excluded.owner, stored.owner, (SELECT json_group_array(value ORDER BY value)
				FROM (SELECT value FROM json_each(stored.owner) UNION SELECT value FROM json_each(excluded.owner))))`,
		quote(rows[0].Table))
	args, now := make([]any, 5), any(s.now().UnixMilli())
	var inputs []int
	var owner any
	return execEach(ctx, tx, statement, rows, func(r layout.Row) []any {
		if !slices.Equal(inputs, r.Inputs) {
			inputs, owner = r.Inputs, s.ownerOf(r.Inputs)
		}
		args[0], args[1], args[2], args[3], args[4] = r.Key, now, r.JSON, r.Raw, owner
		if !r.Stamp.IsZero() {
			args[1], args[4] = r.Stamp.UnixMilli(), r.Owner
		}
		return args
	})
}

// execEach runs a statement once for each row.
func execEach(ctx context.Context, tx *sql.Tx, statement string, rows []layout.Row, args func(layout.Row) []any) error {
	prepared, err := tx.PrepareContext(ctx, statement)
	if err != nil {
		return err
	}
	defer prepared.Close()
	// The transaction already ends with ctx. Watching it for each row as well would start a goroutine for each.
	unwatched := context.WithoutCancel(ctx)
	for _, r := range rows {
		if _, err := prepared.ExecContext(unwatched, args(r)...); err != nil {
			return err
		}
	}
	return nil
}

// byTable yields each run of rows that have one table.
func byTable(rows []layout.Row) iter.Seq[[]layout.Row] {
	return func(yield func([]layout.Row) bool) {
		for start, end := 0, 0; start < len(rows); start = end {
			for end < len(rows) && rows[end].Table == rows[start].Table {
				end++
			}
			if !yield(rows[start:end]) {
				return
			}
		}
	}
}

// Tables returns the names of all tables of rows, in order.
func (s *Store) Tables(ctx context.Context) ([]string, error) {
	var names sql.NullString
	err := s.db.QueryRowContext(ctx, `SELECT group_concat(name, char(10) ORDER BY name) FROM sqlite_schema
		WHERE type = 'table' AND 4 = (SELECT count(*) FROM pragma_table_info(sqlite_schema.name) c
			WHERE c.name IN ('row_key', 'stamp', 'json', 'raw'))`).Scan(&names)
	return strings.Fields(names.String), s.wrap(err)
}

// Scan yields the rows that spec selects, except for the sink's own rows that
// have expired. An error ends the sequence.
func (s *Store) Scan(ctx context.Context, spec layout.Scan) iter.Seq2[layout.Row, error] {
	return func(yield func(layout.Row, error) bool) {
		if err := s.scan(ctx, spec, yield); err != nil {
			yield(layout.Row{}, s.wrap(err))
		}
	}
}

func (s *Store) scan(ctx context.Context, spec layout.Scan, yield func(layout.Row, error) bool) error {
	owner, err := ownerColumn(ctx, s.db, spec.Table)
	if err != nil {
		return err
	}
	columns, conditions, args := "json, raw, stamp, ifnull("+owner+", '')", "1", []any{}
	if spec.Start != nil {
		conditions, args = conditions+" AND row_key >= ?", append(args, spec.Start)
	}
	if spec.Stop != nil {
		conditions, args = conditions+" AND row_key < ?", append(args, spec.Stop)
	}
	expires, cutoff := s.owner.TTL > 0, s.cutoff(s.owner.TTL)
	claims, err := s.readClaims(ctx, s.db)
	if err != nil {
		return err
	}
	unownedTTL, err := s.UnownedTTL(ctx, spec.Table)
	if err != nil {
		return err
	}
	ttls := map[string]time.Duration{}
	switch {
	case spec.KeysOnly && expires:
		columns = fmt.Sprintf("iif(%[1]s IS NULL AND stamp < %[2]d, json, NULL), NULL, stamp, ifnull(%[1]s, '')", owner, cutoff)
	case spec.KeysOnly:
		columns = "NULL, NULL, stamp, ''"
	}
	rows, err := s.db.QueryContext(ctx,
		fmt.Sprintf("SELECT row_key, %s FROM %s WHERE %s ORDER BY row_key", columns, quote(spec.Table), conditions), args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		r, stamp := layout.Row{Table: spec.Table}, int64(0)
		if err := rows.Scan(&r.Key, &r.JSON, &r.Raw, &stamp, &r.Owner); err != nil {
			return err
		}
		if expires && stamp < cutoff {
			owner := r.Owner
			if owner == "" {
				owner = claims.inferOwner(s.owner, r)
			}
			if _, known := ttls[owner]; !known {
				ttls[owner] = claims.ttl(owner, s.owner.TTL)
			}
			ttl := ttls[owner]
			if owner == "" && unownedTTL > 0 && s.owner.MayHaveWritten(r) {
				ttl = unownedTTL
			}
			if ttl > 0 && stamp < s.cutoff(ttl) {
				continue
			}
		}
		r.Stamp = time.UnixMilli(stamp)
		if !yield(r, nil) {
			return nil
		}
	}
	return rows.Err()
}
