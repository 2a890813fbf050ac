package supervisor

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/observe/losses"
	"github.com/topo/topo/internal/observe/metrics"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// lastReportWait is how long a worker's stream may stay open after its end, to deliver its last report.
const lastReportWait = 2 * time.Second

// maxExits is how many of a worker's exits are remembered.
const maxExits = 10

// worker is one worker of an assignment, across all of its restarts. The fields in the first group never change, and
// the supervisor's mutex guards the rest. Messages inside record are replaced rather than modified, so they may be
// shared.
type worker struct {
	supervisor *supervisor
	id         workerID
	log        *slog.Logger
	dir        string // its own folder, under workers/
	dataDir    string
	logPath    string

	record      *privatepb.WorkerRecord
	assigned    bool
	successors  map[string]uint32 // for its orders
	run         *run              // nil between starts
	deaths      int               // consecutive early deaths
	startAt     time.Time
	final       *topov1.WorkerReport // the last report of a worker that has ended
	changed     chan struct{}        // closed and replaced when its orders, report or streams may have changed
	nextSave    *diskJob             // a save that is queued and has not begun
	diskFailure bool                 // the disk has kept its last start from happening
	noFiles     bool                 // before its last start, the host had nothing in its topology's durable folder
}

// run is one start of a worker.
type run struct {
	cancel         context.CancelFunc // abandons its preparation, or kills it
	alive          bool               // it has been started, and is not merely being prepared
	forking        bool               // it is being started, so it is too late to abandon it
	adopted        bool
	spooled        bool // it was adopted, and writes directly to the log file
	since          time.Time
	stop           stopOrder
	killed         bool
	hung           *hang // why it was killed, if that was at its start
	released       bool  // it may build its tasks
	streams        int
	disconnectedAt time.Time            // when its last stream ended; zero before the first, and while there is one
	reportID       uint64               // the id of the latest report requested
	unanswered     reportRequest        // the oldest request that may be unanswered
	report         *topov1.WorkerReport // the latest received, without secrets

	attachedAt, reportedAt time.Time // of its first report, and of its latest

	questionStreams chan questionStream // offers the streams on which it waits for questions
}

// exit is how a run ended, as seen from outside the worker.
type exit struct {
	status string
	err    error
	output string
}

// errDetached ends a watcher whose process keeps running after this supervisor has stopped.
var errDetached = errors.New("the supervisor is stopping")

func (s *supervisor) newWorker(record *privatepb.WorkerRecord) *worker {
	id := idOf(record.GetSpec())
	w := &worker{
		supervisor: s,
		id:         id,
		log:        s.queuedLog().With("topology", id.topology, "epoch", id.epoch, "worker", id.index),
		dir:        filepath.Join(s.dir, "workers", id.String()),
		dataDir:    s.dataDir(id.topology),
		record:     record,
		assigned:   true,
		changed:    make(chan struct{}),
	}
	if s.cfg.Work == nil {
		w.logPath = filepath.Join(s.dir, "logs", id.topology, fmt.Sprintf("worker-%d.log", id.index))
	}
	return w
}

// dataDir returns the path of a topology's durable folder on this host.
func (s *supervisor) dataDir(topology string) string {
	return filepath.Join(s.dir, "topologies", topology)
}

func (w *worker) condition() condition {
	c := condition{
		spec: w.record.GetSpec(), assigned: w.assigned, ended: w.record.GetEnd() != nil, startAt: w.startAt,
		displaced: w.record.GetDisplaced(),
	}
	if r := w.run; r != nil {
		c.running, c.stop, c.killed, c.released, c.disconnectedAt = true, r.stop, r.killed, r.released, r.disconnectedAt
		c.hungAt = w.expectedHang().at
		if w.supervisor.noSocket { // the worker cannot attach, through no fault of its own
			c.disconnectedAt, c.hungAt = time.Time{}, time.Time{}
		}
	}
	return c
}

func (w *worker) expectedHang() hang {
	return w.run.expectedHang(startLimit(w.record.GetStartTimeouts()))
}

func (w *worker) notify() {
	close(w.changed)
	w.changed = make(chan struct{})
}

// await waits until ok returns true or ctx ends, checking whenever w changes. The caller holds mu, which await releases
// while it waits.
func (s *supervisor) await(ctx context.Context, w *worker, ok func() bool) {
	for !ok() && ctx.Err() == nil {
		changed := w.changed
		s.mu.Unlock()
		select {
		case <-changed:
		case <-ctx.Done():
		}
		s.mu.Lock()
	}
}

// watch begins a run of w, on a watcher goroutine that calls live and records the exit that it returns. The caller
// holds mu.
func (s *supervisor) watch(w *worker, live func(context.Context, *worker) exit) {
	ctx, cancel := context.WithCancel(context.Background())
	w.run = &run{cancel: cancel, since: time.Now(), questionStreams: make(chan questionStream)}
	s.watchers.Go(func() {
		defer cancel()
		if e := live(ctx, w); !errors.Is(e.err, errDetached) {
			s.recordExit(w, e)
		}
	})
}

// launch starts w and waits for its end.
func (s *supervisor) launch(ctx context.Context, w *worker) exit {
	s.mu.Lock()
	p := w.record.GetSpec().GetProgram()
	s.mu.Unlock()
	err := s.onDisk(ctx, w, func() error {
		s.checkForFiles(w)
		return os.MkdirAll(w.dataDir, 0o750)
	})
	if err != nil {
		return notStarted(err)
	}
	if s.cfg.Work == nil {
		return s.runProcess(ctx, w, p)
	}

	var ticket string
	err = s.begin(ctx, w, func(t string) (int, error) {
		ticket = t
		return os.Getpid(), nil
	})
	if err != nil {
		return notStarted(err)
	}
	job := Job{Topology: w.id.topology, Args: slices.Clone(p.GetArgs()), Ticket: ticket}
	return exit{status: "returned", err: s.cfg.Work(ctx, job)}
}

// The statuses of exits that do not come from a process.
const (
	statusNotStarted = "could not start"
	statusHung       = "hung at its start"
	statusUnattended = "ended while its supervisor was down"
)

func notStarted(err error) exit { return exit{status: statusNotStarted, err: err} }

// begin calls start with a new ticket, unless the run has been stopped. It saves the ticket's token before the worker
// exists, so a crash of the supervisor never leaves a worker that the next supervisor does not know.
func (s *supervisor) begin(ctx context.Context, w *worker, start func(ticket string) (pid int, err error)) error {
	s.mu.Lock()
	w.noteUnacked(nil) // for a process that ended while no supervisor ran
	w.record.Token = rand.Text()
	ticket, err := proto.Marshal(&privatepb.Ticket{
		Target: s.target, Token: w.record.GetToken(), LastEndedItself: endedItself(w.record.GetLastExit()),
		LastInterrupted: s.interrupted(w.record.GetLastExit()),
	})
	saving := w.saveOrWarn()
	s.mu.Unlock()
	if err := errors.Join(err, saving.wait(ctx)); err != nil {
		return err
	}

	s.mu.Lock()
	err = ctx.Err()
	w.run.forking = err == nil
	s.mu.Unlock()
	if err != nil {
		return err
	}
	pid, err := start(base64.StdEncoding.EncodeToString(ticket))

	s.mu.Lock()
	defer s.mu.Unlock()
	w.run.forking = false
	if err != nil {
		return err
	}
	w.run.alive, w.run.since, w.record.Pid, w.diskFailure = true, time.Now(), int64(pid), false
	w.saveOrWarn()
	w.log.Info("started the worker", "pid", pid)
	wait.Wake(s.reconcile) // start the timeout for attaching
	wait.Wake(s.publish)
	return nil
}

// endedItself reports whether a process exited or crashed, as opposed to being killed or ending in an unknown way.
func endedItself(e *topov1.WorkerExit) bool {
	return slices.ContainsFunc([]string{"exit status", "signal: abort", "signal: segmentation"}, func(prefix string) bool {
		return strings.HasPrefix(e.GetStatus(), prefix)
	})
}

// interrupted reports whether a worker's previous process, if any, ended with its epoch or its host rather than by its
// own fault. It is always false for a worker that is a goroutine, because a poison record that kills such a worker
// kills the supervisor too.
func (s *supervisor) interrupted(last *topov1.WorkerExit) bool {
	return s.cfg.Work == nil && (last == nil || last.GetStatus() == statusUnattended)
}

// recordExit records the end of w's run, and sets the back-off before its next start.
func (s *supervisor) recordExit(w *worker, e exit) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r := w.run
	ctx, cancel := context.WithTimeout(context.Background(), lastReportWait)
	defer cancel()
	s.await(ctx, w, func() bool { return r.streams == 0 })

	cause := r.report.GetError()
	if cause == "" && e.err != nil {
		cause = s.secrets.hide(e.err.Error())
	}
	if r.stop.given() {
		end := endOf(w, e.status, cause)
		end.Host = s.host.GetId()
		w.log.Info("the worker has stopped", "drained", end.GetDrained(), "detail", end.GetDetail())
		if w.record.GetSpec().GetDrain() != nil {
			w.record.End, w.final = end, r.report
		}
	} else {
		var ran, delay time.Duration
		if r.alive {
			ran = time.Since(r.since)
			w.record.Restarts++
		}
		if r.hung != nil {
			w.record.StartTimeouts++
			e.status, cause, e.output = statusHung, r.hung.cause, strings.TrimSpace(r.hung.stack+"\n\n"+e.output)
			ran = 0 // a hung start is not a stable run, however long it took
		} else if r.killed {
			cause = "it had stopped answering its supervisor, which killed it"
		}
		w.record.Displaced = r.report.GetDisplaced()
		if w.record.GetDisplaced() {
			wait.Wake(s.confirm)
		}
		w.deaths, delay = afterDeath(w.deaths, ran)
		w.startAt = time.Now().Add(delay)
		output := s.env.explain(w.id.topology, s.secrets.hide(e.output), "\n")
		w.record.LastExit = &topov1.WorkerExit{
			Time: timestamppb.Now(), Status: e.status, Error: cause, Output: output, StartTimeout: r.hung != nil,
		}
		exits := append(slices.Clip(w.record.GetExits()), w.record.GetLastExit()) // a copy, since replies share the old list
		w.record.Exits = exits[max(0, len(exits)-maxExits):]
		w.log.Warn("the worker is down", "status", e.status, "error", cause, "restart_in", delay)
	}
	w.noteUnacked(r.report)
	w.run, w.record.Token, w.record.Pid = nil, "", 0
	w.saveOrWarn()
	w.notify()
	wait.Wake(s.reconcile)
	wait.Wake(s.publish)
}

// endOf describes how a run ended after it was told to stop.
func endOf(w *worker, status, cause string) *topov1.WorkerEnd {
	r, end := w.run, &topov1.WorkerEnd{Index: w.id.index, CannotReplay: len(w.record.GetCannotReplay()) > 0}
	counted := true
	for _, task := range r.report.GetTasks() {
		if slices.Contains(w.record.GetSpec().GetSpouts(), task.GetComponent()) {
			end.Unacked += metrics.Unacked(task)
			if task.GetCannotReplay() {
				end.Lost += metrics.Unacked(task)
			}
			// A task that reports none of these may have state, and be built with an earlier release that does not
			// count uncommitted values.
			counted = counted && (task.GetFinished() || task.GetPending() > 0 || task.NotCheckpointed != nil)
		}
	}
	const inexact = "what it left unacked is known only as of its last report"
	switch {
	case !r.alive:
		end.Detail = "it was not running"
	case losses.IsFinal(r.report):
		end.Detail, end.Exact = shortError(cause), counted
		end.Drained = cause == "" && end.GetUnacked() == 0
	case r.killed:
		end.Detail = fmt.Sprintf("it did not stop within %v and was killed; %s", r.stop.timeout, inexact)
	default:
		end.Detail = fmt.Sprintf("it ended in mid-drain (%s); %s", status, inexact)
	}
	return end
}

// noteUnacked adds to w's losses the values that its ended process left unacked in spouts that cannot replay. last is
// the process's last report, or nil. The caller holds mu, and saves the record.
func (w *worker) noteUnacked(last *topov1.WorkerReport) {
	w.record.Losses = losses.AtExit(w.record.GetLosses(), w.id.epoch, w.record.GetCannotReplay(), last, timestamppb.Now())
	w.record.CannotReplay = nil
}
