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

	"github.com/topo/topo/internal/encoding/stored"
)

const baselineVersion = 1

// baselineFile is the baseline of one topic or pattern. Its JSON and the file's name are a stored format.
type baselineFile struct {
	Version int                    `json:"version"`
	Topics  map[string]incarnation `json:"topics"`
}

// A baseline is the set of partitions that existed when the spout first ran. Only these start at Latest or at a time.
// In a partition that was added later, such a start would skip records that arrived while the spout was deployed.
//
// Kafka cannot store the baseline, because it drops a group's offsets with their topic. It is kept in the component's
// folder instead, as one write-once file for each named topic or pattern. A topic that the user adds to the list
// therefore gets its own baseline. A host that has no file uses the group's commits to find out whether the spout has
// run elsewhere.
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

// errUnidentified prevents saving a baseline without topic ids, with which a re-created topic would never be detected.
var errUnidentified = errors.New("the controller has not given the topics' ids yet")

// A fileError is a failure to read or write a baseline file. Retrying would not fix it.
type fileError struct{ error }

func (e fileError) Unwrap() error { return e.error }

// establish loads the baseline. Any part that was never saved is taken from s, after the function later has removed the
// partitions that were added since the first start.
func (b *baseline) establish(s snapshot, later func(map[string]incarnation) error) error {
	if b.cfg.Pattern != "" {
		return b.load(b.cfg.Pattern, s.names(), s, later)
	}
	for _, name := range b.cfg.Topics {
		var err error
		if _, exists := s.topics[name]; exists {
			err = b.load(name, []string{name}, s, later)
		} else if slices.Contains(s.missing, name) { // a topic that is neither listed nor missing is forbidden, and may exist
			err = b.load(name, nil, s, later)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// withoutLater removes from topics the partitions that were added after the first start. The first start committed an
// offset in every partition before it read any. So if the spout has committed in a topic, or with this same selection
// of topics, the partitions without an offset are new.
func withoutLater(topics map[string]incarnation, commits map[partition]commit, selection string) {
	ran, read, count := false, map[string]bool{}, map[string]int32{}
	for p, c := range commits {
		ran = ran || c.selection == selection
		read[p.topic] = read[p.topic] || c.topicID != ""
		count[p.topic] = max(count[p.topic], p.index+1)
	}
	for name, t := range topics {
		if ran || read[name] {
			topics[name] = incarnation{t.ID, count[name]}
		}
	}
}

// load loads the file of one topic or pattern. If there is no file yet, it saves the named topics of s.
func (b *baseline) load(selector string, names []string, s snapshot, later func(map[string]incarnation) error) error {
	if b.loaded[selector] {
		return nil
	}
	key := xxhash.Sum64String(b.cfg.Brokers + "\x00" + b.cfg.Group + "\x00" + selector)
	path := filepath.Join(b.dir, fmt.Sprintf("kafka-%016x.json", key))
	now := map[string]incarnation{}
	if _, err := os.Stat(path); err != nil {
		for _, name := range names {
			if s.unidentified[name] {
				return errUnidentified
			}
			now[name] = s.topics[name]
		}
		if err := later(now); err != nil {
			return err
		}
	}
	if err := b.read(path, now); err != nil {
		return fileError{err}
	}
	b.loaded[selector] = true
	return nil
}

// read loads a baseline file. If the file does not exist, read first creates it from now.
func (b *baseline) read(path string, now map[string]incarnation) error {
	lock := flock.New(filepath.Join(b.dir, "kafka.lock")) // the component's tasks share the folder
	if err := lock.Lock(); err != nil {
		return err
	}
	defer lock.Close()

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
	if first.Version > baselineVersion { // checked before err, since a newer format may not decode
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
	return nil
}
