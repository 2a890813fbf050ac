package engine

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	maxErrorText = 4096
	// logEvery limits how often one task logs its errors. Its counters miss none.
	logEvery = time.Second
)

type problem struct {
	text   string
	since  time.Time
	outage bool
}

// status has the problems and the last error of a task or a worker.
type status struct {
	log *slog.Logger

	mu          sync.Mutex
	problems    map[string]problem
	lastOutage  *topov1.Outage
	lastError   string
	lastErrorAt time.Time
	loggedAt    time.Time
	unlogged    int
}

// Board keeps the problems of something that is neither a task nor a worker.
type Board struct{ status }

// SetProblemAt is like SetProblem, but logs the problem's start at the given level.
func (b *Board) SetProblemAt(level slog.Level, subject string, err error) {
	b.setProblem(level, subject, err)
}

// NewBoard returns a board that logs when a problem starts and ends.
func NewBoard(log *slog.Logger) *Board { return &Board{status{log: log}} }

// errorText returns err's message, clipped and made valid UTF-8 so that it fits a frame and a protobuf string.
func errorText(err error) string { return printable.UTF8(printable.Clip(err.Error(), maxErrorText)) }

// SetProblem records a condition that holds until it is set again with a nil error.
func (s *status) SetProblem(subject string, err error) { s.setProblem(slog.LevelWarn, subject, err) }

func (s *status) setProblem(level slog.Level, subject string, err error) {
	subject = printable.UTF8(subject)
	s.mu.Lock()
	p, known := s.problems[subject]
	if err == nil {
		delete(s.problems, subject)
		if known && (p.outage || subject == metrics.SubjectStuck) {
			s.noteOutage(p.since)
		}
	} else {
		if !known {
			p.since = time.Now()
		}
		if s.problems == nil {
			s.problems = map[string]problem{}
		}
		p.text, p.outage = errorText(err), IsUnavailable(err)
		s.problems[subject] = p
	}
	s.mu.Unlock()

	switch {
	case err != nil && !known:
		s.log.Log(context.Background(), level, "problem", "subject", subject, "error", p.text)
	case err == nil && known:
		s.log.Info("problem is over", "subject", subject, "lasted", time.Since(p.since).Round(time.Millisecond))
	}
}

// noteOutage records an outage that has just ended. If it began soon after the previous outage ended, the two are
// joined. The caller holds the lock.
func (s *status) noteOutage(since time.Time) {
	if last := s.lastOutage; last != nil && since.Sub(last.GetEnded().AsTime()) < auditEvery {
		if began := last.GetEnded().AsTime().Add(-time.Duration(last.GetSeconds() * float64(time.Second))); began.Before(since) {
			since = began
		}
	}
	s.lastOutage = &topov1.Outage{Ended: timestamppb.Now(), Seconds: time.Since(since).Seconds()}
}

// noteError records and logs a single error, as opposed to a lasting problem.
func (s *status) noteError(err error) {
	text, now := errorText(err), time.Now()
	s.mu.Lock()
	s.lastError, s.lastErrorAt = text, now
	if now.Sub(s.loggedAt) < logEvery {
		s.unlogged++
		s.mu.Unlock()
		return
	}
	attrs := []any{"error", text}
	if s.unlogged > 0 {
		attrs = append(attrs, "errors_not_logged", s.unlogged)
	}
	s.loggedAt, s.unlogged = now, 0
	s.mu.Unlock()

	if p, ok := errors.AsType[*panicError](err); ok {
		attrs = append(attrs, "stack", p.stack())
	}
	s.log.Error("task error", attrs...)
}

// Problems returns the present problems, sorted by subject.
func (s *status) Problems() []*topov1.Problem {
	s.mu.Lock()
	defer s.mu.Unlock()
	var list []*topov1.Problem
	for _, subject := range slices.Sorted(maps.Keys(s.problems)) {
		p := s.problems[subject]
		list = append(list, &topov1.Problem{Subject: subject, Error: p.text, Since: timestamppb.New(p.since), Outage: p.outage})
	}
	return list
}
