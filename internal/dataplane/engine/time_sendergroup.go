package engine

import "slices"

// A senderGroup merges the bolt tasks, among a component's senders, whose watermarks come from the same spouts. A
// merger counts the group as one sender.
//
// All members learn of the same idleness and of the same return from it, but each only after finishing its earlier
// inputs. So an idle member beside an active member may just be behind. Its timers are then still to fire, and their
// emits would be late if the member were skipped.
type senderGroup summaryTree

// set records a member's watermark and returns the group's, which is the lowest of all members, idle or not. A member that
// has ended counts as active, because the others are about to end too.
func (g senderGroup) set(member int, m watermark) watermark {
	tree := summaryTree(g)
	tree.set(member, summary{lowest: m.at, states: 1 << m.state})
	return watermark{tree.root().lowest, tree.root().state()}
}

// senderPlace says where the watermarks of a component's tasks enter a merger.
type senderPlace struct {
	sender int // the index in the merger of a spout's first task, or of a bolt's group
	group  *senderGroup
	member int // the index in the group of a bolt's first task
}

// newMergerFor returns the merger for a component's timed senders, and the place of each sender in it.
func newMergerFor(v *vertex) (*merger, map[*vertex]senderPlace) {
	places, senders, ceiling := map[*vertex]senderPlace{}, 0, noCeiling
	for _, first := range v.timed {
		if _, placed := places[first]; placed {
			continue
		}
		if first.component.IsSpout() {
			places[first] = senderPlace{sender: senders}
			senders += len(first.placements)
			continue
		}
		g, members := new(senderGroup), 0
		for _, other := range v.timed {
			if !other.component.IsSpout() && slices.Equal(other.timeSources, first.timeSources) {
				places[other] = senderPlace{sender: senders, group: g, member: members}
				members += len(other.placements)
			}
		}
		*g = senderGroup(newSummaryTree(members))
		if slices.Equal(first.timeSources, v.timeSources) {
			ceiling = senders
		}
		senders++
	}
	m := newMerger(senders, v.idleAfter)
	m.ceiling = ceiling
	return m, places
}
