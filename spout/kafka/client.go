package kafka

import (
	"context"
	"fmt"
	"log/slog"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/topo/topo/internal/rdconfig"
)

// callTimeout bounds each question to the brokers. What fails is asked again a moment later.
const callTimeout = 5 * time.Second

// A client is a librdkafka consumer whose log goes to slog and whose errors hold no secret.
type client struct {
	*rdkafka.Consumer
	admin   *rdkafka.AdminClient // shares the consumer's connections
	monitor *rdconfig.Monitor
}

// newClient returns at once, and connects in the background. Only a group's member has an instance id.
func newClient(cfg Config, instanceID string, log *slog.Logger) (*client, error) {
	properties := cfg.properties()
	// Under the "consumer" protocol an id only does harm: it can neither be taken over nor be given up.
	if instanceID != "" && cfg.classicProtocol() {
		properties["group.instance.id"] = instanceID
	}
	consumer, monitor, err := rdconfig.Open(properties, log, rdkafka.NewConsumer)
	if err != nil {
		return nil, err
	}
	c := &client{Consumer: consumer, monitor: monitor}
	if c.admin, err = rdkafka.NewAdminClientFromConsumer(consumer); err != nil {
		c.close()
		return nil, err
	}
	return c, nil
}

func (c *client) close() {
	_ = c.Close() // fails only if it is called twice
	c.monitor.Close()
}

// offsets asks the partitions' leaders for an offset each. For a time that no record has reached, it is negative.
func (c *client) offsets(
	ctx context.Context, partitions []partition, spec rdkafka.OffsetSpec, isolation rdkafka.IsolationLevel,
) (map[partition]int64, error) {
	offsets := make(map[partition]int64, len(partitions))
	if len(partitions) == 0 {
		return offsets, nil
	}
	request := make(map[rdkafka.TopicPartition]rdkafka.OffsetSpec, len(partitions))
	for _, p := range partitions {
		request[p.at(0)] = spec
	}
	reply, err := c.admin.ListOffsets(ctx, request,
		rdkafka.SetAdminIsolationLevel(isolation), rdkafka.SetAdminRequestTimeout(callTimeout))
	if err != nil {
		return nil, fmt.Errorf("list offsets: %w", err)
	}
	for tp, info := range reply.ResultInfos {
		if info.Error.Code() != rdkafka.ErrNoError {
			return nil, fmt.Errorf("list the offsets of %v: %w", partitionOf(tp), info.Error)
		}
		offsets[partitionOf(tp)] = int64(info.Offset)
	}
	if len(offsets) != len(partitions) {
		return nil, fmt.Errorf("list offsets: got %d of %d partitions", len(offsets), len(partitions))
	}
	return offsets, nil
}

// groupOffsets returns what the group has committed. Where it has nothing, the offset is negative.
func (c *client) groupOffsets(partitions []partition) ([]rdkafka.TopicPartition, error) {
	request := make([]rdkafka.TopicPartition, len(partitions))
	for i, p := range partitions {
		request[i] = p.at(int64(rdkafka.OffsetInvalid))
	}
	reply, err := c.Committed(request, int(callTimeout.Milliseconds()))
	if rdconfig.CodeOf(err) == rdkafka.ErrGroupIDNotFound { // as some brokers say of one that nobody has joined
		return request, nil
	}
	if err != nil {
		return nil, fmt.Errorf("read the group's offsets: %w", err)
	}
	for _, tp := range reply {
		if tp.Error != nil {
			return nil, fmt.Errorf("read the group's offset of %v: %w", partitionOf(tp), tp.Error)
		}
	}
	return reply, nil
}

func (c *client) describeGroup(ctx context.Context, name string) (group rdkafka.ConsumerGroupDescription, _ error) {
	reply, err := c.admin.DescribeConsumerGroups(ctx, []string{name}, rdkafka.SetAdminRequestTimeout(callTimeout))
	if err != nil {
		return group, fmt.Errorf("describe the group: %w", err)
	}
	if group = reply.ConsumerGroupDescriptions[0]; group.Error.Code() != rdkafka.ErrNoError {
		return group, fmt.Errorf("describe the group: %w", group.Error)
	}
	return group, nil
}
