package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/topo/topo/internal/rdconfig"
)

// Offset is a place in a partition: that of the next record to read.
type Offset struct {
	Topic     string
	Partition int32
	Offset    int64
}

// GroupOffset is where a group stands in one partition.
type GroupOffset struct {
	Topic     string
	Partition int32
	Committed int64 // the next record to read, or -1 if the group has no offset
	Earliest  int64 // the oldest record that Kafka still has
	Latest    int64 // one past the newest record that can be read
}

// Seek says where [SetOffsets] moves a group.
type Seek struct {
	// To moves every partition, unless there are Offsets.
	To Start
	// Offsets move the partitions that they name, and no others.
	Offsets []Offset
	// DryRun checks the move and reports it, but neither makes it nor waits.
	DryRun bool
	// OnMembers, if it is not nil, is called once if the group has members, with the longest wait for them to go.
	OnMembers func(members int, wait time.Duration)
}

// Move is a partition's position before [SetOffsets], and its offset after.
type Move struct {
	GroupOffset
	To int64
}

// Offsets returns where cfg's group stands in each partition of its topics, in order. It does not join the group.
func Offsets(ctx context.Context, cfg Config) (positions []GroupOffset, err error) {
	err = inspect(ctx, cfg, func(g *groupView) error {
		positions, err = g.positions(ctx)
		return err
	})
	return positions, err
}

// SetOffsets moves cfg's group, so that a spout's next run starts there whatever its Start. It changes nothing unless
// every offset lies within a partition of cfg's topics.
//
// Kafka allows this only while the group is empty. A consumer that was killed stays a member until its session times
// out, so SetOffsets waits that long. It fails as soon as a member shows that it lives, which a spout does in seconds.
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
		return g.commit(ctx, moves)
	})
	if err != nil {
		return nil, err
	}
	return moves, nil
}

// A groupView looks at a group and its topics from outside.
type groupView struct {
	cfg    Config
	client *client
	survey survey
}

// inspect connects, checks that every topic can be read, and calls f. It says why a call to Kafka failed.
func inspect(ctx context.Context, cfg Config, f func(*groupView) error) error {
	if err := cfg.Validate(); err != nil {
		return err
	}
	c, err := newClient(cfg, "", slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	defer c.close()
	s, err := newSurveyor(cfg).survey(ctx, c)
	if err == nil {
		err = s.problem()
	}
	if err == nil {
		err = f(&groupView{cfg: cfg, client: c, survey: s})
	}
	if err == nil {
		return nil
	}
	if rdconfig.CodeOf(err) != rdkafka.ErrNoError || ctx.Err() != nil {
		for event := c.Poll(0); event != nil; event = c.Poll(0) {
			if cause, ok := event.(rdkafka.Error); ok {
				c.monitor.Note(cause)
			}
		}
		err = c.monitor.Explain(err)
	}
	return errors.Join(fmt.Errorf("kafka: %w", err), ctx.Err())
}

// commits returns the group's last commit in each partition where it has one.
func (g *groupView) commits() (map[partition]rdkafka.TopicPartition, error) {
	all, err := g.client.groupOffsets(g.survey.partitions())
	if err != nil {
		return nil, err
	}
	commits := map[partition]rdkafka.TopicPartition{}
	for _, commit := range all {
		if p := partitionOf(commit); commit.Offset >= 0 && !ofAnotherIncarnation(commit, g.survey.topics[p.topic].ID) {
			commits[p] = commit
		}
	}
	return commits, nil
}

func (g *groupView) positions(ctx context.Context) ([]GroupOffset, error) {
	commits, err := g.commits() // before the ends, which a later commit could rightly be past
	if err != nil {
		return nil, err
	}
	partitions := g.survey.partitions()
	earliest, err := g.client.offsets(ctx, partitions, rdkafka.EarliestOffsetSpec, g.cfg.isolation())
	if err != nil {
		return nil, err
	}
	latest, err := g.client.offsets(ctx, partitions, rdkafka.LatestOffsetSpec, g.cfg.isolation())
	if err != nil {
		return nil, err
	}
	positions := make([]GroupOffset, len(partitions))
	for i, p := range partitions {
		positions[i] = GroupOffset{p.topic, p.index, noOffset, earliest[p], latest[p]}
		if commit, ok := commits[p]; ok {
			positions[i].Committed = int64(commit.Offset)
		}
	}
	return positions, nil
}

func (g *groupView) plan(ctx context.Context, seek Seek) ([]Move, error) {
	positions, err := g.positions(ctx)
	if err != nil {
		return nil, err
	}
	if len(seek.Offsets) > 0 {
		return g.movesTo(seek.Offsets, positions)
	}
	// After the ends: if no record has reached the time, then none before those ends has.
	var atTime map[partition]int64
	if seek.To.from == fromTime {
		spec := rdkafka.NewOffsetSpecForTimestamp(seek.To.time.UnixMilli())
		if atTime, err = g.client.offsets(ctx, g.survey.partitions(), spec, g.cfg.isolation()); err != nil {
			return nil, err
		}
	}
	moves := make([]Move, len(positions))
	for i, p := range positions {
		moves[i] = Move{p, p.Latest}
		if seek.To.from == fromEarliest {
			moves[i].To = p.Earliest
		} else if offset, ok := atTime[partition{p.Topic, p.Partition}]; ok && offset >= 0 {
			moves[i].To = offset
		}
	}
	return moves, nil
}

// movesTo checks given offsets against the logs. The error names every mistake.
func (g *groupView) movesTo(offsets []Offset, positions []GroupOffset) ([]Move, error) {
	var errs []error
	wanted := map[partition]int64{}
	for _, o := range offsets {
		p := partition{o.Topic, o.Partition}
		topic, read := g.survey.topics[o.Topic]
		switch earlier, repeated := wanted[p]; {
		case !read:
			errs = append(errs, fmt.Errorf("topic %.250q is not among those that are read: %q", o.Topic, g.survey.names()))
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
			errs = append(errs, fmt.Errorf("%v no longer has offset %d: give %d to go on from its oldest record",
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

// awaitEmpty waits for dead members to time out, and fails if one lives.
//
// Kafka does not say when it last heard from a member, so only outlasting the session proves a death. Taking over a
// static member's id would remove it at once, but would stop a topology that is only slow.
func (g *groupView) awaitEmpty(ctx context.Context, seek Seek) error {
	members, err := g.members(ctx)
	if err != nil || len(members) == 0 {
		return err
	}
	sessionMs, _ := strconv.Atoi(g.cfg.Properties["session.timeout.ms"]) // librdkafka has checked it
	wait := time.Duration(cmp.Or(sessionMs, 45_000))*time.Millisecond + sessionSlack
	if seek.OnMembers != nil {
		seek.OnMembers(len(members), wait)
	}
	if seek.DryRun {
		return nil
	}
	before, err := g.commits()
	if err != nil {
		return err
	}
	for deadline := time.Now().Add(wait); time.Now().Before(deadline); {
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(pollFor):
		}
		now, err := g.commits()
		if err != nil {
			return err
		}
		if members, err = g.members(ctx); err != nil || len(members) == 0 {
			return err
		}
		if slices.ContainsFunc(g.survey.partitions(), func(p partition) bool {
			return now[p].Offset != before[p].Offset || metadataOf(now[p]) != metadataOf(before[p])
		}) {
			break
		}
	}
	return fmt.Errorf("group %q has live members (%d, such as %.80q at %.80q), so nothing was changed: "+
		"stop the topology, and any other consumer in the group, first",
		g.cfg.Group, len(members), members[0].ClientID, members[0].Host)
}

func (g *groupView) members(ctx context.Context) ([]rdkafka.MemberDescription, error) {
	group, err := g.client.describeGroup(ctx, g.cfg.Group)
	if rdconfig.CodeOf(err) == rdkafka.ErrGroupIDNotFound {
		return nil, nil
	}
	return group.Members, err
}

func (g *groupView) commit(ctx context.Context, moves []Move) error {
	request := rdkafka.ConsumerGroupTopicPartitions{Group: g.cfg.Group}
	for _, m := range moves {
		tp := partition{m.Topic, m.Partition}.at(m.To)
		tp.Metadata = commitMetadata(g.survey.topics[m.Topic].ID)
		request.Partitions = append(request.Partitions, tp)
	}
	reply, err := g.client.admin.AlterConsumerGroupOffsets(ctx, []rdkafka.ConsumerGroupTopicPartitions{request},
		rdkafka.SetAdminRequestTimeout(callTimeout))
	if err != nil {
		return fmt.Errorf("set the group's offsets: %w", err)
	}
	var errs []error
	for _, group := range reply.ConsumerGroupsTopicPartitions {
		for _, tp := range group.Partitions {
			if rdconfig.CodeOf(tp.Error) == rdkafka.ErrUnknownMemberID {
				return fmt.Errorf("a consumer has just joined group %q, so nothing was changed: stop it first", g.cfg.Group)
			} else if tp.Error != nil {
				errs = append(errs, fmt.Errorf("%v was not moved: %w", partitionOf(tp), tp.Error))
			}
		}
	}
	return errors.Join(errs...)
}
