package search

// Sinks with the same naming share their indices. So before a sink writes to an index, it leaves a claim there: its
// signature and its ages. A sink closes and deletes only an index that it has claimed, and only when the ages of every
// claim allow that.
//
// Each claim is a field in the index's mapping, under topo_writers, which no document has. A server merges the fields of
// concurrent changes, whereas it would replace `_meta` whole and lose one of two claims. A mapping also follows an index
// into its copies and snapshots. A field cannot be removed, so a claim that has ended is marked as released.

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
)

// Owner is a sink as retention knows it.
type Owner interface {
	// Signature returns the text to store with what the sink writes.
	Signature() string
	// Signed reports whether a stored signature is the sink's.
	Signed(signature string) bool
	// Outdates reports whether a stored signature that is the sink's should be replaced by the present one.
	Outdates(signature string) bool
	// Describe names the sink of a stored signature, for a message.
	Describe(signature string) string
	// Reads says whether the sink's sources give records of a system with that topic, or that file, as their origin.
	Reads(system, topic, file string) Evidence
}

// ErrNotOwner means that an index holds records that are not the sink's to close or delete.
var ErrNotOwner = errors.New("if its records are all this sink's, run 'indices adopt' on it")

const (
	claimsField = "topo_writers"
	// unsigned is the name of the claim that stands for whoever wrote to an index before it had any claim.
	unsigned = "unsigned"
	// maxClaims keeps a mapping within a server's limit on fields. Further sinks share a claim for each pair of ages.
	maxClaims = 256
)

// ages are a sink's close_after and delete_after. Zero means never.
type ages struct{ close, remove time.Duration }

func (s *Spec) ages() ages { return ages{s.CloseAfter, s.DeleteAfter} }

func (a ages) deletes(p Period, now time.Time) bool { return p.olderThan(a.remove, now) }

func (a ages) closes(p Period, now time.Time) bool {
	return p.olderThan(a.close, now) || a.deletes(p, now)
}

type claim struct {
	signature string
	ages
	released bool
	// since is set in the unsigned claim, to when the first claim was made. Documents with no stamp arrived before it.
	since time.Time
}

// claims holds an index's claims by name.
type claims map[string]claim

// claimsMapping is claims as a mapping holds them. A signature is too long for `meta`, and never changes.
type claimsMapping struct {
	Properties map[string]claimMapping `json:"properties"`
}

type claimMapping struct {
	Type      string            `json:"type"`
	Signature string            `json:"null_value,omitempty"`
	Meta      map[string]string `json:"meta"`
}

// decode reads a damaged age as never.
func (m claimsMapping) decode() claims {
	all := claims{}
	for name, field := range m.Properties {
		c := claim{signature: field.Signature, released: field.Meta["released"] == "true"}
		c.close, _ = time.ParseDuration(field.Meta["close_after"])
		c.remove, _ = time.ParseDuration(field.Meta["delete_after"])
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
		meta := map[string]string{"close_after": c.close.String(), "delete_after": c.remove.String()}
		if c.released {
			meta["released"] = "true"
		}
		if !c.since.IsZero() {
			meta["since"] = date(c.since)
		}
		m.Properties[name] = claimMapping{"keyword", c.signature, meta}
	}
	return object{"properties": merged(stampMappings, object{claimsField: m})}
}

func claimName(of string) string { return fmt.Sprintf("w%.8x", sha256.Sum256([]byte(of))) }

func (s *Spec) isOwn(c claim) bool {
	return !c.released && c.signature != "" && s.Owner.Signed(c.signature)
}

// owns reports whether the sink has claimed the index.
func (s *Spec) owns(ix Index) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(ix.claims)), s.isOwn)
}

// ownClaim returns the changes that give the sink a claim among others, with its present signature and ages.
func (s *Spec) ownClaim(existing claims) claims {
	changes, claimed := claims{}, false
	for name, c := range existing {
		if !s.isOwn(c) {
			continue
		}
		c.ages, c.released = s.ages(), s.Owner.Outdates(c.signature) && len(existing) < maxClaims
		if c != existing[name] {
			changes[name] = c
		}
		claimed = claimed || !c.released
	}
	if claimed {
		return changes
	}
	c := claim{signature: s.Owner.Signature(), ages: s.ages()}
	name := claimName(c.signature)
	if len(existing) >= maxClaims {
		c.signature, name = "", claimName(fmt.Sprint(c.ages))
	}
	if old, ok := existing[name]; !ok || old != c {
		changes[name] = c
	}
	return changes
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

// others returns the claims that other sinks have on an index.
func (s *Spec) others(ix Index) claims {
	others := maps.Clone(ix.claims)
	maps.DeleteFunc(others, func(_ string, c claim) bool { return c.released || s.isOwn(c) })
	return others
}

// Writers reports whether the sink has written to an index, and describes the others that have.
func (s *Spec) Writers(ix Index) (own bool, others []string) {
	return s.owns(ix), s.describe(s.others(ix))
}

func (s *Spec) describe(all claims) (sinks []string) {
	for _, c := range all {
		if c.signature == "" {
			sinks = append(sinks, "an unknown sink")
		} else {
			sinks = append(sinks, s.Owner.Describe(c.signature))
		}
	}
	slices.Sort(sinks)
	return slices.Compact(sinks)
}

// permits returns nil if the sink has claimed the index, and the ages of every other claim allow a step.
func (s *Spec) permits(ix Index, now time.Time, allows func(ages, Period, time.Time) bool) error {
	objectors := s.others(ix)
	if s.owns(ix) {
		maps.DeleteFunc(objectors, func(_ string, c claim) bool { return allows(c.ages, ix.Period, now) })
		if len(objectors) == 0 {
			return nil
		}
	}
	return fmt.Errorf("it has records of %.500s; %w", strings.Join(s.describe(objectors), " and of "), ErrNotOwner)
}

// AdoptIndex makes the sink the only one whose ages count for an index, until another writes to it.
func (s *Store) AdoptIndex(ctx context.Context, name string) error {
	return s.change(ctx, "adopt", name, func(ctx context.Context, ix Index) error {
		changes := s.ownClaim(ix.claims)
		for name, c := range s.others(ix) {
			c.released = true
			changes[name] = c
		}
		_, err := s.setClaims(ctx, ix, changes)
		return err
	})
}
