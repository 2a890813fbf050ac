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
	// A search lasts for firstSearch. It doubles each time that the worker dies after one, in case the input takes longer
	// to come. A worker that lives for forgetAfter starts with a clean history.
	firstSearch = 30 * time.Second
	forgetAfter = 8 * time.Minute

	// An input is convicted by two deaths that point to it strongly, or by five that may each have been a kill.
	enoughStrong, enoughDeaths = 2, 5
	// A death this soon after the start of a call is unlikely to be chance.
	prompt = 10 * time.Millisecond

	// A trial stops the other calls for firstPatience at most, since its input may only be blocked by an outage. That
	// doubles each time that the process dies later in the same call.
	firstPatience, maxPatience = 5 * time.Second, 80 * time.Second
	// A trial goes on for minLinger after its call, for a goroutine that the call has started.
	minLinger = 5 * time.Millisecond

	// maxHeldSuspects is how many of one task's held inputs get trials. If it held more, it may next hold only that
	// fraction of them, since a trial for each of a sink's thousands would take too long.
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
	Interrupted      // by the loss of its host or the end of its epoch, for all that the supervisor saw
)

// history is what a worker knows of its deaths. It is the content of the marker.
type history struct {
	Deaths int `json:"deaths"`
	// Settled says that the process has lived for as long as a search lasts.
	Settled bool `json:"settled,omitempty"`
	// OOMKills is the host's count when the process started. A reboot resets the host's.
	OOMKills int `json:"oom_kills,omitempty"`
	// Missed counts the deaths that came after a search had ended.
	Missed int `json:"missed,omitempty"`
	// Program is the hash of the executable that the suspects were found with.
	Program  uint64              `json:"program,omitempty"`
	Suspects map[uint64]*suspect `json:"suspects,omitempty"` // by each of the ids of their inputs
	MaxHeld  map[int]int         `json:"max_held,omitempty"` // by task
	// Made is the number of folders above the marker that were made for it.
	Made int `json:"made,omitempty"`
}

type suspect struct {
	LastDeath int      `json:"last_death"` // the number of the last at which it was in flight
	Evidence  evidence `json:"evidence,omitzero"`
	Held      bool     `json:"held,omitempty"`
	// With is the other id of a convicted input, if that was the same each time too. Both must then match.
	With uint64 `json:"with,omitempty"`
	// Cause is what is known of how it ended the process.
	Cause string `json:"cause,omitempty"`

	// These are for its next trial.
	Control  time.Duration `json:"control,omitempty"`
	Patience time.Duration `json:"patience"`
	Linger   time.Duration `json:"linger"`
}

// evidence counts the deaths during an input's trials, and those of them that are unlikely to have been kills.
type evidence struct {
	Deaths int `json:"deaths"`
	Strong int `json:"strong"`
}

// proof is evidence that needs no more.
var proof = evidence{enoughDeaths, enoughStrong}

func (s *suspect) convicted() bool {
	return s.Evidence.Strong >= enoughStrong || s.Evidence.Deaths >= enoughDeaths
}

// ids are two ways to know an input again: by where it comes from, and by its value. Zero stands for none. Either can
// differ when the input comes again, as when a bolt emits in the order of a map, or stamps a value with the time. So each
// id is a suspect of its own, and evidence adds up for those that stay the same.
type ids [2]uint64

// conviction returns the suspect by which an input is to be refused, or nil.
func (h *history) conviction(input ids) *suspect {
	for i, id := range input {
		if s := h.Suspects[id]; s != nil && s.convicted() && (s.With == 0 || s.With == input[1-i]) {
			return s
		}
	}
	return nil
}

// unproven returns the suspects of an input that are not convicted.
func (h *history) unproven(input ids) (suspects []*suspect) {
	for _, id := range input {
		if s := h.Suspects[id]; s != nil && !s.convicted() {
			suspects = append(suspects, s)
		}
	}
	return suspects
}

// acquit forgets the suspicion of an input that has come through its trial.
func (h *history) acquit(input ids) {
	for _, id := range input {
		if s := h.Suspects[id]; s != nil && !s.convicted() {
			delete(h.Suspects, id)
		}
	}
}

// addEvidence adds to that against the suspects of an input.
func (h *history) addEvidence(input ids, e evidence, cause string) {
	suspects := h.unproven(input)
	for _, s := range suspects {
		s.Evidence.Deaths += e.Deaths
		s.Evidence.Strong += e.Strong
		s.Cause = cause
	}
	if len(suspects) == 2 && suspects[0].convicted() && suspects[1].convicted() {
		suspects[0].With, suspects[1].With = input[1], input[0]
	}
}

// death is what is known of the end of a process.
type death struct {
	exit  Exit
	crash string // the first line of the Go runtime's report, if it made one
	// hostRanOut says that the kernel has killed some process for its memory since this one started.
	hostRanOut bool
	// The rest is known only if the process was searching.
	noted bool
	pulse pulse
	calls []note
}

func (d *death) endedItself() bool { return d.exit == EndedItself || d.crash != "" }

func (h *history) searching() bool { return h.Deaths >= deathsBeforeSearch }

func (h *history) searchTime() time.Duration { return min(firstSearch<<min(h.Missed, 8), forgetAfter) }

// forget drops the deaths and all that was learned from them.
func (h *history) forget() { *h = history{Made: h.Made, OOMKills: h.OOMKills} }

// add takes in a death. An interruption is none, unless the process has left a crash report or the kernel may have
// killed it for its memory, which can take a container's supervisor along.
func (h *history) add(d death) {
	if d.exit == Interrupted && (d.crash != "" || d.hostRanOut) {
		d.exit = Killed
	}
	if h.Settled && (d.exit == Killed || d.exit == Interrupted) && !d.hostRanOut { // kills that are far apart are not worth a search
		h.forget()
	}
	if d.exit == Interrupted {
		return
	}
	h.Settled = false
	if h.searching() && !d.noted {
		h.Missed++
	}
	h.Deaths++
	h.addSuspects(d)
	h.weighTrial(d)
	maps.DeleteFunc(h.Suspects, func(_ uint64, s *suspect) bool {
		return !s.convicted() && h.Deaths-s.LastDeath > suspectLifetime
	})
}

func (h *history) addSuspects(d death) {
	held := map[int][]note{}
	var ended []note
	for _, n := range d.calls {
		switch n.State {
		case running:
			h.widen(n.Input)
			for _, s := range h.suspect(n.Input) {
				if d.endedItself() || d.pulse.Growing { // its trial needs the time that it took to die
					s.Patience = min(max(s.Patience, 2*(d.pulse.At-n.At)), maxPatience)
				}
			}
		case holding:
			held[int(n.Task)] = append(held[int(n.Task)], n)
		case finished:
			ended = append(ended, n)
		}
	}
	for task, notes := range held {
		if len(notes) > maxHeldSuspects {
			h.limitHeld(task, len(notes)/maxHeldSuspects)
			continue
		}
		for _, n := range notes {
			for _, s := range h.suspect(n.Input) {
				s.Held = true
			}
		}
	}

	// A call that has returned may have left a goroutine behind. Few are suspected of a death that may have been a kill.
	count, within := 4, 20*time.Millisecond
	if d.endedItself() {
		count, within = keptNotes, 250*time.Millisecond
	}
	slices.SortFunc(ended, func(a, b note) int { return cmp.Compare(b.At, a.At) })
	for _, n := range ended[:min(count, len(ended))] {
		if ago := max(d.pulse.At-n.At, 0); ago <= within && d.pulse.Stage != inCall {
			for _, s := range h.suspect(n.Input) {
				s.Linger = max(s.Linger, 2*ago+2*pulseEvery)
			}
		}
	}
}

// suspect makes an input a suspect, and returns what is unproven of it.
func (h *history) suspect(input ids) []*suspect {
	if h.Suspects == nil {
		h.Suspects = map[uint64]*suspect{}
	}
	for _, id := range input {
		if id == 0 {
			continue
		}
		if h.Suspects[id] == nil {
			h.Suspects[id] = &suspect{Patience: firstPatience, Linger: minLinger}
		}
		h.Suspects[id].LastDeath = h.Deaths
	}
	return h.unproven(input)
}

// widen takes an input that was running at a death. If it has one id of a convicted input, that id is enough from now on.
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

// weighTrial draws the conclusion for the suspect that was on trial, and for those whose trials had run out of patience.
func (h *history) weighTrial(d death) {
	for _, n := range d.calls {
		if n.Overdue && n.State != finished {
			for _, s := range h.unproven(n.Input) {
				s.Patience = min(2*s.Patience, maxPatience)
			}
		}
	}
	suspects := h.unproven(d.pulse.Input)
	switch {
	case d.pulse.Stage == inControl:
		for _, s := range suspects {
			s.Evidence, s.Control = evidence{}, 0
		}
	case d.pulse.Stage == inCall && !sharedItsBatch(d):
		took := max(d.pulse.At-d.pulse.Began, 0)
		e := d.evidence(took)
		if e.Deaths == 0 {
			return
		}
		for _, s := range suspects {
			s.Control += 2*took + 500*time.Millisecond
		}
		h.addEvidence(d.pulse.Input, e, d.cause())
	}
}

// evidence weighs a death that came so long after the start of a trial's call.
func (d *death) evidence(took time.Duration) evidence {
	switch {
	case d.endedItself(), d.pulse.Growing, took < prompt:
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
	case d.pulse.Growing:
		return "probably out of memory"
	}
	return "the process exits, or gets a signal"
}

// sharedItsBatch reports whether the input on trial was held together with others, any of which may be the cause.
func sharedItsBatch(d death) bool {
	i := slices.IndexFunc(d.calls, func(n note) bool { return n.Input == d.pulse.Input && n.State == holding })
	return i >= 0 && slices.ContainsFunc(d.calls, func(n note) bool {
		return n.State == holding && n.Task == d.calls[i].Task && n.Input != d.pulse.Input
	})
}
