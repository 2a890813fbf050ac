package deadletter

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"time"

	"github.com/topo/topo/internal/encoding/stored"
)

// Dir returns the folder of the dead-letter store within a topology's folder.
func Dir(topologyDir string) string { return filepath.Join(topologyDir, "dead-letters") }

// A Letter is a tuple that was given up on, and the reason. The names of its fields are part of the stored format.
type Letter struct {
	ID        string    // from IDOf; Append sets it if it is empty
	Time      time.Time // when the tuple was given up on; Append sets it if it is zero
	Component string
	Task      int
	Input     string // "component/stream" that the tuple came by; empty at a spout
	Type      string // the tuple's Go type
	Error     string
	Value     []byte // the tuple, as package stored encodes it

	Late bool // its error wraps ErrLate
	// Nonce is random for each Append of a letter. It stays with that record when the record is moved, unless another
	// host adopts it.
	Nonce uint64
	// Written and Replayed say when a topology with state stored the letter, and when it took it from the queue.
	Written, Replayed *Stamp
}

// letterJSON holds the value twice: as JSON for people to read, and in its lossless stored form for a replay.
type letterJSON struct {
	ID        string          `json:"id"`
	Time      time.Time       `json:"time"`
	Component string          `json:"component"`
	Task      int             `json:"task"`
	Input     string          `json:"input"`
	Type      string          `json:"type"`
	Error     string          `json:"error"`
	Value     json.RawMessage `json:"value"`
	Stored    []byte          `json:"stored"`
}

// MarshalJSON returns the form in which letters are exported. If the value cannot be shown as JSON, "value" is null,
// and "stored" still has it.
func (l Letter) MarshalJSON() ([]byte, error) {
	value, _ := stored.JSON(l.Value) // null if the value cannot be read
	return json.Marshal(letterJSON{l.ID, l.Time.UTC(), l.Component, l.Task, l.Input, l.Type, l.Error, value, l.Value})
}

// UnmarshalJSON reverses MarshalJSON.
func (l *Letter) UnmarshalJSON(data []byte) error {
	var j letterJSON
	if err := json.Unmarshal(data, &j); err != nil {
		return err
	}
	if j.ID == "" || j.Component == "" {
		return errors.New(`it is not a dead letter: it lacks "id" or "component"`)
	}
	*l = Letter{
		ID: j.ID, Time: j.Time, Component: j.Component, Task: j.Task, Input: j.Input, Type: j.Type, Error: j.Error,
		Value: j.Stored,
	}
	return nil
}

// ErrLate is the cause of a dead letter whose value reached an event-time window after that window had closed. Event
// time never goes back, so the value is late again if it is replayed to the same window.
var ErrLate = errors.New("the value is late")
