package kafka

import (
	"context"
	"fmt"
	"time"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"
)

// identifyWait is how long topics' ids are waited for, unless the last question went unanswered.
const identifyWait = 2 * time.Second

// identities are the ids of the topics that existed at some time after askedAt.
type identities struct {
	ids     map[string]string
	askedAt time.Time
}

// An identifier learns topics' ids. franz-go can ask any broker for them, but librdkafka only the controller. So the
// question is an errand, and while answers fail to come nothing waits for them.
type identifier struct {
	errand   *errand[identities]
	doubtful bool
}

// identify reports false if there is no new answer.
func (i *identifier) identify(c *client, names []string) (identities, bool) {
	deadline := time.Now()
	if i.errand == nil {
		i.errand = sendErrand(c, func(ctx context.Context) (identities, error) { return c.identities(ctx, names) })
		if !i.doubtful {
			deadline = deadline.Add(identifyWait)
		}
	}
	e := i.errand
	if i.doubtful = !e.doneBy(deadline); i.doubtful {
		return identities{}, false
	}
	i.errand, i.doubtful = nil, e.err != nil
	return e.result, e.err == nil
}

func (c *client) identities(ctx context.Context, names []string) (identities, error) {
	found := identities{ids: map[string]string{}, askedAt: time.Now()}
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
