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

// This file passes nimbus's questions on to the workers, and hides the secrets in their answers. Nimbus has checked
// the requests.

const (
	// attendWait is how long a worker has to offer a stream for a question.
	attendWait = 20 * time.Second
	// restoreLevelsWait is how long a worker's first orders may wait for it to take its log levels.
	restoreLevelsWait = 5 * time.Second
	// tapAgainAfter is the pause before a worker whose tap has ended is tapped again.
	tapAgainAfter = 200 * time.Millisecond
)

// questionStream is a stream on which a worker waits for a question. The goroutine that receives it closes done to end
// the stream.
type questionStream struct {
	stream privatepb.Inspected_AttendServer
	done   chan struct{}
}

// Attend implements privatepb.InspectedServer.
func (s *supervisor) Attend(stream privatepb.Inspected_AttendServer) error {
	s.mu.Lock()
	var questionStreams chan<- questionStream
	if w := s.workerByToken(metadata.ValueFromIncomingContext(stream.Context(), "topo-worker-token")); w != nil {
		questionStreams = w.run.questionStreams
	}
	s.mu.Unlock()
	if questionStreams == nil {
		return errNoSuchTicket
	}
	a := questionStream{stream, make(chan struct{})}
	select {
	case questionStreams <- a:
		<-a.done
	case <-stream.Context().Done():
	}
	return nil
}

// target is a run of a worker that can be asked questions.
type target struct {
	*run
	index   uint32
	working bool // false while it stands by
}

func (s *supervisor) targets(topology string) (targets []target) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range s.workers {
		if w.id.topology == topology && w.run != nil && w.run.streams > 0 {
			targets = append(targets, target{w.run, w.id.index, w.activity() != topov1.Activity_ACTIVITY_STAND_BY})
		}
	}
	return targets
}

// ask sends q to a worker and passes each answer to take. It returns after the last answer, or when ctx ends.
func (s *supervisor) ask(ctx context.Context, to target, q *privatepb.Question, take func(*privatepb.Answer) error) error {
	var a questionStream
	select {
	case a = <-to.questionStreams:
	case <-time.After(attendWait):
		return fmt.Errorf("worker %d does not answer", to.index)
	case <-ctx.Done():
		return ctx.Err()
	}
	withdraw := sync.OnceFunc(func() { close(a.done) })
	defer withdraw()
	err := a.stream.Send(q)
	defer context.AfterFunc(ctx, withdraw)() // ending the stream interrupts Recv
	for err == nil {
		var answer *privatepb.Answer
		answer, err = a.stream.Recv()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
		case answer.GetError() != "":
			return fmt.Errorf("worker %d: %s", to.index, s.secrets.hide(answer.GetError()))
		default:
			if err := take(answer); err != nil {
				return err
			}
		}
	}
	return fmt.Errorf("worker %d has stopped", to.index)
}

// Tap implements topov1.InspectServer.
func (s *supervisor) Tap(req *topov1.TapRequest, stream topov1.Inspect_TapServer) error {
	var tapping sync.WaitGroup
	defer tapping.Wait()
	ctx, send := stream.Context(), inspect.OneAtATime(stream.Send)
	var tapped sync.Map // the runs that have a goroutine
	ended := make(chan struct{}, 1)
	for {
		s.mu.Lock()
		attached := s.attached
		s.mu.Unlock()
		for _, to := range s.targets(req.GetName()) {
			if _, busy := tapped.LoadOrStore(to.run, nil); busy {
				continue
			}
			tapping.Go(func() {
				err := s.ask(ctx, to, &privatepb.Question{About: &privatepb.Question_Tap{Tap: req}}, func(a *privatepb.Answer) error {
					if t := a.GetTuple(); t != nil {
						t.Value, t.Omitted = s.secrets.hide(t.GetValue()), s.secrets.hide(t.GetOmitted())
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
func (s *supervisor) Logs(req *topov1.LogsRequest, stream topov1.Inspect_LogsServer) error {
	if err := inspect.CheckLogs(req); err != nil {
		return status.Error(codes.InvalidArgument, err.Error())
	}
	if s.cfg.Work != nil {
		return status.Error(codes.FailedPrecondition, "its workers are goroutines, which log where their program does")
	}
	logs := inspect.Logs{
		Dir: filepath.Join(s.dir, "logs", req.GetName()), Host: s.host.GetId(), Hide: s.secrets.hide,
	}
	return logs.Read(stream.Context(), req, stream.Send)
}

// SetLogLevel implements topov1.InspectServer.
func (s *supervisor) SetLogLevel(ctx context.Context, req *topov1.LogLevelRequest) (*topov1.LogLevelResponse, error) {
	resp := &topov1.LogLevelResponse{}
	for _, to := range s.targets(req.GetName()) {
		if !inspect.Selects(req.GetWorkers(), to.index) {
			continue
		}
		if err := s.setLevel(ctx, to, req); err != nil {
			resp.Problems = append(resp.Problems, err.Error())
		} else if to.working {
			resp.Workers++
		}
	}
	return resp, nil
}

func (s *supervisor) setLevel(ctx context.Context, to target, req *topov1.LogLevelRequest) error {
	q := &privatepb.Question{About: &privatepb.Question_LogLevel{LogLevel: req}}
	return s.ask(ctx, to, q, func(*privatepb.Answer) error { return nil })
}

// restoreLogLevels sends the stored log levels to a worker that has just attached. It runs before the worker's first
// orders, so that the levels also apply while its tasks start.
func (s *supervisor) restoreLogLevels(ctx context.Context, w *worker, r *run) {
	snap, _ := s.mirror.Latest()
	if snap == nil {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, restoreLevelsWait)
	defer cancel()
	for _, req := range inspect.LevelsFor(snap.Topologies[w.id.topology].GetLogLevels(), w.id.index, time.Now()) {
		if err := s.setLevel(ctx, target{run: r, index: w.id.index}, req); err != nil {
			w.log.Warn("cannot give the worker its log level", "error", err)
			return
		}
	}
}

// Profile implements topov1.InspectServer.
func (s *supervisor) Profile(req *topov1.ProfileRequest, stream topov1.Inspect_ProfileServer) error {
	var profiling sync.WaitGroup
	defer profiling.Wait()
	send, q := inspect.OneAtATime(stream.Send), &privatepb.Question{About: &privatepb.Question_Profile{Profile: req}}
	for _, to := range s.targets(req.GetName()) {
		if !to.working || !inspect.Selects(req.GetWorkers(), to.index) {
			continue
		}
		profiling.Go(func() {
			end := &topov1.ProfilePart{Worker: to.index, Last: true}
			if err := s.ask(stream.Context(), to, q, func(a *privatepb.Answer) error {
				return send(&topov1.ProfilePart{Worker: to.index, Data: a.GetData()})
			}); err != nil {
				end.Last, end.Problem = false, err.Error()
			}
			_ = send(end) // this fails only if the caller has gone
		})
	}
	return nil
}
