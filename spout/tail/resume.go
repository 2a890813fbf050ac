package tail

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/topo/topo/topology"
)

// This file is about topologies with state, where two records of a file's position exist and each has its say.
//
// The position file says which file has which origin, and how its bytes divide into records. Both are durable before a
// record is emitted, so the file is never behind a checkpoint in them. The checkpoint says how far each origin has
// been read. The position file's own offset may be behind that, after a crash, or ahead, if an older checkpoint is
// restored, so it only seeds the very first run.

// A partition is a file as checkpoints know it. An ack stands for all the records before it too.
type partition struct {
	name       string
	stableName string       // without the host; empty if name is that
	read       int64        // the end of the last record; it belongs to the follower
	acked      atomic.Int64 // the end of the last record that a checkpoint has

	// The file is caught up once Next has given the records up to end.
	given atomic.Int64
	end   atomic.Int64 // read, or math.MaxInt64 while the file has more
}

// Position returns where the record lies.
func (r Receipt) Position() topology.Position {
	if r.partition == nil {
		return topology.Position{}
	}
	return topology.Position{Partition: r.partition.name, Next: r.end}
}

// StableName returns the name that the record's file has without state, or "" if its position has that one.
func (r Receipt) StableName() string {
	if r.partition == nil {
		return ""
	}
	return r.partition.stableName
}

// partitionName is a stored format. The host is in it so that a task can tell its own files that are gone from those of
// other tasks.
func partitionName(origin uint64, host string) string {
	return fmt.Sprintf("file %016x on %s", origin, host)
}

func parsePartitionName(name string) (origin uint64, host string, err error) {
	number, host, _ := strings.Cut(strings.TrimPrefix(name, "file "), " on ")
	if origin, err = strconv.ParseUint(number, 16, 64); err != nil || name != partitionName(origin, host) {
		return 0, "", fmt.Errorf("the checkpoint has the partition %q, which is another kind of spout's: "+
			"give this one another name", name)
	}
	return origin, host, nil
}

// resume moves each file to where the checkpoint has it, and takes the first look. It returns the files that have
// something to read, which event time must wait for, and -1 for the names that the checkpoint can forget.
func (r *follower) resume(saved map[string]int64) (map[string]int64, error) {
	names, own, err := r.claim(saved)
	if err != nil {
		return nil, topology.Permanent(err)
	}
	store, stateID := r.host.CheckpointStore()
	if saved == nil && r.countedByOther(stateID) {
		return nil, topology.Permanent(fmt.Errorf("a topology with state has read the files up to the offsets in %s, "+
			"and %s has none of its checkpoints, so the state would lack those records\n"+
			"Put that store back, or start from a savepoint with `topo submit --from`. To start with no state, delete %[1]s: "+
			"the files are then read as on a first run", r.store.path, store))
	}
	r.resumed, r.store.StateID = true, stateID
	r.reportGone(names, saved)
	for _, f := range r.files {
		name, known := names[f.Origin]
		switch {
		case known:
			r.move(f, saved[name])
		case f.Start != nil && saved != nil:
			r.move(f, *f.Start)
		default:
			f.Start = nil // its own offset seeds it
		}
		r.enrol(f)
		if f.Buried {
			f.Start = nil // as in a remnant, since the checkpoint is about to forget it
		} else if known {
			own[f.partition.name] = f.Offset // perhaps under a new name for the host
		}
	}
	r.dirty, r.mustSave = true, true
	r.look(news{})
	r.mustScan = true // from which the watcher learns its folders
	for _, f := range r.files {
		if name := f.partition.name; f.readable() && !f.idle() {
			own[name] = f.Offset
		} else if _, has := saved[name]; has && !f.Buried {
			delete(own, name) // the checkpoint keeps it, and event time does not wait for it
		}
	}
	return own, nil
}

// countedByOther reports whether the position file has moved past records that another state than this one has counted.
func (r *follower) countedByOther(stateID string) bool {
	moved := func(f *file) bool { return f.Start != nil && f.Offset > *f.Start }
	return r.store.StateID != "" && r.store.StateID != stateID && (len(r.store.Gone) > 0 || slices.ContainsFunc(r.files, moved))
}

// claim finds this task's part of a checkpoint. It returns the names of the known files, and of this host's that are
// gone, by their origins, and -1 for each of those names.
func (r *follower) claim(saved map[string]int64) (names map[uint64]string, own map[string]int64, _ error) {
	names, own = map[uint64]string{}, map[string]int64{}
	known := map[uint64]bool{}
	for _, f := range r.files {
		known[f.Origin] = true
	}
	for name := range saved {
		switch origin, host, err := parsePartitionName(name); {
		case err != nil:
			return nil, nil, err
		case !known[origin] && host != r.host.HostID():
		case !known[origin] && r.firstRun:
			return nil, nil, fmt.Errorf("the checkpoint has files of this host, and %s, which says what they are, is "+
				"missing: restore it or, to count the files' records a second time, rename the spout and give its old name "+
				"to topology.Forget", r.store.path)
		default:
			names[origin], own[name] = name, -1
		}
	}
	return names, own, nil
}

// maxRemnants is how many files that are gone are remembered.
const maxRemnants = 256

// leaveRemnant keeps what a restore needs to know of a file that is being forgotten.
func (r *follower) leaveRemnant(f *file) {
	gone := append(r.store.Gone, remnant{Origin: f.Origin, Name: f.Name, End: f.partition.read, Start: f.Start})
	excess := max(0, len(gone)-maxRemnants)
	r.store.Gone = gone[excess:]
	for _, t := range gone[:excess] {
		r.expired.unsaved = append(r.expired.unsaved, t.Origin)
	}
}

// expired holds the files that not even a remnant is left of, until checkpoints have been told to forget them. That must
// wait until the position file has forgotten them too: a restore takes a file or a remnant that the checkpoint lacks for
// one whose records are missing from the state.
type expired struct {
	unsaved []uint64 // origins; it belongs to the follower

	mu    sync.Mutex
	names []string
}

// releaseExpired is called when the position file has been saved.
func (r *follower) releaseExpired() {
	e := &r.expired
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, origin := range e.unsaved {
		e.names = append(e.names, partitionName(origin, r.host.HostID()))
	}
	e.unsaved = nil
}

// GonePartitions names the files that checkpoints can forget: see topology.PartitionForgetter.
func (s *spout) GonePartitions() []string {
	e := &s.follower.expired
	e.mu.Lock()
	defer e.mu.Unlock()
	names := e.names
	e.names = nil
	return names
}

// reportGone reports what a checkpoint lacks of the files that only a later one had in full.
func (r *follower) reportGone(names map[uint64]string, saved map[string]int64) {
	for i, t := range r.store.Gone {
		from := t.End
		if name, known := names[t.Origin]; known {
			from = saved[name]
		} else if t.Start != nil && saved != nil {
			from = *t.Start
		}
		r.reportLoss(t.Name, t.End-from, "it was gone when the topology went back to an older checkpoint")
		r.store.Gone[i].Start = nil
	}
}

// move sets the offset of a file that has not been read in this run. Where it goes back before the stretches, the first
// of them covers the difference.
func (r *follower) move(f *file, offset int64) {
	f.Offset, f.Count = offset, 0
	f.Stretches = slices.DeleteFunc(f.Stretches, func(s stretch) bool { return s.End <= offset })
	if f.Lost {
		r.reportLoss(f.Name, f.Emitted-offset, "it was gone when the topology went back to a checkpoint")
	}
	f.Emitted = 0
}

// enrol makes a partition of a file, which starts at its offset.
func (r *follower) enrol(f *file) {
	if f.Start == nil {
		f.Start = new(f.Offset)
	}
	f.partition = &partition{name: partitionName(f.Origin, r.host.HostID()), read: f.Offset}
	f.partition.stableName = partitionName(f.Origin, "")
	f.partition.acked.Store(f.Offset)
	f.partition.given.Store(f.Offset)
}
