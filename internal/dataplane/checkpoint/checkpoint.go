// Package checkpoint defines the stored form of checkpoints and savepoints, and the log to which one owner at a time
// commits them. docs/reference/stored-formats.md describes the bytes.
//
// A checkpoint is a record and the parts that it names. Parts are written first, under random names. The record is then
// created under the next number, which is atomic and fails if another owner has taken that number.
package checkpoint

import (
	"bytes"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/encoding/stored"
	"github.com/topo/topo/internal/storage/objects"
)

const (
	version = 1
	header  = "topo-checkpoint %d %08x\n" // the version, and the checksum of the rest

	recordSuffix = ".checkpoint"
	partSuffix   = ".part"
)

// ErrDamaged is wrapped by the error for a record or a part that is missing or corrupt.
var ErrDamaged = errors.New("damaged")

// Refusal is an error that a retry cannot fix. Every other error of this package, except ErrDamaged, is an outage.
type Refusal struct{ Err error }

func (r Refusal) Error() string { return r.Err.Error() }
func (r Refusal) Unwrap() error { return r.Err }

func refusef(format string, args ...any) error { return Refusal{fmt.Errorf(format, args...)} }

// Checkpoint is a topology's state and its sources' positions at one cut. It does not change once it is committed.
type Checkpoint struct {
	Number int64     `json:"number"`
	Time   time.Time `json:"time"`
	Owner  Owner     `json:"owner"`
	// Claim marks a record that only announces a new owner, and has no content but the StateID.
	Claim bool `json:"claim,omitempty"`
	// Lineage names the savepoint that this checkpoint descends from, if any.
	Lineage string `json:"lineage,omitempty"`
	// Letters is the checkpoint's position in the timeline of dead letters. See deadletters.go.
	Letters *deadletter.Timeline `json:"letters,omitempty"`
	// Outstanding, in a savepoint, holds the dead letters that had been written and not replayed at its cut.
	Outstanding []Part `json:"outstanding,omitempty"`

	Content
}

// Content is what a restore needs.
type Content struct {
	// StateID is chosen at random for each store, and copied to every later record and savepoint. A source that has
	// saved the id can thus tell the store that counted its records from an empty one.
	StateID string `json:"state_id,omitempty"`
	// Sources has, for each spout, the position of each of its partitions.
	Sources map[string]map[string]Position `json:"sources,omitempty"`
	// Watermarks has each bolt's event time, in nanoseconds since 1970.
	Watermarks map[string]int64 `json:"watermarks,omitempty"`
	Shards     []Shard          `json:"shards,omitempty"`
}

// Owner is the run that wrote a record.
type Owner struct {
	// Cluster is the cluster's id. It is empty for a standalone topology.
	Cluster string `json:"cluster,omitempty"`
	Epoch   uint64 `json:"epoch,omitempty"`
	Host    string `json:"host"`
	// Deployment identifies a submission to the cluster, and Revision the version of its program that ran.
	Deployment string `json:"deployment,omitempty"`
	Revision   uint64 `json:"revision,omitempty"`
	// Accepted is the deployment's last revision to have passed its trial. See trial.go.
	Accepted uint64 `json:"-"`
	// Checkpointed says that the deployment is known to have a checkpoint, so it must never start without one.
	Checkpointed bool `json:"-"`
	// Run is random for each start.
	Run string `json:"run"`
}

// Position is how far one partition of a source has been processed.
type Position struct {
	Next int64 `json:"next"`
	Progress
	// Note is the spout's topology.Noter text for the value before Next. Releases without this field drop it.
	Note string `json:"note,omitempty"`
}

// Progress is how far event time has come in one partition. Its times are nanoseconds since 1970, or zero for none.
type Progress struct {
	// Latest is the highest time that is trusted.
	Latest int64 `json:"latest,omitempty"`
	// Step is how many nanoseconds past Latest a time may be and still be trusted at once, or zero for the default.
	Step int64 `json:"step,omitempty"`
	// Ahead has the times beyond Latest plus Step, which wait for later records to confirm them.
	Ahead [2]int64 `json:"ahead,omitzero"`
	// Outlier is the highest time that was not trusted when it came.
	Outlier int64 `json:"outlier,omitempty"`
}

// Shard is one task's share of one piece of state.
type Shard struct {
	Component string `json:"component"`
	State     string `json:"state"`
	Shape     string `json:"shape"`
	// Types is a fingerprint of the key's and the value's types. A program that has the same ones need not check the rows.
	Types string `json:"types,omitempty"`
	// Marshalled maps paths within the key and value types to the types there that marshal themselves. The rows alone
	// do not show which type wrote such bytes.
	Marshalled map[string]string `json:"marshalled,omitempty"`
	// The shard has the key groups from From, inclusive, to To, exclusive.
	From int `json:"from"`
	To   int `json:"to"`
	// Parts are applied in this order.
	Parts []Part `json:"parts,omitempty"`
}

// Part names an object that holds one run of stored rows.
type Part struct {
	Name   string `json:"name"`
	Bytes  int    `json:"bytes"`
	CRC32C uint32 `json:"crc32c"`
}

func checksum(data []byte) uint32 { return crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)) }

// NewPart names and describes the part that is to hold data, for the owner whose claim has the given number.
func NewPart(claim int64, data []byte) Part {
	return Part{Name: fmt.Sprintf("%012d.%s%s", claim, rand.Text(), partSuffix), Bytes: len(data), CRC32C: checksum(data)}
}

// Read returns the part's content, after checking its length and checksum.
func (p Part) Read(ctx context.Context, store objects.Store) ([]byte, error) {
	data, err := store.Get(ctx, p.Name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%w: its part %s is missing", ErrDamaged, p.Name)
	case err != nil:
		return nil, err
	case len(data) != p.Bytes:
		return nil, fmt.Errorf("%w: its part %s has %d bytes, and should have %d", ErrDamaged, p.Name, len(data), p.Bytes)
	case checksum(data) != p.CRC32C:
		return nil, fmt.Errorf("%w: its part %s fails its checksum", ErrDamaged, p.Name)
	}
	return data, nil
}

// Parts returns the parts of all shards.
func (c *Content) Parts() (parts []Part) {
	for _, shard := range c.Shards {
		parts = append(parts, shard.Parts...)
	}
	return parts
}

func (c *Checkpoint) encode() ([]byte, error) {
	body, err := json.Marshal(c)
	body = append(body, '\n')
	return append(fmt.Appendf(nil, header, version, checksum(body)), body...), err
}

func decode(data []byte) (*Checkpoint, error) {
	var format int
	var sum uint32
	first, body, _ := bytes.Cut(data, []byte("\n"))
	if _, err := fmt.Sscanf(string(first)+"\n", header, &format, &sum); err != nil {
		return nil, fmt.Errorf("%w: its record does not start as a checkpoint's does", ErrDamaged)
	}
	if format > version {
		return nil, refusef("it was %w", stored.Newer(format, version))
	}
	c := new(Checkpoint)
	if checksum(body) != sum || json.Unmarshal(body, c) != nil {
		return nil, fmt.Errorf("%w: its record is cut short or fails its checksum", ErrDamaged)
	}
	for _, p := range slices.Concat(c.Outstanding, c.Parts()) {
		if _, ours := numberOf(p.Name); !ours || strings.ContainsAny(p.Name, `/\`) {
			return nil, fmt.Errorf("%w: its record has %q for the name of a part", ErrDamaged, p.Name)
		}
	}
	return c, nil
}
