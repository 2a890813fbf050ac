//go:build services && linux

package chaos

import (
	"slices"
	"strconv"
	"time"

	"github.com/topo/topo/bolt/hbase"
	"github.com/topo/topo/internal/test/chaos/audit"
	"github.com/topo/topo/internal/testkit/testserver"
)

// verify judges every reader in every round, by what the producer wrote and what the topics hold.
func (r *brokerRun) verify() {
	r.tb.Helper()
	logs, safe := map[*round]audit.Log{}, entriesOf(r.safe)
	sent, kept := r.load.awaitConfirmed(), slices.Concat(safe, entriesOf(r.fragile))
	for _, round := range r.rounds {
		own := func(entries []audit.Entry) []audit.Entry {
			return slices.DeleteFunc(slices.Clone(entries), func(e audit.Entry) bool { return r.roundOf(e) != round })
		}
		logs[round] = audit.Log{Sent: own(sent), Earlier: own(round.uncut), Kept: own(kept)}
		r.verifyKafka(round, logs[round])
	}
	for _, reader := range r.readers {
		switch reader.job {
		case "rows":
			r.verifyReader(reader, logs, r.rowsOf(reader))
		case "counts":
			r.verifyReader(reader, logs, reader.checkpointed())
		case "relay":
			r.verifyRelay(safe)
		}
	}
}

// verifyKafka checks the fault itself: an unclean election must lose records of the fragile topic, and no other any.
func (r *brokerRun) verifyKafka(round *round, log audit.Log) {
	r.tb.Helper()
	gone := log.Gone()
	r.tb.Logf("%s: Kafka confirmed %d records, and lost %d offsets", round.fault, len(log.Sent), len(gone))
	isSafe := func(e audit.Entry) bool { return e.Topic == r.safe.Name }
	if (len(gone) > 0) != (round.cutAt > 0) || slices.ContainsFunc(gone, isSafe) {
		r.tb.Errorf("that is not what %s should do", round.fault)
	}
}

// verifyReader is given how often the reader took each entry, by the entry's name.
func (r *brokerRun) verifyReader(reader *reader, logs map[*round]audit.Log, times map[string]int) {
	r.tb.Helper()
	taken := map[*round]map[audit.Entry]int{}
	for _, round := range r.rounds {
		taken[round] = map[audit.Entry]int{}
	}
	for name, n := range times {
		e := r.parse(name)
		taken[r.roundOf(e)][e] = n
	}
	for _, round := range r.rounds {
		if err := logs[round].CheckReader(taken[round], round.lost[reader]); err != nil {
			r.tb.Errorf("%s, of the records of %s: %v", reader.name, round.fault, err)
		} else if round.cutAt > 0 {
			r.tb.Logf("%s had read %d of the records that %s lost, and says so", reader.name, round.lost[reader], round.fault)
		}
	}
}

// rowsOf returns how often a reader without state took each entry. It may repeat a record that it has not committed,
// so all the deliveries within the record's own round count as one.
func (r *brokerRun) rowsOf(reader *reader) map[string]int {
	r.tb.Helper()
	times, prefix := map[string]int{}, reader.name+"/"
	rows := hbase.ScanSpec{Table: r.table, Start: []byte(prefix), Stop: []byte(prefix + "\xff")}
	for row, err := range r.store.Scan(r.tb.Context(), rows) {
		check(r.tb, err)
		name := string(row.Key[len(prefix):])
		ended, timely, late := r.roundOf(r.parse(name)).ended, 0, 0
		for _, cell := range row.Cells {
			var delivered time.Time
			check(r.tb, delivered.UnmarshalText(cell.Value))
			if delivered.After(ended) {
				late++
			} else {
				timely = 1
			}
		}
		if timely == 0 {
			r.tb.Fatalf("%s committed %s before it had written it", reader.name, name)
		}
		times[name] = timely + late
	}
	return times
}

// verifyRelay judges what the Kafka bolt wrote. A record is at risk only in the fragile output, and only if it may
// have been written to a leader that was then lost.
func (r *brokerRun) verifyRelay(entries []audit.Entry) {
	r.tb.Helper()
	for _, output := range []*testserver.Topic{r.safeOutput, r.fragileOutput} {
		var copies []audit.Entry
		for _, record := range output.Records() {
			copies = append(copies, r.parse(string(record.Value)))
		}
		atRisk := func(e audit.Entry) bool { return output == r.fragileOutput && r.serial(e) < r.roundOf(e).cutAt }
		r.tb.Logf("the relay has %d of %d records in %s", len(copies), len(entries), output.Name)
		if err := audit.CheckRelay(entries, copies, atRisk); err != nil {
			r.tb.Errorf("the relay to %s: %v", output.Name, err)
		}
	}
}

func entriesOf(topic *testserver.Topic) (entries []audit.Entry) {
	for _, r := range topic.Records() {
		entries = append(entries, audit.Entry{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset, Value: string(r.Value)})
	}
	return entries
}

func (r *brokerRun) parse(name string) audit.Entry {
	e, err := audit.ParseEntry(name)
	check(r.tb, err)
	return e
}

func (r *brokerRun) serial(e audit.Entry) int {
	serial, err := strconv.Atoi(e.Value)
	check(r.tb, err)
	return serial
}

func (r *brokerRun) roundOf(e audit.Entry) *round {
	serial := r.serial(e)
	i := slices.IndexFunc(r.rounds, func(round *round) bool { return serial < round.end })
	if i < 0 {
		r.tb.Fatalf("%v was never sent", e)
	}
	return r.rounds[i]
}
