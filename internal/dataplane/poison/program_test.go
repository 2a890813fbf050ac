package poison_test

// This file is the program that the tests run as a child process, again and again, as systemd would.

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"syscall"
	"testing"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

const (
	programVar = "POISON_TEST_PROGRAM"
	records    = 200
	badRecord  = 120
)

// program says which record ends the process, how, and in which function.
type program struct {
	How, Where string
	State      bool
	// Source is "" for positions, or "bare" for none. "stamped" gives each record the time at which it is read.
	Source string
	Also   int // a second bad record, unless zero
	Dir    string
}

type record struct {
	N    int
	Read time.Time
}

func TestMain(m *testing.M) {
	text := os.Getenv(programVar)
	if text == "" {
		os.Exit(m.Run())
	}
	var p program
	if err := json.Unmarshal([]byte(text), &p); err != nil {
		panic(err)
	}
	topology.Main(p.declare())
	fmt.Println("finished")
}

func (p program) meet(where string, n int) {
	if where != p.Where || n != badRecord && (n != p.Also || n == 0) {
		return
	}
	switch p.How {
	case "exit":
		os.Exit(3)
	case "exit 0":
		os.Exit(0)
	case "goroutine":
		go panic("on my goroutine")
		select {}
	case "goroutine, later":
		time.AfterFunc(20*time.Millisecond, func() { panic("on my goroutine") })
	case "overflow":
		debug.SetMaxStack(1 << 20)
		os.Exit(recurse(1))
	case "memory": // as the kernel would end it
		memory := make([]byte, 64<<20)
		for i := 0; i < len(memory); i += 4096 {
			memory[i] = 1
		}
		time.Sleep(100 * time.Millisecond)
		_ = syscall.Kill(os.Getpid(), syscall.SIGKILL)
		select {}
	case "goexit":
		runtime.Goexit()
	case "block":
		time.Sleep(100 * time.Millisecond) // the search then knows that the call did not die at once
		fmt.Println("blocked")
		time.Sleep(time.Hour)
	}
}

func recurse(n int) int {
	if n == 0 {
		return 0
	}
	return recurse(n+1) + n
}

var (
	seen   = topology.NewState[int, bool]("seen")
	timers = topology.NewTimers[int]("timers", topology.EventTime)
)

func (p program) declare() *topology.Topology {
	t := topology.New("test", topology.DataDir(filepath.Join(p.Dir, "data")),
		topology.Logger(slog.New(slog.NewTextHandler(os.Stderr, nil))))
	var watermarks []topology.Option
	options := []topology.Option{topology.Tasks(3)}
	if p.State {
		watermarks = append(watermarks, topology.Watermarks(func(r record) time.Time {
			p.meet("time", r.N)
			return time.Unix(int64(r.N)+1, 0)
		}, 0))
		options = append(options, topology.Keep(seen), topology.OnTimer(timers, (*worker).fire))
	}
	byNumber := topology.Fields(p.addSource(t, watermarks), func(r record) int {
		p.meet("key", r.N)
		return r.N
	})
	passed := topology.AddBolt(t, "work", byNumber,
		func(context.Context, topology.Task) (*worker, error) { return &worker{p}, nil }, options...)
	if p.Where == "batch" {
		topology.AddBolt(t, "sink", passed.Shuffle(), func(context.Context, topology.Task) (*batcher, error) {
			return &batcher{program: p}, nil
		})
		return t
	}
	topology.AddBolt(t, "sink", passed.Chain(), bolt.Sink(func(_ *topology.Context, r record) error {
		p.meet("chained", r.N)
		if p.How == "goroutine, later" && r.N > badRecord {
			time.Sleep(time.Millisecond) // or the run would be over first
		}
		fmt.Println(r.N)
		return nil
	}))
	return t
}

func (p program) addSource(t *topology.Topology, options []topology.Option) topology.Stream[record] {
	all := make([]record, records)
	for i := range all {
		all[i].N = i
		if p.Source == "stamped" {
			all[i].Read = time.Now()
		}
	}
	if p.Source != "bare" {
		return topology.AddSpout(t, "source", spout.Values(all...), options...)
	}
	return topology.AddSpout(t, "source", spout.Func(func(context.Context) (r record, _ error) {
		if len(all) == 0 {
			return r, io.EOF
		}
		r, all = all[0], all[1:]
		return r, nil
	}))
}

type worker struct{ program }

func (w *worker) Execute(c *topology.Context, r record, out topology.Stream[record]) error {
	if w.State {
		seen.Put(c, r.N, true)
		timers.Set(c, r.N, time.Unix(int64(r.N)+2, 0))
	}
	if w.Where == "after emits" && r.N == badRecord {
		for range 1000 { // far past its credit
			out.Emit(c, record{})
		}
		w.meet("after emits", r.N)
	}
	w.meet("execute", r.N)
	out.Emit(c, r)
	return nil
}

func (w *worker) fire(_ *topology.Context, key int, _ time.Time, _ topology.Stream[record]) error {
	w.meet("timer", key)
	return nil
}

// batcher holds its inputs, and writes them together: when it has a hundred, or when its input pauses.
type batcher struct {
	program
	numbers []int
	held    []topology.Held
}

func (b *batcher) Execute(c *topology.Context, r record, out topology.None) error {
	b.numbers, b.held = append(b.numbers, r.N), append(b.held, c.Hold())
	if len(b.held) < 100 {
		return nil
	}
	return b.Idle(c, out)
}

func (b *batcher) Idle(*topology.Context, topology.None) error {
	for _, n := range b.numbers {
		b.meet("batch", n)
	}
	for i, n := range b.numbers {
		fmt.Println(n)
		b.held[i].Done(nil)
	}
	b.numbers, b.held = nil, nil
	return nil
}

func (b *batcher) Flush(c *topology.Context, out topology.None) error { return b.Idle(c, out) }
