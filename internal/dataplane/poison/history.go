package poison

import (
	"cmp"
	"maps"
	"slices"
	"time"
)

// This file is the policy. It does no I/O and reads no clock.

const (
	deathsBeforeSearch = 2
	// A search lasts for firstSearch. The duration doubles each time that the worker dies after a search has ended, in
	// case the input takes longer to arrive. A worker that lives for forgetAfter gets a clean history.
	firstSearch = 30 * time.Second
	forgetAfter = 8 * time.Minute

	// An input is confirmed by two deaths that point to it strongly, or by five that may each have been a kill.
	enoughStrong, enoughDeaths = 2, 5
	// A death this soon after the start of a call is unlikely to be chance.
	prompt = 10 * time.Millisecond

	// An isolated run stops the other calls for at most firstTimeout, because its input may merely be blocked by an
	// outage. The time-out doubles each time that the process dies later in the same call.
	firstTimeout, maxTimeout = 5 * time.Second, 80 * time.Second
	// An isolated run lasts at least minLinger past its call, to cover a goroutine that the call has started.
	minLinger = 5 * time.Millisecond

	// maxHeldSuspects is how many of one task's held inputs become suspects. Isolating each of a sink's thousands would
	// take too long. So if a task held n inputs and n is larger, it may hold only n/maxHeldSuspects in the next run.
	maxHeldSuspects = 16
	// A suspect that has not been in flight for so many deaths is forgotten.
	suspectLifetime = 16
)

// Exit is what a supervisor knows of how the worker's last process ended.
type Exit uint8

// The values of Exit.
const (
	UnknownExit Exit = iota
	Killed           // as by an operator, or by the kernel for its memory
	EndedItself      // by an exit status or a crash
	Interrupted      // as far as the supervisor saw, by the loss of its host or the end of its epoch
)

// history is what a worker knows of its deaths. It is the content of the marker.
type history struct {
	Deaths int `json:"deaths"`
	// Settled says that the process has lived for as long as a search lasts.
	Settled bool `json:"settled,omitempty"`
	// OOMKills is the host's count of out-of-memory kills when the process started. A reboot resets the host's count.
	OOMKills int `json:"oom_kills,omitempty"`
	// Missed counts the deaths that came after a search had ended.
	Missed int `json:"missed,omitempty"`
	// Program is the hash of the executable that the suspects were found with.
	Program  uint64              `json:"program,omitempty"`
	Suspects map[uint64]*suspect `json:"suspects,omitempty"` // by each of the ids of their inputs
	MaxHeld  map[int]int         `json:"max_held,omitempty"` // by task
	// Made is the number of parent folders that were created for the marker.
	Made int `json:"made,omitempty"`
}

type suspect struct {
	LastDeath int      `json:"last_death"` // the last death at which the input was in flight
	Evidence  evidence `json:"evidence,omitzero"`
	Held      bool     `json:"held,omitempty"`
	// With is the other id of a confirmed input, if that id was also the same at each death. Both ids must then match.
	With uint64 `json:"with,omitempty"`
	// Cause describes how the input ended the process, as far as that is known.
	Cause string `json:"cause,omitempty"`

	// These are the control period, the time-out and the linger time of the suspect's next isolated run.
	Control time.Duration `json:"control,omitempty"`
	Timeout time.Duration `json:"patience"`
	Linger  time.Duration `json:"linger"`
}

// evidence counts the deaths during an input's isolated runs. Strong counts those that are unlikely to have been kills.
type evidence struct {
	Deaths int `json:"deaths"`
	Strong int `json:"strong"`
}

// proof is enough evidence to confirm a suspect at once.
var proof = evidence{enoughDeaths, enoughStrong}

func (s *suspect) confirmed() bool {
	return s.Evidence.Strong >= enoughStrong || s.Evidence.Deaths >= enoughDeaths
}

// ids are two ways to recognise an input: by its origin, and by its value. Zero means none. Either id can differ when
// the input comes again, as when a bolt emits in the order of a map, or stamps a value with the time. So each id is a
// separate suspect, and evidence adds up for an id that stays the same.
type ids [2]uint64

// confirmedSuspect returns the confirmed suspect that matches an input, or nil.
func (h *history) confirmedSuspect(input ids) *suspect {
	for i, id := range input {
		if s := h.Suspects[id]; s != nil && s.confirmed() && (s.With == 0 || s.With == input[1-i]) {
			return s
		}
	}
	return nil
}

// unconfirmed returns the suspects of an input that are not confirmed.
func (h *history) unconfirmed(input ids) (suspects []*suspect) {
	for _, id := range input {
		if s := h.Suspects[id]; s != nil && !s.confirmed() {
			suspects = append(suspects, s)
		}
	}
	return suspects
}

// clearSuspects removes the unconfirmed suspects of an input whose isolated run the process has survived.
func (h *history) clearSuspects(input ids) {
	for _, id := range input {
		if s := h.Suspects[id]; s != nil && !s.confirmed() {
			delete(h.Suspects, id)
		}
	}
}

// addEvidence adds e to each unconfirmed suspect of an input.
func (h *history) addEvidence(input ids, e evidence, cause string) {
	suspects := h.unconfirmed(input)
	for _, s := range suspects {
		s.Evidence.Deaths += e.Deaths
		s.Evidence.Strong += e.Strong
		s.Cause = cause
	}
	if len(suspects) == 2 && suspects[0].confirmed() && suspects[1].confirmed() {
		suspects[0].With, suspects[1].With = input[1], input[0]
	}
}

// death is what is known of the end of a process.
type death struct {
	exit  Exit
	crash string // the first line of the Go runtime's report, if it made one
	// oomKilled says that the kernel has killed some process on the host for lack of memory since this one started.
	oomKilled bool
	// The rest is known only if the process was searching.
	logged    bool
	heartbeat heartbeat
	calls     []callRecord
}

func (d *death) endedItself() bool { return d.exit == EndedItself || d.crash != "" }

func (h *history) searching() bool { return h.Deaths >= deathsBeforeSearch }

func (h *history) searchTime() time.Duration { return min(firstSearch<<min(h.Missed, 8), forgetAfter) }

// forget drops the deaths and all that was learned from them.
func (h *history) forget() { *h = history{Made: h.Made, OOMKills: h.OOMKills} }

// add records a death. An interruption does not count, unless the process left a crash report or the kernel may have
// killed it for lack of memory, which in a container can kill the supervisor too.
func (h *history) add(d death) {
	if d.exit == Interrupted && (d.crash != "" || d.oomKilled) {
		d.exit = Killed
	}
	if h.Settled && (d.exit == Killed || d.exit == Interrupted) && !d.oomKilled { // kills that are far apart are not worth a search
		h.forget()
	}
	if d.exit == Interrupted {
		return
	}
	h.Settled = false
	if h.searching() && !d.logged {
		h.Missed++
	}
	h.Deaths++
	h.addSuspects(d)
	h.weighIsolation(d)
	maps.DeleteFunc(h.Suspects, func(_ uint64, s *suspect) bool {
		return !s.confirmed() && h.Deaths-s.LastDeath > suspectLifetime
	})
}

func (h *history) addSuspects(d death) {
	held := map[int][]callRecord{}
	var ended []callRecord
	for _, n := range d.calls {
		switch n.State {
		case running:
			h.widen(n.Input)
			for _, s := range h.suspect(n.Input) {
				if d.endedItself() || d.heartbeat.Growing { // the isolated run must last as long as the process took to die
					s.Timeout = min(max(s.Timeout, 2*(d.heartbeat.At-n.At)), maxTimeout)
				}
			}
		case holding:
			held[int(n.Task)] = append(held[int(n.Task)], n)
		case finished:
			ended = append(ended, n)
		}
	}
	for task, records := range held {
		if len(records) > maxHeldSuspects {
			h.limitHeld(task, len(records)/maxHeldSuspects)
			continue
		}
		for _, n := range records {
			for _, s := range h.suspect(n.Input) {
				s.Held = true
			}
		}
	}

	// A call that has returned may have left a goroutine behind, so recently finished calls are suspects too. Fewer are
	// suspected if the death may have been a kill.
	count, within := 4, 20*time.Millisecond
	if d.endedItself() {
		count, within = keptRecords, 250*time.Millisecond
	}
	slices.SortFunc(ended, func(a, b callRecord) int { return cmp.Compare(b.At, a.At) })
	for _, n := range ended[:min(count, len(ended))] {
		if ago := max(d.heartbeat.At-n.At, 0); ago <= within && d.heartbeat.Stage != inCall {
			for _, s := range h.suspect(n.Input) {
				s.Linger = max(s.Linger, 2*ago+2*heartbeatEvery)
			}
		}
	}
}

// suspect makes an input a suspect, and returns its unconfirmed suspects.
func (h *history) suspect(input ids) []*suspect {
	if h.Suspects == nil {
		h.Suspects = map[uint64]*suspect{}
	}
	for _, id := range input {
		if id == 0 {
			continue
		}
		if h.Suspects[id] == nil {
			h.Suspects[id] = &suspect{Timeout: firstTimeout, Linger: minLinger}
		}
		h.Suspects[id].LastDeath = h.Deaths
	}
	return h.unconfirmed(input)
}

// widen is called for an input that was running at a death. If the input matches only one id of a confirmed input, that
// id is enough for a match from now on.
func (h *history) widen(input ids) {
	for i, id := range input {
		if s := h.Suspects[id]; s != nil && s.With != input[1-i] {
			s.With = 0
		}
	}
}

func (h *history) limitHeld(task, n int) {
	if h.MaxHeld == nil {
		h.MaxHeld = map[int]int{}
	}
	h.MaxHeld[task] = n
}

// weighIsolation updates the evidence against the suspect that was isolated at a death, and doubles the time-outs of
// the suspects whose isolated runs had timed out.
func (h *history) weighIsolation(d death) {
	for _, n := range d.calls {
		if n.Overdue && n.State != finished {
			for _, s := range h.unconfirmed(n.Input) {
				s.Timeout = min(2*s.Timeout, maxTimeout)
			}
		}
	}
	suspects := h.unconfirmed(d.heartbeat.Input)
	switch {
	case d.heartbeat.Stage == inControl:
		for _, s := range suspects {
			s.Evidence, s.Control = evidence{}, 0
		}
	case d.heartbeat.Stage == inCall && !sharedItsBatch(d):
		took := max(d.heartbeat.At-d.heartbeat.Began, 0)
		e := d.evidence(took)
		if e.Deaths == 0 {
			return
		}
		for _, s := range suspects {
			s.Control += 2*took + 500*time.Millisecond
		}
		h.addEvidence(d.heartbeat.Input, e, d.cause())
	}
}

// evidence weighs a death that happened the duration took after the start of an isolated call.
func (d *death) evidence(took time.Duration) evidence {
	switch {
	case d.endedItself(), d.heartbeat.Growing, took < prompt:
		return evidence{Deaths: 1, Strong: 1}
	case d.exit == Killed:
		return evidence{}
	}
	return evidence{Deaths: 1}
}

func (d *death) cause() string {
	switch {
	case d.crash != "":
		return d.crash
	case d.exit == EndedItself:
		return "the process exits"
	case d.heartbeat.Growing:
		return "probably out of memory"
	}
	return "the process exits, or gets a signal"
}

// sharedItsBatch reports whether the isolated input was held together with other inputs, any of which may be the cause.
func sharedItsBatch(d death) bool {
	i := slices.IndexFunc(d.calls, func(n callRecord) bool { return n.Input == d.heartbeat.Input && n.State == holding })
	return i >= 0 && slices.ContainsFunc(d.calls, func(n callRecord) bool {
		return n.State == holding && n.Task == d.calls[i].Task && n.Input != d.heartbeat.Input
	})
}
