package inspect

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"runtime"
	"runtime/pprof"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/encoding/stored"
	"github.com/topo/topo/internal/observe/tap"
	"github.com/topo/topo/internal/rpc/privatepb"
	"github.com/topo/topo/internal/storage/blob"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// attendRetryDelay is the pause after a stream fails without delivering a question.
const attendRetryDelay = time.Second

// Worker answers inspection requests inside a worker process. Its zero value is ready to use.
type Worker struct {
	Taps   tap.Board
	levels levels
}

// Logger wraps log so that the worker's level overrides apply to it.
func (w *Worker) Logger(log *slog.Logger) *slog.Logger {
	return slog.New(leveled{Handler: log.Handler(), levels: &w.levels})
}

// Attend answers the supervisor's questions, each on a goroutine of its own, until ctx ends.
func (w *Worker) Attend(ctx context.Context, supervisor privatepb.InspectedClient) {
	var answering sync.WaitGroup
	defer answering.Wait()
	for ctx.Err() == nil {
		var q *privatepb.Question
		stream, err := supervisor.Attend(ctx)
		if err == nil {
			q, err = stream.Recv()
		}
		if err != nil {
			wait.Sleep(ctx, attendRetryDelay)
			continue
		}
		answering.Go(func() { w.serve(stream, q) })
	}
}

// serve answers q. It returns once the supervisor has ended the stream, which it does after the last answer or to
// cancel q.
func (w *Worker) serve(stream privatepb.Inspected_AttendClient, q *privatepb.Question) {
	asked, withdraw := context.WithCancel(stream.Context())
	go func() {
		defer withdraw()
		_, _ = stream.Recv() // a stream has only one question, so this returns when it ends
	}()
	if err := w.answer(asked, q, stream.Send); err != nil {
		_ = stream.Send(&privatepb.Answer{Error: printable.UTF8(err.Error())}) // fails if the stream itself has failed
	}
	_ = stream.CloseSend() // it never fails
	<-asked.Done()
}

func (w *Worker) answer(ctx context.Context, q *privatepb.Question, send func(*privatepb.Answer) error) error {
	switch {
	case q.GetTap() != nil:
		rate := int(min(max(q.GetTap().GetRate(), 1), MaxRate))
		return w.Taps.Point(q.GetTap().GetStream()).Watch(ctx, rate, func(s tap.Sample) error {
			return send(&privatepb.Answer{Tuple: newTuple(s)})
		})
	case q.GetLogLevel() != nil:
		return w.levels.apply(q.GetLogLevel())
	case q.GetProfile() != nil:
		var profile bytes.Buffer
		if err := takeProfile(ctx, q.GetProfile(), &profile); err != nil {
			return err
		}
		return blob.Send(&profile, func(piece []byte) error { return send(&privatepb.Answer{Data: piece}) })
	default:
		return errors.New("it was built with an older Topo, which cannot answer that")
	}
}

func newTuple(s tap.Sample) *topov1.Tuple {
	t := &topov1.Tuple{Time: timestamppb.New(s.Time), Task: uint32(s.Task), Size: uint32(s.Size)}
	if s.Err == nil {
		s.Value, s.Err = stored.JSON(s.Value)
	}
	switch {
	case s.Err != nil:
		t.Omitted = printable.UTF8(s.Err.Error())
	case len(s.Value) > 8*tap.MaxValueBytes: // JSON adds field names, which the wire encoding lacks
		t.Omitted = "it is too large as JSON"
	default:
		t.Value = string(s.Value)
	}
	return t
}

func takeProfile(ctx context.Context, req *topov1.ProfileRequest, into *bytes.Buffer) error {
	if req.GetKind() != "cpu" {
		profile := pprof.Lookup(req.GetKind())
		if profile == nil {
			return errors.New("it has no such profile")
		}
		runtime.GC() // the heap profile is as of the last collection
		return profile.WriteTo(into, 0)
	}
	if err := pprof.StartCPUProfile(into); err != nil {
		return err
	}
	defer pprof.StopCPUProfile()
	if !wait.Sleep(ctx, req.GetDuration().AsDuration()) {
		return ctx.Err()
	}
	return nil
}
