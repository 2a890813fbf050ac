package kafka

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

const (
	// relistEvery is how often all topics are listed, which is a costly request on a large cluster.
	relistEvery = 10 * time.Second
	// maxAskedSingly is the most topics that are requested one by one. librdkafka can request only one topic or all.
	maxAskedSingly = 8
)

// An incarnation is one life of a topic, from its creation to its deletion. The baseline stores it as JSON.
type incarnation struct {
	ID         string `json:"id"` // before Kafka 2.8, the same for all topics
	Partitions int32  `json:"partitions"`
}

// noTopicID is the id of every topic on a broker before Kafka 2.8.
const noTopicID = "AAAAAAAAAAAAAAAAAAAAAA"

// sameTopic reports whether two ids may belong to one incarnation. A topic without an id gets one when the brokers are
// upgraded, so noTopicID matches any id.
func sameTopic(a, b string) bool { return a == b || a == noTopicID || b == noTopicID }

// A snapshot is the metadata of the spout's topics at one moment.
type snapshot struct {
	topics  map[string]incarnation
	missing []string            // named topics that do not exist
	leaders map[partition]int32 // of the partitions that have a leader
	faults  []error             // an error for each missing or forbidden topic

	forbidden []string

	// The ids date from identifiedAt. An unidentified topic has noTopicID only because no broker has reported its id
	// yet.
	identifiedAt time.Time
	unidentified map[string]bool
}

func (s snapshot) names() []string { return slices.Sorted(maps.Keys(s.topics)) }

func (s snapshot) partitions() []partition {
	var all []partition
	for _, name := range s.names() {
		for i := range s.topics[name].Partitions {
			all = append(all, partition{name, i})
		}
	}
	return all
}

// anyPartition returns one partition, or none if there is none.
func (s snapshot) anyPartition() []partition {
	for name := range s.topics {
		return []partition{{name, 0}}
	}
	return nil
}

// beforeIDs reports whether the brokers are known to be older than Kafka 2.8.
func (s snapshot) beforeIDs() bool {
	return slices.ContainsFunc(s.names(), func(name string) bool { return s.topics[name].ID == noTopicID && !s.unidentified[name] })
}

// count is the number of partitions.
func (s snapshot) count() (n int) {
	for _, t := range s.topics {
		n += int(t.Partitions)
	}
	return n
}

// problem returns why some of the topics cannot be read, or nil.
func (s snapshot) problem() error {
	offline := slices.DeleteFunc(s.partitions(), func(p partition) bool { _, led := s.leaders[p]; return led })
	if len(offline) == 0 {
		return errors.Join(s.faults...)
	}
	return errors.Join(append(slices.Clip(s.faults),
		fmt.Errorf("no broker leads %v (%d partitions have no leader)", offline[0], len(offline)))...)
}

// A topicWatcher takes snapshots of the spout's topics. It matches patterns itself, because librdkafka's syntax depends
// on how the library was built, and the spout needs the whole list anyway.
type topicWatcher struct {
	cfg     Config
	pattern *regexp.Regexp // or nil
	names   []string

	listing map[string]rdkafka.TopicMetadata // of all topics, if there are too many to ask for each
	listed  time.Time

	idResolver idResolver
	known      topicIDs
}

// newTopicWatcher requires a valid Config.
func newTopicWatcher(cfg Config) *topicWatcher {
	s := &topicWatcher{cfg: cfg, names: slices.Compact(slices.Sorted(slices.Values(cfg.Topics)))}
	if cfg.Pattern != "" {
		s.pattern = regexp.MustCompile(cfg.Pattern)
		s.pattern.Longest()
	}
	return s
}

func (s *topicWatcher) matches(name string) bool {
	return s.pattern.FindString(name) == name && !strings.HasPrefix(name, "__")
}

// relist lists all topics if the pattern or the number of topics requires that, and the last listing is old enough.
func (s *topicWatcher) relist(c *client, urgent bool) error {
	if s.pattern == nil && len(s.names) <= maxAskedSingly {
		return nil
	}
	if time.Since(s.listed) < relistEvery && (!urgent || len(s.names) <= maxAskedSingly) {
		return nil
	}
	all, err := c.GetMetadata(nil, true, int(callTimeout.Milliseconds()))
	if err != nil {
		return fmt.Errorf("list topics: %w", err)
	}
	if s.pattern != nil {
		s.names = slices.DeleteFunc(slices.Sorted(maps.Keys(all.Topics)), func(name string) bool { return !s.matches(name) })
	}
	s.listing, s.listed = map[string]rdkafka.TopicMetadata{}, time.Now()
	if len(s.names) > maxAskedSingly {
		for _, name := range s.names {
			if t, ok := all.Topics[name]; ok {
				s.listing[name] = t
			}
		}
	}
	return nil
}

// describe asks any broker, and so does not depend on the controller.
func (s *topicWatcher) describe(c *client, name string) (rdkafka.TopicMetadata, error) {
	if t, ok := s.listing[name]; ok {
		return t, nil
	}
	reply, err := c.GetMetadata(&name, false, int(callTimeout.Milliseconds()))
	if err != nil {
		return rdkafka.TopicMetadata{}, fmt.Errorf("describe topic %q: %w", name, err)
	}
	t, ok := reply.Topics[name]
	if !ok {
		return t, fmt.Errorf("describe topic %q: the broker's reply leaves it out", name)
	}
	return t, nil
}

// snapshot reads the topics' metadata. Set urgent if the leaders may have changed since the last snapshot.
func (s *topicWatcher) snapshot(c *client, urgent bool) (snapshot, error) {
	if err := s.relist(c, urgent); err != nil {
		return snapshot{}, err
	}
	found := snapshot{topics: map[string]incarnation{}, leaders: map[partition]int32{}, unidentified: map[string]bool{}}
	if len(s.names) == 0 {
		found.faults = append(found.faults, fmt.Errorf("no topic's whole name matches the pattern %#q", s.cfg.Pattern))
	}
	for _, name := range s.names {
		t, err := s.describe(c, name)
		if err != nil {
			return snapshot{}, err
		}
		switch t.Error.Code() {
		case rdkafka.ErrNoError:
			found.topics[name] = incarnation{ID: noTopicID, Partitions: int32(len(t.Partitions))}
			for _, p := range t.Partitions {
				if p.Leader >= 0 {
					found.leaders[partition{name, p.ID}] = p.Leader
				}
			}
		case rdkafka.ErrUnknownTopicOrPart:
			delete(s.known.ids, name)
			if s.pattern == nil {
				found.missing = append(found.missing, name)
				found.faults = append(found.faults,
					fmt.Errorf("topic %q does not exist at %s: create it, or correct its name", name, s.cfg.Brokers))
			}
		case rdkafka.ErrTopicAuthorizationFailed:
			found.forbidden = append(found.forbidden, name)
			found.faults = append(found.faults,
				fmt.Errorf("not authorised to read topic %q: grant this client Read on it", name))
		default:
			return snapshot{}, fmt.Errorf("describe topic %q: %w", name, t.Error)
		}
	}
	s.identify(c, &found)
	return found, nil
}

// identify adds the topics' ids to found. If no new reply has arrived, it uses the previous one.
func (s *topicWatcher) identify(c *client, found *snapshot) {
	if len(found.topics) == 0 {
		return
	}
	if now, answered := s.idResolver.identify(c, found.names()); answered {
		s.known = now
	}
	found.identifiedAt = s.known.askedAt
	for name, t := range found.topics {
		if id, ok := s.known.ids[name]; ok {
			found.topics[name] = incarnation{id, t.Partitions}
		} else {
			found.unidentified[name] = true
		}
	}
}

// identifyWait is how long identify waits for topic ids, unless the previous request went unanswered.
const identifyWait = 2 * time.Second

// topicIDs are the ids of the topics that existed at some time after askedAt.
type topicIDs struct {
	ids     map[string]string
	askedAt time.Time
}

// An idResolver looks up topic ids. franz-go can ask any broker for them, but librdkafka asks only the controller. The
// request therefore runs in the background, and callers stop waiting for it while the controller is unresponsive.
type idResolver struct {
	inFlight     *asyncCall[topicIDs]
	unresponsive bool
}

// identify returns the ids of the named topics, or false if no new reply has arrived.
func (i *idResolver) identify(c *client, names []string) (topicIDs, bool) {
	deadline := time.Now()
	if i.inFlight == nil {
		i.inFlight = startCall(c, func(ctx context.Context) (topicIDs, error) { return c.topicIDs(ctx, names) })
		if !i.unresponsive {
			deadline = deadline.Add(identifyWait)
		}
	}
	e := i.inFlight
	i.unresponsive = !e.doneBy(deadline)
	if i.unresponsive {
		return topicIDs{}, false
	}
	i.inFlight, i.unresponsive = nil, e.err != nil
	return e.result, e.err == nil
}

func (c *client) topicIDs(ctx context.Context, names []string) (topicIDs, error) {
	found := topicIDs{ids: map[string]string{}, askedAt: time.Now()}
	if f := c.franz.Load(); f != nil && f.identify(ctx, names, found.ids) {
		return found, nil
	}
	reply, err := c.admin.DescribeTopics(ctx, rdkafka.NewTopicCollectionOfTopicNames(names),
		rdkafka.SetAdminRequestTimeout(callTimeout))
	if err != nil {
		return found, err
	}
	for _, t := range reply.TopicDescriptions {
		switch t.Error.Code() {
		case rdkafka.ErrNoError:
			found.ids[t.Name] = t.TopicID.String()
		case rdkafka.ErrUnknownTopicOrPart, rdkafka.ErrTopicAuthorizationFailed:
		default:
			return found, fmt.Errorf("describe topic %q: %w", t.Name, t.Error)
		}
	}
	return found, nil
}

// identify adds the ids of the named topics that exist, and reports whether a broker answered.
func (f *franzFetcher) identify(ctx context.Context, names []string, ids map[string]string) bool {
	const tries = 3 // each goes to another broker
	for range tries {
		reply, err := f.metadata(ctx, names)
		if err != nil {
			continue
		}
		for _, t := range reply.Topics {
			if t.ErrorCode == 0 && t.Topic != nil {
				ids[*t.Topic] = topicIDOf(t.TopicID)
			}
		}
		return true
	}
	return false
}
