package objects

import "testing"

func TestACreateThatFailsAgainGivesTheSameError(t *testing.T) {
	create := func(f folder) error { return f.Create(t.Context(), "missing/name", nil) }
	f := folder(t.TempDir())
	if first, second := create(f), create(f); first == nil || second == nil || first.Error() != second.Error() {
		t.Errorf("got %v, and then %v", first, second)
	}
}
