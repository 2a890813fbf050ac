package deadletter

import (
	"bytes"
	"errors"
	"io"
	"testing"
	"testing/iotest"
)

// queueOf returns a store whose queue has a segment for each id.
func queueOf(t *testing.T, ids ...string) string {
	t.Helper()
	dir := t.TempDir()
	for _, id := range ids {
		w := NewWriter(QueueDir(dir), 1<<20)
		if err := errors.Join(w.Append([]Letter{{ID: id}}), w.Close()); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func mustQueue(t *testing.T, dir, want string) {
	t.Helper()
	var got string
	for l, err := range Read(QueueDir(dir)) {
		got += l.ID
		if err != nil {
			t.Fatal(err)
		}
	}
	if got != want {
		t.Errorf("the queue holds %q, want %q", got, want)
	}
}

func TestPurgeQueueLeavesWhatIsClaimed(t *testing.T) {
	dir := queueOf(t, "a", "b", "c")
	if claimed, err := Claimed(dir); claimed || err != nil {
		t.Errorf("before the claim: %v, %v", claimed, err)
	}
	claim, err := NewQueue(dir).Claim()
	if err != nil {
		t.Fatal(err)
	}
	if claimed, err := Claimed(dir); !claimed || err != nil {
		t.Errorf("after the claim: %v, %v", claimed, err)
	}
	if n, err := PurgeQueue(t.Context(), dir, func(l Letter) bool { return l.ID != "c" }); n != 1 || err != nil {
		t.Errorf("purged %d, %v; want 1", n, err)
	}
	if err := claim.abandon(); err != nil {
		t.Fatal(err)
	}
	mustQueue(t, dir, "ac")
}

func TestHandOverLosesAndDoublesNothing(t *testing.T) {
	from, to, broken := queueOf(t, "a", "b"), t.TempDir(), errors.New("the line broke")
	for _, step := range []struct {
		what     string
		send     func(string, io.Reader) error
		err      error
		from, to string
	}{
		{"a break in mid-segment", func(name string, r io.Reader) error {
			return Receive(QueueDir(to), name, io.MultiReader(io.LimitReader(r, 30), iotest.ErrReader(broken)))
		}, broken, "ab", ""},
		{"a lost reply", func(name string, r io.Reader) error {
			return errors.Join(Receive(QueueDir(to), name, r), broken)
		}, broken, "ab", "a"},
		{"a whole one", func(name string, r io.Reader) error { return Receive(QueueDir(to), name, r) }, nil, "", "ab"},
	} {
		if err := HandOver(t.Context(), from, step.send); !errors.Is(err, step.err) {
			t.Errorf("%s: got %v, want %v", step.what, err, step.err)
		}
		mustQueue(t, from, step.from)
		mustQueue(t, to, step.to)
	}
	if Receive(QueueDir(to), "../elsewhere", new(bytes.Buffer)) == nil {
		t.Error("a path passed for a segment's name")
	}
}
