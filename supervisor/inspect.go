package supervisor

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"sync"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/observe/inspect"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	// attendWait is how long a worker has to take a question.
	attendWait = 20 * time.Second
	// restoreLevelsWait is how long a worker's first orders may wait for it to take its log levels.
	restoreLevelsWait = 5 * time.Second
	// tapAgainAfter is the pause before a worker whose tap has ended is tapped again.
	tapAgainAfter = 200 * time.Millisecond
)

// inspector passes nimbus's questions on to the workers, and hides the secrets in their answers. Nimbus has checked
// the requests.
type inspector struct {
	topov1.UnimplementedInspectServer
	privatepb.UnimplementedInspectedServer
	s *supervisor
}

// attendant is a worker's waiting stream. Whoever takes it from the run closes done, which ends the stream.
type attendant struct {
	stream privatepb.Inspected_AttendServer
	done   chan struct{}
}

// Attend implements privatepb.InspectedServer.
func (in inspector) Attend(stream privatepb.Inspected_AttendServer) error {
	in.s.mu.Lock()
	var attendants chan<- attendant
	if w := in.s.holder(metadata.ValueFromIncomingContext(stream.Context(), "topo-worker-token")); w != nil {
		attendants = w.run.attendants
	}
	in.s.mu.Unlock()
	if attendants == nil {
		return errNoSuchTicket
	}
	a := attendant{stream, make(chan struct{})}
	select {
	case attendants <- a:
		<-a.done
	case <-stream.Context().Done():
	}
	return nil
}

// subject is a run that can be asked.
type subject struct {
	*run
	index   uint32
	working bool // it does not merely stand by
}

func (in inspector) subjects(topology string) (subjects []subject) {
	in.s.mu.Lock()
	defer in.s.mu.Unlock()
	for _, w := range in.s.workers {
		if w.id.topology == topology && w.run != nil && w.run.streams > 0 {
			subjects = append(subjects, subject{w.run, w.id.index, w.activity() != topov1.Activity_ACTIVITY_STAND_BY})
		}
	}
	return subjects
}

// ask returns when the worker has given its last answer to take, or ctx ends.
func (in inspector) ask(ctx context.Context, to subject, q *privatepb.Question, take func(*privatepb.Answer) error) error {
	var a attendant
	select {
	case a = <-to.attendants:
	case <-time.After(attendWait):
		return fmt.Errorf("worker %d does not answer", to.index)
	case <-ctx.Done():
		return ctx.Err()
	}
	withdraw := sync.OnceFunc(func() { close(a.done) })
	defer withdraw()
	err := a.stream.Send(q)
	defer context.AfterFunc(ctx, withdraw)() // which ends a Recv
	for err == nil {
		var answer *privatepb.Answer
		answer, err = a.stream.Recv()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
		case answer.GetError() != "":
			return fmt.Errorf("worker %d: %s", to.index, in.s.secrets.hide(answer.GetError()))
		default:
			if err := take(answer); err != nil {
				return err
			}
		}
	}
	return fmt.Errorf("worker %d has stopped", to.index)
}

// Tap implements topov1.InspectServer.
func (in inspector) Tap(req *topov1.TapRequest, stream topov1.Inspect_TapServer) error {
	var tapping sync.WaitGroup
	defer tapping.Wait()
	ctx, send := stream.Context(), inspect.OneAtATime(stream.Send)
	var tapped sync.Map // the runs that have a goroutine
	ended := make(chan struct{}, 1)
	for {
		in.s.mu.Lock()
		attached := in.s.attached
		in.s.mu.Unlock()
		for _, to := range in.subjects(req.GetName()) {
			if _, busy := tapped.LoadOrStore(to.run, nil); busy {
				continue
			}
			tapping.Go(func() {
				err := in.ask(ctx, to, &privatepb.Question{About: &privatepb.Question_Tap{Tap: req}}, func(a *privatepb.Answer) error {
					if t := a.GetTuple(); t != nil {
						t.Value, t.Omitted = in.s.secrets.hide(t.GetValue()), in.s.secrets.hide(t.GetOmitted())
					}
					return send(&topov1.TapPart{Tuple: a.GetTuple()})
				})
				if err != nil && ctx.Err() == nil {
					_ = send(&topov1.TapPart{Problem: err.Error()}) // if this fails, ctx ends
				}
				wait.Sleep(ctx, tapAgainAfter)
				tapped.Delete(to.run)
				wait.Wake(ended)
			})
		}
		select {
		case <-attached:
		case <-ended:
		case <-ctx.Done():
			return nil
		}
	}
}

// Logs implements topov1.InspectServer.
func (in inspector) Logs(req *topov1.LogsRequest, stream topov1.Inspect_LogsServer) error {
	if err := inspect.CheckLogs(req); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	if in.s.cfg.Work != nil {
		return status.Error(codes.FailedPrecondition, "its workers are goroutines, which log where their program does")
	}
	logs := inspect.Logs{
		Dir: filepath.Join(in.s.dir, "logs", req.GetName()), Host: in.s.host.GetId(), Hide: in.s.secrets.hide,
	}
	return logs.Read(stream.Context(), req, stream.Send)
}

// SetLogLevel implements topov1.InspectServer.
func (in inspector) SetLogLevel(ctx context.Context, req *topov1.LogLevelRequest) (*topov1.LogLevelResponse, error) {
	resp := &topov1.LogLevelResponse{}
	for _, to := range in.subjects(req.GetName()) {
		if !inspect.Selects(req.GetWorkers(), to.index) {
			continue
		}
		if err := in.setLevel(ctx, to, req); err != nil {
			resp.Problems = append(resp.Problems, err.Error())
		} else if to.working {
			resp.Workers++
		}
	}
	return resp, nil
}

func (in inspector) setLevel(ctx context.Context, to subject, req *topov1.LogLevelRequest) error {
	q := &privatepb.Question{About: &privatepb.Question_LogLevel{LogLevel: req}}
	return in.ask(ctx, to, q, func(*privatepb.Answer) error { return nil })
}

// restoreLogLevels gives a worker that has just attached the levels that are stored for it. That comes before its first
// orders, so that the levels also govern what its tasks log as they start.
func (s *supervisor) restoreLogLevels(ctx context.Context, w *worker, r *run) {
	snap, _ := s.mirror.Latest()
	if snap == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, restoreLevelsWait)
	defer cancel()
	for _, req := range inspect.LevelsFor(snap.Topologies[w.id.topology].GetLogLevels(), w.id.index, time.Now()) {
		if err := (inspector{s: s}).setLevel(ctx, subject{run: r, index: w.id.index}, req); err != nil {
			w.log.Warn("cannot give the worker its log level", "error", err)
			return
		}
	}
}

// Profile implements topov1.InspectServer.
func (in inspector) Profile(req *topov1.ProfileRequest, stream topov1.Inspect_ProfileServer) error {
	var profiling sync.WaitGroup
	defer profiling.Wait()
	send, q := inspect.OneAtATime(stream.Send), &privatepb.Question{About: &privatepb.Question_Profile{Profile: req}}
	for _, to := range in.subjects(req.GetName()) {
		if !to.working || !inspect.Selects(req.GetWorkers(), to.index) {
			continue
		}
		profiling.Go(func() {
			end := &topov1.ProfilePart{Worker: to.index, Last: true}
			if err := in.ask(stream.Context(), to, q, func(a *privatepb.Answer) error {
				return send(&topov1.ProfilePart{Worker: to.index, Data: a.GetData()})
			}); err != nil {
				end.Last, end.Problem = false, err.Error()
			}
			_ = send(end) // if this fails, nobody is left to tell
		})
	}
	return nil
}
