package poison

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// Subject is the subject of the worker's problem during a search.
const Subject = metrics.SubjectCrashLoop

// heartbeatEvery is the period of the heartbeat, and thus how precisely a search knows the time of a death.
const heartbeatEvery = 4 * time.Millisecond

// ErrGoexit is wrapped by the error of a run in which a call ended its goroutine. That counts as a death.
var ErrGoexit = errors.New("its goroutine was ended by runtime.Goexit")

// A Guard detects one worker's crash loops, and searches for the poison record. A nil Guard never searches.
type Guard struct {
	path      string // of the marker; the other files add a suffix
	exit      Exit
	log       *slog.Logger
	searching atomic.Bool

	mu      sync.Mutex
	marker  marker
	history history
	search  // valid while searching
}

// New returns the guard of a worker that has the given durable folder. It does no I/O.
func New(dir string, worker int, lastExit Exit, log *slog.Logger) *Guard {
	return &Guard{path: filepath.Join(dir, fmt.Sprint("running-", worker)), exit: lastExit, log: log}
}

func (g *Guard) callLogPath() string { return g.path + ".notes" }
func (g *Guard) crashPath() string   { return g.path + ".crash" }

// Searching reports whether calls must go through [Guard.Begin]. It can turn from true to false during a run, but never
// back.
func (g *Guard) Searching() bool { return g != nil && g.searching.Load() }

// Run calls run, which runs the worker and closes ready once its tasks are built. If the marker cannot be kept, as in a
// folder that is read-only or in use, the worker runs unguarded.
func (g *Guard) Run(ready <-chan struct{}, run func() error) error {
	if err := g.open(); err != nil {
		g.log.Debug("a record that kills the process will not be found", "error", err)
		return run()
	}
	defer g.marker.file.Close()

	ctx, cancel := context.WithCancel(context.Background())
	var watcher sync.WaitGroup
	if g.history.Deaths > 0 {
		watcher.Go(func() { g.watch(ctx, ready) })
	}
	err := run()
	cancel()
	watcher.Wait()

	g.mu.Lock()
	defer g.mu.Unlock()
	died := errors.Is(err, ErrGoexit)
	g.stopSearch(died)
	if !died {
		g.marker.remove(g.history.Made)
	}
	return err
}

// open locks the marker, records the death that left it behind, if any, and starts a search if one is due.
func (g *Guard) open() (err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	var left bool
	if g.marker, g.history, left, err = openMarker(g.path); err != nil {
		return err
	}
	h, kills := &g.history, oomKills()
	if left {
		d := death{exit: g.exit, crash: readCrash(g.crashPath()), oomKilled: kills > h.OOMKills}
		if strings.HasPrefix(d.crash, "SIGQUIT") { // an operator has asked for the stacks
			d = death{exit: Killed}
		}
		d.heartbeat, d.calls, d.logged = readCallLog(g.callLogPath())
		g.removeEvidence()
		h.add(d)
	}
	h.OOMKills = kills
	if h.searching() {
		if program := programHash(); program != h.Program { // a new executable may have fixed the bug
			h.Program, h.Suspects, h.MaxHeld = program, nil, nil
		}
	}
	if err := g.marker.save(h); err != nil {
		g.marker.remove(h.Made)
		return errors.Join(err, g.marker.file.Close())
	}
	if h.searching() {
		g.startSearch()
	}
	return nil
}

func (g *Guard) removeEvidence() {
	_ = os.Remove(g.callLogPath()) // the two files exist only after a search
	_ = os.Remove(g.crashPath())
}

func (g *Guard) startSearch() {
	file, err := os.OpenFile(g.callLogPath(), os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		g.log.Warn("cannot search for a record that kills the process", "error", err)
		return
	}
	g.search = search{
		started: time.Now(), callLog: &callLog{file: file, err: captureCrash(g.crashPath())}, memory: newMemoryWatch(),
		inFlight: map[*Call]bool{}, held: map[int]*heldCalls{}, refused: map[refusal]bool{},
	}
	g.writeHeartbeat()
	g.searching.Store(true)
	g.log.Warn("problem", "subject", Subject, "error", g.describe())
}

func (g *Guard) stopSearch(keepEvidence bool) {
	if !g.searching.Swap(false) {
		return
	}
	g.endIsolation()
	_ = debug.SetCrashOutput(nil, debug.CrashOptions{}) // only setting a file can fail
	_ = g.callLog.file.Close()                          // nothing is buffered
	_ = g.memory.statm.Close()
	if !keepEvidence {
		g.removeEvidence()
	}
}

// watch runs the search to its end, and forgets the deaths if the worker then stays alive. The worker's lifetime counts
// from when it is ready, because loading its state can take arbitrarily long.
func (g *Guard) watch(ctx context.Context, ready <-chan struct{}) {
	if g.Searching() {
		g.pollSearch(ctx, ready)
	} else {
		select {
		case <-ready:
			wait.Sleep(ctx, firstSearch)
		case <-ctx.Done():
		}
	}
	if ctx.Err() != nil {
		return
	}
	g.change(func(h *history) { h.Settled = true })
	if wait.Sleep(ctx, forgetAfter) {
		g.change((*history).forget)
	}
}

// pollSearch does the periodic work of a search, and ends the search when its time is up.
func (g *Guard) pollSearch(ctx context.Context, ready <-chan struct{}) {
	var readyAt time.Time
	for g.Searching() && wait.Sleep(ctx, heartbeatEvery) {
		select {
		case <-ready:
			readyAt, ready = time.Now(), nil
		default:
		}
		g.mu.Lock()
		for _, held := range g.held {
			held.finish()
		}
		g.checkTimeout()
		g.writeHeartbeat()
		if !readyAt.IsZero() && time.Since(readyAt) >= g.history.searchTime() && g.isolation == nil {
			g.stopSearch(false)
			g.log.Info("problem is over", "subject", Subject)
		}
		g.mu.Unlock()
	}
}

func (g *Guard) change(apply func(*history)) {
	g.mu.Lock()
	defer g.mu.Unlock()
	apply(&g.history)
	g.save()
}

func (g *Guard) save() {
	if err := g.marker.save(&g.history); err != nil {
		g.log.Warn("cannot record the search for a record that kills the process", "error", err)
	}
}

// Problems returns the search as a problem of the worker, while there is one.
func (g *Guard) Problems() []*topov1.Problem {
	if !g.Searching() {
		return nil
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	return []*topov1.Problem{{Subject: Subject, Error: g.describe(), Since: timestamppb.New(g.started)}}
}

func (g *Guard) describe() string {
	text := fmt.Sprintf("the process has died %d times. For a while it runs more slowly, to see whether a record kills it",
		g.history.Deaths)
	if slices.ContainsFunc(slices.Collect(maps.Values(g.history.Suspects)), (*suspect).confirmed) {
		text += ". It has found one, which becomes a dead letter"
	}
	if g.callLog.err != nil {
		text += fmt.Sprintf(". It cannot write its log of calls: %v", g.callLog.err)
	}
	return text
}
