package kafka

import (
	"context"
	"fmt"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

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
