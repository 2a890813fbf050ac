package view

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/cli/output"
	"github.com/topo/topo/internal/deadletter/admin"
	"github.com/topo/topo/internal/encoding/stored"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// letterTime is a layout that --from and --to accept, so a printed time can be pasted into them.
const letterTime = "2006-01-02T15:04:05.000Z"

// LetterHead is a dead letter without its value.
type LetterHead struct {
	ID        string    `json:"id"`
	Time      time.Time `json:"time"`
	Component string    `json:"component"`
	Task      int64     `json:"task"`
	Input     string    `json:"input"`
	Type      string    `json:"type"`
	Error     string    `json:"error"`
	Host      string    `json:"host"`
	State     string    `json:"state"`
	Size      uint64    `json:"size"`
}

func newLetterHead(l *topov1.Letter) LetterHead {
	h := LetterHead{
		ID: l.GetId(), Time: l.GetTime().AsTime(), Component: l.GetComponent(), Task: l.GetTask(), Input: l.GetInput(),
		Type: l.GetType(), Error: l.GetError(), Host: l.GetHost(), State: "stored", Size: l.GetSize(),
	}
	if l.GetQueued() {
		h.State = "queued"
	}
	return h
}

// LetterSummary is a dead letter in a list.
type LetterSummary struct {
	LetterHead
	Preview string `json:"preview"`
}

// NewLetterSummary returns the view of a letter that has a preview.
func NewLetterSummary(l *topov1.Letter) LetterSummary {
	return LetterSummary{newLetterHead(l), l.GetPreview()}
}

// LetterTable returns the letters for a terminal, with long errors and values cut short.
func LetterTable(list []LetterSummary) string {
	rows := [][]any{{"ID", "TIME", "COMPONENT", "STATE", "ERROR", "VALUE"}}
	for _, l := range list {
		rows = append(rows, []any{
			l.ID, l.Time.Format(letterTime), l.Component, l.State, clip(l.Error, 80), cmp.Or(clip(l.Preview, 60), "-"),
		})
	}
	return output.TableText(rows)
}

// clip returns the first n characters of s, and marks a cut.
func clip(s string, n int) string {
	if start := fmt.Sprintf("%.*s", n, s); start != s {
		return start + "…"
	}
	return s
}

// Letter is a dead letter in full. Its JSON is also that of a topology.DeadLetter.
type Letter struct {
	LetterHead
	// Value is null if it cannot be shown.
	Value  json.RawMessage `json:"value"`
	Stored []byte          `json:"stored"`

	// Unreadable is why the value cannot be shown.
	Unreadable error `json:"-"`
}

// NewLetter returns the view of a letter and its stored value.
func NewLetter(l *topov1.Letter, value []byte) Letter {
	text, err := stored.JSON(value)
	return Letter{LetterHead: newLetterHead(l), Value: text, Stored: value, Unreadable: err}
}

// Table returns the dead letter for a terminal. Every line of its error is indented, so that none can imitate a label.
func (l Letter) Table() string {
	var b strings.Builder
	field := func(label, text string) {
		if text != "" {
			fmt.Fprintf(&b, "%-11s%s\n", label+":", text)
		}
	}
	field("ID", printable.Line(l.ID))
	field("Time", fmt.Sprintf("%s (%s ago)", l.Time.Format(letterTime), age(l.Time)))
	field("Component", fmt.Sprintf("%s[%d]", printable.Line(l.Component), l.Task))
	field("Input", printable.Line(l.Input))
	field("Host", printable.Line(l.Host))
	field("State", l.State)
	field("Error", strings.ReplaceAll(printable.Text(l.Error), "\n", "\n           "))
	field("Type", fmt.Sprintf("%s (%s)", printable.Line(l.Type), humanize.IBytes(l.Size)))
	if l.Unreadable != nil {
		field("Value", "cannot be shown: "+printable.Line(l.Unreadable.Error()))
	} else {
		field("Value", string(l.Value)) // stored.JSON escapes whatever does not print
	}
	return b.String()
}

// Purge is what a purge of dead letters did.
type Purge struct {
	Purged uint64 `json:"purged"`
	// Claimed counts the dead letters that were not purged because a worker is replaying them.
	Claimed  uint64   `json:"claimed"`
	Problems []string `json:"problems"`
}

// NewPurge returns the view of a purge's tally.
func NewPurge(t *topov1.LetterTally) Purge {
	return Purge{t.GetStored() + t.GetQueued(), t.GetClaimed(), append([]string{}, t.GetProblems()...)}
}

// Table returns the outcome for a terminal.
func (p Purge) Table() string { return "purged " + DeadLetters(p.Purged) + "\n" }

// Err returns an error if the purge was incomplete.
func (p Purge) Err() (err error) {
	if p.Claimed > 0 {
		err = fmt.Errorf("%s not purged: a worker has claimed them for a replay, and lets go when it is done or stopped",
			DeadLetters(p.Claimed))
	}
	return errors.Join(err, admin.Problems(p.Problems).Err())
}

// Replay reports the progress of a replay of dead letters. Its fields are those of admin.Outcome.
type Replay struct {
	Queued    uint64   `json:"queued"`
	Replayed  uint64   `json:"replayed"`
	Succeeded uint64   `json:"succeeded"`
	Late      uint64   `json:"late"`
	Failed    uint64   `json:"failed"`
	Waiting   uint64   `json:"waiting"`
	New       uint64   `json:"new"`
	Idle      string   `json:"idle"`
	Problems  []string `json:"problems"`
}

// NewReplay returns the view of a replay's outcome.
func NewReplay(o admin.Outcome) Replay {
	return Replay{o.Queued, o.Replayed, o.Succeeded, o.Late, o.Failed, o.Waiting, o.New, o.Idle, append([]string{}, o.Problems...)}
}

// Table returns the outcome for a terminal.
func (r Replay) Table() (text string) {
	switch {
	case r.Replayed > 0:
		text = r.outcomes()
	case r.Waiting == 0 && len(r.Problems) > 0: // an unreachable host may have dead letters
		text = "no dead letters were replayed\n"
	case r.Waiting == 0:
		text = "there are no dead letters to replay\n"
	}
	if r.New > 0 {
		text += fmt.Sprintf("also stored meanwhile: %s\n", DeadLetters(r.New))
	}
	switch {
	case r.Waiting > 0 && r.Idle != "":
		text += fmt.Sprintf("%s queued for the next run: %s\n", DeadLetters(r.Waiting), printable.Line(r.Idle))
	case r.Waiting > 0:
		text += DeadLetters(r.Waiting) + " queued\n"
	}
	return text
}

// Err returns an error if a replayed value has not succeeded, or if some dead letters were out of reach.
func (r Replay) Err() (err error) {
	if n := r.Late + r.Failed; n > 0 {
		err = fmt.Errorf("%d of %s did not succeed", n, DeadLetters(r.Replayed))
	}
	return errors.Join(err, admin.Problems(r.Problems).Err())
}

// outcomes says what became of the replayed values. It leaves out counts of zero: "0 succeeded" would suggest that
// nothing was processed, although a value that is late or fails in one bolt still reaches the other branches.
func (r Replay) outcomes() string {
	var counts []string
	add := func(n uint64, what string) {
		if n > 0 {
			counts = append(counts, fmt.Sprint(n, " ", what))
		}
	}
	add(r.Succeeded, "succeeded")
	add(r.Late, "reached a closed window")
	add(r.Failed, "failed again")
	text := fmt.Sprintf("replayed %s: %s\n", DeadLetters(r.Replayed), strings.Join(counts, ", "))
	if r.Late+r.Failed > 0 {
		text += "other bolts may have processed the values that were late or failed, so sending them again can count them twice\n"
	}
	return text
}

// ReplayProgress describes a replay that is still running.
func ReplayProgress(left, all uint64) string {
	return fmt.Sprintf("replayed %d of %s; %d still queued", all-left, DeadLetters(all), left)
}

// LetterConditions has a phrase for each condition of a query.
func LetterConditions(q *topov1.LetterQuery) (phrases []string) {
	add := func(given bool, format string, value any) {
		if given {
			phrases = append(phrases, fmt.Sprintf(format, value))
		}
	}
	add(len(q.GetIds()) > 0, "the id is %s", clip(strings.Join(q.GetIds(), " or "), 200))
	add(q.GetComponent() != "", "the component is %s", q.GetComponent())
	add(q.GetReason() != "", "the error contains %q", q.GetReason())
	add(q.GetFrom() != nil, "the time is %s or later", q.GetFrom().AsTime().Format(letterTime))
	add(q.GetTo() != nil, "the time is before %s", q.GetTo().AsTime().Format(letterTime))
	return phrases
}

// DeadLetters returns a count with its noun, such as "2 dead letters".
func DeadLetters(n uint64) string {
	if n == 1 {
		return "1 dead letter"
	}
	return fmt.Sprintf("%d dead letters", n)
}
