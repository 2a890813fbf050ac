// Package bolttest has the checks that the tests of several bolts share.
package bolttest

import (
	"errors"
	"strings"
	"testing"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/topology"
)

// WantOutcomes checks a Write's result for each item against "ok", or against "permanent" or "unavailable" followed by
// words that the error must hold.
func WantOutcomes(t *testing.T, err error, want ...string) {
	t.Helper()
	errs, ok := errors.AsType[bolt.ItemErrors](err)
	if !ok || len(errs) != len(want) {
		t.Fatalf("Write returned %v, want %d item errors", err, len(want))
	}
	for i, err := range errs {
		kind, words, _ := strings.Cut(want[i], " ")
		is := map[string]bool{
			"ok": err == nil, "permanent": topology.IsPermanent(err), "unavailable": topology.IsUnavailable(err),
		}
		if !is[kind] || err != nil && !strings.Contains(err.Error(), words) {
			t.Errorf("item %d: got %v (%v), want %s", i, err, is, want[i])
		}
	}
}

// WantError checks that there is an error, and that it holds each of the phrases.
func WantError(t *testing.T, err error, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if err == nil || !strings.Contains(err.Error(), phrase) {
			t.Errorf("got the error %v, want one with %q", err, phrase)
		}
	}
}
