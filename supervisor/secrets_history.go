package supervisor

// A worker's process, logs and dead letters outlive the supervisor that gave the worker its secrets. The next
// supervisor may find other values in the files of variables, or be unable to parse them. So secrets/NAME keeps a
// history of the secrets that each topology's workers were given. Only the supervisor's user can read it.
//
// That user can read the files of variables too, so values from files are stored in plain text. Values from
// Config.PassEnv were never in a file, and other workers of the same user must not learn them, so only their digests
// are stored.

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

// secretHistory holds the secrets that one topology's workers have been given on this host.
type secretHistory struct {
	Values  []string // from files
	Digests []digest // of each form of each inherited value, all with the same salt
}

// add adds the given secrets to h, and reports whether any was new.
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

// readHistory reads a topology's history. It returns an empty history if the file is missing or damaged.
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
	} else if err != nil { // do not log the error, which may quote the file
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

// presumeSecrets queues adding the current secrets to the history of an adopted worker's topology. If an earlier
// release started the worker and kept no history, these are the best guess at its secrets.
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

// recallSecrets loads the histories, so that the secrets which earlier supervisors on this folder gave to workers stay
// hidden.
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
		current := digestsOf(h.salt(), secretsIn(s.env.inherited(topology))) // these are found faster by value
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
	s.changingHistory.Lock() // a worker assigned meanwhile writes its history after the removal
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

// mayHaveOutput returns false only if a topology certainly has neither logs nor dead letters on this host.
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
