package supervisor

// The supervisor opens a topology's checkpoint store to reach the backup of its dead letters. The topology chooses the
// store's URL, and its variables can name files and commands, so none of these can be trusted. The supervisor therefore
// uses the topology's credentials, and looks them up as the topology's user. It sends its own credentials only to
// Config.Checkpoints.

import (
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/topo/topo/internal/storage/objects"
	"github.com/topo/topo/internal/storage/s3creds"
)

// letterStore is a topology's store, kept so that calls share its connections and its temporary credentials.
type letterStore struct {
	objects.Store
	url string
	env []string
}

// storeOf opens the store at url for a topology. The caller may be acting as the topology's user.
func (s *supervisor) storeOf(topology, url string) (objects.Store, error) {
	if !strings.HasPrefix(strings.ToLower(url), "s3:") {
		return objects.Open(url)
	}
	var given []string
	if snap, _ := s.mirror.Latest(); snap != nil {
		given = snap.Topologies[topology].GetProgram().GetEnv()
	}
	process, err := withOwnRights(func() (s3creds.Process, error) { return s.credentialsFor(topology, url, given) })
	if err != nil {
		return nil, err
	}
	last, _ := s.stores.Load(topology)
	if open, ok := last.(letterStore); ok && open.url == url && slices.Equal(open.env, process.Env) {
		return open.Store, nil
	}
	store, err := objects.OpenAs(url, process)
	if err != nil {
		return nil, err
	}
	s.stores.Store(topology, letterStore{store, url, process.Env})
	return store, nil
}

// credentialsFor describes the process whose credentials open a topology's store. given holds the variables that were
// submitted with the topology.
func (s *supervisor) credentialsFor(topology, url string, given []string) (s3creds.Process, error) {
	user := s.users.of(topology)
	env, _, err := s.env.of(topology, user, given)
	if err != nil {
		return s3creds.Process{}, err
	}
	onlyOwn := slices.ContainsFunc(s.env.own, isS3Credential) && !slices.ContainsFunc(env, isS3Credential)
	if s.cfg.Work != nil || onlyOwn && url == s.cfg.Checkpoints {
		return s3creds.Process{Env: s.env.own, ReadFile: (*account)(nil).readFile}, nil
	}
	return s3creds.Process{Env: env, User: user.credential(), ReadFile: user.readFile}, nil
}

// readFile reads a file as user a, whichever user the caller is acting as.
func (a *account) readFile(path string) ([]byte, error) {
	return withOwnRights(func() (data []byte, err error) {
		err = a.as(func() error {
			data, err = os.ReadFile(path)
			return err
		})
		return data, err
	})
}

// withOwnRights calls do as the supervisor's own user, even from within account.as. It uses a new goroutine, because
// account.as affects only the calling goroutine.
func withOwnRights[T any](do func() (T, error)) (result T, err error) {
	var call sync.WaitGroup
	call.Go(func() { result, err = do() })
	call.Wait()
	return result, err
}
