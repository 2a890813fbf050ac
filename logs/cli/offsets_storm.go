package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"regexp"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/topo/topo/spout/kafka"
)

// maxStormFile is room for some fifty thousand partitions.
const maxStormFile = 16 << 20

// A stormNode is what storm-kafka's spout keeps for a partition, in the ZooKeeper node ROOT/ID/partition_N.
type stormNode struct {
	Topic      string `json:"topic"`
	Partition  *int32 `json:"partition"`
	Offset     *int64 `json:"offset"`     // the next record to read
	NextOffset *int64 `json:"nextOffset"` // only Trident has it
}

func readStormOffsets(path string) ([]kafka.Offset, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, fmt.Errorf("read Storm's offsets: %w", err)
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxStormFile+1))
	if err != nil {
		return nil, fmt.Errorf("read Storm's offsets: %w", err)
	}
	if len(text) > maxStormFile {
		return nil, fmt.Errorf("%s is larger than %d MiB: is it the right file?", path, maxStormFile>>20)
	}
	offsets, err := parseStormOffsets(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return offsets, nil
}

var nodeStart = regexp.MustCompile(`\{\s*"`)

// parseStormOffsets finds the nodes in text and skips whatever lies between them, such as an array's brackets or the
// prompts and log lines of ZooKeeper's shell. A damaged node is an error, since skipping it would drop a partition.
func parseStormOffsets(text []byte) ([]kafka.Offset, error) {
	var offsets []kafka.Offset
	for at := 0; at < len(text); {
		start := len(text)
		if found := nodeStart.FindIndex(text[at:]); found != nil {
			start = at + found[0]
		}
		if i := bytes.Index(text[at:start], []byte(`"offset"`)); i >= 0 {
			return nil, fmt.Errorf("line %d: an offset stands outside any JSON object: copy the node whole", lineAt(text, at+i))
		}
		if start == len(text) {
			break
		}
		decoder := json.NewDecoder(bytes.NewReader(text[start:]))
		var node stormNode
		err := decoder.Decode(&node)
		switch {
		case err != nil:
			err = fmt.Errorf("the JSON that begins here is damaged: %w", err)
		case node.NextOffset != nil:
			err = errors.New("this is a batch of Trident's, which may be unfinished: give its offset or nextOffset with --offset")
		case node.Topic == "" || node.Partition == nil || node.Offset == nil:
			err = errors.New(`the object lacks "topic", "partition" or "offset"`)
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", lineAt(text, start), err)
		}
		offsets = append(offsets, kafka.Offset{Topic: node.Topic, Partition: *node.Partition, Offset: *node.Offset})
		at = start + int(decoder.InputOffset())
	}
	if len(offsets) == 0 {
		return nil, errors.New(`it holds no offsets: expected objects such as {"topic":"orders","partition":0,"offset":1500}`)
	}
	return offsets, nil
}

func lineAt(text []byte, at int) int { return 1 + bytes.Count(text[:at], []byte("\n")) }
