package supervisor

// A worker that runs as another user can put anything in the folders that it can write to, such as a symbolic link to
// the supervisor's keys. So the supervisor, which is root, never follows a path that a worker could have changed:
//
//   - a topology's durable folder is the worker's, and the supervisor works in it only with the worker's rights (as);
//   - the folder where a worker runs stays root's and is sticky, so the worker can add files but not replace any.

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/user"
	"path"
	"path/filepath"
	"strconv"
	"syscall"

	"github.com/topo/topo/internal/base/name"
	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/rpc/endpoint"
	"github.com/topo/topo/internal/rpc/pki"
	"github.com/topo/topo/internal/rpc/privatepb"
	"github.com/topo/topo/internal/storage/disk"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// passable is the mode of a folder that other users may traverse but not list.
const passable = 0o711

// account is a user that workers run as. A nil account stands for the supervisor's own user, for which the methods
// change nothing.
type account struct {
	name, home string
	uid, gid   int
	groups     []int
}

// users is Config.WorkerUsers, looked up.
type users map[string]*account

func (u users) of(topology string) *account { return cmp.Or(u[topology], u[""]) }

// findUsers looks up the workers' users and lets them traverse the supervisor's folder. It checks that they can reach
// that folder and cannot read the supervisor's keys.
func (s *supervisor) findUsers() error {
	wanted := s.cfg.WorkerUsers
	switch {
	case len(wanted) == 0:
		if s.creds != nil && s.cfg.Work == nil {
			s.log.Warn("workers run as this supervisor's user, and so can read its keys and each other's secrets",
				"advice", advice.Errorf("give %s", advice.WorkerUsers))
		}
		return nil
	case s.cfg.Work != nil:
		return errors.New("workers that are goroutines cannot run as another user: leave out WorkerUsers or Work")
	case wanted[""] == "":
		return advice.Errorf("%s: name a user without a topology too, or the others would run as root", advice.WorkerUsers)
	case os.Geteuid() != 0:
		return advice.Errorf("%s: only root can start a process as another user, so run the supervisor as root", advice.WorkerUsers)
	}
	for _, dir := range []string{s.dir, s.dataDir("")} {
		if err := errors.Join(os.MkdirAll(dir, passable), os.Chmod(dir, passable)); err != nil && !disk.TakesNoWrites(err) {
			return err
		}
	}
	s.users = users{}
	for topology, nameOrID := range wanted {
		a, err := lookUp(nameOrID)
		if err == nil && topology != "" {
			err = name.Check("topology", topology)
		}
		if err == nil {
			err = a.as(func() error { return s.checkAccess(a) })
		}
		if err != nil {
			return advice.Errorf("%s: %w", advice.WorkerUsers, err)
		}
		s.users[topology] = a
	}
	return nil
}

// checkAccess checks that a can reach the supervisor's folder but not its keys. The caller must be acting as a.
func (s *supervisor) checkAccess(a *account) error {
	if _, err := os.Stat(s.dir); err != nil {
		return advice.Errorf("%s cannot reach %s: let it through the folders above (chmod o+x), or choose another %s",
			a.name, s.dir, advice.Dir)
	}
	if s.creds == nil {
		return nil
	}
	if key := s.creds.Readable(); key != "" {
		return fmt.Errorf("%s can read the supervisor's key %s: give the folder to root, with mode 700", a.name, key)
	}
	return nil
}

func lookUp(nameOrID string) (*account, error) {
	u, err := user.Lookup(nameOrID)
	if _, notNumber := strconv.Atoi(nameOrID); err != nil && notNumber == nil {
		u, err = user.LookupId(nameOrID)
	}
	if err != nil {
		return nil, fmt.Errorf("%w; make it with `useradd --system %s`", err, nameOrID)
	}
	groups, err := u.GroupIds()
	if err != nil {
		return nil, fmt.Errorf("the groups of %s: %w", u.Username, err)
	}
	var ids []int
	for _, text := range append([]string{u.Uid, u.Gid}, groups...) {
		id, err := strconv.Atoi(text)
		if err != nil || id == 0 {
			return nil, fmt.Errorf("%s is root or in root's group: name a user that is neither", u.Username)
		}
		ids = append(ids, id)
	}
	return &account{name: u.Username, home: u.HomeDir, uid: ids[0], gid: ids[1], groups: ids[2:]}, nil
}

// credential returns the ids with which to start a process as a.
func (a *account) credential() *syscall.Credential {
	if a == nil {
		return nil
	}
	c := &syscall.Credential{Uid: uint32(a.uid), Gid: uint32(a.gid)}
	for _, g := range a.groups {
		c.Groups = append(c.Groups, uint32(g))
	}
	return c
}

// env returns the variables that describe a, to override root's.
func (a *account) env() []string {
	if a == nil {
		return nil
	}
	return []string{"HOME=" + a.home, "USER=" + a.name, "LOGNAME=" + a.name}
}

// own gives a the ownership of a topology's durable folder, including any files that an earlier user left there.
func (a *account) own(dir string) error {
	if a == nil {
		return nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	root, err := os.OpenRoot(dir) // a Root follows no link out of the folder
	if err != nil {
		return err
	}
	defer root.Close()
	if info, err := root.Stat("."); err != nil || int(info.Sys().(*syscall.Stat_t).Uid) == a.uid {
		return err
	}
	err = fs.WalkDir(root.FS(), ".", func(file string, _ fs.DirEntry, err error) error {
		if err != nil || file == "." {
			return err
		}
		return root.Lchown(file, a.uid, a.gid)
	})
	if err != nil {
		return fmt.Errorf("give %s to %s: %w", dir, a.name, err)
	}
	return errors.Join(root.Chmod(".", 0o700), root.Lchown(".", a.uid, a.gid)) // last, because it marks the work as done
}

// grantAccess lets a run w's binary, read p's files and create files beside them. The files must have been laid out.
func (a *account) grantAccess(w *worker, p *topov1.Program) error {
	if a == nil {
		return nil
	}
	modes := map[string]fs.FileMode{
		w.dir: 0o710, filepath.Dir(w.binaryPath()): 0o710, w.workDir(): fs.ModeSticky | 0o770,
	}
	for _, f := range p.GetFiles() {
		file := filepath.Join(w.workDir(), f.GetPath())
		modes[file] = 0o640
		if f.GetExecutable() {
			modes[file] = 0o750
		}
		for dir := path.Dir(f.GetPath()); dir != "."; dir = path.Dir(dir) {
			modes[filepath.Join(w.workDir(), dir)] = fs.ModeSticky | 0o770
		}
	}
	// The binary is executable but not readable. Linux hides the environment of such a process from its user, from the
	// moment that it starts.
	err := errors.Join(os.Chmod(filepath.Dir(w.dir), passable), os.Chmod(w.binaryPath(), 0o511))
	for file, mode := range modes {
		err = errors.Join(err, os.Lchown(file, -1, a.gid), os.Chmod(file, mode))
	}
	return err
}

// privateFolders returns the folders in Config.Dir, besides blobs, to close to other users. Workers that run as other
// users must be able to enter topologies/ and workers/, and users.go then protects the contents.
func privateFolders(cfg Config) []string {
	if len(cfg.WorkerUsers) > 0 {
		return []string{"logs", historyFolder}
	}
	return []string{"logs", historyFolder, "topologies", "workers"}
}

// workersTrust returns the trust for the control socket, which has no TLS and accepts the users that workers run as.
func (s *supervisor) workersTrust() *endpoint.Trust {
	users := new(privatepb.LocalUsers)
	for _, a := range s.users {
		users.Ids = append(users.Ids, uint32(a.uid))
	}
	return endpoint.NewTrust(pki.Supervisor, nil, users)
}
