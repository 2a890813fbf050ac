package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/topo/topo/internal/base/fence"
	"github.com/topo/topo/internal/storage/objects"
)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func wantError(t *testing.T, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want an error with %q", err, want)
	}
}

// commit adds a part with the text to the latest checkpoint's, or with whole replaces those.
func commit(ctx context.Context, l *Log, text string, whole bool) error {
	part := NewPart(l.Claim(), []byte(text))
	if err := l.store.Put(ctx, part.Name, []byte(text)); err != nil {
		return err
	}
	var parts []Part
	if latest := must(l.Latest()); latest != nil && !whole {
		parts = slices.Clone(latest.Shards[0].Parts)
	}
	if err := l.Commit(ctx, &Checkpoint{Content: Content{Shards: []Shard{{Parts: append(parts, part)}}}}); err != nil {
		return err
	}
	return l.Collect(ctx)
}

func textOf(ctx context.Context, l *Log) (text string) {
	for _, p := range must(l.Latest()).Parts() {
		text += string(must(p.Read(ctx, l.store)))
	}
	return text
}

func TestAnOldOwnerCannotCommitEvenOnceItsNumberIsCollected(t *testing.T) {
	for _, commits := range []int{0, 1, 10} {
		ctx, store := t.Context(), must(objects.Open(t.TempDir()))
		old := must(Open(ctx, store, Owner{Run: "old"}))
		must(0, commit(ctx, old, "a", true))
		successor := must(Open(ctx, store, Owner{Run: "new"}))
		want := "a"
		for range commits {
			must(0, commit(ctx, successor, "b", true))
			want = "b"
		}
		if err := commit(ctx, old, "stale", true); !errors.Is(err, fence.ErrDisplaced) {
			t.Errorf("after %d commits, the old owner got %v", commits, err)
		}
		if got := textOf(ctx, must(Open(ctx, store, Owner{Run: "third"}))); got != want {
			t.Errorf("after %d commits, the log has %q", commits, got)
		}
	}
}

func TestAnOldOwnerCollectsNothingOfItsSuccessors(t *testing.T) {
	ctx, store := t.Context(), must(objects.Open(t.TempDir()))
	old := must(Open(ctx, store, Owner{Run: "old"}))
	must(0, commit(ctx, old, "a", true))
	successor := must(Open(ctx, store, Owner{Run: "new"}))
	must(0, commit(ctx, successor, "b", false))
	old.names = must(store.List(ctx))
	must(0, old.Collect(ctx))
	if got := textOf(ctx, must(Open(ctx, store, Owner{}))); got != "ab" {
		t.Errorf("the log has %q", got)
	}
}

// unreliable is a store whose Create is wrong in some way.
type unreliable struct {
	objects.Store
	create func(ctx context.Context, name string, data []byte) error
}

func (u *unreliable) Create(ctx context.Context, name string, data []byte) error {
	return u.create(ctx, name, data)
}

func TestACommitWhoseAnswerWasLostCanBeRepeated(t *testing.T) {
	ctx, folder := t.Context(), must(objects.Open(t.TempDir()))
	store := &unreliable{folder, folder.Create}
	l, c := must(Open(ctx, store, Owner{})), new(Checkpoint)
	store.create = func(ctx context.Context, name string, data []byte) error {
		store.create = folder.Create
		return errors.Join(folder.Create(ctx, name, data), errors.New("timed out"))
	}
	wantError(t, l.Commit(ctx, c), "timed out")
	if err := l.Commit(ctx, c); err != nil || c.Number != 2 {
		t.Errorf("checkpoint %d: %v", c.Number, err)
	}
}

func TestAStoreWithoutConditionalWritesIsRefused(t *testing.T) {
	folder := must(objects.Open(t.TempDir()))
	_, err := Open(t.Context(), &unreliable{folder, folder.Put}, Owner{})
	wantError(t, err, "ignores conditional writes")
}

func TestNoOnePartIsInEveryKeptCheckpoint(t *testing.T) {
	ctx, store := t.Context(), must(objects.Open(t.TempDir()))
	must(0, store.Put(ctx, "notes.txt", nil))
	l := must(Open(ctx, store, Owner{}))
	must(0, l.Commit(ctx, &Checkpoint{Content: Content{Shards: []Shard{{}}}}))
	for i := range 50 {
		must(0, commit(ctx, l, fmt.Sprint(i), i%12 == 0))
		uses := map[string]int{}
		for _, c := range l.kept {
			for _, p := range c.Parts() {
				must(p.Read(ctx, store))
				uses[p.Name]++
				if uses[p.Name] == len(l.kept) {
					t.Fatalf("after commit %d, part %s is in all %d", i, p.Name, len(l.kept))
				}
			}
		}
		if names := must(store.List(ctx)); i > 0 && (len(l.kept) > 5 || len(names) != len(l.kept)+len(uses)+1) {
			t.Fatalf("after commit %d, %d checkpoints with %d parts leave %q", i, len(l.kept), len(uses), names)
		}
	}
}

func TestASavepointStandsAloneAndIsAdoptedOnce(t *testing.T) {
	ctx, root := t.Context(), must(objects.Open(t.TempDir()))
	store, savepoint := root.Below("checkpoints"), root.Below("saved")
	l := must(Open(ctx, store, Owner{}))
	must(0, errors.Join(commit(ctx, l, "a", true), commit(ctx, l, "b", false)))
	must(l.Save(ctx, must(l.Latest()), root, "saved", nil))
	for range 10 {
		must(0, commit(ctx, l, "later", true))
	}

	l = must(Open(ctx, store, Owner{}))
	must(0, l.Commit(ctx, must(l.Adopt(ctx, savepoint, "second submission"))))
	l = must(Open(ctx, store, Owner{}))
	if again := must(l.Adopt(ctx, savepoint, "second submission")); again != nil || textOf(ctx, l) != "ab" {
		t.Fatalf("a restart has %q, and adopts %v", textOf(ctx, l), again)
	}
	l.Reject("a part is lost")
	_, err := l.Latest()
	wantError(t, err, "no checkpoint can be restored") // and not one from before the savepoint

	_, err = l.Adopt(ctx, root, "third")
	wantError(t, err, "there is no savepoint at")
	must(0, savepoint.Delete(ctx, must(savepoint.List(ctx))[0]))
	_, err = l.Adopt(ctx, savepoint, "third")
	wantError(t, err, "is missing")
}

func TestADeploymentThatHasCheckpointedTakesNoOtherStore(t *testing.T) {
	ctx, store := t.Context(), must(objects.Open(t.TempDir()))
	refused := func(deployment string) {
		t.Helper()
		before := must(store.List(ctx))
		_, err := Open(ctx, store, Owner{Deployment: deployment, Host: "b", Checkpointed: true})
		wantError(t, err, store.String()+" on the host b has none of them")
		if after := must(store.List(ctx)); !slices.Equal(before, after) {
			t.Errorf("the refusal made %q of %q", after, before)
		}
	}
	refused("first")
	l := must(Open(ctx, store, Owner{Deployment: "first"}))
	refused("first") // a claim is no checkpoint
	must(0, commit(ctx, l, "a", true))
	refused("second") // what an earlier submission has left on this host

	must(Open(ctx, store, Owner{Deployment: "second"})) // it goes on from there, and changes nothing
	if got := textOf(ctx, must(Open(ctx, store, Owner{Deployment: "second", Checkpointed: true}))); got != "a" {
		t.Errorf("the log has %q", got)
	}
}

func TestASavepointDoesNotReplaceTheDamagedCheckpointsThatCameOfIt(t *testing.T) {
	ctx, root := t.Context(), must(objects.Open(t.TempDir()))
	store, savepoint := root.Below("checkpoints"), root.Below("saved")
	l := must(Open(ctx, store, Owner{}))
	must(0, commit(ctx, l, "a", true))
	must(l.Save(ctx, must(l.Latest()), root, "saved", nil))
	must(0, l.Commit(ctx, must(l.Adopt(ctx, savepoint, "clone"))))
	must(0, store.Put(ctx, recordName(l.last), []byte("rot")))

	_, err := must(Open(ctx, store, Owner{Checkpointed: true})).Adopt(ctx, savepoint, "clone")
	wantError(t, err, "no checkpoint can be restored: checkpoint 3 in")
}

func TestACheckpointWhoseNewPartWentElsewhereDoesNotCount(t *testing.T) {
	ctx, store := t.Context(), must(objects.Open(t.TempDir()))
	l := must(Open(ctx, store, Owner{}))
	must(0, commit(ctx, l, "a", true))
	astray := NewPart(l.Claim(), []byte("b"))
	err := l.Commit(ctx, &Checkpoint{Content: Content{Shards: []Shard{{Parts: []Part{astray}}}}})
	wantError(t, err, astray.Name+" is missing")
	if !errors.Is(err, ErrDamaged) || textOf(ctx, l) != "a" {
		t.Errorf("after %v, the log has %q", err, textOf(ctx, l))
	}
}

func TestANewerFormatIsRefusedAndNotSkipped(t *testing.T) {
	ctx, store := t.Context(), must(objects.Open(t.TempDir()))
	must(0, commit(ctx, must(Open(ctx, store, Owner{})), "a", true))
	must(0, store.Put(ctx, recordName(3), []byte("topo-checkpoint 2 00000000\n")))
	_, err := Open(ctx, store, Owner{})
	wantError(t, err, "newer release of Topo (format 2")
}

func TestTheStateIDIsPassedOnByClaimsAndSavepoints(t *testing.T) {
	ctx, root := t.Context(), must(objects.Open(t.TempDir()))
	id := must(Open(ctx, root.Below("a"), Owner{})).StateID() // and it takes no checkpoint
	l := must(Open(ctx, root.Below("a"), Owner{Deployment: "d", Revision: 2, Accepted: 1}))
	must(0, l.Commit(ctx, &Checkpoint{Content: Content{StateID: l.StateID()}}))
	must(l.Save(ctx, must(l.Latest()), root, "saved", nil))

	l = must(Open(ctx, root.Below("a"), Owner{Deployment: "d", Revision: 3, Accepted: 1}))
	if must(l.Latest()) != nil || l.StateID() != id {
		t.Errorf("after an undone first revision the id is %q, want %q and no checkpoint", l.StateID(), id)
	}
	other := must(Open(ctx, root.Below("b"), Owner{}))
	if other.StateID() == id {
		t.Error("an empty store has the same id")
	}
	must(0, other.Commit(ctx, must(other.Adopt(ctx, root.Below("saved"), "clone"))))
	if got := must(Open(ctx, root.Below("b"), Owner{})).StateID(); got != id {
		t.Errorf("after the savepoint the id is %q, want %q", got, id)
	}
}

func TestPeekFindsWhatAStartWouldAndWritesNothing(t *testing.T) {
	ctx, store := t.Context(), must(objects.Open(t.TempDir()))
	_, err := Peek(ctx, store, Owner{Checkpointed: true})
	wantError(t, err, "has none of them")
	must(0, commit(ctx, must(Open(ctx, store, Owner{Deployment: "d", Revision: 1, Accepted: 1})), "a", true))
	onTrial := must(Open(ctx, store, Owner{Deployment: "d", Revision: 2, Accepted: 1}))
	must(0, commit(ctx, onTrial, "b", true))
	for accepted, want := range map[uint64]string{1: "a", 2: "b"} {
		c := must(Peek(ctx, store, Owner{Deployment: "d", Revision: 3, Accepted: accepted}))
		if got := string(must(c.Shards[0].Parts[0].Read(ctx, store))); got != want {
			t.Errorf("with revision %d accepted it finds %q, want %q", accepted, got, want)
		}
	}
	must(0, commit(ctx, onTrial, "c", true))
}

func TestASavepointThatACrashLeftUnfinishedIsRemovedByTheNext(t *testing.T) {
	ctx, root := t.Context(), must(objects.Open(t.TempDir()))
	l, savepoints := must(Open(ctx, root.Below("checkpoints"), Owner{})), root.Below("savepoints")
	must(0, commit(ctx, l, "a", true))
	must(l.Save(ctx, must(l.Latest()), savepoints, "whole", nil))
	must(0, errors.Join(savepoints.Put(ctx, "whole"+markerSuffix, nil), savepoints.Put(ctx, "half"+markerSuffix, nil),
		savepoints.Below("half").Put(ctx, "a.part", nil)))
	must(l.Save(ctx, must(l.Latest()), savepoints, "next", nil))
	var left []string
	for _, entry := range must(os.ReadDir(savepoints.String())) {
		left = append(left, entry.Name())
	}
	if !slices.Equal(left, []string{"next", "whole"}) || len(must(savepoints.Below("whole").List(ctx))) != 2 {
		t.Errorf("the savepoints are %q", left)
	}
}

func FuzzDecode(f *testing.F) {
	f.Add(must((&Checkpoint{Content: Content{Shards: []Shard{{Parts: []Part{NewPart(1, nil)}}}}}).encode()))
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := decode(data)
		if _, refused := errors.AsType[Refusal](err); c == nil && !refused && !errors.Is(err, ErrDamaged) {
			t.Errorf("%v would be taken for an outage", err)
		}
	})
}
