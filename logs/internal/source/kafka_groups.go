package source

// Kafka divides a topic's partitions among the members of a group. So two sources that share a group, a topic and a
// cluster would each get a part of the records. CheckSharedGroup refuses what the configuration's text shows, and
// CheckGroups what shows only once the variables are expanded or the brokers are asked.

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
	*Source
	kafka.Config
}

// asWritten returns the Kafka sources among sources, with their variables left unexpanded.
func asWritten(sources ...*Source) (members []groupMember) {
	for _, s := range sources {
		if in, ok := s.Input.(*Kafka); ok {
			members = append(members, groupMember{s, kafka.Config{
				Brokers: strings.Join(conf.EachText(in.Brokers, conf.Text.String), ","), Group: in.Group.String(),
				Topics: conf.EachText(in.Topics, conf.Text.String), Pattern: in.Pattern.String(),
			}})
		}
	}
	return members
}

// CheckSharedGroup refuses a source that, as it is written, would share a topic's records with one of the others.
func CheckSharedGroup(source *Source, others []*Source) error {
	for _, a := range asWritten(source) {
		for _, b := range asWritten(others...) {
			if err := b.conflictWith(a); err != nil && kafkaio.ShareABroker(a.Brokers, b.Brokers) {
				return err
			}
		}
	}
	return nil
}

// MayShareTopic reports whether two sources may read the same topic, and so give its records the same ids.
func (s *Source) MayShareTopic(other *Source) bool {
	a, ok := s.Input.(*Kafka)
	b, otherOK := other.Input.(*Kafka)
	if !ok || !otherOK {
		return false
	}
	own, err := conf.Resolve(a.Inline)
	theirs, otherErr := conf.Resolve(b.Inline)
	_, shared := kafkaio.SharedTopic(own, theirs)
	return err == nil && otherErr == nil && shared
}

// CheckSharedDocuments refuses sources that read one topic under different systems. In an elasticsearch sink whose
// `index` has no {system}, their records would have the same ids and overwrite each other.
func CheckSharedDocuments(sources []*Source) error {
	members := asWritten(sources...)
	for i, a := range members {
		for _, b := range members[:i] {
			topic, shared := kafkaio.SharedTopic(a.Config, b.Config)
			if shared && kafkaio.ShareABroker(a.Brokers, b.Brokers) && a.System.String() != b.System.String() {
				return fmt.Errorf("the sources %q and %q both read %s, so their documents would overwrite each other: "+
					"put {system} in the sink's index", b.Name, a.Name, topic)
			}
		}
	}
	return nil
}

// conflictWith returns an error if the two sources would divide a topic between them, supposing that they read one
// cluster.
func (m groupMember) conflictWith(other groupMember) error {
	topic, shared := kafkaio.SharedTopic(m.Config, other.Config)
	if m.Group != other.Group || !shared {
		return nil
	}
	return fmt.Errorf("the sources %q and %q have the same group, %q, and both read %s, so each would get only a part "+
		"of the records: give each a group of its own", m.Name, other.Name, m.Group, topic)
}

// CheckGroups implements logs.Config.CheckGroups.
func CheckGroups(ctx context.Context, sources []*Source) error {
	var members []groupMember
	var undecided error
	for _, source := range sources {
		cfg, err := source.KafkaConfig()
		if err != nil {
			continue
		}
		a := groupMember{source, cfg}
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
					"whether they read the same cluster: %w", b.Name, a.Name, err)
			}
		}
		members = append(members, a)
	}
	return topology.Unavailable(undecided)
}

// sameCluster reports whether two sources read one cluster. If only one side's brokers answer, it returns false, so
// that this source need not wait for the other.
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
