package logs

// Kafka divides a topic's partitions among the members of a group. So two sources that share a group, a topic and a
// cluster would each get a part of the records. Load refuses what the file itself shows, and CheckGroups the rest.

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"

	kafkasink "github.com/topo/topo/bolt/kafka"
	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/spout/kafka"
	"github.com/topo/topo/topology"
)

// A groupMember is a Kafka source, with its settings either as they are written or expanded.
type groupMember struct {
	name string
	kafka.Config
}

func (s *Source) asWritten() (m groupMember, isKafka bool) {
	in, ok := s.input.(*kafkaInput)
	if !ok {
		return m, false
	}
	written := func(texts []conf.Text) (all []string) {
		for _, t := range texts {
			all = append(all, t.String())
		}
		return all
	}
	return groupMember{s.name, kafka.Config{
		Brokers: strings.Join(written(in.brokers), ","), Group: in.group.String(),
		Topics: written(in.topics), Pattern: in.pattern.String(),
	}}, true
}

// checkSharedGroup refuses a source that, as it is written, would share a topic's records with one of the others.
func checkSharedGroup(source *Source, others []*Source) error {
	a, ok := source.asWritten()
	if !ok {
		return nil
	}
	for _, other := range others {
		if b, ok := other.asWritten(); ok && shareABroker(a.Brokers, b.Brokers) {
			if err := b.conflictWith(a); err != nil {
				return err
			}
		}
	}
	return nil
}

// sameTopicAs returns the sink's other sources that may read one of the source's topics, and so give the same ids.
func (s *Sink) sameTopicAs(source *Source) []*Source {
	own, ok := source.asExpanded()
	return slices.DeleteFunc(slices.Clone(s.from), func(other *Source) bool {
		theirs, isKafka := other.asExpanded()
		if !ok || !isKafka || other == source {
			return true
		}
		_, shared := sharedTopic(own, theirs)
		return !shared
	})
}

func (s *Source) asExpanded() (_ kafka.Config, ok bool) {
	in, ok := s.input.(*kafkaInput)
	if !ok {
		return kafka.Config{}, false
	}
	cfg, err := conf.Resolve(in.inline)
	return cfg, err == nil
}

// onlySystem returns the system of all the source's records, or "" if they can have several.
func (s *Source) onlySystem() string {
	if system := s.fixedSystem(); !strings.Contains(system, "{") && !s.parsing.openSystem && len(s.parsing.setSystems) == 0 {
		return system
	}
	return ""
}

// checkSharedDocuments refuses an elasticsearch sink in whose one series of indices two sources' records of the same topic
// would have the same ids, and overwrite each other.
func checkSharedDocuments(sink *Sink) error {
	if out, ok := sink.output.(*elasticOutput); !ok || strings.Contains(out.index.String(), "{system}") {
		return nil
	}
	for i, source := range sink.from {
		a, isKafka := source.asWritten()
		for _, other := range sink.from[:i] {
			b, both := other.asWritten()
			if !isKafka || !both || !shareABroker(a.Brokers, b.Brokers) {
				continue
			}
			if topic, shared := sharedTopic(a.Config, b.Config); shared && source.parsing.system.String() != other.parsing.system.String() {
				return fmt.Errorf("the sources %q and %q both read %s, so their documents would overwrite each other: "+
					"put {system} in the sink's index", b.name, a.name, topic)
			}
		}
	}
	return nil
}

// conflictWith returns an error if the two would divide a topic between them, supposing that they read one cluster.
func (m groupMember) conflictWith(other groupMember) error {
	if m.Group != other.Group {
		return nil
	}
	topic, shared := sharedTopic(m.Config, other.Config)
	if !shared {
		return nil
	}
	return fmt.Errorf("the sources %q and %q have the same group, %q, and both read %s, so each would get only a part "+
		"of the records: give each a group of its own", m.name, other.name, m.Group, topic)
}

// CheckGroups returns an error if two Kafka sources would divide a topic's records between them, in a way that [Load]
// cannot see: through variables, or through different addresses of one cluster. Call it before a run.
//
// It connects only where two sources have the same group and topic, and no broker in common. If neither's brokers
// answer, the error is [topology.Unavailable]. It skips a source whose settings cannot be read here.
func (c *Config) CheckGroups(ctx context.Context) error {
	var members []groupMember
	var undecided error
	for _, source := range c.Sources {
		cfg, err := source.Kafka()
		if err != nil {
			continue
		}
		a := groupMember{source.name, cfg}
		for _, b := range members {
			conflict := b.conflictWith(a)
			if conflict == nil {
				continue
			}
			switch same, err := sameCluster(ctx, a.Config, b.Config); {
			case same:
				return conflict
			case err != nil:
				undecided = fmt.Errorf("the sources %q and %q have the same group and topic, and it is not yet known "+
					"whether they read the same cluster: %w", b.name, a.name, err)
			}
		}
		members = append(members, a)
	}
	return topology.Unavailable(undecided)
}

// sameCluster takes two clusters for different ones if only one answers, so that its source need not wait for the other.
func sameCluster(ctx context.Context, a, b kafka.Config) (bool, error) {
	if shareABroker(a.Brokers, b.Brokers) {
		return true, nil
	}
	var ids [2]string
	var errs [2]error
	var asking sync.WaitGroup
	for i, cfg := range []kafka.Config{a, b} {
		asking.Go(func() {
			ids[i], errs[i] = kafkasink.ClusterID(ctx, kafkasink.Config{Brokers: cfg.Brokers, Properties: cfg.Properties})
		})
	}
	asking.Wait()
	if errs[0] != nil && errs[1] != nil {
		return false, errors.Join(errs[:]...)
	}
	return ids[0] != "" && ids[0] == ids[1], nil
}

func shareABroker(a, b string) bool {
	others := brokerAddresses(b)
	return slices.ContainsFunc(brokerAddresses(a), func(address string) bool { return slices.Contains(others, address) })
}

// brokerAddresses returns each broker of a list as host:port, in lower case and without a protocol.
func brokerAddresses(list string) []string {
	addresses := strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r == ' ' || r == '\t' })
	for i, address := range addresses {
		if strings.Contains(address, "${") { // the case of a variable's name counts
			continue
		}
		if _, rest, ok := strings.Cut(address, "://"); ok {
			address = rest
		}
		if _, _, err := net.SplitHostPort(address); err != nil {
			address += ":9092"
		}
		addresses[i] = strings.ToLower(address)
	}
	return addresses
}
