package logs

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/topo/topo/logs/internal/record"
	"github.com/topo/topo/logs/internal/source"
	"github.com/topo/topo/spout/tail"
	"github.com/topo/topo/topology"
)

// clocksGoBack is when they did in New York in 2025.
var clocksGoBack = time.Date(2025, 11, 2, 6, 0, 0, 0, time.UTC)

// localLines returns lines written at these times from clocksGoBack. Each one's message is its true time.
func localLines(t *testing.T, layout, offsets string) (lines []tail.Record) {
	t.Helper()
	t.Setenv("TZ", "America/New_York")
	zone, _ := time.LoadLocation("America/New_York")
	var end int64
	for offset := range strings.FieldsSeq(offsets) {
		d, err := time.ParseDuration(offset)
		if err != nil {
			t.Fatal(err)
		}
		at := clocksGoBack.Add(d)
		text := at.In(zone).Format(layout) + " " + at.Format(time.RFC3339)
		lines = append(lines, tail.Record{Origin: 1, Text: text, Time: at, Start: end, Offset: end, End: end + int64(len(text)) + 1})
		end += int64(len(text)) + 1
	}
	return lines
}

func everyStep(from, to, step time.Duration) (offsets string) {
	for d := from; d <= to; d += step {
		offsets += d.String() + " "
	}
	return offsets
}

func checkTrueTime(t *testing.T, how string, r Record) {
	t.Helper()
	if got := r.Time.Format(time.RFC3339); got != r.Message || len(r.Fields) > 0 {
		t.Fatalf("%s: the line of %s has the time %s, and %v", how, r.Message, got, r.Fields)
	}
}

// Each file is read live, in spans and as an old file, from each line on, and by an agent that ships it unparsed.
func TestTimesFollowFromTheOrderOfTheFile(t *testing.T) {
	const dated, undated = "yyyy-MM-dd HH:mm:ss", "HH:mm:ss"
	for _, c := range []struct{ name, layout, offsets string }{
		{"busy", dated, everyStep(-90*time.Minute, 90*time.Minute, 7*time.Minute)},
		{"longer than a block", dated, everyStep(-90*time.Minute, 70*time.Minute, 2*time.Second)},
		{"the ends of both hours", dated, "-1h -1s 0s 59m59s"},
		{"sparse", dated, "-3h -20m 35m 9h"},
		{"hourly", dated, "-90m -30m 30m 90m"},
		{"out of order", dated, "-61m -30m -30m2s -2s 0s -1s 1s 20m 19m58s 1h 59m59s"},
		{"ends in the first hour", dated, "-62m -58m -40m"},
		{"begins in the second hour", dated, "10m 55m 61m"},
		{"two autumns", dated, "-10m 10m 2h 8735h50m 8736h10m"},
		{"days", undated, everyStep(-80*time.Hour, 50*time.Hour, 5*time.Hour)},
		{"days, and both hours", undated, everyStep(-30*time.Hour, 2*time.Hour, 25*time.Minute)},
		{"out of order at midnight", undated, "-30h -26h0m2s -26h -26h0m1s -25h59m -20h"},
	} {
		t.Run(c.name, func(t *testing.T) {
			lines := localLines(t, map[string]string{dated: time.DateTime, undated: time.TimeOnly}[c.layout], c.offsets)
			settings := "format: log4j, pattern: '%d{" + c.layout + "} %m'"
			reread := func(line tail.Record, from int64) iter.Seq2[tail.Record, error] {
				return func(yield func(tail.Record, error) bool) {
					for _, l := range lines {
						if l.Offset >= from && l.Offset < line.Size && !yield(l, nil) {
							return
						}
					}
				}
			}
			next, zones := newHop(t, "json", settings), map[string]string{}
			for _, own := range []string{settings, "format: text"} {
				src := mustConfig(t, "sinks: [{name: out, kafka: {brokers: b, topic: t}}]\n"+
					"sources: [{name: in, files: {paths: x}, "+own+"}]").Sources[0]
				p, _ := src.spec.NewParser()
				for _, span := range []int{1, 1 + len(lines)/3, len(lines)} {
					for start := 0; start < len(lines); start += 1 + len(lines)/40*8 {
						record, _ := src.spec.TimedRecorder(source.FilesSettings{}, reread, nil)
						for i := start; i < len(lines); i++ {
							line, last := lines[i], lines[min(len(lines), (i/span+1)*span)-1]
							line.Size, line.Time = last.End, last.Time.Add(2*time.Second)
							if span == len(lines) && c.layout == dated {
								line.Time = line.Time.AddDate(0, 0, 3)
							}
							r := record(line)
							if err := p.Parse(&r); err != nil {
								t.Fatal(err)
							}
							// The next hop binds the id to the zone, so a replay must give the same one.
							key := fmt.Sprint(own, span, i)
							if earlier, replayed := zones[key]; replayed && earlier != r.Zone {
								t.Fatalf("line %d had the zone %s, and from line %d on it has %s", i, earlier, start, r.Zone)
							}
							zones[key] = r.Zone
							if own != settings {
								r = next.read(next.write(r))
							}
							checkTrueTime(t, fmt.Sprintf("%s, in spans of %d from line %d", own, span, start), *public(&r))
						}
					}
				}
			}
		})
	}
}

func writeLines(t *testing.T, path string, lines []tail.Record, lastWrite time.Time) {
	t.Helper()
	var text []byte
	for _, line := range lines {
		text = append(append(text, line.Text...), '\n')
	}
	if err := errors.Join(os.WriteFile(path, text, 0o600), os.Chtimes(path, lastWrite, lastWrite)); err != nil {
		t.Fatal(err)
	}
}

func localPipeline(t *testing.T, dir string) *Config {
	return mustConfig(t, fmt.Sprintf("sinks: [{name: out, sqlite: {path: '%s/logs.db'}}]\n"+
		"sources: [{name: in, files: {paths: '%[1]s/*.log'}, tasks: 3, format: log4j, pattern: '%%d %%m'}]", dir))
}

func TestARunThatResumesInTheSecondHourKnowsIt(t *testing.T) {
	dir := t.TempDir()
	cfg, path := localPipeline(t, dir), filepath.Join(dir, "app.log")
	lines := localLines(t, time.DateTime, everyStep(-70*time.Minute, 30*time.Minute, 10*time.Minute))
	for _, n := range []int{len(lines) - 2, len(lines)} {
		writeLines(t, path, lines[:n], clocksGoBack.AddDate(0, 0, n))
		run(t, wire(cfg, dir))
	}
	records := query(t, openReader(t, cfg), Query{})
	for r, err := range cfg.Sources[0].ParseFile(path) {
		if err != nil {
			t.Fatal(err)
		}
		records = append(records, r)
	}
	if len(records) != 2*len(lines) {
		t.Errorf("there are %d records", len(records))
	}
	for _, r := range records {
		checkTrueTime(t, "stored or sampled", r)
	}
}

func TestTimesWholeHoursFromTheLastWriteAreWarnedOf(t *testing.T) {
	for shift, warned := range map[time.Duration]bool{0: false, 3 * time.Hour: true, -3 * time.Hour: true, 100 * time.Minute: false} {
		dir := t.TempDir()
		cfg, lines := localPipeline(t, dir), localLines(t, time.DateTime, "100h")
		writeLines(t, filepath.Join(dir, "app.log"), lines, lines[0].Time.Add(shift))
		var log bytes.Buffer
		topo := topology.New("test", topology.DataDir(dir), topology.Logger(slog.New(slog.NewTextHandler(&log, nil))))
		source := cfg.Sources[0]
		cfg.Sinks[0].Write(topo, source.Clean(topo, source.Parse(topo, source.ReadOnce(topo).Shuffle())).Shuffle())
		run(t, topo)
		if strings.Contains(log.String(), "set time.zone") != warned {
			t.Errorf("with the last write %v after the line, the log is %q", shift, &log)
		}
	}
}

func TestAnOldFileThatEndsBeforeAutumnIsNotReadTwice(t *testing.T) {
	lines := localLines(t, time.DateTime, everyStep(-100*time.Hour, -50*time.Hour, 10*time.Second))
	first, reread := lines[0], 0
	first.Size, first.Time = lines[len(lines)-1].End, clocksGoBack.AddDate(0, 1, 0)
	record, _ := localPipeline(t, t.TempDir()).Sources[0].spec.TimedRecorder(source.FilesSettings{},
		func(_ tail.Record, from int64) iter.Seq2[tail.Record, error] {
			return func(yield func(tail.Record, error) bool) {
				for _, l := range lines {
					if l.Offset < from {
						continue
					}
					reread++
					if !yield(l, nil) {
						return
					}
				}
			}
		}, nil)
	record(first)
	if reread > len(lines)/4 {
		t.Errorf("%d of %d lines were read again", reread, len(lines))
	}
}

func TestTheRepeatedHourOfAFileThatRunsBackwardsIsFlagged(t *testing.T) {
	for _, offsets := range []string{"90m 40m 10m -15m -45m -90m", "40m 10m -15m -45m", "3h 20m -10m", "5m -5m -61m"} {
		dir := t.TempDir()
		cfg, path := localPipeline(t, dir), filepath.Join(dir, "app.log")
		writeLines(t, path, localLines(t, time.DateTime, offsets), clocksGoBack.AddDate(0, 0, 3))
		for r, err := range cfg.Sources[0].ParseFile(path) {
			if err != nil {
				t.Fatal(err)
			}
			if _, flagged := r.Field(record.TimeErrorField); !flagged {
				checkTrueTime(t, offsets, r)
			}
		}
	}
}

func TestAMistypedHostZoneIsRefusedWhereItWouldBeUsed(t *testing.T) {
	for _, tz := range []string{"Asia/Tokio", "/no/such/zone"} {
		t.Setenv("TZ", tz)
		for settings, refused := range map[string]bool{
			"format: json": true, "format: text": true, "format: json, time: {zone: UTC}": false, "format: nginx": false,
		} {
			source, path := framingSource(t, "", settings, "")
			var parseErr error
			for _, err := range source.ParseFile(path) {
				parseErr = err
			}
			for _, err := range []error{parseErr, source.Check(t.Context())} {
				if strings.Contains(fmt.Sprint(err), tz) != refused {
					t.Errorf("TZ=%s with %s: %v", tz, settings, err)
				}
			}
		}
	}
}
