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

// relistEvery is how often a pattern is matched against all topics, which is a costly question on a large cluster.
const relistEvery = 10 * time.Second

// An incarnation is one life of a topic, from its creation to its deletion. The baseline stores it as JSON.
type incarnation struct {
	ID         string `json:"id"` // before Kafka 2.8, the same for all topics
	Partitions int32  `json:"partitions"`
}

// noTopicID is the id of every topic on a broker before Kafka 2.8.
const noTopicID = "AAAAAAAAAAAAAAAAAAAAAA"

// sameTopic reports whether two ids may be of one incarnation. An upgrade of the brokers gives a topic its first id.
func sameTopic(a, b string) bool { return a == b || a == noTopicID || b == noTopicID }

// A survey is the state of the spout's topics at one moment.
type survey struct {
	topics     map[string]incarnation
	missing    []string           // named topics that do not exist
	leaderless map[partition]bool // these cannot be asked for offsets
	faults     []error            // missing and forbidden topics, in words
}

func (s survey) names() []string { return slices.Sorted(maps.Keys(s.topics)) }

func (s survey) partitions() []partition {
	var all []partition
	for _, name := range s.names() {
		for i := range s.topics[name].Partitions {
			all = append(all, partition{name, i})
		}
	}
	return all
}

// problem says what keeps any of the topics from being read, or is nil.
func (s survey) problem() error {
	if len(s.leaderless) == 0 {
		return errors.Join(s.faults...)
	}
	offline := slices.DeleteFunc(s.partitions(), func(p partition) bool { return !s.leaderless[p] })
	return errors.Join(append(slices.Clip(s.faults),
		fmt.Errorf("no broker leads %v (%d partitions have no leader)", offline[0], len(offline)))...)
}

// A surveyor finds the spout's topics. It matches patterns itself, since librdkafka's syntax depends on how it was
// built, and the spout needs the whole list anyway.
type surveyor struct {
	cfg     Config
	pattern *regexp.Regexp // or nil
	names   []string
	listed  time.Time
}

// newSurveyor takes a valid Config.
func newSurveyor(cfg Config) *surveyor {
	s := &surveyor{cfg: cfg, names: slices.Compact(slices.Sorted(slices.Values(cfg.Topics)))}
	if cfg.Pattern != "" {
		s.pattern = regexp.MustCompile(cfg.Pattern)
		s.pattern.Longest()
	}
	return s
}

func (s *surveyor) matches(name string) bool {
	return s.pattern.FindString(name) == name && !strings.HasPrefix(name, "__")
}

func (s *surveyor) relist(c *client) error {
	all, err := c.GetMetadata(nil, true, int(callTimeout.Milliseconds()))
	if err != nil {
		return fmt.Errorf("list topics: %w", err)
	}
	s.names, s.listed = nil, time.Now()
	for name := range all.Topics {
		if s.matches(name) {
			s.names = append(s.names, name)
		}
	}
	slices.Sort(s.names)
	return nil
}

func (s *surveyor) survey(ctx context.Context, c *client) (survey, error) {
	if s.pattern != nil && time.Since(s.listed) >= relistEvery {
		if err := s.relist(c); err != nil {
			return survey{}, err
		}
	}
	found := survey{topics: map[string]incarnation{}, leaderless: map[partition]bool{}}
	if len(s.names) == 0 {
		found.faults = append(found.faults, fmt.Errorf("no topic's whole name matches the pattern %#q", s.cfg.Pattern))
		return found, nil
	}
	reply, err := c.admin.DescribeTopics(ctx, rdkafka.NewTopicCollectionOfTopicNames(s.names),
		rdkafka.SetAdminRequestTimeout(callTimeout))
	if err != nil {
		return survey{}, fmt.Errorf("describe topics: %w", err)
	}
	for _, t := range reply.TopicDescriptions {
		switch t.Error.Code() {
		case rdkafka.ErrNoError:
			found.topics[t.Name] = incarnation{ID: t.TopicID.String(), Partitions: int32(len(t.Partitions))}
			for _, p := range t.Partitions {
				if p.Leader == nil || p.Leader.ID < 0 {
					found.leaderless[partition{t.Name, int32(p.Partition)}] = true
				}
			}
		case rdkafka.ErrUnknownTopicOrPart:
			if s.pattern == nil {
				found.missing = append(found.missing, t.Name)
				found.faults = append(found.faults,
					fmt.Errorf("topic %q does not exist at %s: create it, or correct its name", t.Name, s.cfg.Brokers))
			}
		case rdkafka.ErrTopicAuthorizationFailed:
			found.faults = append(found.faults,
				fmt.Errorf("not authorised to read topic %q: grant this client Read on it", t.Name))
		default:
			return survey{}, fmt.Errorf("describe topic %q: %w", t.Name, t.Error)
		}
	}
	return found, nil
}
