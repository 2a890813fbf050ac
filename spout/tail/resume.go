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

// This file handles topologies with state, in which both the position file and the checkpoint describe each file.
//
// The position file says which file has which origin, and how its bytes divide into records. Both facts are durable
// before a record is emitted, so the position file is never behind a checkpoint on them. The checkpoint says how far
// each origin has been read. The position file's own offset can be behind the checkpoint after a crash, or ahead of it
// when an older checkpoint is restored, so that offset only seeds the very first run.

// A partition is a file as checkpoints know it. Acks are cumulative: each covers all earlier records of the file.
type partition struct {
	name       string
	stableName string       // the name without the host; empty if name has no host either
	read       int64        // the end of the last record that was read; only the follower uses it
	acked      atomic.Int64 // the end of the last record that a checkpoint has

	// The file is caught up once Next has returned the records up to end.
	emitted atomic.Int64
	end     atomic.Int64 // read, or math.MaxInt64 while the file has more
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

// partitionName is a stored format. It includes the host, so that a task can tell its own gone files from the files of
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

// resume moves each file to its offset in the checkpoint, and polls once. It returns the offsets of the files that have
// something to read, which event time must wait for, and -1 for each name that the checkpoint can forget.
func (r *follower) resume(saved map[string]int64, notes map[string]string) (map[string]int64, error) {
	names, own, err := r.claim(saved)
	if err != nil {
		return nil, topology.Permanent(err)
	}
	store, stateID := r.host.CheckpointStore()
	shares := r.hostShares(saved, notes)
	hosts, err := r.checkLineage(shares, stateID)
	if err != nil {
		return nil, topology.Permanent(err)
	}
	if saved == nil && r.countedByOther(stateID) {
		return nil, topology.Permanent(fmt.Errorf("a topology with state has read the files up to the offsets in %s, "+
			"and %s has none of its checkpoints, so the state would lack those records\n"+
			"Put that store back, or start from a savepoint. To start with no state, delete %[1]s: "+
			"the files are then read as on a first run", r.store.path, store))
	}
	r.resumed, r.store.StateID = true, stateID
	if r.store.Lineage.empty() && len(r.files)+len(saved) > 0 { // with no files, the spout is still free to move
		r.advanceLineage()
	}
	var generation int64 // the checkpoint's
	for _, host := range hosts {
		if v := shares[host].revision; v != nil {
			generation = max(generation, v.run.Generation)
		}
		if _, has := saved[revisionPartition(host)]; has && host != r.host.HostID() {
			own[revisionPartition(host)] = -1 // the position file has moved here
		}
	}
	r.reportGone(names, saved, generation)
	for _, f := range r.files {
		if f.Gone && f.Start != nil {
			f.Forgotten = r.forgetBytes(f.Emitted - *f.Start)
		}
		name, known := names[f.Origin]
		switch {
		case known:
			r.move(f, saved[name])
		case f.Start != nil && saved != nil:
			r.move(f, *f.Start)
		default:
			f.Start = nil // the position file's offset seeds the checkpoint
		}
		r.addPartition(f)
		if f.Gone {
			f.Start = nil // as in a tombstone, since the checkpoint is about to forget the file
		} else if known {
			own[f.partition.name] = f.Offset // perhaps under a new name for the host
		}
	}
	r.dirty, r.mustSave = true, true
	r.poll(events{})
	r.mustScan = true // the watcher gets its folders only after a scan in follow
	for _, f := range r.files {
		if name := f.partition.name; f.readable() && !f.idle() {
			own[name] = f.Offset
		} else if _, has := saved[name]; has && !f.Gone {
			delete(own, name) // the checkpoint keeps it, and event time does not wait for it
		}
	}
	return own, nil
}

// countedByOther reports whether the position file has moved past records that were counted by a different state.
func (r *follower) countedByOther(stateID string) bool {
	moved := func(f *file) bool { return f.Start != nil && f.Offset > *f.Start }
	return r.store.StateID != "" && r.store.StateID != stateID &&
		(len(r.store.Tombstones) > 0 || slices.ContainsFunc(r.files, moved))
}

// claim finds this task's part of a checkpoint: the known files, and this host's files that are gone. It returns their
// partition names by origin, and a map from each of those names to -1.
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
		case known[origin] || origin != 0 && host == r.host.HostID():
			names[origin], own[name] = name, -1
		}
	}
	return names, own, nil
}

// maxTombstones is how many tombstones are kept.
const maxTombstones = 256

// addTombstone keeps what a restore needs to know about a file that is being forgotten.
func (r *follower) addTombstone(f *file) {
	gone := append(r.store.Tombstones, tombstone{
		Origin: f.Origin, Name: f.Name, End: f.partition.read, Start: f.Start, Forgotten: f.Forgotten,
	})
	excess := max(0, len(gone)-maxTombstones)
	r.store.Tombstones = gone[excess:]
	for _, t := range gone[:excess] {
		r.expired.unsaved = append(r.expired.unsaved, t.Origin)
	}
}

// expired holds the files whose tombstones have been dropped, until checkpoints have been told to forget them. That
// must wait until the position file has been saved without them. Otherwise a restore would find a file or a tombstone
// that the checkpoint lacks, and conclude that its records are missing from the state.
type expired struct {
	unsaved []uint64 // origins; only the follower uses it

	mu    sync.Mutex
	names []string
}

// releaseExpired hands the expired files to GonePartitions. It is called after the position file has been saved.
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

// reportGone reports as lost the bytes of gone files that only a later checkpoint than the restored one had.
func (r *follower) reportGone(names map[uint64]string, saved map[string]int64, generation int64) {
	for i, t := range r.store.Tombstones {
		var lost int64
		if name, known := names[t.Origin]; known {
			lost = t.End - saved[name]
		} else if t.Start != nil && saved != nil {
			lost = t.End - *t.Start
		} else if generation < t.Forgotten.Generation && saved != nil {
			lost = t.Forgotten.Bytes
		}
		r.reportLoss(t.Name, lost, "it was gone when the topology went back to an older checkpoint")
		if t.Start != nil {
			r.store.Tombstones[i].Start, r.store.Tombstones[i].Forgotten = nil, r.forgetBytes(t.End-*t.Start)
		}
	}
}

// forgetBytes begins a generation, which tells the checkpoints that forget a gone file from those that never had it.
func (r *follower) forgetBytes(bytes int64) forgotten {
	if bytes <= 0 {
		return forgotten{}
	}
	r.advanceLineage()
	return forgotten{r.store.Lineage.revision().run.Generation, bytes}
}

// move sets the offset of a file that has not been read in this run. If the offset moves back before the segments, the
// first segment covers the difference.
func (r *follower) move(f *file, offset int64) {
	f.Offset, f.Count = offset, 0
	f.Segments = slices.DeleteFunc(f.Segments, func(s segment) bool { return s.End <= offset })
	if f.Lost {
		r.reportLoss(f.Name, f.Emitted-offset, "it was gone when the topology went back to a checkpoint")
	}
	f.Emitted = 0
}

// addPartition gives a file a partition that starts at the file's offset.
func (r *follower) addPartition(f *file) {
	if f.Start == nil {
		f.Start = new(f.Offset)
	}
	f.partition = &partition{name: partitionName(f.Origin, r.host.HostID()), read: f.Offset}
	f.partition.stableName = partitionName(f.Origin, "")
	f.partition.acked.Store(f.Offset)
	f.partition.emitted.Store(f.Offset)
}
