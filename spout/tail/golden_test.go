package tail

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/topo/topo/internal/encoding/stored"
)

// goldenPositions has every member. TestTheStoredFormat shows what the main ones mean.
const goldenPositions = `{"version":1,"files":[{"origin":"18446744073709551615","pattern":"/logs/*","name":"/logs/a",` +
	`"path":"/disk/a.1","device":2049,"inode":12,"content":{"size":6,"head":[2212294583,1733426259,1776384097,2002736344],` +
	`"first":2212294583,"tail":2002736344},"modified":"2026-03-14T09:00:00Z","packed":30,"rotated":true,"offset":2,` +
	`"stretches":[{"end":4,"time":"2026-03-14T08:00:00Z","path":"/logs/a","closed":true,"paused":true}],"skipped":1,` +
	`"losses":[{"from":4,"to":6}],"repeats":[{"from":1,"to":2}],"truncated":true,"lost":true,` +
	`"unmatched":"2026-03-14T10:00:00Z","start":0,"emitted":4,"buried":true}],` +
	`"gone":[{"origin":"7","name":"/logs/b","end":9,"start":1}],"history":[{"origin":"8","pattern":"/logs/*",` +
	`"name":"/logs/c","path":"/logs/c","device":1,"inode":2,"content":{"size":1,"head":[5],"first":5,"tail":5},` +
	`"modified":"2026-03-14T09:00:00Z","offset":1}],"since":{"/logs/*":"2026-03-13T00:00:00Z"},` +
	`"old_archives":{"/logs":"2026-03-12T00:00:00Z"},"destinations":["ab"]}` + "\n"

func TestGoldenPositionsLoseNothing(t *testing.T) {
	r := newRig(t)
	s := &store{path: filepath.Join(r.state, "positions.json")}
	r.must(os.WriteFile(s.path, []byte(goldenPositions), 0o600))
	err := s.load()
	r.must(err)
	r.must(s.save(s.Files))
	if written, err := os.ReadFile(s.path); string(written) != goldenPositions {
		t.Errorf("they are written back as %s, %v", written, err)
	}
}

// The advice for damage, to delete the file, would store every line twice.
func TestNewerPositionsAreRefusedAndNotCalledDamaged(t *testing.T) {
	r := newRig(t)
	path := filepath.Join(r.state, "positions.json")
	r.must(os.WriteFile(path, []byte(`{"files":{},"version":2}`), 0o600))
	_, err := newFollower(r.cfg, r.state, r, r.now)
	if text := fmt.Sprint(err); !errors.Is(err, stored.ErrNewerVersion) || !strings.Contains(text, path) ||
		strings.Contains(text, "delete") {
		t.Errorf("got %v", err)
	}
}

func TestGoldenNameInACheckpoint(t *testing.T) {
	const name = "file 00000000000000ab on web1-x"
	if origin, host, err := parsePartitionName(name); origin != 0xab || host != "web1-x" || err != nil {
		t.Errorf("it is read as %x, %q, %v", origin, host, err)
	}
}
