package checkpoint

import (
	"context"
	"errors"
	"os"
	"slices"
	"testing"

	"github.com/topo/topo/internal/storage/objects"
)

func TestACheckpointWhoseOldPartIsGoneGetsNoRecord(t *testing.T) {
	ctx, store := t.Context(), must(objects.Open(t.TempDir()))
	l := must(Open(ctx, store, Owner{Run: "r"}))
	must(0, commit(ctx, l, "a", true))
	must(0, store.Delete(ctx, must(l.Latest()).Shards[0].Parts[0].Name))
	before := records(must(store.List(ctx)))
	err := commit(ctx, l, "b", false)
	if after := records(must(store.List(ctx))); !errors.Is(err, ErrDamaged) || !slices.Equal(before, after) || l.Intact(ctx) {
		t.Errorf("after %v, the records are %v", err, after)
	}
	must(0, commit(ctx, l, "ab", true))
	if !l.Intact(ctx) {
		t.Error("the whole snapshot does not count")
	}
}

func TestAReplacementAdmitsOnlyTheRunThatItNames(t *testing.T) {
	ctx, store := t.Context(), must(objects.Open(t.TempDir()))
	old := must(Open(ctx, store, Owner{Run: "old"}))
	successor := must(Open(ctx, store, Owner{Run: "new"}))
	must(0, os.RemoveAll(store.String()))
	wantError(t, commit(ctx, successor, "b", true), "new.replace")
	must(0, store.Put(ctx, "new.replace", nil))
	wantError(t, commit(ctx, old, "stale", true), "no longer has this run's checkpoints")
	must(0, commit(ctx, successor, "b", true))
	wantError(t, commit(ctx, old, "stale", true), "another run has taken the checkpoints over")
	if got := textOf(ctx, must(Open(ctx, store, Owner{}))); got != "b" {
		t.Errorf("the log has %q", got)
	}
}

func TestARecordThatLandsInABareMountPointIsWithdrawn(t *testing.T) {
	ctx, folder := t.Context(), must(objects.Open(t.TempDir()))
	store := &unreliable{folder, folder.Create}
	l := must(Open(ctx, store, Owner{Run: "r"}))
	store.create = func(ctx context.Context, name string, data []byte) error {
		return errors.Join(os.RemoveAll(folder.String()), folder.Create(ctx, name, data))
	}
	wantError(t, l.Commit(ctx, new(Checkpoint)), "no longer has this run's checkpoints")
	if left := must(folder.List(ctx)); len(left) > 0 {
		t.Errorf("it has left %q", left)
	}
}
