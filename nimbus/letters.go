package nimbus

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/deadletter/admin"
	"github.com/topo/topo/internal/observe/view"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// This file opens the dead letters of all hosts, and serves topov1.LetterActions on them with the code that
// `topo dead-letters` runs.

const (
	// shownPieceBytes is the most bytes of a value that one message carries. Larger values are also not indented.
	shownPieceBytes = 256 << 10
	// longestReplay is how long Replay reports progress to a caller that stays connected.
	longestReplay = 24 * time.Hour
)

func (s *server) lettersFor(ctx context.Context, q *topov1.LetterQuery) (admin.Store, error) {
	return admin.Opener(s.openLetters).For(ctx, q)
}

// Select implements topov1.LetterActionsServer.
func (s *server) Select(ctx context.Context, q *topov1.LetterQuery) (*topov1.LetterSelection, error) {
	store, err := s.lettersFor(ctx, q)
	if err != nil {
		return nil, err
	}
	selection, err := admin.Select(ctx, store, q)
	if err != nil {
		return nil, err
	}
	selection.Conditions = view.LetterConditions(q)
	if queued := selection.GetQueued(); queued > 0 {
		why, _ := s.whyIdle(q.GetTopology())(ctx) // the count is useful even without a reason
		selection.Queue = strings.TrimSpace(view.Replay{Waiting: queued, Idle: why}.Table())
	}
	return selection, nil
}

// Show implements topov1.LetterActionsServer.
func (s *server) Show(q *topov1.LetterQuery, stream topov1.LetterActions_ShowServer) error {
	store, err := s.lettersFor(stream.Context(), q)
	if err != nil {
		return err
	}
	head, text := &topov1.ShownLetter{}, ""
	q.Values, q.Brief = true, false
	problems, err := admin.Each(stream.Context(), store, q, func(l *topov1.Letter, value []byte) bool {
		head.Letter = l
		text, head.Error = valueText(view.NewLetter(l, value))
		return false
	})
	if err != nil {
		return err
	}
	if head.GetLetter() == nil {
		gone := errors.New("there is no such dead letter now: it may have been replayed or deleted")
		return status.Error(codes.NotFound, errors.Join(gone, problems.Err()).Error())
	}
	for err = stream.Send(head); err == nil && text != ""; {
		n := min(len(text), shownPieceBytes)
		for n < len(text) && !utf8.RuneStart(text[n]) {
			n--
		}
		err = stream.Send(&topov1.ShownLetter{Text: text[:n]})
		text = text[n:]
	}
	return err
}

// valueText returns the Text and Error fields of the ShownLetter for a dead letter.
func valueText(l view.Letter) (text, unreadable string) {
	if l.Unreadable != nil {
		return base64.StdEncoding.EncodeToString(l.Stored), printable.UTF8(l.Unreadable.Error())
	}
	var indented bytes.Buffer
	if len(l.Value) <= shownPieceBytes && json.Indent(&indented, l.Value, "", "  ") == nil {
		return indented.String(), ""
	}
	return string(l.Value), ""
}

// Purge implements topov1.LetterActionsServer.
func (s *server) Purge(ctx context.Context, q *topov1.LetterQuery) (*topov1.LetterReport, error) {
	store, err := s.lettersFor(ctx, q)
	if err != nil {
		return nil, err
	}
	tally, err := admin.Purge(ctx, store, q)
	if err != nil {
		return nil, err
	}
	purge := view.NewPurge(tally)
	return lastReport(purge.Table(), purge.Err(), purge.Purged >= q.GetCounted().GetLetters()), nil
}

// Replay implements topov1.LetterActionsServer.
func (s *server) Replay(q *topov1.LetterQuery, stream topov1.LetterActions_ReplayServer) error {
	store, err := s.lettersFor(stream.Context(), q)
	if err != nil {
		return err
	}
	o, err := admin.Replay(stream.Context(), store, q, admin.Waiting{
		Idle: s.whyIdle(q.GetTopology()), Timeout: longestReplay,
		Progress: func(left, all uint64) {
			_ = stream.Send(&topov1.LetterReport{Text: view.ReplayProgress(left, all)}) // a failed Send ends the context
		},
	})
	if err != nil {
		return err
	}
	complete := o.Waiting == 0 && o.Replayed > 0 && o.Succeeded == o.Replayed
	report := lastReport(view.NewReplay(o).Table(), o.Problems.Err(), complete)
	report.Queued = o.Waiting > 0
	return stream.Send(report)
}

func (s *server) whyIdle(name string) admin.Idle {
	return func(ctx context.Context) (string, error) {
		snap, err := s.read(ctx)
		if err != nil {
			return "", err
		}
		var st *topov1.TopologyStatus
		if t := snap.Topologies[name]; t != nil {
			st = &topov1.TopologyStatus{Killing: t.GetKill() != nil, Inactive: t.GetInactive()}
		}
		return admin.IdleIn(name, st), nil
	}
}

func lastReport(text string, err error, complete bool) *topov1.LetterReport {
	report := &topov1.LetterReport{Text: strings.TrimSpace(text), Last: true, Complete: complete && err == nil}
	if err != nil {
		report.Error = err.Error()
	}
	return report
}

// openLetters returns the union of a topology's dead letters on all live hosts, wherever the topology runs now. It
// reports a lost host as missing if that host has ever had one of the topology's workers. A cordoned host is not
// reported, because its drain has moved or given up its dead letters. Nor is a host whose dead letters another host has
// recovered from the checkpoint store.
func (s *server) openLetters(ctx context.Context, topology string) (admin.Store, error) {
	snap, err := s.readName(ctx, topology)
	if err != nil {
		return nil, err
	}
	if snap.Topologies[topology] == nil && snap.Pins[topology] == nil {
		return nil, status.Errorf(codes.NotFound,
			"this cluster has never run a topology %q: `topo list` shows those that it runs", topology)
	}
	union := admin.Union{Hosts: map[string]admin.Store{}, Lost: map[string]string{}}
	union.Deployment = snap.Topologies[topology].GetDeployment()
	for _, host := range distinct(slices.Concat(snap.Pins[topology].GetHosts(), snap.Assignment(topology).GetHosts())) {
		if snap.Hosts[host] == nil && snap.Cordons[host] == nil {
			union.Lost[host] = fmt.Sprintf("supervisor %s is lost: start it again on its folder; "+
				"if it is gone permanently, `topo nodes drain %[1]s --leave-dead-letters` gives up its dead letters", host)
		}
	}
	for id := range snap.Hosts {
		union.Hosts[id] = admin.Remote(s.supervisor(snap, id), func(err error) error { return err })
	}
	return union, nil
}
