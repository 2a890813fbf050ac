package supervisor

import (
	"fmt"
	"maps"
	"slices"

	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// hideIn hides secrets in all the free text of a report.
func (s *secrets) hideIn(report *topov1.WorkerReport) {
	for _, p := range problemsIn(report) {
		p.Subject = s.hide(p.GetSubject())
	}
	for _, text := range errorsIn(report) {
		*text = s.hide(*text)
	}
	for _, task := range report.GetTasks() {
		s.hideInNames(task)
	}
}

// hideInNames hides secrets in the names that a component gives to its metrics and its partitions. task may be nil.
func (s *secrets) hideInNames(task *topov1.TaskReport) {
	if task == nil {
		return
	}
	hideInKeys(s, task.GetCounters())
	hideInKeys(s, task.GetGauges())
	hideInKeys(s, task.GetHistograms())
	task.FurthestBehind = s.hide(task.GetFurthestBehind())
	if holder := task.GetEventTime().GetHolder(); holder != nil {
		holder.Partition = s.hide(holder.GetPartition())
	}
	s.hideInNames(task.GetRecent())
	s.hideInNames(task.GetMinutes())
}

// hideInKeys renames the metrics whose names have secrets, and numbers those that would then share a name. The runtime's own
// names stay, even if a variable has a value such as "records".
func hideInKeys[V any](s *secrets, byName map[string]V) {
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		hidden := s.hide(name)
		if hidden == name || slices.Contains(metrics.Known, name) {
			continue
		}
		free := hidden
		for n := 2; ; n++ {
			if _, taken := byName[free]; !taken {
				break
			}
			free = fmt.Sprintf("%s_%d", hidden, n)
		}
		byName[free] = byName[name]
		delete(byName, name)
	}
}

func problemsIn(report *topov1.WorkerReport) []*topov1.Problem {
	problems := slices.Clone(report.GetProblems())
	for _, task := range report.GetTasks() {
		problems = append(problems, task.GetProblems()...)
	}
	return problems
}

// errorsIn returns the fields of a report that hold an error's text.
func errorsIn(report *topov1.WorkerReport) []*string {
	texts := []*string{&report.Error}
	for _, p := range problemsIn(report) {
		texts = append(texts, &p.Error)
	}
	for _, task := range report.GetTasks() {
		texts = append(texts, &task.LastError)
	}
	for _, restore := range report.GetCheckpoints().GetLastRestores() {
		texts = append(texts, &restore.Error)
	}
	return texts
}
