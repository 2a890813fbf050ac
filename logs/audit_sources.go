package logs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"math"
	"slices"
	"time"

	"github.com/topo/topo/logs/internal/audit"
	"github.com/topo/topo/logs/internal/layout"
	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/source"
	"github.com/topo/topo/logs/internal/stage"
	"github.com/topo/topo/spout/kafka"
	"github.com/topo/topo/spout/tail"
)

// expectation parses and cleans a record from a spout, and returns what the sinks should hold of it. A record that a
// stage refuses should be a dead letter, under the id that the spout gave it.
func expectation(s *source.Chain, r record.Record) audit.Record {
	expected := audit.Record{ReadID: r.ID, ID: r.ID, Time: r.Time}
	err := s.Apply(&r)
	expected.Dropped = errors.Is(err, stage.ErrDropped)
	if err == nil || expected.Dropped {
		expected.ID, expected.Time = r.ID, r.Time
	}
	return expected
}

// A record can reach a store this long before its own time: clockSlack if a Kafka producer's clock is ahead, and
// zoneSlack if a line's time is read in the wrong zone.
const clockSlack, zoneSlack = time.Hour, 26 * time.Hour

// planSource adds the partitions or files of an auditable source to the run's streams.
func (run *auditRun) planSource(ctx context.Context, s *source.Source, sinks []int) error {
	if in, ok := s.Input.(*source.Kafka); ok {
		return run.planTopics(ctx, s, in, sinks)
	}
	return run.planFiles(ctx, s, s.Input.(*source.Files), sinks)
}

func (run *auditRun) planTopics(ctx context.Context, s *source.Source, in *source.Kafka, sinks []int) error {
	cfg, _, err := in.Resolve()
	if err != nil {
		return err
	}
	logs, err := kafka.Logs(ctx, cfg)
	first := len(run.streams)
	run.sources = append(run.sources, func(ctx context.Context) error { return run.readTopics(ctx, s, cfg, logs, first) })
	for _, log := range logs {
		stream := audit.Stream{
			Origin: layout.KafkaOrigin(log.Topic, log.Partition), Sinks: sinks, Numbered: true,
			First: log.First, Since: log.Since, Acked: log.Committed,
		}
		if log.Committed < 0 || log.First < 0 && cfg.Start != kafka.Earliest {
			stream.First = math.MaxInt64 // the pipeline began wherever its first stored record is
		}
		placed := int64(0)
		for _, r := range log.Removed {
			stream.Lost, placed = append(stream.Lost, audit.Range(r)), placed+r.To-r.From
		}
		stream.Excusable = s.Drops || placed < log.Lost
		known := Account{Source: s.Name, Topic: log.Topic, Partition: &log.Partition}
		run.streams, run.known = append(run.streams, &stream), append(run.known, known)
	}
	return err
}

// readTopics reads the partitions in logs, whose streams begin at the index first.
func (run *auditRun) readTopics(ctx context.Context, s *source.Source, cfg kafka.Config, logs []kafka.Log, first int) error {
	stages, err := s.NewChain()
	if err != nil {
		return err
	}
	streams, records := run.streams[first:], make([]int64, len(logs))
	err = kafka.Scan(ctx, cfg, logs, func(i int, batch []kafka.Record) error {
		streams[i].Held, records[i] = logs[i].Earliest, records[i]+int64(len(batch))
		run.Progress.Read.Add(int64(len(batch)))
		for _, m := range batch {
			expected := expectation(stages, s.Input.(*source.Kafka).Record(m))
			expected.Offset = m.Offset
			if !m.Time.IsZero() && m.Time.Before(run.began) {
				expected.EarliestArrival = m.Time.Add(-clockSlack)
			}
			if err := run.auditor.Expect(first+i, expected); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("the source %q: %w", s.Name, err)
	}
	for i, log := range logs {
		streams[i].Held, run.known[first+i].NoRecord = log.Earliest, log.Latest-log.Earliest-records[i]
	}
	return nil
}

func (run *auditRun) planFiles(ctx context.Context, s *source.Source, in *source.Files, sinks []int) error {
	settings, dir, err := in.SettingsIn(s, run.Folder)
	if err != nil {
		return err
	}
	files, omissions, err := tail.Inventory(ctx, settings.Config, dir)
	if err != nil {
		return err
	}
	for _, omission := range omissions {
		run.sourceProblems = append(run.sourceProblems, fmt.Errorf("the source %q: %w", s.Name, omission))
	}
	if len(files) > 0 && !slices.ContainsFunc(files, func(f tail.File) bool { return f.Origin != 0 }) {
		run.sourceProblems = append(run.sourceProblems, fmt.Errorf("the source %q has no positions in %s: either it has "+
			"never run, or that is not its folder, and all its lines count as unread", s.Name, dir))
	}
	files = slices.DeleteFunc(files, func(f tail.File) bool { return f.Modified.Add(zoneSlack).Before(run.From) })
	slices.SortStableFunc(files, func(a, b tail.File) int { return cmp.Compare(cmp.Or(a.Path, a.Name), cmp.Or(b.Path, b.Name)) })
	run.planSurplus(s, settings.Config, files)
	first := len(run.streams)
	run.sources = append(run.sources, func(ctx context.Context) error { return run.readFiles(ctx, s, settings, files, first) })
	for _, f := range files {
		stream := audit.Stream{
			Origin: f.Origin, Sinks: sinks, First: f.Start, Acked: f.Acked, Count: f.Count, Since: f.Seen, Excusable: s.Drops,
		}
		known := Account{Source: s.Name, File: cmp.Or(f.Path, f.Name), Gone: f.Path == ""}
		if known.Gone {
			stream.Held = math.MaxInt64
		}
		if f.Overrun || f.Vanished {
			why := "rotated more often than old files are kept"
			if f.Vanished {
				why = "deleted or truncated while the pipeline was stopped"
			}
			run.sourceProblems = append(run.sourceProblems, fmt.Errorf("lines that %q got after %s may have been lost: it was %s",
				f.Name, f.Modified.UTC().Format(time.RFC3339), why))
		}
		for _, lost := range f.Lost {
			known.LostBytes += lost.To - lost.From
			known.Gaps = append(known.Gaps, Gap{Fate: fateNames[audit.Lost], First: lost.From, Last: lost.To - 1})
		}
		run.streams, run.known = append(run.streams, &stream), append(run.known, known)
	}
	return nil
}

// planSurplus decides whether a source's rows are searched for surplus. They are not if the source may have forgotten
// files, whose rows look like those from before a loss of the positions. Nor are they in an audit of a period, since all
// the rows of an origin must be compared before any can be deleted.
func (run *auditRun) planSurplus(s *source.Source, cfg tail.Config, files []tail.File) {
	gone := 0
	for _, f := range files {
		run.origins[f.Origin] = true
		if f.Path == "" {
			gone++
		}
	}
	if gone < tail.MaxGoneFiles && run.From.IsZero() && run.To.IsZero() {
		run.surplusPaths = append(run.surplusPaths, cfg)
	}
	if gone >= tail.MaxGoneFiles && run.Note != nil {
		run.Note(fmt.Sprintf("The source %s remembers only the latest %d files that are gone. The counts leave out the rows of "+
			"any earlier files, and surplus rows are not looked for.", s.Name, tail.MaxGoneFiles))
	}
}

// readFiles reads the files, whose streams begin at the index first.
func (run *auditRun) readFiles(ctx context.Context, s *source.Source, settings source.FilesSettings, files []tail.File, first int) error {
	stages, err := s.NewChain()
	if err != nil {
		return err
	}
	var f tail.File
	toRecord, err := s.TimedRecorder(settings, func(_ tail.Record, from int64) iter.Seq2[tail.Record, error] {
		return f.RecordsIn(ctx, tail.Range{From: from, To: f.Size})
	}, nil)
	if err != nil {
		return err
	}
	for i := range files {
		f = files[i]
		for line, err := range f.Records(ctx) {
			if err != nil {
				run.sourceProblems = append(run.sourceProblems, fmt.Errorf("the source %q: %w", s.Name, err))
				break
			}
			run.Progress.Read.Add(1)
			expected := expectation(stages, toRecord(line))
			expected.Offset, expected.Line = line.Offset, int64(line.Number)
			switch {
			case expected.Time.Equal(line.Time): // the record has no time of its own, and was stored under the time at which it was read
				expected.Time = time.Time{}
			case expected.Time.Before(line.Time):
				expected.EarliestArrival = expected.Time.Add(-zoneSlack)
			}
			if err := run.auditor.Expect(first+i, expected); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}
