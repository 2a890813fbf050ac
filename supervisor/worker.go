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
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// lastReportWait is how long a worker's stream may stay open after its end, to deliver its last report.
const lastReportWait = 2 * time.Second

// maxExits is how many of a worker's exits are remembered.
const maxExits = 10

// worker is one worker of an assignment, through all of its starts. Its first fields never change, and the rest are
// guarded by the supervisor's mutex. The messages inside record are replaced, never changed, so they may be shared.
type worker struct {
	supervisor *supervisor
	id         workerID
	log        *slog.Logger
	dir        string // its own, under workers/
	dataDir    string
	logPath    string

	record      *privatepb.WorkerRecord
	assigned    bool
	successors  map[string]uint32 // for its orders
	run         *run              // nil between starts
	deaths      int               // in a row
	startAt     time.Time
	final       *topov1.WorkerReport // the last report of a worker that has ended
	changed     chan struct{}        // closed and replaced when its orders, report or streams may have changed
	nextSave    *diskJob             // queued, and not yet begun
	diskFailure bool                 // the disk has kept its last start from happening
	noFiles     bool                 // before its last start, the host had nothing in its topology's durable folder
}

// run is one start of a worker.
type run struct {
	cancel   context.CancelFunc // abandons its preparation, or kills it
	alive    bool               // it has been started, and is not merely being prepared
	forking  bool               // it is becoming alive, so it is too late to abandon it
	adopted  bool
	spooled  bool // it was adopted, and has the log itself as its output
	since    time.Time
	stop     stopOrder
	killed   bool
	hung     *hang // why it was killed, if that was at its start
	released bool  // it need not stand by
	streams  int
	unheard  time.Time            // when its last stream ended; zero before the first, and while there is one
	reportID uint64               // the latest asked for
	owed     reportRequest        // the earliest that may not have been answered
	report   *topov1.WorkerReport // the latest received, without secrets

	attachedAt, reportedAt time.Time // of its first report, and of its latest

	attendants chan attendant // offers the streams on which it waits for questions
}

// exit is how a run ended, as seen from outside the worker.
type exit struct {
	status string
	err    error
	output string
}

// errDetached ends a watcher whose process goes on without this supervisor.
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

// dataDir is a topology's durable folder on this host.
func (s *supervisor) dataDir(topology string) string {
	return filepath.Join(s.dir, "topologies", topology)
}

func (w *worker) condition() condition {
	c := condition{
		spec: w.record.GetSpec(), assigned: w.assigned, ended: w.record.GetEnd() != nil, startAt: w.startAt,
		displaced: w.record.GetDisplaced(),
	}
	if r := w.run; r != nil {
		c.running, c.stop, c.killed, c.released, c.unheard = true, r.stop, r.killed, r.released, r.unheard
		c.hungAt = w.expectedHang().at
		if w.supervisor.deaf { // its silence is the supervisor's fault
			c.unheard, c.hungAt = time.Time{}, time.Time{}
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

// await waits until ok is true of w, or ctx ends. The caller holds mu, which await gives up while it waits.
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

// watch begins a run of w. Its watcher calls live, which returns when the run is over. The caller holds mu.
func (s *supervisor) watch(w *worker, live func(context.Context, *worker) exit) {
	ctx, cancel := context.WithCancel(context.Background())
	w.run = &run{cancel: cancel, since: time.Now(), attendants: make(chan attendant)}
	s.watchers.Go(func() {
		defer cancel()
		if e := live(ctx, w); !errors.Is(e.err, errDetached) {
			s.settle(w, e)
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

// The statuses of exits that are not a process's own.
const (
	statusNotStarted = "could not start"
	statusHung       = "hung at its start"
	statusUnattended = "ended while its supervisor was away"
)

func notStarted(err error) exit { return exit{status: statusNotStarted, err: err} }

// begin calls start with a new ticket, unless the run has been stopped. The ticket's token is on disk before the
// worker exists, so no crash of the supervisor leaves a worker that the next one does not know.
func (s *supervisor) begin(ctx context.Context, w *worker, start func(ticket string) (pid int, err error)) error {
	s.mu.Lock()
	w.noteUnacked(nil) // of a process that ended while no supervisor ran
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
	wait.Wake(s.reconcile) // for the time that it has to attach
	wait.Wake(s.publish)
	return nil
}

// endedItself tells a process that exited or crashed from one that was killed, or whose end is not known.
func endedItself(e *topov1.WorkerExit) bool {
	return slices.ContainsFunc([]string{"exit status", "signal: abort", "signal: segmentation"}, func(prefix string) bool {
		return strings.HasPrefix(e.GetStatus(), prefix)
	})
}

// interrupted reports whether a worker's last process, if it had one, went with its epoch or with its host. That cannot
// be told of a worker in the supervisor's own process, since a record that kills the one kills the other.
func (s *supervisor) interrupted(last *topov1.WorkerExit) bool {
	return s.cfg.Work == nil && (last == nil || last.GetStatus() == statusUnattended)
}

// settle records the end of w's run.
func (s *supervisor) settle(w *worker, e exit) {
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
			ran = 0 // which was no stable run, however long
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
		w.noteExit(&topov1.WorkerExit{
			Time: timestamppb.Now(), Status: e.status, Error: cause, Output: output, StartTimeout: r.hung != nil,
		})
		w.log.Warn("the worker is down", "status", e.status, "error", cause, "restart_in", delay)
	}
	w.noteUnacked(r.report)
	w.run, w.record.Token, w.record.Pid = nil, "", 0
	w.saveOrWarn()
	w.notify()
	wait.Wake(s.reconcile)
	wait.Wake(s.publish)
}

// noteExit adds e to w's recent exits. The caller holds mu.
func (w *worker) noteExit(e *topov1.WorkerExit) {
	exits := slices.Concat(w.record.GetExits(), []*topov1.WorkerExit{e}) // a copy, since replies share the old list
	w.record.LastExit = e
	w.record.Exits = exits[max(0, len(exits)-maxExits):]
}
