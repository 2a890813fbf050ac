package supervisor

// A worker's process, its logs and its dead letters outlast the supervisor that gave it its secrets, and the next supervisor
// may find other values in the files, or a file that it cannot parse. So each topology has a history of the secrets that its
// workers were given, in secrets/NAME, which only the supervisor's user can read.
//
// That user can read the files of variables too, so their values are kept as they are. Those of --pass-env were in no file,
// and workers of the same user must not learn them, so only their digests are kept.

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/google/renameio/v2"

	"github.com/topo/topo/internal/base/name"
	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/encoding/stored"
)

const historyFolder = "secrets"

// secretHistory is what one topology's workers have been given on this host.
type secretHistory struct {
	Values  []string // from files
	Digests []digest // of each form of the values from --pass-env; all have one salt
}

// add reports whether any of the secrets is new.
func (h *secretHistory) add(given givenSecrets) bool {
	before := len(h.Values) + len(h.Digests)
	for _, value := range given.fromFiles {
		if !slices.Contains(h.Values, value) {
			h.Values = append(h.Values, value)
		}
	}
	for _, d := range digestsOf(cmp.Or(h.salt(), rand.Text()), given.inherited) {
		if !slices.Contains(h.Digests, d) {
			h.Digests = append(h.Digests, d)
		}
	}
	return len(h.Values)+len(h.Digests) > before
}

func (h *secretHistory) salt() string {
	if len(h.Digests) == 0 {
		return ""
	}
	return h.Digests[0].Salt
}

func digestsOf(salt string, values []string) (digests []digest) {
	for _, value := range values {
		for _, form := range allFormsOf(value) {
			digests = append(digests, digestOf(salt, form))
		}
	}
	return digests
}

func (s *supervisor) historyPath(topology string) string {
	return filepath.Join(s.dir, historyFolder, topology)
}

// readHistory returns an empty history in place of one that is missing or damaged.
func (s *supervisor) readHistory(topology string) (secretHistory, error) {
	var h secretHistory
	path := s.historyPath(topology)
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return h, nil
	} else if err != nil {
		return h, err
	}
	if err := stored.Unmarshal(data, &h); errors.Is(err, stored.ErrNewerVersion) {
		return h, fmt.Errorf("cannot read %s: %w", path, err)
	} else if err != nil { // whose text is not logged, as it may quote the file
		s.queuedLog().Warn("the history of a topology's secrets is damaged, so their earlier values are no longer hidden", "path", path)
		return secretHistory{}, nil
	}
	return h, nil
}

// rememberSecrets adds to a topology's history, durably. It writes nothing if all are known, so that a full disk does not
// keep a worker from restarting.
func (s *supervisor) rememberSecrets(topology string, given givenSecrets) error {
	s.changingHistory.Lock()
	defer s.changingHistory.Unlock()
	h, err := s.readHistory(topology)
	if err != nil || !h.add(given) {
		return err
	}
	data, err := stored.Marshal(&h)
	if err := errors.Join(err, os.MkdirAll(s.historyPath(""), 0o700)); err != nil {
		return err
	}
	return renameio.WriteFile(s.historyPath(topology), data, 0o600, renameio.WithTempDir(s.historyPath("")),
		renameio.WithStaticPermissions(0o600))
}

// presumeSecrets queues a write of the present secrets to the history of an adopted worker's topology. If the worker was
// started without a history, they are the best guess at what it has.
func (s *supervisor) presumeSecrets(w *worker) {
	s.mu.Lock()
	defer s.mu.Unlock()
	w.enqueue(func() error {
		_, given, _ := s.env.of(w.id.topology, nil, nil) // the next start reports a bad file
		err := s.rememberSecrets(w.id.topology, given)
		if err != nil {
			w.log.Warn("cannot save the history of the worker's secrets", "error", err)
		}
		return err
	})
}

// recallSecrets hides what earlier supervisors on this folder have given to workers.
func (s *supervisor) recallSecrets() error {
	entries, err := os.ReadDir(s.historyPath(""))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	for _, entry := range entries {
		topology := entry.Name()
		if name.Check("topology", topology) != nil { // a write that did not finish
			continue
		}
		h, err := s.readHistory(topology)
		if err != nil {
			return err
		}
		for _, value := range h.Values {
			s.secrets.add(value)
		}
		current := digestsOf(h.salt(), secretsIn(s.env.inherited(topology))) // which are found faster by their values
		for _, d := range h.Digests {
			if d.Size >= minSecretBytes && !slices.Contains(current, d) {
				s.secrets.addDigest(d)
			}
		}
	}
	return nil
}

// collectSecrets deletes the history of each topology that is gone, and has left nothing here that could show a secret.
func (s *supervisor) collectSecrets(snap *etcdstate.Snapshot) error {
	s.changingHistory.Lock() // so a worker that comes after the check below writes its history after the removal
	defer s.changingHistory.Unlock()
	entries, err := os.ReadDir(s.historyPath(""))
	if snap == nil || errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	inUse := map[string]bool{}
	s.mu.Lock()
	for id := range s.workers {
		inUse[id.topology] = true
	}
	s.mu.Unlock()
	for _, entry := range entries {
		if topology := entry.Name(); !inUse[topology] && snap.Topologies[topology] == nil && !s.mayHaveOutput(topology) {
			err = errors.Join(err, os.Remove(s.historyPath(topology)))
		}
	}
	return err
}

// mayHaveOutput is false only if a topology surely has neither logs nor dead letters here.
func (s *supervisor) mayHaveOutput(topology string) bool {
	if _, err := os.Stat(filepath.Join(s.dir, "logs", topology)); !errors.Is(err, fs.ErrNotExist) {
		return true
	}
	store := deadletter.Dir(s.dataDir(topology))
	dirs := []string{store, deadletter.QueueDir(store), deadletter.ReplayedDir(store), deadletter.OutcomeDir(store)}
	return slices.ContainsFunc(dirs, func(dir string) bool {
		var size int64
		err := s.users.of(topology).as(func() (err error) {
			size, err = deadletter.Size(dir)
			return err
		})
		return size > 0 || err != nil
	})
}
