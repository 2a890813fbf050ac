package kafka

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/topo/topo/topology"
)

// resume takes the member out of its group for good, opens its share of the partitions where saved has them, and
// returns their positions. A partition whose leader is away is opened later. It comes before run.
func (m *member) resume(saved map[string]int64, notes map[string]string) (map[string]int64, error) {
	var err error
	if m.marks, err = parseMarks(saved, notes); err != nil {
		return nil, topology.Permanent(err)
	}
	// With an instance id, a commit would be fenced by a predecessor that has kept its place in the group.
	if err := m.connect(false); err != nil {
		return nil, err
	}
	m.joined, m.counted = true, saved != nil

	if err = m.lookAtTopics(); err == nil && saved == nil {
		err = m.seed()
	} else if err == nil {
		m.baseline = nil
		_ = m.placePartitions(leadersWait) // the first step meets the same error, and reports it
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
	return m.announce(), nil
}

// announce returns the start of each partition in the member's share, and -1 for the names that those replace.
func (m *member) announce() map[string]int64 {
	own := map[string]int64{}
	for _, p := range m.wanted() {
		at := m.marks.latest(p, m.survey.topics[p.topic].ID) // even without a leader, it holds event time back
		l := m.leases[p]
		if l != nil {
			at = l.mark()
		} else if m.awaitsID(p) {
			continue // which of its marks holds is not known yet, and the checkpoint keeps them all
		}
		for _, old := range m.marks[p] {
			if old.name != "" && sameTopic(old.topicID, at.topicID) {
				own[old.name] = -1
			}
		}
		at.name = at.String()
		own[at.name] = at.offset
		m.marks.put(at)
		if l != nil {
			l.book.name = at.name // nothing is being delivered yet
		}
	}
	return own
}

// seed opens the partitions of the very first run, at the group's offsets or the configured start. It must place them
// all, since one that the first checkpoint lacks is read from its beginning.
func (m *member) seed() error {
	if m.cfg.Pattern == "" && len(m.survey.forbidden) > 0 {
		if !m.cfg.StopAtEnd {
			return m.survey.problem()
		}
		m.failPermanently(errors.Join(m.survey.faults...))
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
		m.marks.put(mark{stretch: stretch{partition: p, topicID: cmp.Or(c.topicID, noTopicID)}, place: c.place})
	}
	needsLeader := func(p partition) bool { return m.startApplies(p) && len(m.marks[p]) == 0 }
	if slices.ContainsFunc(m.wanted(), m.awaitsID) {
		return errUnidentified
	}
	wait := leadersWait
	if slices.ContainsFunc(m.wanted(), needsLeader) {
		wait = 4 * callTimeout // for each of its questions
	}
	err = m.placePartitions(wait)
	if slices.ContainsFunc(m.unopened(), needsLeader) {
		return cmp.Or(err, m.survey.problem(), errNoAnswer)
	}
	return nil
}

// checkStore fails the spout if the group's offsets are ahead of the state, because other checkpoints have counted the
// records before them. Every task looks at every partition, so that none starts and replaces the evidence.
func (m *member) checkStore() error {
	partitions := m.survey.partitions()
	commits, err := m.client.groupOffsets(partitions)
	if err != nil {
		return err
	}
	store, stateID := m.task.CheckpointStore()
	for _, p := range partitions {
		switch c := commits[p]; {
		case c.stateID == "" || !c.mayBeOf(m.survey.topics[p.topic].ID):
		case c.stateID == stateID:
			m.counted = true
		default:
			m.failPermanently(fmt.Errorf("a topology with state has read %v up to offset %d as group %q, "+
				"and %s has none of its checkpoints, so the state would lack those records\n"+
				"Put that store back, or start from a savepoint with `topo submit --from`. To start with no state, give the "+
				"spout a new group, or set this group's offsets anew with kafka.SetOffsets or Kafka's own tools",
				p, c.offset, m.cfg.Group, store))
			return nil
		}
	}
	return nil
}

// awaitsID reports whether it takes its topic's id to tell where p is to be read.
func (m *member) awaitsID(p partition) bool {
	return m.survey.unidentified[p.topic] &&
		slices.ContainsFunc(m.marks[p], func(at mark) bool { return at.topicID != noTopicID })
}

// openFromCheckpoint gives each of the partitions a lease that starts from its saved position.
func (m *member) openFromCheckpoint(partitions []partition, extents map[partition]extent) (err error) {
	for _, p := range partitions {
		if m.awaitsID(p) {
			err = errUnidentified
			continue
		}
		l := m.newLease(p)
		at := m.marks.latest(p, l.topicID)
		l.book = &book{generation: at.generation, name: at.name}
		h := history{known: true, place: at.place, identified: at.topicID != noTopicID}
		if at.unread() {
			l.book.generation, h = 0, history{stale: len(m.marks[p]) > 0}
		}
		m.start(l, h, extents[p])
	}
	return err
}

// commitForLag makes the last commit of a resumed member. No run will start from it, so a failure is no error.
func (m *member) commitForLag() {
	if err := m.commit(); err != nil {
		m.log.Warn("the group's offsets stay behind the checkpoint", "error", err)
	}
	if len(m.leases) > 0 {
		m.reportLag()
	}
}
