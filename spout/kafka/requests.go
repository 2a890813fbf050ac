package kafka

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A brokerRequest is a request on behalf of some cursors. It runs in the background, and must not touch the cursors
// there. The function that it returns runs on the router's goroutine, and clears busy on each cursor that has an
// answer.
type brokerRequest func(context.Context, *kgo.Broker) (apply func(), err error)

func byPartition(cursors []*cursor) map[partition]*cursor {
	all := make(map[partition]*cursor, len(cursors))
	for _, c := range cursors {
		all[c.lease.partition] = c
	}
	return all
}

// claimAnswer reports whether the cursor, which may be nil, is waiting for an answer, and ends that wait.
func (c *cursor) claimAnswer() bool {
	if c == nil || !c.busy || c.ended {
		return false
	}
	c.busy = false
	return true
}

// verification asks a leader where the cursors' epochs end in its log.
func (r *router) verification(cursors []*cursor) brokerRequest {
	request := kmsg.NewPtrOffsetForLeaderEpochRequest()
	request.ReplicaID = -1 // a consumer
	for i, c := range cursors {
		if i == 0 || c.lease.topic != cursors[i-1].lease.topic {
			request.Topics = append(request.Topics, kmsg.OffsetForLeaderEpochRequestTopic{Topic: c.lease.topic})
		}
		t := &request.Topics[len(request.Topics)-1]
		t.Partitions = append(t.Partitions, kmsg.OffsetForLeaderEpochRequestTopicPartition{
			Partition: c.lease.index, CurrentLeaderEpoch: c.leaderEpoch, LeaderEpoch: c.epoch(),
		})
	}
	return func(ctx context.Context, b *kgo.Broker) (func(), error) {
		reply, err := request.RequestWith(ctx, b)
		if err != nil && isUnsupported(ctx, b, request) {
			return func() {
				for _, c := range cursors {
					if c.claimAnswer() {
						r.enqueue(c.verify(kmsg.OffsetForLeaderEpochResponseTopicPartition{ErrorCode: kerr.UnsupportedVersion.Code}))
					}
				}
			}, nil
		}
		if err != nil {
			return nil, err
		}
		return func() {
			asked := byPartition(cursors)
			for _, t := range reply.Topics {
				for _, p := range t.Partitions {
					if c := asked[partition{t.Topic, p.Partition}]; c.claimAnswer() {
						r.enqueue(c.verify(p))
					}
				}
			}
		}, nil
	}
}

// isUnsupported reports whether a broker says that it does not support the request, as some Kafka-compatible services
// do.
func isUnsupported(ctx context.Context, b *kgo.Broker, request kmsg.Request) bool {
	versions, err := kmsg.NewPtrApiVersionsRequest().RequestWith(ctx, b)
	return err == nil && versions.ErrorCode == 0 && !slices.ContainsFunc(versions.ApiKeys, func(k kmsg.ApiVersionsResponseApiKey) bool {
		return k.ApiKey == request.Key() && k.MinVersion <= min(k.MaxVersion, request.MaxVersion())
	})
}

// firstByID is the version of Fetch from which topics are given by their ids.
const firstByID = 13

// fetchByName keeps a request to the versions that name topics.
type fetchByName struct{ *kmsg.FetchRequest }

func (fetchByName) MaxVersion() int16 { return firstByID - 1 }

// fetching builds the fetch request to broker b for its cursors. brokers is how many brokers are being fetched from.
func (r *router) fetching(b *broker, cursors []*cursor, brokers int) brokerRequest {
	// A broker fills its reply in the request's order, so those that have waited longest go first.
	slices.SortStableFunc(cursors, func(a, b *cursor) int { return cmp.Compare(a.turn, b.turn) })
	s := r.settings
	request := kmsg.NewPtrFetchRequest()
	request.ReplicaID, request.SessionEpoch, request.Rack = -1, -1, s.Rack // a consumer, with no fetch session
	request.MaxWaitMillis, request.MinBytes = int32(s.MaxWait.Milliseconds()), s.MinBytes
	var partitionBytes int32
	request.MaxBytes, partitionBytes = b.size.next(s, brokers*r.tasks, len(cursors))
	if s.ReadCommitted {
		request.IsolationLevel = 1
	}
	names := map[[16]byte]string{}
	var sent kmsg.Request = request
	for i, c := range cursors {
		if i == 0 || c.lease.topic != cursors[i-1].lease.topic {
			request.Topics = append(request.Topics, kmsg.FetchRequestTopic{Topic: c.lease.topic, TopicID: c.uuid})
			names[c.uuid] = c.lease.topic
			if c.uuid == [16]byte{} {
				sent = fetchByName{request}
			}
		}
		p := kmsg.NewFetchRequestTopicPartition()
		p.Partition, p.FetchOffset, p.CurrentLeaderEpoch, p.PartitionMaxBytes = c.lease.index, c.at.offset, c.leaderEpoch, partitionBytes
		t := &request.Topics[len(request.Topics)-1]
		t.Partitions = append(t.Partitions, p)
		if !c.answered { // the reader may be waiting only to learn that the position is valid
			request.MaxWaitMillis = 0
		}
	}
	return func(ctx context.Context, to *kgo.Broker) (func(), error) {
		answer, err := to.Request(ctx, sent)
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return b.size.timedOut, err
		} else if err != nil {
			return nil, err
		}
		reply := answer.(*kmsg.FetchResponse)
		return func() { r.takeFetched(b, byPartition(cursors), names, reply) }, kerr.ErrorForCode(reply.ErrorCode)
	}
}

func (r *router) takeFetched(b *broker, asked map[partition]*cursor, names map[[16]byte]string, reply *kmsg.FetchResponse) {
	now, byID := time.Now(), reply.Version >= firstByID
	bytes := 0
	for _, t := range reply.Topics {
		if byID {
			t.Topic = names[t.TopicID]
		}
		for i := range t.Partitions {
			p := &t.Partitions[i]
			c := asked[partition{t.Topic, p.Partition}]
			if !c.claimAnswer() {
				continue
			}
			if p.ErrorCode == 0 { // trusted until the next reply is overdue; each of the two may wait MaxWait
				c.lease.sawEnd(p.HighWatermark, b.calledAt.Add(2*r.settings.MaxWait+overdueAfter))
			}
			from := c.at.offset
			bytes += len(p.RecordBatches)
			if got := c.advance(p, now); got != nil {
				if !byID {
					got.confirmAfter = now
				}
				r.enqueue(got)
			}
			if c.at.offset > from {
				r.turn++
				c.turn = r.turn
			} else if reply.Version < 3 && len(p.RecordBatches) > 0 { // later versions always return the first batch whole
				b.size.tooSmall(len(p.RecordBatches))
			}
		}
	}
	if bytes > 0 { // some brokers leave out the partitions that a full reply has no room for
		for _, c := range asked {
			c.busy = false
		}
	}
	b.size.observe(bytes, now.Sub(b.calledAt))
}
