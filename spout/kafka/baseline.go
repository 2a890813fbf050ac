package kafka

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/cespare/xxhash/v2"
	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/topo/topo/internal/stored"
)

const baselineVersion = 1

// baselineFile is the baseline of one topic or pattern. It and the file's name are a stored format.
type baselineFile struct {
	Version int                    `json:"version"`
	Topics  map[string]incarnation `json:"topics"`
}

// A baseline is the set of partitions that existed when the spout first ran. Only they start at Latest or at a time:
// in a partition that came later, that would skip records which the spout was there to read.
//
// Kafka cannot remember this, because it drops a group's offsets with their topic. So it is kept in the component's
// folder, in one file for each named topic or pattern, which is written once. A topic that the user adds to the list
// thus gets a baseline of its own.
type baseline struct {
	cfg    Config
	dir    string
	loaded map[string]bool // by topic or pattern
	topics map[string]incarnation
}

func newBaseline(cfg Config, dir string) *baseline {
	return &baseline{cfg: cfg, dir: dir, loaded: map[string]bool{}, topics: map[string]incarnation{}}
}

// has reports whether p, of the topic with this id, is in the baseline.
func (b *baseline) has(p partition, topicID string) bool {
	first := b.topics[p.topic]
	return sameTopic(first.ID, topicID) && p.index < first.Partitions
}

// establish loads the baseline, and takes from s whatever part of it was never saved.
func (b *baseline) establish(s survey) error {
	if b.cfg.Pattern != "" {
		return b.load(b.cfg.Pattern, s.topics)
	}
	for _, name := range b.cfg.Topics {
		now := map[string]incarnation{}
		if t, ok := s.topics[name]; ok {
			now[name] = t
		} else if !slices.Contains(s.missing, name) {
			continue // forbidden, so it may well exist
		}
		if err := b.load(name, now); err != nil {
			return err
		}
	}
	return nil
}

func (b *baseline) load(selector string, now map[string]incarnation) error {
	if b.loaded[selector] {
		return nil
	}
	lock := flock.New(filepath.Join(b.dir, "kafka.lock")) // the component's tasks share the folder
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()

	key := xxhash.Sum64String(b.cfg.Brokers + "\x00" + b.cfg.Group + "\x00" + selector)
	path := filepath.Join(b.dir, fmt.Sprintf("kafka-%016x.json", key))
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		if text, err = json.Marshal(baselineFile{baselineVersion, now}); err == nil {
			err = renameio.WriteFile(path, text, 0o600)
		}
	}
	if err != nil {
		return err
	}
	var first baselineFile
	err = json.Unmarshal(text, &first)
	if first.Version > baselineVersion { // before err: its members may have other types
		return fmt.Errorf("%s was %w", path, stored.Newer(first.Version, baselineVersion))
	}
	if err == nil && first.Version < 1 {
		err = errors.New("it has no version")
	}
	if err != nil {
		return fmt.Errorf("%s is damaged; delete it, and partitions with no offset begin at the configured start: %w",
			path, err)
	}
	maps.Copy(b.topics, first.Topics)
	b.loaded[selector] = true
	return nil
}
