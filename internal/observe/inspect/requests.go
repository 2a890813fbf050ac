// Package inspect is what lies behind the service topov1.Inspect: the rules for its requests, a worker's answers, and
// the reading of workers' logs.
package inspect

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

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

// Reset is the level that undoes the others.
const Reset = "reset"

var (
	// Levels are the words that a LogLevelRequest takes.
	Levels = []string{"debug", "info", "warn", "error", Reset}
	// Kinds are the words that a ProfileRequest takes.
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

// SettleTap checks req against the graph, and fills in its defaults and the stream's whole path.
func SettleTap(req *topov1.TapRequest, graph *topov1.Graph) error {
	req.Rate = cmp.Or(req.GetRate(), DefaultRate)
	if req.GetRate() > MaxRate {
		return fmt.Errorf("a tap takes at most %d tuples a second", MaxRate)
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

// CheckLogs refuses a request that makes no sense. The name of one that passes is safe as that of a folder.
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

// CheckSearched fails if a part has lines that were not searched as its request asks.
func CheckSearched(req *topov1.LogsRequest, part *topov1.LogsPart) error {
	if req.GetSearch() != "" && len(part.GetLines()) > 0 && !part.GetSearched() {
		return errors.New("the daemon runs an older Topo, which cannot search logs")
	}
	return nil
}

// CheckWorkers refuses the index of a worker that a topology with so many does not have.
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

// Selects reports whether a request's list of workers takes in the one with the given index.
func Selects(workers []uint32, index uint32) bool {
	return len(workers) == 0 || slices.Contains(workers, index)
}
