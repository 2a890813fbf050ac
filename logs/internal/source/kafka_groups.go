package source

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"

	kafkasink "github.com/topo/topo/bolt/kafka"
	"github.com/topo/topo/logs/internal/conf"
	"github.com/topo/topo/logs/internal/kafkaio"
	"github.com/topo/topo/spout/kafka"
	"github.com/topo/topo/topology"
)

// A groupMember is a Kafka source, with its settings either as they are written or expanded.
type groupMember struct {
	name string
	kafka.Config
}

func (s *Source) asWritten() (m groupMember, isKafka bool) {
	in, ok := s.Input.(*Kafka)
	if !ok {
		return m, false
	}
	written := func(texts []conf.Text) (all []string) {
		for _, t := range texts {
			all = append(all, t.String())
		}
		return all
	}
	return groupMember{s.Name, kafka.Config{
		Brokers: strings.Join(written(in.Brokers), ","), Group: in.Group.String(),
		Topics: written(in.Topics), Pattern: in.Pattern.String(),
	}}, true
}

// CheckSharedGroup refuses a source that, as it is written, would share a topic's records with one of the others.
func CheckSharedGroup(source *Source, others []*Source) error {
	a, ok := source.asWritten()
	if !ok {
		return nil
	}
	for _, other := range others {
		if b, ok := other.asWritten(); ok && kafkaio.ShareABroker(a.Brokers, b.Brokers) {
			if err := b.conflictWith(a); err != nil {
				return err
			}
		}
	}
	return nil
}

// MayShareTopic reports whether two sources may read the same topic, and so give its records the same ids.
func (s *Source) MayShareTopic(other *Source) bool {
	own, ok := s.asExpanded()
	theirs, otherOK := other.asExpanded()
	_, shared := kafkaio.SharedTopic(own, theirs)
	return ok && otherOK && shared
}

func (s *Source) asExpanded() (_ kafka.Config, ok bool) {
	in, ok := s.Input.(*Kafka)
	if !ok {
		return kafka.Config{}, false
	}
	cfg, err := conf.Resolve(in.Inline)
	return cfg, err == nil
}

// CheckSharedDocuments refuses sources that read one topic under different systems. In an elasticsearch sink whose
// `index` has no {system}, their records would have the same ids and overwrite each other.
func CheckSharedDocuments(sources []*Source) error {
	for i, source := range sources {
		a, isKafka := source.asWritten()
		for _, other := range sources[:i] {
			b, both := other.asWritten()
			if !isKafka || !both || !kafkaio.ShareABroker(a.Brokers, b.Brokers) {
				continue
			}
			if topic, shared := kafkaio.SharedTopic(a.Config, b.Config); shared && source.Parsing.System.String() != other.Parsing.System.String() {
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
	topic, shared := kafkaio.SharedTopic(m.Config, other.Config)
	if !shared {
		return nil
	}
	return fmt.Errorf("the sources %q and %q have the same group, %q, and both read %s, so each would get only a part "+
		"of the records: give each a group of its own", m.name, other.name, m.Group, topic)
}

// CheckGroups implements logs.Config.CheckGroups.
func CheckGroups(ctx context.Context, sources []*Source) error {
	var members []groupMember
	var undecided error
	for _, source := range sources {
		in, ok := source.Input.(*Kafka)
		if !ok {
			continue
		}
		cfg, _, err := in.Resolve()
		if err != nil {
			continue
		}
		a := groupMember{source.Name, cfg}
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
	if kafkaio.ShareABroker(a.Brokers, b.Brokers) {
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
