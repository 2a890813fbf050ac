package bench

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/internal/testkit/rig"
	"github.com/topo/topo/topology"
)

// wide is a spout and three bolts of many tasks each. Each spout task gives one value in each of a few rounds.
type wide struct {
	mode           string // plain, state, or watermarks, which has state too
	tasks, workers int
}

const (
	wideRounds = 10
	roundTime  = 100 * time.Millisecond
)

var wideModes = []string{"plain", "state", "watermarks"}

// roundSource is one task of the spout. After its last value it waits for end.
type roundSource struct {
	task  topology.Task
	round int
	end   <-chan struct{}
}

func (s *roundSource) partition() string { return strconv.Itoa(s.task.Index()) }

func (s *roundSource) Resume(context.Context, map[string]int64) (map[string]int64, error) {
	return map[string]int64{s.partition(): 0}, nil
}

func (s *roundSource) Next(ctx context.Context) (int, topology.Position, error) {
	if s.round == wideRounds {
		select {
		case <-s.end:
		case <-ctx.Done():
		}
		return 0, topology.Position{}, io.EOF
	}
	time.Sleep(roundTime)
	s.round++
	return s.round*s.task.Count() + s.task.Index(), topology.Position{Partition: s.partition(), Next: int64(s.round)}, nil
}

func (*roundSource) Ack(topology.Position) {}

var sums = topology.NewState[int, int]("sums")

// run calls atPeak once all values have reached the last bolt, while every task is still there.
func (w wide) run(tb testing.TB, keys int, atPeak func()) {
	settings := []topology.Setting{topology.DataDir(tb.TempDir()), topology.Logger(slog.New(slog.DiscardHandler))}
	tasks := topology.Tasks(w.tasks)
	sourceOptions, sumOptions := []topology.Option{tasks}, []topology.Option{tasks}
	if w.mode != "plain" {
		settings = append(settings, topology.Checkpoints(tb.TempDir()))
		sumOptions = append(sumOptions, topology.Keep(sums))
	}
	if w.mode == "watermarks" {
		sourceOptions = append(sourceOptions, topology.Watermarks(func(n int) time.Time { return time.Unix(int64(n), 0) }, 0))
	}
	t, end := topology.New("bench", settings...), make(chan struct{})
	values := topology.AddSpout(t, "source", func(_ context.Context, task topology.Task) (*roundSource, error) {
		return &roundSource{task: task, end: end}, nil
	}, sourceOptions...)
	key := func(n int) int { return n % keys }
	passed := topology.AddBolt(t, "pass", values.Shuffle(),
		bolt.Func(func(c *topology.Context, n int, out topology.Stream[int]) error {
			out.Emit(c, n)
			return nil
		}), tasks)
	summed := topology.AddBolt(t, "sum", topology.Fields(passed, key),
		bolt.Func(func(c *topology.Context, n int, out topology.Stream[int]) error {
			if w.mode != "plain" {
				*sums.Update(c, key(n)) += n
			}
			out.Emit(c, n)
			return nil
		}), sumOptions...)
	var arrived atomic.Int64
	topology.AddBolt(t, "sink", topology.PartialKey(summed, key), bolt.Sink(func(*topology.Context, int) error {
		if int(arrived.Add(1)) == w.tasks*wideRounds {
			atPeak()
			close(end)
		}
		return nil
	}), tasks)

	if w.workers > 1 {
		r := rig.Start(tb, t, rig.Config{Workers: w.workers})
		<-end
		r.Drain()
	} else if err := topology.Run(tb.Context(), t); err != nil {
		tb.Fatal(err)
	}
	if got := int(arrived.Load()); got != w.tasks*wideRounds {
		tb.Fatalf("%d of %d values arrived", got, w.tasks*wideRounds)
	}
}

func memStats() (stats runtime.MemStats) {
	runtime.ReadMemStats(&stats)
	return stats
}

// BenchmarkTasks reports the CPU time of a whole run, and the memory that it has in use. The values grow with the tasks.
func BenchmarkTasks(b *testing.B) {
	for _, mode := range wideModes {
		for _, workers := range []int{1, 3} {
			for _, tasks := range []int{200, 2000} {
				b.Run(fmt.Sprintf("%s/workers=%d/tasks=%d", mode, workers, tasks), func(b *testing.B) {
					var peak runtime.MemStats
					before := cpuTime(b)
					for b.Loop() {
						wide{mode, tasks, workers}.run(b, tasks*wideRounds, func() {
							runtime.GC()
							peak = memStats()
						})
					}
					b.ReportMetric((cpuTime(b)-before).Seconds()/float64(b.N), "cpu-s/op")
					b.ReportMetric(float64(peak.HeapAlloc+peak.StackInuse)/(1<<20), "MiB")
				})
			}
		}
	}
}

func TestManyTasksOnSeveralWorkersGetEachValueOnce(t *testing.T) {
	for _, mode := range wideModes {
		t.Run(mode, func(t *testing.T) { wide{mode, 100, 3}.run(t, 100, func() {}) })
	}
}

// Anything that is kept or made for each pair of tasks shows here, from about eight bytes for each.
func TestTenTimesTheTasksAllocateAboutTenTimesAsMuch(t *testing.T) {
	for _, mode := range wideModes {
		allocated := func(tasks int) float64 {
			before := memStats().TotalAlloc
			synctest.Test(t, func(t *testing.T) { wide{mode, tasks, 1}.run(t, tasks/10, func() {}) })
			return float64(memStats().TotalAlloc - before)
		}
		few, many := allocated(100), allocated(1000)
		t.Logf("%s: %.1f and %.1f MB", mode, few/1e6, many/1e6)
		if many > 12*few {
			t.Errorf("%s: ten times the tasks allocated %.1f times as much", mode, many/few)
		}
	}
}
