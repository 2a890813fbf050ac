// Package deadletter keeps, on the local disk, the tuples that a topology gave up on.
//
// A store is a folder of append-only segment files (docs/formats.md). Any number of processes share one folder. A
// segment belongs to the one Writer that created it, and whoever changes the folder holds a lock on it meanwhile.
// Letters are removed by replacing their segment; its Writer notices at its next Append, and starts another. Readers
// take no lock.
//
// Letters that are to be replayed move to segments in a subfolder, the queue, from which a worker claims them.
package deadletter

import (
	"crypto/rand"
	"encoding/json"
	"errors"
	"path/filepath"
	"strings"
	"time"

	"github.com/topo/topo/internal/stored"
)

// Dir is the store of the topology that has the given folder.
func Dir(topologyDir string) string { return filepath.Join(topologyDir, "dead-letters") }

// A Letter is a tuple that was given up on, and the reason. The names of its fields are part of the stored format.
type Letter struct {
	ID        string    // from NewID; Append sets it if it is empty
	Time      time.Time // when the tuple was given up on; Append sets it if it is zero
	Component string
	Task      int
	Input     string // "component/stream" that the tuple came by; empty at a spout
	Type      string // the tuple's Go type
	Error     string
	Value     []byte // the tuple, as package stored encodes it
}

// NewID returns 13 lower-case letters and digits: 65 random bits.
func NewID() string { return strings.ToLower(rand.Text()[:13]) }

// letterJSON has the value twice: for people, and without loss for a replay.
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

// MarshalJSON gives the form in which letters leave Topo. A value that cannot be shown is null beside its stored form.
func (l Letter) MarshalJSON() ([]byte, error) {
	value, err := stored.JSON(l.Value)
	if err != nil {
		value = nil
	}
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
	*l = Letter{j.ID, j.Time, j.Component, j.Task, j.Input, j.Type, j.Error, j.Stored}
	return nil
}
