package deadletter

import (
	"os"
	"testing"
)

func TestEnqueueThatFailsCountsNoLetterThatStayed(t *testing.T) {
	h := newHost(t, "h", newShared(t))
	h.write(numbered(1)...)
	must(t, os.RemoveAll(QueueDir(h.dir)))
	must(t, os.WriteFile(QueueDir(h.dir), nil, 0o600)) // so that the queue cannot be made, as on a full disk
	if n, err := Enqueue(t.Context(), h.dir, all); n != 0 || err == nil {
		t.Errorf("got %d, %v", n, err)
	}
}
