// Package inspect implements the parts of the topov1.Inspect service that the CLI, the daemons and the workers share:
// validating requests, answering them in a worker (taps, log levels and profiles), and reading workers' log files.
package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/topo/topo/internal/base/name"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// The defaults and the limits of requests.
const (
	DefaultRate = 10
	MaxRate     = 1000

	MaxTail        = 10_000
	maxSearchBytes = 1024

	DefaultLevelFor = 15 * time.Minute
	maxLevelFor     = 24 * time.Hour

	DefaultProfileFor = 10 * time.Second
	maxProfileFor     = 5 * time.Minute
)

// Reset is the pseudo-level that removes overrides.
const Reset = "reset"

var (
	// Levels are the valid levels of a LogLevelRequest.
	Levels = []string{"debug", "info", "warn", "error", Reset}
	// Kinds are the valid kinds of a ProfileRequest.
	Kinds = []string{"cpu", "heap", "allocs", "goroutine"}
)

// Streams returns the path of each stream of a graph.
func Streams(graph *topov1.Graph) (paths []string) {
	for _, c := range graph.GetComponents() {
		for _, s := range c.GetStreams() {
			paths = append(paths, c.GetName()+"/"+s.GetName())
		}
	}
	return paths
}

// SettleTap validates req against the graph, fills in its defaults, and expands its stream to a full path.
func SettleTap(req *topov1.TapRequest, graph *topov1.Graph) error {
	req.Rate = cmp.Or(req.GetRate(), DefaultRate)
	if req.GetRate() > MaxRate {
		return fmt.Errorf("a tap takes at most %d tuples per second", MaxRate)
	}
	paths, asked := Streams(graph), req.GetStream()
	meant := slices.DeleteFunc(slices.Clone(paths), func(path string) bool {
		return path != asked && !strings.HasPrefix(path, asked+"/")
	})
	switch len(meant) {
	case 0:
		return fmt.Errorf("%s has no stream %.80q: it has %s", req.GetName(), asked, strings.Join(paths, ", "))
	case 1:
		req.Stream = meant[0]
		return nil
	default:
		return fmt.Errorf("%s has several streams: name one of %s", asked, strings.Join(meant, ", "))
	}
}

// CheckLogs validates a request. The topology name in a valid request is safe to use as a folder name.
func CheckLogs(req *topov1.LogsRequest) error {
	switch {
	case req.GetTail() > MaxTail:
		return fmt.Errorf("at most %d past lines can be given; `topo status -o json` names the files", MaxTail)
	case len(req.GetSearch()) > maxSearchBytes:
		return fmt.Errorf("the text to search for may have at most %d bytes", maxSearchBytes)
	case strings.ContainsAny(req.GetSearch(), "\r\n"):
		return errors.New("the text to search for must be within one line")
	case req.GetAfter() > 0 && req.GetSearch() == "":
		return errors.New("--after needs --search")
	case req.GetAfter() > MaxTail:
		return fmt.Errorf("at most %d lines can be given after each that matches", MaxTail)
	}
	return name.Check("topology", req.GetName())
}

// CheckSearched returns an error if the request has a search that the part's sender did not apply.
func CheckSearched(req *topov1.LogsRequest, part *topov1.LogsPart) error {
	if req.GetSearch() != "" && len(part.GetLines()) > 0 && !part.GetSearched() {
		return errors.New("the daemon runs an older Topo, which cannot search logs")
	}
	return nil
}

// CheckWorkers returns an error if an index is out of range for a topology with that many workers.
func CheckWorkers(topology string, indexes []uint32, workers int) error {
	if len(indexes) > 0 && int(slices.Max(indexes)) >= workers {
		return fmt.Errorf("%s has no worker %d: it has %d, from 0", topology, slices.Max(indexes), workers)
	}
	return nil
}

// SettleLogLevel checks req against the graph, and fills in its defaults.
func SettleLogLevel(req *topov1.LogLevelRequest, graph *topov1.Graph) (err error) {
	req.Level = strings.ToLower(req.GetLevel())
	if !slices.Contains(Levels, req.GetLevel()) {
		return fmt.Errorf("there is no log level %.80q: use one of %s", req.GetLevel(), strings.Join(Levels, ", "))
	}
	var components []string
	for _, c := range graph.GetComponents() {
		components = append(components, c.GetName())
	}
	if c := req.GetComponent(); c != "" && !slices.Contains(components, c) {
		return fmt.Errorf("%s has no component %.80q: it has %s", req.GetName(), c, strings.Join(components, ", "))
	}
	req.Duration, err = settleDuration("a log level", req.GetDuration(), DefaultLevelFor, maxLevelFor)
	return err
}

// SettleProfile checks req, and fills in its defaults.
func SettleProfile(req *topov1.ProfileRequest) (err error) {
	req.Kind = cmp.Or(strings.ToLower(req.GetKind()), Kinds[0])
	if !slices.Contains(Kinds, req.GetKind()) {
		return fmt.Errorf("there is no profile %.80q: use one of %s", req.GetKind(), strings.Join(Kinds, ", "))
	}
	req.Duration, err = settleDuration("a profile", req.GetDuration(), DefaultProfileFor, maxProfileFor)
	return err
}

func settleDuration(subject string, d *durationpb.Duration, usual, limit time.Duration) (*durationpb.Duration, error) {
	if d == nil {
		return durationpb.New(usual), nil
	}
	if d.AsDuration() <= 0 || d.AsDuration() > limit {
		return d, fmt.Errorf("%s must last more than 0s and at most %v", subject, limit)
	}
	return d, nil
}

// Selects reports whether a request's list of workers includes the index. An empty list means all workers.
func Selects(workers []uint32, index uint32) bool {
	return len(workers) == 0 || slices.Contains(workers, index)
}

// OneAtATime makes a stream's Send safe for concurrent use.
func OneAtATime[T any](send func(T) error) func(T) error {
	var mu sync.Mutex
	return func(part T) error {
		mu.Lock()
		defer mu.Unlock()
		return send(part)
	}
}

// Each takes the results of opening a stream, and calls take for every message. It returns the first error other than
// io.EOF.
func Each[T any](stream grpc.ServerStreamingClient[T], err error, take func(*T) error) error {
	for err == nil {
		var part *T
		if part, err = stream.Recv(); errors.Is(err, io.EOF) {
			return nil
		} else if err == nil {
			err = take(part)
		}
	}
	return err
}
