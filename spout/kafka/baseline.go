package kafka

import (
	"context"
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

	"github.com/topo/topo/internal/base/opaque"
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
// run elsewhere. If they do not show that, it takes the file from the checkpoint store, which has a copy.
type baseline struct {
	cfg    Config
	dir    string
	loaded map[string]bool // by topic or pattern
	topics map[string]incarnation
	copies baselineCopies
}

// baselineCopies keeps the first version of each baseline file where all hosts can read it.
type baselineCopies interface {
	// agreeOn returns the file's first version, which is text if there was none.
	agreeOn(name string, text []byte) ([]byte, error)
	// offer is agreeOn for a caller that does not need the answer. It neither waits nor fails.
	offer(name string, text []byte)
}

// A trimLater removes from topics the partitions that were added since the first start. It reports whether it has found
// that there was an earlier start.
type trimLater func(topics map[string]incarnation) (ran bool, err error)

func newBaseline(cfg Config, dir string, copies baselineCopies) *baseline {
	return &baseline{cfg: cfg, dir: dir, loaded: map[string]bool{}, topics: map[string]incarnation{}, copies: copies}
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

// establish loads the baseline. Any part that was never saved is taken from s, and trimmed by later.
func (b *baseline) establish(s snapshot, later trimLater) error {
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
// of topics, the partitions without an offset are new. It reports whether the spout has run with this selection.
func withoutLater(topics map[string]incarnation, commits map[partition]commit, selection string) (ran bool) {
	read, count := map[string]bool{}, map[string]int32{}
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
	return ran
}

// load loads the file of one topic or pattern. If there is no file yet, it saves the named topics of s.
func (b *baseline) load(selector string, names []string, s snapshot, later trimLater) error {
	if b.loaded[selector] {
		return nil
	}
	name := fmt.Sprintf("kafka-%016x.json", xxhash.Sum64String(b.cfg.Brokers+"\x00"+b.cfg.Group+"\x00"+selector))
	path := filepath.Join(b.dir, name)
	var text []byte
	agreed := false
	if _, err := os.Stat(path); err != nil {
		var ran bool
		if text, ran, err = draftBaseline(names, s, later); err != nil {
			return err
		}
		// After an earlier start the draft has only partitions with offsets, so it skips nothing, and a spout that has moved
		// need not wait for the checkpoint store.
		if !ran {
			agreed = true
			if text, err = b.copies.agreeOn(name, text); err != nil {
				return err
			}
			if _, err := parseBaseline(name+" in the checkpoint store", text); err != nil {
				return fileError{err}
			}
		}
	}
	text, err := b.readOrCreate(path, text)
	if err != nil {
		return fileError{err}
	}
	topics, err := parseBaseline(path, text)
	if err != nil {
		return fileError{err}
	}
	if !agreed {
		b.copies.offer(name, text)
	}
	maps.Copy(b.topics, topics)
	b.loaded[selector] = true
	return nil
}

// draftBaseline returns a baseline file for the named topics of s, and whether the spout is known to have run before.
func draftBaseline(names []string, s snapshot, later trimLater) (text []byte, ran bool, err error) {
	now := map[string]incarnation{}
	for _, name := range names {
		if s.unidentified[name] {
			return nil, false, errUnidentified
		}
		now[name] = s.topics[name]
	}
	if ran, err = later(now); err != nil {
		return nil, false, err
	}
	text, err = json.Marshal(baselineFile{baselineVersion, now})
	return text, ran, err
}

// readOrCreate returns the text of a baseline file. If the file does not exist, it first creates it from draft, unless
// that is nil.
func (b *baseline) readOrCreate(path string, draft []byte) ([]byte, error) {
	lock := flock.New(filepath.Join(b.dir, "kafka.lock")) // the component's tasks share the folder
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	defer lock.Close()

	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) && draft != nil {
		return draft, renameio.WriteFile(path, draft, 0o600)
	}
	return text, err
}

// parseBaseline returns the topics in a baseline file. where names the file in errors.
func parseBaseline(where string, text []byte) (map[string]incarnation, error) {
	var first baselineFile
	err := json.Unmarshal(text, &first)
	if first.Version > baselineVersion { // checked before err, since a newer format may not decode
		return nil, fmt.Errorf("%s was %w", where, stored.Newer(first.Version, baselineVersion))
	}
	if err == nil && first.Version < 1 {
		err = errors.New("it has no version")
	}
	if err != nil {
		return nil, fmt.Errorf("%s is damaged; delete it, and partitions with no offset begin at the configured start: %w",
			where, err)
	}
	return first.Topics, nil
}

// errStore is wrapped by the errors of the checkpoint store, which say nothing about the brokers.
var errStore = errors.New("cannot ask the checkpoint store whether the spout has run before")

// storeTimeout bounds each exchange with the checkpoint store.
const storeTimeout = 2 * callTimeout

func (m *member) agreeOn(name string, text []byte) ([]byte, error) {
	text, err := m.remember(m.client.ctx, name, text)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errStore, err)
	}
	return text, nil
}

func (m *member) offer(name string, text []byte) {
	startCall(m.client, func(ctx context.Context) ([]byte, error) {
		first, err := m.remember(ctx, name, text)
		if err != nil && ctx.Err() == nil {
			m.log.Warn("cannot copy the list of the first start's partitions to the checkpoint store; the next start tries again",
				"error", err)
		}
		return first, err
	})
}

func (m *member) remember(ctx context.Context, name string, text []byte) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, storeTimeout)
	defer cancel()
	return (*opaque.In(&m.task)).Remember(ctx, name, text)
}
