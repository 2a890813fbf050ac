package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/topo/topo/topology"
)

// resume switches the member to checkpoints, after which it never joins its group. It opens the task's share of the
// partitions at the saved positions, and returns their positions. A partition whose leader is down is opened later.
// resume must be called before run.
func (m *member) resume(saved map[string]int64, notes map[string]string) (map[string]int64, error) {
	var err error
	if m.savedPositions, err = parseSavedPositions(saved, notes); err != nil {
		return nil, topology.Permanent(err)
	}
	// With an instance id, a commit would be fenced by a predecessor that has kept its place in the group.
	if err := m.connect(false); err != nil {
		return nil, err
	}
	m.joined, m.stateHasRecords = true, saved != nil

	if err = m.refreshTopics(); err == nil && saved == nil {
		err = m.seed()
	} else if err == nil {
		m.baseline = nil
		_ = m.updateLeases(leadersWait) // the first step meets the same error, and reports it
	}
	m.reportConnection(err)
	if m.failure != nil {
		return nil, m.failure
	}
	if err != nil {
		return nil, topology.Unavailable(fmt.Errorf("kafka: %w", m.explain(err)))
	}
	m.baseline = nil // Config.Start never applies after the first checkpoint
	m.publish()
	return m.startPositions(), nil
}

// startPositions returns the start of each partition in the task's share, by name. A name that has been superseded maps
// to -1, which removes it from the checkpoint.
func (m *member) startPositions() map[string]int64 {
	own := map[string]int64{}
	for _, p := range m.wanted() {
		at := m.savedPositions.latest(p, m.snapshot.topics[p.topic].ID) // even without a leader, it holds event time back
		l := m.leases[p]
		if l != nil {
			at = l.savedPosition()
		} else if m.awaitsID(p) {
			continue // it is not known yet which saved position applies, so the checkpoint keeps them all
		}
		for _, old := range m.savedPositions[p] {
			if old.name != "" && sameTopic(old.topicID, at.topicID) {
				own[old.name] = -1
			}
		}
		at.name = at.String()
		own[at.name] = at.offset
		m.savedPositions.put(at)
		if l != nil {
			l.runTracker.name = at.name // nothing is being delivered yet
		}
	}
	return own
}

// seed opens the partitions of the very first run, at the group's offsets or at Config.Start. It must find a position
// for all of them, because a partition that the first checkpoint lacks is read from its beginning.
func (m *member) seed() error {
	if m.cfg.Pattern == "" && len(m.snapshot.forbidden) > 0 {
		if !m.cfg.StopAtEnd {
			return m.snapshot.problem()
		}
		m.failPermanently(errors.Join(m.snapshot.faults...))
		return nil
	}
	if err := m.checkStore(); err != nil || m.failure != nil {
		return err
	}
	if err := m.establishBaseline(); err != nil || m.failure != nil {
		return err
	}
	commits, err := m.client.groupOffsets(m.wanted())
	if err != nil {
		return err
	}
	for p, c := range commits {
		m.savedPositions.put(savedPosition{logID: logID{partition: p, topicID: cmp.Or(c.topicID, noTopicID)}, position: c.position})
	}
	needsLeader := func(p partition) bool { return m.startApplies(p) && len(m.savedPositions[p]) == 0 }
	if slices.ContainsFunc(m.wanted(), m.awaitsID) {
		return errUnidentified
	}
	wait := leadersWait
	if slices.ContainsFunc(m.wanted(), needsLeader) {
		wait = 4 * callTimeout // a whole log range takes up to four requests
	}
	err = m.updateLeases(wait)
	if slices.ContainsFunc(m.unopened(), needsLeader) {
		return cmp.Or(err, m.snapshot.problem(), errNoAnswer)
	}
	return nil
}

// checkStore fails the spout if the group's commits show that another state has counted the records before them, and
// this state has not. Every task checks every partition, so that no task starts and overwrites those commits.
func (m *member) checkStore() error {
	partitions := m.snapshot.partitions()
	commits, err := m.client.groupOffsets(partitions)
	if err != nil {
		return err
	}
	store, stateID := m.task.CheckpointStore()
	for _, p := range partitions {
		switch c := commits[p]; {
		case c.stateID == "" || !c.mayBeOf(m.snapshot.topics[p.topic].ID):
		case c.stateID == stateID:
			m.stateHasRecords = true
		default:
			m.failPermanently(fmt.Errorf("a topology with state has read %v up to offset %d as group %q, "+
				"and %s has none of its checkpoints, so the state would lack those records\n"+
				"Put that store back, or start from a savepoint. To start with no state, give the "+
				"spout a new group, or set this group's offsets again with kafka.SetOffsets or Kafka's own tools",
				p, c.offset, m.cfg.Group, store))
			return nil
		}
	}
	return nil
}

// awaitsID reports whether p's saved position cannot be chosen until its topic's id is known.
func (m *member) awaitsID(p partition) bool {
	return m.snapshot.unidentified[p.topic] &&
		slices.ContainsFunc(m.savedPositions[p], func(at savedPosition) bool { return at.topicID != noTopicID })
}

// openFromCheckpoint gives each of the partitions a lease that starts from its saved position.
func (m *member) openFromCheckpoint(partitions []partition, logRanges map[partition]logRange) (err error) {
	for _, p := range partitions {
		if m.awaitsID(p) {
			err = errUnidentified
			continue
		}
		l := m.newLease(p)
		at := m.savedPositions.latest(p, l.topicID)
		l.runTracker = &runTracker{generation: at.generation, name: at.name}
		h := history{known: true, position: at.position, identified: at.topicID != noTopicID}
		if at.unread() {
			l.runTracker.generation, h = 0, history{stale: len(m.savedPositions[p]) > 0}
		}
		m.start(l, h, logRanges[p])
	}
	return err
}

// commitForLag makes the last commit of a resumed member. The commit only shows the lag, so a failure is just logged.
func (m *member) commitForLag() {
	if err := m.commit(); err != nil {
		m.log.Warn("the group's offsets stay behind the checkpoint", "error", err)
	}
	if len(m.leases) > 0 {
		m.reportLag()
	}
}
