package tail

import (
	"fmt"
	"runtime"
	"testing"
	"time"
)

func TestAScanOfRotatedLogsGrowsWithTheirNumber(t *testing.T) {
	allocations := func(logs int) uint64 {
		r := newRig(t)
		r.cfg.Paths = []string{r.path("*.log")}
		text := func(log, round int) string { return fmt.Sprintf("%04d wrote in round %d\n", log, round) }
		for i := range logs {
			r.put(fmt.Sprintf("job-%d.log", i), text(i, 0))
		}
		r.take(0)
		r.ackAll()
		r.must(r.stop())
		for i := range logs {
			name := fmt.Sprintf("job-%d.log", i)
			r.put(name, text(i, 0)+text(i, 1))
			r.compress(name, name+".2.gz")
			r.put(name+".1.gz", pack(t, ".gz", text(i, 2)))
			r.put(name, text(i, 3))
		}
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		if lines := r.take(0); len(lines) != 3*logs {
			t.Errorf("%d logs give %d records", logs, len(lines))
		}
		runtime.ReadMemStats(&after)
		return after.Mallocs - before.Mallocs
	}
	if few, many := allocations(20), allocations(160); many > 12*few {
		t.Errorf("eight times the logs take %d allocations in place of %d", many, few)
	}
}

// stopAt starts a follower that is stopped when it has asked for the time so often, which a scan does for each file.
func (r *rig) stopAt(call int) {
	r.Helper()
	stop := make(chan struct{})
	var err error
	r.f, err = newFollower(r.cfg, r.state, r, func() time.Time {
		call--
		if call == 0 {
			close(stop)
		}
		return r.now()
	})
	r.must(err)
	r.f.stop = stop
}

func TestAScanThatIsCutShortLosesAndRepeatsNothing(t *testing.T) {
	for call := 1; call < 16; call++ {
		r := newRig(t)
		r.cfg.Paths, r.cfg.StartAtEnd = []string{r.path("*.log")}, true
		cutShort := func() {
			r.stopAt(call)
			r.poll(0)
			r.must(r.stop())
		}
		logs := []string{"a.log", "b.log", "c.log"}
		for _, log := range logs {
			r.put(log, log+" before the first run\n")
		}
		cutShort()
		r.run()
		var want []string
		for _, log := range logs {
			r.put(log, r.text(log)+log+" 1\n")
			r.compress(log, log+".1.gz")
			r.put(log, log+" 2\n")
			want = append(want, log+" 1", log+" 2")
		}
		cutShort()
		r.runInAnyOrder(want...)
		r.wantLost(0)
	}
}

func TestAStoppedFollowerTakesOnNoFile(t *testing.T) {
	r := newRig(t)
	r.put("app.log.1.gz", pack(t, ".gz", "1\n"))
	r.stopAt(1)
	r.poll(0)
	if len(r.f.files) > 0 {
		t.Error("the scan went on")
	}
}
