package search

// Sinks with the same naming share their indices. So before a sink writes to an
// index, it records a claim there for each input that the records came from:
// the input's signature and the sink's retention ages. A sink closes or deletes
// an index only if it has a claim on it, and only when the ages of every claim
// allow that.
//
// Each claim is a field in the index's mapping under topo_writers, a member
// that no document has. The server merges concurrent changes to fields, whereas
// it would replace `_meta` whole and lose one of two claims. A mapping also
// follows an index into its copies and snapshots. A field cannot be removed, so
// a claim that has ended is marked as released.

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/topo/topo/logs/internal/retention"
)

// Owner is the sink whose indices these are, as retention sees it.
type Owner interface {
	retention.Owner
	// Reads reports whether the sink's sources produce records of the system with
	// that topic or that file as their origin, and returns the inputs that may
	// produce them.
	Reads(system, topic, file string) (_ Evidence, inputs []int)
}

// ErrNotOwner means that an index holds records that are not the sink's to close or delete.
var ErrNotOwner = errors.New("if its records are all this sink's, run 'indices adopt' on it")

const (
	claimsField = "topo_writers"
	// unsigned is the name of the claim that stands for whoever wrote to an index before it had any claim.
	unsigned = "unsigned"
	// unwritten is the name of a released claim that distinguishes a new index
	// from an index that predates claims.
	unwritten = "none"
	// maxClaims keeps a mapping within the server's limit on fields. Beyond it,
	// sinks with the same ages share a claim.
	maxClaims = 256
)

// Ages returns CloseAfter and DeleteAfter as retention takes them.
func (s *Spec) Ages() retention.Ages {
	return retention.Ages{Close: s.CloseAfter, Delete: s.DeleteAfter}
}

func (p Period) mayDelete(a retention.Ages, now time.Time) bool { return p.olderThan(a.Delete, now) }

func (p Period) mayClose(a retention.Ages, now time.Time) bool {
	return p.olderThan(a.Close, now) || p.mayDelete(a, now)
}

type claim struct {
	retention.Claim
	released bool
	// since is set only in the unsigned claim, to the time of the index's first
	// claim. Documents with no stamp arrived before then.
	since time.Time
}

// claims holds an index's claims by name.
type claims map[string]claim

// claimsMapping is the form of claims in an index's mapping. The signature is
// stored as null_value, because it is too long for `meta` and never changes.
type claimsMapping struct {
	Properties map[string]claimMapping `json:"properties"`
}

type claimMapping struct {
	Type      string            `json:"type"`
	Signature string            `json:"null_value,omitempty"`
	Meta      map[string]string `json:"meta"`
}

// decode returns the claims. An age that cannot be parsed counts as never.
func (m claimsMapping) decode() claims {
	all := claims{}
	for name, field := range m.Properties {
		c := claim{Claim: retention.Claim{Signature: field.Signature}, released: field.Meta["released"] == "true"}
		c.Close, _ = time.ParseDuration(field.Meta["close_after"])
		c.Delete, _ = time.ParseDuration(field.Meta["delete_after"])
		c.since, _ = time.Parse(dateLayout, field.Meta["since"])
		all[name] = c
	}
	if len(all) == 0 {
		all[unsigned] = claim{}
	}
	return all
}

// mappings returns what to merge into an index's mappings to make or change these claims.
func (all claims) mappings() object {
	m := claimsMapping{map[string]claimMapping{}}
	for name, c := range all {
		meta := map[string]string{"close_after": c.Close.String(), "delete_after": c.Delete.String()}
		if c.released {
			meta["released"] = "true"
		}
		if !c.since.IsZero() {
			meta["since"] = date(c.since)
		}
		m.Properties[name] = claimMapping{"keyword", c.Signature, meta}
	}
	return object{"properties": merged(stampMappings, object{claimsField: m})}
}

func claimName(text string) string { return fmt.Sprintf("w%.8x", sha256.Sum256([]byte(text))) }

// verdicts returns the names of the claims that are not released, and the
// owner's verdict on each.
func (s *Spec) verdicts(all claims) (names []string, _ []retention.Verdict) {
	var stored []retention.Claim
	for name, c := range all {
		if !c.released {
			names, stored = append(names, name), append(stored, c.Claim)
		}
	}
	return names, s.Owner.Review(stored)
}

// owns reports whether the index has a claim that is the sink's, or may once
// have been.
func (s *Spec) owns(ix Index) bool {
	_, verdicts := s.verdicts(ix.claims)
	return slices.ContainsFunc(verdicts, func(v retention.Verdict) bool { return v.Relation != retention.Foreign })
}

// heldByFormer reports whether the index has a claim with longer ages that may once have been the sink's.
func (s *Spec) heldByFormer(ix Index) bool {
	_, verdicts := s.verdicts(ix.claims)
	return slices.ContainsFunc(verdicts, func(v retention.Verdict) bool {
		return v.Relation == retention.Former && v.Longer(s.Ages()) != s.Ages()
	})
}

// ownClaims returns the changes that bring the sink's existing claims up to
// date with its configuration, and add a claim for each of the inputs that has
// none.
func (s *Spec) ownClaims(existing claims, inputs []int) claims {
	changes, full := claims{}, len(existing) >= maxClaims
	var added []claim
	names, verdicts := s.verdicts(existing)
	for i, name := range names {
		c, now := existing[name], claim{Claim: verdicts[i].Claim}
		c.Ages, c.released = now.Ages, now.Signature != c.Signature && !full
		if c != existing[name] {
			changes[name] = c
		}
		if c.released {
			added = append(added, now)
		}
	}
	for _, input := range retention.Unclaimed(verdicts, inputs) {
		added = append(added, claim{Claim: s.Owner.Claims()[input]})
	}
	for _, c := range added {
		name := claimName(c.Signature)
		if full {
			c.Signature, name = "", claimName(fmt.Sprintf("{%d %d}", c.Close, c.Delete)) // the name is a stored format
		}
		if old, ok := existing[name]; !ok || old != c {
			changes[name] = c
		}
	}
	return changes
}

// firstClaims returns the claims of a new index. A sink with several inputs
// makes its claims later, when the first records show which inputs write to the
// index.
func (s *Spec) firstClaims() claims {
	if len(s.Owner.Claims()) == 1 {
		return s.ownClaims(nil, []int{0})
	}
	return claims{unwritten: {released: true}}
}

func hasKey[V any](m map[string]V, key string) bool {
	_, ok := m[key]
	return ok
}

// setClaims makes or changes some claims of an index, and returns the index with them.
func (s *Store) setClaims(ctx context.Context, ix Index, changes claims) (Index, error) {
	if len(changes) == 0 {
		return ix, nil
	}
	all := maps.Clone(ix.claims)
	maps.Copy(all, changes)
	if first, ok := all[unsigned]; ok && first.since.IsZero() {
		first.since = time.Now().Truncate(time.Millisecond).UTC()
		all[unsigned], changes[unsigned] = first, first
	}
	if err := s.command(ctx, http.MethodPut, "/"+ix.Name+"/_mapping", changes.mappings()); err != nil {
		return ix, fmt.Errorf("record the writers of the index %s: %w", ix.Name, err)
	}
	ix.claims = all
	return ix, nil
}

// others returns the claims on an index that are another sink's or have other
// ages than this sink, with their ages brought up to date.
func (s *Spec) others(ix Index) claims {
	others := claims{}
	names, verdicts := s.verdicts(ix.claims)
	for i, v := range verdicts {
		c := ix.claims[names[i]]
		c.Ages = v.Ages
		if v.Relation == retention.Foreign || c.Ages != s.Ages() {
			others[names[i]] = c
		}
	}
	return others
}

// Writers reports whether the sink has written to an index, and describes the
// other sinks that have.
func (s *Spec) Writers(ix Index) (own bool, others []string) {
	return s.owns(ix), s.describe(s.others(ix))
}

func (s *Spec) describe(all claims) (sinks []string) {
	for _, c := range all {
		sinks = append(sinks, s.Owner.Describe(c.Signature))
	}
	slices.Sort(sinks)
	return slices.Compact(sinks)
}

// permits returns nil if the sink has a claim on the index and allows returns
// true for the ages of every other claim. Otherwise the error wraps
// [ErrNotOwner].
func (s *Spec) permits(ix Index, now time.Time, allows func(Period, retention.Ages, time.Time) bool) error {
	blocking := s.others(ix)
	if s.owns(ix) {
		maps.DeleteFunc(blocking, func(_ string, c claim) bool { return allows(ix.Period, c.Ages, now) })
		if len(blocking) == 0 {
			return nil
		}
	}
	return fmt.Errorf("it has records of %.500s; %w", strings.Join(s.describe(blocking), " and of "), ErrNotOwner)
}

// AdoptIndex releases the other sinks' claims on an index, so that only this
// sink's ages apply until another sink writes to it.
func (s *Store) AdoptIndex(ctx context.Context, name string) error {
	return s.change(ctx, "adopt", name, func(ctx context.Context, ix Index) error {
		changes, left := claims{}, maps.Clone(ix.claims)
		for name, c := range s.others(ix) {
			c.released = true
			changes[name], left[name] = c, c
		}
		if !s.owns(Index{claims: left}) {
			maps.Copy(changes, s.ownClaims(left, retention.AllInputs(s.Owner)))
		}
		_, err := s.setClaims(ctx, ix, changes)
		return err
	})
}
