package sqlite

import (
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/retention"
)

// ownersTable holds the claims. It has a space in its name, which no table of rows can have.
const ownersTable = "topo owners"

// claims holds the verdicts on a file's claims, by the claims' ids.
type claims map[int64]retention.Verdict

func (s *Store) readClaims(ctx context.Context, q querier) (claims, error) {
	if has, err := hasColumn(ctx, q, ownersTable, "id"); err != nil || !has {
		return nil, err
	}
	rows, err := q.QueryContext(ctx, "SELECT id, signature, ttl FROM "+quote(ownersTable))
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	var ids []int64
	var stored []retention.Claim
	for rows.Next() {
		var id, milliseconds int64
		var c retention.Claim
		if err := rows.Scan(&id, &c.Signature, &milliseconds); err != nil {
			return nil, err
		}
		c.Delete = time.Duration(max(milliseconds, 0)) * time.Millisecond
		ids, stored = append(ids, id), append(stored, c)
	}
	all := claims{}
	for i, v := range s.owner.Review(stored) {
		all[ids[i]] = v
	}
	return all, rows.Err()
}

// register brings the sink's stored claims up to date with its configuration,
// and adds a claim for each input that has none.
func (s *Store) register(ctx context.Context, tx *sql.Tx) error {
	owners := quote(ownersTable)
	// AUTOINCREMENT never reuses an id, so if somebody deletes a claim, its rows
	// are kept and do not pass to another sink.
	_, err := tx.ExecContext(ctx, "CREATE TABLE IF NOT EXISTS "+owners+
		" (id INTEGER PRIMARY KEY AUTOINCREMENT, signature TEXT NOT NULL, ttl INTEGER NOT NULL)")
	if err != nil {
		return err
	}
	all, err := s.readClaims(ctx, tx)
	if err != nil {
		return err
	}
	for id, v := range all {
		_, err := tx.ExecContext(ctx, "UPDATE "+owners+" SET signature = ?, ttl = ? WHERE id = ?",
			v.Signature, v.Delete.Milliseconds(), id)
		if err != nil {
			return err
		}
	}
	s.ids = make([]int64, len(s.owner.Claims()))
	for input, c := range s.owner.Claims() {
		if ids := all.where(func(v retention.Verdict) bool { return v.Relation == retention.Own && v.Input == input }); ids != nil {
			s.ids[input] = ids[0]
			continue
		}
		err := tx.QueryRowContext(ctx, "INSERT INTO "+owners+" (signature, ttl) VALUES (?, ?) RETURNING id",
			c.Signature, c.Delete.Milliseconds()).Scan(&s.ids[input])
		if err != nil {
			return err
		}
	}
	return nil
}

// where returns the sorted ids of the claims for which holds is true.
func (all claims) where(holds func(retention.Verdict) bool) (ids []int64) {
	for id, v := range all {
		if holds(v) {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// ttl returns the age at which a sink whose time to live is own may delete the
// rows that have this owner, or 0 if it never may.
func (all claims) ttl(owner string, own time.Duration) time.Duration {
	related := false
	for _, id := range parseOwner(owner) {
		own = retention.Longer(own, all[id].Delete)
		related = related || all[id].Relation != retention.Foreign
	}
	if !related {
		return 0
	}
	return own
}

// inferOwner returns the owner for a row that has none, or "" if the row may
// not be the sink's. The owner includes every other sink that is known to read
// the row's input, because any of them may have written the row too.
func (all claims) inferOwner(o Owner, r layout.Row) string {
	inputs := o.Wrote(r)
	return formatOwner(all.where(func(v retention.Verdict) bool {
		return slices.ContainsFunc(inputs, func(input int) bool { return slices.Contains(v.SameInput, input) })
	}))
}

// ownerOf returns the owner of the rows that the sink writes for the given
// inputs.
func (s *Store) ownerOf(inputs []int) string {
	var ids []int64
	for _, input := range inputs {
		ids = append(ids, s.ids[input])
	}
	slices.Sort(ids)
	return formatOwner(ids)
}

// formatOwner returns the ids of a row's claims as a JSON array, or "" for none.
func formatOwner(ids []int64) string {
	if len(ids) == 0 {
		return ""
	}
	text, _ := json.Marshal(ids) // they are numbers
	return string(text)
}

// parseOwner reverses formatOwner. It returns no ids for a damaged owner.
func parseOwner(owner string) (ids []int64) {
	if json.Unmarshal([]byte(owner), &ids) != nil {
		return nil
	}
	return ids
}

// ShortenStatement returns the SQL that an operator can run to change a claim's
// time to live.
func ShortenStatement(id int64, ttl time.Duration) string {
	return fmt.Sprintf("UPDATE %s SET ttl = %d WHERE id = %d", quote(ownersTable), ttl.Milliseconds(), id)
}
