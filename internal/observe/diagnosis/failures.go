package diagnosis

import (
	"fmt"
	"math"
	"slices"

	"github.com/topo/topo/internal/observe/metrics"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

const (
	// A streak of few failed values in a row is probably not chance, and a streak of many certainly is not. fewTries is
	// how many attempts few values take.
	few, many, fewTries = 3, 20, 15
	// manyDropped is the threshold for values dropped by a rule. It is higher, because a rule may well drop most
	// values.
	manyDropped = 1000
	// minStreakFinding is the least time, in seconds, for which a streak stays a finding after the input has stopped.
	minStreakFinding = 15 * 60
)

// failureWords describes the failure causes that originate in the task that counts them. Outages have their own
// findings.
var failureWords = []struct{ cause, words string }{
	{metrics.Panic, "panicked"},
	{metrics.Error, "failed"},
	{metrics.Permanent, "dead-lettered"},
	{metrics.Undecodable, "could not be decoded"},
	{metrics.Timeout, "timed out"},
	{metrics.Lost, "lost between workers and replayed"},
}

// streak counts the values that have failed, been late or been dropped since the last success in any of the component's
// tasks. It also reports whether any task has ever had a success.
func (c *component) streak() (sum *topov1.Streak, hasWorked bool) {
	sum, sinceSuccess := &topov1.Streak{}, math.Inf(1)
	for _, t := range c.tasks {
		sinceSuccess = min(sinceSuccess, t.GetSinceSuccessSeconds())
		hasWorked = hasWorked || t.GetAcked() > t.GetStreak().GetLate()+t.GetStreak().GetDropped()
	}
	for _, t := range c.tasks {
		s := t.GetStreak()
		if s == nil && !hasWorked && t.GetReplayFailures() == 0 { // without any success, the totals are the streak
			s = &topov1.Streak{DeadLettered: t.GetDeadLettered(), Seconds: metrics.Span(t.TaskReport)}
		}
		if s.GetSeconds() <= sinceSuccess || !hasWorked {
			sum.Failed, sum.DeadLettered = sum.Failed+s.GetFailed(), sum.DeadLettered+s.GetDeadLettered()
			sum.Late, sum.Dropped = sum.Late+s.GetLate(), sum.Dropped+s.GetDropped()
			sum.Seconds = max(sum.Seconds, s.GetSeconds())
		}
	}
	return sum, hasWorked
}

// checkStreak adds a finding if no value succeeds in a component, and reports whether it did. It counts the values
// since the last success rather than using a fixed period, so it works at any input rate.
func (e *analysis) checkStreak(c *component) bool {
	s, hasWorked := c.streak()
	values, quiet := s.GetDeadLettered()+s.GetLate(), c.quiet()
	span := s.GetSeconds() - quiet // from the first value of the streak to the last
	var state topov1.HealthState
	switch {
	case c.isSpout() && c.explained, quiet > max(minStreakFinding, 3*span/float64(max(values+s.GetDropped(), 2)-1)):
		return false
	case values >= many, (values >= few || s.GetFailed() >= fewTries) && (span >= minSpan || !hasWorked):
		state = unhealthy
	case s.GetDropped() >= manyDropped && span >= stalledAfter, s.GetDropped() >= many && !hasWorked:
		state = degraded
	default:
		return false
	}

	counts := listCounts(labelledCount{s.GetLate(), "late"}, labelledCount{s.GetDeadLettered(), "dead-lettered"},
		labelledCount{s.GetDropped(), "dropped by its rules"}, labelledCount{s.GetFailed(), "failed tries"})
	tally := " (" + counts + " since its last success)"
	if !hasWorked {
		tally = " (" + counts + ", and no success)"
	}
	switch {
	case state == degraded:
		e.find(state, topov1.Cause_CAUSE_FAILING, c, c.GetName()+" drops every value"+tally, "Check the conditions of its rules.")
	case s.GetLate() > s.GetDeadLettered():
		e.findAllLate(c, tally)
	default:
		latest := slices.MaxFunc(c.tasks, func(a, b task) int { return a.GetLastErrorTime().AsTime().Compare(b.GetLastErrorTime().AsTime()) })
		e.find(state, topov1.Cause_CAUSE_FAILING, c, "every value fails in "+c.GetName()+tally,
			either(e.lookAtFailures(c, latest, s.GetDeadLettered() > 0), e.rollBack())).Error = latest.GetLastError()
		c.stall()
	}
	return true
}

// lookAtFailures advises where to find out why a task's values fail.
func (e *analysis) lookAtFailures(c *component, t task, deadLettered bool) string {
	if deadLettered {
		return e.readDeadLetters(c)
	}
	return e.readLog(t.worker)
}

// checkFailures reports failures in the last seconds or, for a component with too little input to judge from those, in
// the last minutes.
func (e *analysis) checkFailures(c *component) {
	var tuples uint64
	for _, t := range c.tasks {
		tuples += max(received(t.GetRecent()), t.GetRecent().GetEmitted())
	}
	if !e.findFailures(c, (*topov1.TaskReport).GetRecent, 1) && (tuples >= many || !e.findFailures(c, (*topov1.TaskReport).GetMinutes, few)) {
		e.checkErrors(c)
	}
}

// findFailures adds a finding if the number of failures in the period is least or more, and reports whether it did.
func (e *analysis) findFailures(c *component, period func(*topov1.TaskReport) *topov1.TaskReport, least uint64) bool {
	failures, seconds := map[string]uint64{}, 0.0
	var acked, failed, late uint64
	var latest task
	for _, t := range c.tasks {
		gained, before := period(t.TaskReport), failed
		// Dead letters that fail again say nothing about the live stream. Their causes are not reported, so they are
		// subtracted from the dead-lettered tuples before the failed ones.
		replays := gained.GetReplayFailures()
		for _, w := range slices.Backward(failureWords) {
			n := gained.GetFailures()[w.cause]
			replayed := min(n, replays)
			n, replays = n-replayed, replays-replayed
			if n > 0 && (least == 1 || w.cause != metrics.Lost) { // tuples lost minutes ago no longer matter
				failures[w.cause] += n
				failed += n
			}
		}
		if failed > before && (latest.TaskReport == nil || t.GetLastErrorTime().AsTime().After(latest.GetLastErrorTime().AsTime())) {
			latest = t
		}
		acked, seconds = acked+gained.GetAcked(), max(seconds, metrics.Span(gained))
		late += t.GetCounters()[metrics.LateDeadLettered]
	}
	share := float64(failed) / float64(failed+acked)
	if failed < least || least > 1 && (share < 0.1 || failed <= late) {
		return false
	}
	var counts []labelledCount
	for _, w := range failureWords {
		counts = append(counts, labelledCount{failures[w.cause], w.words})
	}
	f := e.find(progressing, topov1.Cause_CAUSE_FAILING, c, fmt.Sprintf("%s of the tuples of %s had failures in the last %s (%s)",
		Percent(share), c.GetName(), Seconds(seconds), listCounts(counts...)), "")
	if failed == failures[metrics.Lost] { // replays are the normal recovery from a restart, and leave no error
		return true
	}
	f.State, f.Error = degraded, latest.GetLastError()
	f.Advice = either(e.lookAtFailures(c, latest, failures[metrics.Permanent] > 0))
	if acked == 0 && failed >= many {
		f.State = unhealthy
	}
	return true
}

// checkErrors reports a recent error that failed no tuple, such as one from Next or Tick. Without this check, a spout
// that is rebuilt over and over would look idle.
func (e *analysis) checkErrors(c *component) {
	for _, t := range c.tasks {
		ago := e.ago(t.GetLastErrorTime())
		ofPastOutage := !t.GetLastErrorTime().AsTime().After(t.GetLastOutage().GetEnded().AsTime())
		// A spout's back-off can be as long as the recent period.
		stillDown := c.isSpout() && ago < minSpan && ago <= t.GetQuietSeconds()
		if ago >= metrics.Period(t.TaskReport) && !stillDown || ofPastOutage || t.GetRecent().GetReplayFailures() > 0 {
			continue
		}
		f := e.find(degraded, topov1.Cause_CAUSE_FAILING, c, "", either(e.readLog(t.worker)))
		f.Text, f.Error = fmt.Sprintf("%s had an error %s ago", c.blame(f, t), Seconds(ago)), t.GetLastError()
		if c.isSpout() && c.load.GetInRate() == 0 {
			f.State = unhealthy
			c.stall()
		}
		return
	}
}
