package admin

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/storage/objects"
)

// slowStore takes delay to list the backup, and probeDelay to answer a probe.
type slowStore struct {
	objects.Store
	delay, probeDelay time.Duration
}

func (s slowStore) Below(names ...string) objects.Store {
	if names[0] == "probe" {
		s.delay = s.probeDelay
	}
	s.Store = s.Store.Below(names...)
	return s
}

func (s slowStore) List(ctx context.Context) ([]string, error) {
	if !wait.Sleep(ctx, s.delay) {
		return nil, ctx.Err()
	}
	return s.Store.List(ctx)
}

func TestAListWarnsOfAHungStoreAndWaitsForABusyOne(t *testing.T) {
	for probeDelay, warns := range map[time.Duration]bool{time.Second: false, time.Hour: true} {
		synctest.Test(t, func(t *testing.T) {
			store, err := objects.Open(t.TempDir())
			if err != nil {
				t.Fatal(err)
			}
			f := folderOf(t, "a")
			f.Backup = deadletter.NewBackup(f.store(), "here", slowStore{store, time.Minute, probeDelay}, "shop")
			f.ShareOf = deadletter.Own("here")
			if ids, problems := readAll(t, f); !strings.EqualFold(ids, "a") || strings.Contains(fmt.Sprint(problems), "no answer") != warns {
				t.Errorf("with probes that take %v: got %q and %v", probeDelay, ids, problems)
			}
		})
	}
}
