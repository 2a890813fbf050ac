// Package deadletter keeps, on the local disk, the tuples that a topology gave up on.
//
// A store is a folder of append-only segment files (docs/reference/stored-formats.md). Any number of processes share one folder. A
// segment belongs to the one Writer that created it, and whoever changes the folder holds a lock on it meanwhile.
// Letters are removed by replacing their segment; its Writer notices at its next Append, and starts another. Readers
// take no lock.
//
// Letters that are to be replayed move to segments in a subfolder, the queue, from which a worker claims them.
//
// Four things keep the letters' sum right through failures:
//
//   - A letter's id follows from its input, so a repeat has the same one, and records with one id are one letter (id.go).
//   - A move between folders or hosts writes before it deletes. A crash can leave two copies of one record, which its
//     nonce tells from a letter that was replayed and has failed again.
//   - With state, a letter is stamped with the checkpoint that will cover its writing, and then its replay. A restore
//     undoes whichever came after the restored checkpoint (timeline.go, settle.go).
//   - Where there is a checkpoint store, it has a copy of the folder (backup.go), from which another host takes the
//     letters of one that is lost (adopt.go).
package deadletter

import (
	"encoding/json"
	"errors"
	"path/filepath"
	"time"

	"github.com/topo/topo/internal/encoding/stored"
)

// Dir is the store of the topology that has the given folder.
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
	// Nonce is random for each Append of a letter, and stays with that record wherever it is moved.
	Nonce uint64
	// Written and Replayed say when a topology with state stored the letter, and when it took it from the queue.
	Written, Replayed *Stamp
}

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
	*l = Letter{
		ID: j.ID, Time: j.Time, Component: j.Component, Task: j.Task, Input: j.Input, Type: j.Type, Error: j.Error,
		Value: j.Stored,
	}
	return nil
}
