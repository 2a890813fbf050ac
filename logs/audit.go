package logs

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/topo/topo/logs/internal/audit"
	"github.com/topo/topo/logs/internal/source"
	"github.com/topo/topo/spout/tail"
	"github.com/topo/topo/topology"
)

// Audit says what [Config.Audit] checks, and where to find the pipeline's positions and dead letters.
type Audit struct {
	// Sources and Sinks select what to check. An empty list selects all, except the sources that listen and so hold no
	// records.
	Sources []*Source
	Sinks   []*Sink
	// From and To select records by their time, as in a [Query]. A record whose time is not known is never left out.
	From, To time.Time

	// Folder is the topology's folder on this host, which has the positions of its files.
	Folder string
	// DeadLetters yield the dead letters that the topology has stored: see package deadletters. The topic in
	// [Config.DeadLetters] is read in any case.
	DeadLetters []iter.Seq2[topology.DeadLetter, error]

	// Progress, if not nil, is kept up to date.
	Progress *AuditProgress
	// Note, if not nil, is told what the accounts leave out by design. It is called before the first account.
	Note func(string)
}

// AuditProgress is how far an audit has got. It may be read while the audit runs.
type AuditProgress struct {
	// Found counts the rows and the dead letters that have been read, and Read the records of the sources.
	Found, Read atomic.Int64
	// Comparing is set once the sources and the stores have been read to their ends.
	Comparing atomic.Bool
}

// Audit accounts for each offset of the Kafka sources and each record of the files sources, in each of their sinks. It
// reads the sources and the stores themselves and changes neither, so it can run beside the pipeline or after a crash.
// It calls take once for each partition or file and each sink.
//
// It keeps to a fixed amount of memory, and sorts in temporary files. If a part of something could not be read, the
// error is an [*IncompleteAuditError], and comes after all the accounts.
func (c *Config) Audit(ctx context.Context, request Audit, take func(Account) error) error {
	run, err := c.planAudit(ctx, request)
	if err != nil {
		return err
	}
	defer run.auditor.Close()

	// The plan has noted the sources' positions. A record that was acked by then is now a dead letter or in its store,
	// and a dead letter that is replayed meanwhile reaches the store before it is removed. So the dead letters are read
	// first, and the stores last.
	group, reading := errgroup.WithContext(ctx)
	group.Go(func() error { return run.readStores(reading) })
	group.Go(func() error {
		for _, read := range run.sources {
			if err := read(reading); err != nil {
				return err
			}
		}
		return nil
	})
	if err := group.Wait(); err != nil {
		return err
	}

	run.Progress.Comparing.Store(true)
	var absent AuditCounts
	err = run.auditor.Accounts(ctx, func(a audit.Account) error {
		absent.Add(AuditCounts{Unknown: a.Counts[audit.Unknown], Missing: a.Counts[audit.Missing]})
		store := run.stores[a.Sink]
		return take(run.known[a.Stream].with(a, store.surplus[run.streams[a.Stream].Origin], store.sink))
	})
	if absent.Unknown > 0 {
		run.sinkProblems = append(run.sinkProblems, fmt.Errorf("what became of %d records that are not in a sink can no "+
			"longer be seen: audit a time that the source still holds", absent.Unknown))
	}
	if absent.Unknown+absent.Missing > 0 {
		run.sinkProblems = append(run.sinkProblems, run.deadLetterProblems...)
	}
	if problems := append(run.sourceProblems, run.sinkProblems...); err == nil && len(problems) > 0 {
		return &IncompleteAuditError{problems}
	}
	return err
}

// IncompleteAuditError says what an audit could not read.
type IncompleteAuditError struct{ Problems []error }

// Error has a line for each problem.
func (e *IncompleteAuditError) Error() string { return errors.Join(e.Problems...).Error() }

// auditBudget is the memory of each of an audit's sorts.
const auditBudget = 16 << 20

// An auditRun is one call of [Config.Audit].
type auditRun struct {
	Audit
	config  *Config
	began   time.Time
	auditor *audit.Auditor

	sources []func(context.Context) error // each gives the auditor the records that one source holds
	streams []*audit.Stream
	// known has the part of each stream's account that is the same for every sink: the stream's name, and the counts and
	// gaps that only the source knows.
	known  []Account
	stores []*auditedStore
	// origins has the origins of the audited files.
	origins map[uint64]bool
	// surplusPaths has the settings of the files sources whose rows are searched for surplus.
	surplusPaths []tail.Config

	// sourceProblems belongs to the goroutine that reads the sources, and the other two to the goroutine that reads the
	// stores.
	sourceProblems, sinkProblems, deadLetterProblems []error
}

// Auditable reports whether [Config.Audit] can check the source. It can check those that read Kafka or files.
func (s *Source) Auditable() bool {
	switch s.spec.Input.(type) {
	case *source.Kafka, *source.Files:
		return true
	}
	return false
}

func (c *Config) planAudit(ctx context.Context, request Audit) (*auditRun, error) {
	run := &auditRun{Audit: request, config: c, began: time.Now(), origins: map[uint64]bool{}}
	if run.Progress == nil {
		run.Progress = new(AuditProgress)
	}
	for _, source := range c.Sources {
		named := slices.Contains(request.Sources, source)
		ok := source.Auditable()
		if named && !ok {
			return nil, fmt.Errorf("the source %q listens, and keeps nothing to compare the stores with", source.Name())
		}
		if !ok || !named && len(request.Sources) > 0 {
			continue
		}
		sinks := run.addStoresOf(source)
		if len(sinks) == 0 {
			continue
		}
		if err := run.planSource(ctx, source.spec, sinks); err != nil {
			return nil, fmt.Errorf("the source %q: %w", source.Name(), err)
		}
	}
	if len(run.sources) == 0 {
		return nil, errors.New("there is nothing to audit: that takes a kafka or a files source, and a sink that takes it")
	}
	sinks := make([]*audit.Sink, len(run.stores))
	for i, s := range run.stores {
		sinks[i] = &s.Sink
	}
	run.auditor = audit.New(run.streams, sinks, audit.Period{From: run.From, To: run.To}, auditBudget)
	return run, nil
}

// addStoresOf returns the indices of the stores of the selected sinks that take the source.
func (run *auditRun) addStoresOf(source *Source) (indices []int) {
	for _, sink := range run.config.Sinks {
		if !slices.Contains(sink.from, source) || len(run.Sinks) > 0 && !slices.Contains(run.Sinks, sink) {
			continue
		}
		sameTopic := slices.DeleteFunc(sink.From(), func(other *Source) bool {
			return other == source || !source.spec.MayShareTopic(other.spec)
		})
		i := slices.IndexFunc(run.stores, func(s *auditedStore) bool { return s.sink == sink && len(s.sameTopic)+len(sameTopic) == 0 })
		if i < 0 {
			i = len(run.stores)
			run.stores = append(run.stores, newAuditedStore(run, i, sink, source, sameTopic))
		}
		indices = append(indices, i)
	}
	return indices
}
