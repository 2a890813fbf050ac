package losses

import (
	"os"
	"path/filepath"
	"testing"

	"google.golang.org/protobuf/types/known/timestamppb"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

// report is of the process that started at the given second, with a task for each count.
func report(started int64, counts ...uint64) *topov1.WorkerReport {
	r := &topov1.WorkerReport{Started: &timestamppb.Timestamp{Seconds: started}}
	for _, n := range counts {
		r.Tasks = append(r.Tasks, &topov1.TaskReport{Component: "in", Counters: map[string]uint64{"lost_records": n, "calls": 99}})
	}
	return r
}

func open(all []*topov1.Loss) (n uint64) {
	for _, s := range Sums(all) {
		n += s.Count
	}
	return n
}

func TestAWorkersLossesAddUpOverItsProcesses(t *testing.T) {
	var known []*topov1.Loss
	for i, step := range []struct {
		report *topov1.WorkerReport
		want   uint64
	}{
		{report(1, 0), 0}, {report(1, 2, 3), 5}, {report(1, 2, 3), 5}, {report(1, 4, 3), 7},
		{nil, 7}, {report(2, 0), 7}, {report(2, 1), 8}, {report(3, 1), 9},
	} {
		before := open(known)
		next, grown := Tally(known, 1, step.report, nil)
		if open(next) != step.want || grown != (step.want > before) || open(known) != before || len(next) > 1 {
			t.Fatalf("step %d: got %v and %t from %v, want %d", i, next, grown, known, step.want)
		}
		known = next
	}
}

func TestNoLossIsAcknowledgedBeforeItHappens(t *testing.T) {
	present, _ := Tally(nil, 1, report(1, 8), nil)
	for _, c := range []struct {
		claim *topov1.WorkerReport
		want  uint64
	}{{report(1, 3), 3}, {report(1, 8), 8}, {report(1, 5000), 8}, {report(2, 3), 0}, {nil, 0}} {
		claimed, _ := Tally(nil, 1, c.claim, nil)
		if got := open(Seen(present, claimed)); got != c.want {
			t.Errorf("of 8 lost, the claim %v has seen %d, want %d", claimed, got, c.want)
		}
	}
}

func TestAnAcknowledgementEndsOnlyWhatWasSeen(t *testing.T) {
	seen, _ := Tally(nil, 1, report(1, 5), nil)
	later, _ := Tally(seen, 1, report(1, 8), nil)
	moved, _ := Tally(nil, 2, report(9, 1), nil)

	record, _ := Merge(nil, later)
	record = Acknowledge(record, seen, 1)
	if again, grown := Merge(record, later); grown || open(again) != 3 {
		t.Errorf("the same notice again gives %v", again)
	}
	record, _ = Merge(record, moved)
	if open(record) != 4 {
		t.Errorf("after a move: %v", record)
	}
	record = Acknowledge(record, record, 2)
	if again, _ := Merge(record, moved); open(again) != 0 || len(again) != 1 {
		t.Errorf("want only the present epoch's loss, acknowledged: %v", again)
	}
}

func TestAStoredFileOpens(t *testing.T) {
	const stored = `{"losses": [{"component": "in", "counter": "lost_records", "firstProcess": "1970-01-01T00:00:01Z",
		"count": "12", "acknowledged": "2", "lastProcess": "1970-01-01T00:00:01Z", "lastCount": "12"}]}`
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, FileName), []byte(stored), 0o600); err != nil {
		t.Fatal(err)
	}
	if all, err := NewFile(dir).Update(report(2, 1)); err != nil || open(all) != 11 {
		t.Errorf("got %v, %v", all, err)
	}
}
