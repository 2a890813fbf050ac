package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/topo/topo/internal/kafkaconf"
	"github.com/topo/topo/spout/kafka/internal/franzconfig"
)

// A groupDescription is a group as its coordinator describes it. A group that does not exist has no members.
type groupDescription struct {
	stable  bool
	members []groupMember
}

type groupMember struct {
	instanceID, clientID, host string
	partitions                 []partition
}

// describeGroup uses franz-go if it can. librdkafka's admin calls to a coordinator abort the process if they time out
// before they are sent (https://github.com/confluentinc/librdkafka/pull/5397), and this is the only such call that the
// spout needs. With librdkafka it therefore first proves that the coordinator answers, by reading the offsets of the
// given partitions, and it abandons the call long before librdkafka would time it out.
func (c *client) describeGroup(ctx context.Context, name string, some []partition) (d groupDescription, err error) {
	if f := c.franz.Load(); f != nil {
		if d, err = f.describeGroup(ctx, name); err == nil {
			return d, nil
		} else if !franzconfig.RefusedByTLS(err) {
			return d, fmt.Errorf("describe the group: %w", err)
		}
	}
	if _, err := c.groupOffsets(some); err != nil {
		return d, err
	}
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	reply, err := c.admin.DescribeConsumerGroups(ctx, []string{name}, rdkafka.SetAdminRequestTimeout(time.Hour)) // the most allowed
	if err == nil && reply.ConsumerGroupDescriptions[0].Error.Code() != rdkafka.ErrNoError {
		err = reply.ConsumerGroupDescriptions[0].Error
	}
	if kafkaconf.CodeOf(err) == rdkafka.ErrGroupIDNotFound {
		return d, nil
	} else if err != nil {
		return d, fmt.Errorf("describe the group: %w", err)
	}
	group := reply.ConsumerGroupDescriptions[0]
	d.stable = group.State == rdkafka.ConsumerGroupStateStable
	for _, m := range group.Members {
		member := groupMember{instanceID: m.GroupInstanceID, clientID: m.ClientID, host: m.Host}
		for _, tp := range m.Assignment.TopicPartitions {
			member.partitions = append(member.partitions, partitionOf(tp))
		}
		d.members = append(d.members, member)
	}
	return d, nil
}

func (f *franzFetcher) describeGroup(ctx context.Context, name string) (d groupDescription, _ error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	reply, err := (&kmsg.DescribeGroupsRequest{Groups: []string{name}}).RequestWith(ctx, f.client)
	if err != nil {
		return d, err
	} else if len(reply.Groups) == 0 {
		return d, errors.New("the coordinator's reply leaves the group out")
	}
	group := reply.Groups[0]
	if group.ErrorCode == kerr.GroupIDNotFound.Code || group.State == "Dead" { // it may use the "consumer" protocol
		return f.describeConsumerGroup(ctx, name), nil
	}
	d.stable = group.State == "Stable"
	for _, m := range group.Members {
		member := groupMember{instanceID: *cmp.Or(m.InstanceID, new("")), clientID: m.ClientID, host: m.ClientHost}
		var assignment kmsg.ConsumerMemberAssignment
		_ = assignment.ReadFrom(m.MemberAssignment) // it is empty during a rebalance
		for _, t := range assignment.Topics {
			for _, index := range t.Partitions {
				member.partitions = append(member.partitions, partition{t.Topic, index})
			}
		}
		d.members = append(d.members, member)
	}
	return d, kerr.ErrorForCode(group.ErrorCode)
}

// describeConsumerGroup returns only the members' identities. If the request fails, as it does before Kafka 4.0, it
// returns no members. That is safe, because a group with members refuses commits from outside.
func (f *franzFetcher) describeConsumerGroup(ctx context.Context, name string) (d groupDescription) {
	if reply, err := (&kmsg.ConsumerGroupDescribeRequest{Groups: []string{name}}).RequestWith(ctx, f.client); err == nil {
		for _, group := range reply.Groups {
			for _, m := range group.Members {
				d.members = append(d.members, groupMember{clientID: m.ClientID, host: m.ClientHost})
			}
		}
	}
	return d
}
