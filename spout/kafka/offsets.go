package kafka

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/kafkaconf"
)

// Offset is a position in a partition: the offset of the next record to read.
type Offset struct {
	Topic     string
	Partition int32
	Offset    int64
}

// GroupOffset is a group's position in one partition, with the bounds of the log.
type GroupOffset struct {
	Topic     string
	Partition int32
	Committed int64 // the next record to read, or -1 if the group has no offset
	Earliest  int64 // the oldest record that Kafka still has
	Latest    int64 // one past the newest record that can be read
	// Lost is how many offsets the group's spouts have counted in lost_records here, since [SetOffsets] last moved it.
	Lost int64
}

// Seek says where [SetOffsets] moves a group.
type Seek struct {
	// To moves every partition, unless there are Offsets.
	To Start
	// Offsets move the partitions that they name, and no others.
	Offsets []Offset
	// DryRun validates the move and reports it, but neither commits it nor waits for the group to empty.
	DryRun bool
	// OnMembers, if it is not nil, is called once if the group has members. It receives their number, and the longest
	// that SetOffsets will wait for them to leave.
	OnMembers func(members int, wait time.Duration)
}

// Move is a partition's position before [SetOffsets], and its offset after.
type Move struct {
	GroupOffset
	To int64
}

// Offsets returns the position of cfg's group in each partition of its topics, sorted by topic and partition. It does
// not join the group. If a partition's leader cannot be reached, the error names the partition.
func Offsets(ctx context.Context, cfg Config) (positions []GroupOffset, err error) {
	err = inspect(ctx, cfg, func(g *groupView) error {
		positions, _, err = g.positions(ctx, Earliest)
		return err
	})
	return positions, err
}

// SetOffsets moves cfg's group, so that a spout's next run starts there whatever its Start. It changes nothing unless
// every offset lies within a partition of cfg's topics.
//
// Kafka allows this only while the group is empty. A consumer that was killed stays a member until its session times
// out, so SetOffsets waits that long. It fails as soon as a member commits, which a live spout does every few seconds.
func SetOffsets(ctx context.Context, cfg Config, seek Seek) (moves []Move, err error) {
	if err := seek.To.validate(); err != nil {
		return nil, err
	}
	err = inspect(ctx, cfg, func(g *groupView) error {
		if moves, err = g.plan(ctx, seek); err != nil {
			return err
		}
		if err := g.awaitEmpty(ctx, seek); err != nil || seek.DryRun {
			return err
		}
		if moves, err = g.plan(ctx, seek); err != nil { // the logs may have moved during the wait
			return err
		}
		return g.commit(moves)
	})
	if err != nil {
		return nil, err
	}
	return moves, nil
}

// A groupView reads a group's offsets and its topics without joining the group.
type groupView struct {
	cfg      Config
	client   *client
	snapshot snapshot

	coverages map[partition]coverage // as of the last call of positions
}

// inspect connects, checks that every topic can be read, and calls f. It adds the underlying cause to a failed call's
// error.
func inspect(ctx context.Context, cfg Config, f func(*groupView) error) error {
	if err := cfg.Validate(); err != nil {
		return err
	}
	c, err := newClient(cfg, nil, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	defer c.close()
	if f, err := newFranzFetcher(cfg, 1); err == nil {
		defer f.close()
		c.franz.Store(f)
	}
	s, err := newTopicWatcher(cfg).snapshot(c, false)
	if err == nil {
		err = s.problem()
	}
	if err == nil {
		err = f(&groupView{cfg: cfg, client: c, snapshot: s})
	}
	if err == nil {
		return nil
	}
	if _, unreachable := errors.AsType[leaderError](err); unreachable && ctx.Err() == nil {
		err = c.monitor.Redact(err)
	} else if kafkaconf.CodeOf(err) != rdkafka.ErrNoError || ctx.Err() != nil {
		for event := c.Poll(0); event != nil; event = c.Poll(0) {
			if cause, ok := event.(rdkafka.Error); ok {
				c.monitor.Note(cause)
			}
		}
		err = c.monitor.Explain(err)
	}
	return errors.Join(fmt.Errorf("kafka: %w", err), ctx.Err())
}

// coordinatorMoves is how long a group may be without a coordinator, as after a broker's start or an election.
const coordinatorMoves = 5 * time.Second

func coordinatorIsMoving(err error) bool {
	return slices.Contains([]rdkafka.ErrorCode{
		rdkafka.ErrNotCoordinator, rdkafka.ErrCoordinatorNotAvailable, rdkafka.ErrCoordinatorLoadInProgress,
	}, kafkaconf.CodeOf(err))
}

// commits returns the group's last commit in each partition where it has one.
func (g *groupView) commits() (map[partition]commit, error) {
	commits, err := g.client.groupOffsets(g.snapshot.partitions())
	for deadline := time.Now().Add(coordinatorMoves); coordinatorIsMoving(err) && time.Now().Before(deadline); {
		time.Sleep(pollFor)
		commits, err = g.client.groupOffsets(g.snapshot.partitions())
	}
	maps.DeleteFunc(commits, func(p partition, c commit) bool { return !c.mayBeOf(g.snapshot.topics[p.topic].ID) })
	return commits, err
}

// positions returns the group's offsets, and the partitions' log ranges with the fields that start needs.
func (g *groupView) positions(ctx context.Context, start Start) ([]GroupOffset, map[partition]logRange, error) {
	commits, err := g.commits() // read before the ends, since a later commit could lie past them
	if err != nil {
		return nil, nil, err
	}
	partitions, cfg := g.snapshot.partitions(), g.cfg
	cfg.Start = start
	logRanges, err := g.client.logRanges(ctx, cfg, partitions, nil, false)
	if err != nil { // one connection may have dropped
		rest := slices.DeleteFunc(slices.Clone(partitions), func(p partition) bool { return logRanges[p].whole })
		var more map[partition]logRange
		if more, err = g.client.logRanges(ctx, cfg, rest, nil, false); err != nil {
			return nil, nil, err
		}
		maps.Copy(logRanges, more)
	}
	positions := make([]GroupOffset, len(partitions))
	g.coverages = map[partition]coverage{}
	for i, p := range partitions {
		positions[i] = GroupOffset{Topic: p.topic, Partition: p.index, Committed: noOffset, Earliest: logRanges[p].first, Latest: logRanges[p].end}
		if c, ok := commits[p]; ok {
			positions[i].Committed, positions[i].Lost = c.offset, c.lost
			g.coverages[p] = c.coverage
		}
	}
	return positions, logRanges, nil
}

func (g *groupView) plan(ctx context.Context, seek Seek) ([]Move, error) {
	positions, logRanges, err := g.positions(ctx, seek.To)
	if err != nil {
		return nil, err
	}
	if len(seek.Offsets) > 0 {
		return g.movesTo(seek.Offsets, positions)
	}
	moves := make([]Move, len(positions))
	for i, p := range positions {
		moves[i] = Move{p, startOf(history{}, seek.To, logRanges[partition{p.Topic, p.Partition}]).offset}
	}
	return moves, nil
}

// movesTo checks given offsets against the logs. The error names every mistake.
func (g *groupView) movesTo(offsets []Offset, positions []GroupOffset) ([]Move, error) {
	var errs []error
	wanted := map[partition]int64{}
	for _, o := range offsets {
		p := partition{o.Topic, o.Partition}
		topic, read := g.snapshot.topics[o.Topic]
		switch earlier, repeated := wanted[p]; {
		case !read:
			errs = append(errs, fmt.Errorf("topic %.250q is not among those that are read: %q", o.Topic, g.snapshot.names()))
		case o.Partition < 0 || o.Partition >= topic.Partitions:
			errs = append(errs, fmt.Errorf("there is no %v: the topic's partitions are 0 to %d", p, topic.Partitions-1))
		case repeated && earlier != o.Offset:
			errs = append(errs, fmt.Errorf("%v is given both offset %d and offset %d: keep one", p, earlier, o.Offset))
		}
		wanted[p] = o.Offset
	}
	var moves []Move
	for _, position := range positions {
		p := partition{position.Topic, position.Partition}
		to, given := wanted[p]
		switch {
		case !given:
			continue
		case to < position.Earliest:
			errs = append(errs, fmt.Errorf("%v no longer has offset %d: give %d to continue from its oldest record",
				p, to, position.Earliest))
		case to > position.Latest:
			errs = append(errs, fmt.Errorf("%v ends at offset %d, before %d: is that offset from another cluster?",
				p, position.Latest, to))
		}
		moves = append(moves, Move{position, to})
	}
	return moves, errors.Join(errs...)
}

// sessionSlack is how long after a session's end its member may still be listed.
const sessionSlack = 5 * time.Second

// awaitEmpty waits for dead members to time out, and fails if a member is alive.
//
// Kafka does not report when it last heard from a member, so only waiting out the session proves that the member is
// dead. Taking over a static member's id would remove it at once, but would also stop a topology that is merely slow.
func (g *groupView) awaitEmpty(ctx context.Context, seek Seek) error {
	members, err := g.members(ctx)
	if err != nil || len(members) == 0 {
		return err
	}
	timeout := g.cfg.session() + sessionSlack
	if seek.OnMembers != nil {
		seek.OnMembers(len(members), timeout)
	}
	if seek.DryRun {
		return nil
	}
	before, err := g.commits()
	if err != nil {
		return err
	}
	for deadline := time.Now().Add(timeout); time.Now().Before(deadline); {
		if !wait.Sleep(ctx, pollFor) {
			return ctx.Err()
		}
		now, err := g.commits()
		if err != nil {
			return err
		}
		if members, err = g.members(ctx); err != nil || len(members) == 0 {
			return err
		}
		if !maps.EqualFunc(now, before, func(a, b commit) bool { return a.offset == b.offset && a.metadata == b.metadata }) {
			break
		}
	}
	return fmt.Errorf("group %q has live members (%d, such as %.80q at %.80q), so nothing was changed: "+
		"stop the topology, and any other consumer in the group, first",
		g.cfg.Group, len(members), members[0].clientID, members[0].host)
}

func (g *groupView) members(ctx context.Context) ([]groupMember, error) {
	group, err := g.client.describeGroup(ctx, g.cfg.Group, g.snapshot.anyPartition())
	return group.members, err
}

// commit stores the moves as a consumer outside the group. It avoids the admin call: see [client.describeGroup].
func (g *groupView) commit(moves []Move) error {
	var request []rdkafka.TopicPartition
	for _, m := range moves {
		c := commit{position: position{offset: m.To}, topicID: g.snapshot.topics[m.Topic].ID}
		p := partition{m.Topic, m.Partition}
		c.coverage = g.coverages[p].after(m)
		request = append(request, c.in(p))
	}
	results, err := g.client.CommitOffsets(request)
	if err != nil {
		err = fmt.Errorf("set the group's offsets: %w", err)
	}
	for _, tp := range results {
		if tp.Error != nil {
			err = errors.Join(err, fmt.Errorf("%v was not moved: %w", partitionOf(tp), tp.Error))
		}
	}
	if kafkaconf.CodeOf(err) == rdkafka.ErrUnknownMemberID {
		return fmt.Errorf("a consumer has just joined group %q, so nothing was changed: stop it first", g.cfg.Group)
	}
	return err
}
