package kafka

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	rdkafka "github.com/confluentinc/confluent-kafka-go/v2/kafka"

	"github.com/topo/topo/internal/encoding/stored"
)

const (
	goldenBaselineName = "kafka-40d75ee0913a840a.json"
	goldenBaseline     = `{"version":1,"topics":{"orders":{"id":"id1","partitions":2}}}`
)

// establishIn returns the baseline of a spout that finds this many partitions of its topic.
func establishIn(dir string, partitions int32) (*baseline, error) {
	b := newBaseline(Config{Brokers: "kafka1:9092", Group: "shop", Topics: []string{"orders"}}, dir, noCopies{})
	return b, b.establish(snapshot{topics: map[string]incarnation{"orders": {"id1", partitions}}}, neverRan)
}

func folderWithBaseline(t *testing.T, text string) string {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, goldenBaselineName), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return dir
}

func TestGoldenBaseline(t *testing.T) {
	b, err := establishIn(folderWithBaseline(t, goldenBaseline), 3)
	if err != nil || !b.has(partition{"orders", 1}, "id1") || b.has(partition{"orders", 2}, "id1") {
		t.Errorf("it is read as %v, %v", b.topics, err)
	}

	dir := t.TempDir()
	if _, err := establishIn(dir, 2); err != nil {
		t.Fatal(err)
	}
	if written, err := os.ReadFile(filepath.Join(dir, goldenBaselineName)); string(written) != goldenBaseline {
		t.Errorf("it is written as %s, %v", written, err)
	}
}

func TestANewerBaselineIsRefused(t *testing.T) {
	_, err := establishIn(folderWithBaseline(t, `{"topics":[],"version":2}`), 1)
	if text := fmt.Sprint(err); !errors.Is(err, stored.ErrNewerVersion) || !strings.Contains(text, goldenBaselineName) ||
		strings.Contains(text, "delete") {
		t.Errorf("got %v", err)
	}
}

func TestGoldenCommitMetadata(t *testing.T) {
	for metadata, want := range map[string]commit{
		"another program's": {coverage: coverage{begun: true, first: 42}},
		"topo:topic=id1 2026-01-02T03:04:05Z first=3 since=1767323045 removed=10-14,20-25": {
			topicID: "id1", coverage: coverage{true, 3, 1767323045, []Range{{10, 14}, {20, 25}}},
		},
		"topo:topic=id1 2026-01-02T03:04:05Z": {topicID: "id1"},
		"topo:topic=id1 2026-01-02T03:04:05Z selection=0123abcd epochs=3@10,5@25 lost=7": {
			topicID: "id1", selection: "0123abcd", lost: 7, position: position{epochs: epochs{{3, 10}, {5, 25}}},
		},
	} {
		want.offset, want.metadata = 42, metadata
		if got := commitOf(rdkafka.TopicPartition{Offset: 42, Metadata: &metadata}); !reflect.DeepEqual(got, want) {
			t.Errorf("%q is read as %+v", metadata, got)
		}
		written := regexp.MustCompile(`\d+-\d+-\d+T\S+`).ReplaceAllString(*want.in(partition{}).Metadata, "2026-01-02T03:04:05Z")
		if want.topicID != "" && written != metadata {
			t.Errorf("%q is written as %q", metadata, written)
		}
	}
	if got := (Config{Topics: []string{"b", "a"}}).selection(); got != "e4bf29e2" {
		t.Errorf("the selection is %s", got)
	}
}

func TestGoldenPositionInACheckpoint(t *testing.T) {
	const name = "orders partition 3 id id1 generation 2"
	s := logID{partition{"orders", 3}, "id1", 2}
	for note, want := range map[string]epochs{"": nil, "3@10,5@25": {{3, 10}, {5, 25}}} {
		got, err := parseSavedPositions(map[string]int64{name: 42}, map[string]string{name: note})
		if err != nil || !reflect.DeepEqual(got, savedPositions{s.partition: {{s, position{42, want}, name}}}) || s.String() != name || want.String() != note {
			t.Errorf("with %q it is read as %v, %v, and written as %q with %q", note, got, err, s, want)
		}
	}
}
