package poison

import (
	"encoding/json"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"testing/synctest"
	"time"
)

// afterDeaths runs body in the worker of a folder that has the given marker.
func afterDeaths(t *testing.T, marker string, body func(*testing.T, *Guard)) {
	synctest.Test(t, func(t *testing.T) {
		dir, ready := t.TempDir(), make(chan struct{})
		close(ready)
		if err := os.WriteFile(filepath.Join(dir, "running-0"), []byte(marker), 0o600); err != nil {
			t.Fatal(err)
		}
		g := New(dir, 0, UnknownExit, slog.New(slog.DiscardHandler))
		_ = g.Run(ready, func() error { body(t, g); return nil })
	})
}

func TestASearchIsAProblemUntilTheWorkerHasLivedForAWhile(t *testing.T) {
	afterDeaths(t, `{"deaths":1}`, func(t *testing.T, g *Guard) {
		time.Sleep(firstSearch - time.Second)
		if p := g.Problems(); len(p) != 1 || p[0].GetSubject() != Subject {
			t.Errorf("got the problems %v", p)
		}
		time.Sleep(2 * time.Second)
		if p := g.Problems(); p != nil || g.Searching() {
			t.Errorf("it still searches, with the problems %v", p)
		}
		time.Sleep(forgetAfter)
		marker, err := os.ReadFile(g.path)
		var got history
		if err != nil || json.Unmarshal(marker, &got) != nil || !reflect.DeepEqual(got, history{OOMKills: got.OOMKills}) {
			t.Errorf("the marker has %s, %v", marker, err)
		}
	})
}

func TestADamagedMarkerCountsAsOneDeath(t *testing.T) {
	for _, marker := range []string{"\x00\x00", `{"deaths":5,"suspects":{"1":null}}`, `{"deaths":5,"missed":-9}`} {
		afterDeaths(t, marker, func(t *testing.T, g *Guard) {
			if g.Searching() {
				t.Errorf("it searches after the marker %q", marker)
			}
		})
	}
}

func TestABlockedIsolatedRunHoldsUpOtherCallsOnlyUntilItsTimeout(t *testing.T) {
	afterDeaths(t, `{"deaths":1}`, func(t *testing.T, g *Guard) {
		g.change(func(h *history) { h.suspect(input) })
		blocked, _ := g.Begin(t.Context(), Input{Origin: input[0], Value: input[1]})
		start := time.Now()
		other, _ := g.Begin(t.Context(), Input{Value: 3, Task: 1})
		if waited := time.Since(start); !blocked.Isolated() || waited.Round(time.Second) != firstTimeout {
			t.Errorf("the other call waited for %s", waited)
		}
		other.End(t.Context())
		blocked.End(t.Context())
	})
}
