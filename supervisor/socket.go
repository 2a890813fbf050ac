package supervisor

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"syscall"
)

// maxSocketPath is the longest path of a Unix socket on macOS. Linux allows 107 bytes.
const maxSocketPath = 103

// controlSocket is where workers attach. Its path is the same for every supervisor on one folder, because running
// workers keep dialling the one in their ticket.
type controlSocket struct {
	net.Listener
	dir string
}

// listenControl listens in a private folder inside dir, or under /tmp if that path would be too long for a socket.
// The caller holds dir's lock, so any socket that is already there is a dead supervisor's.
//
// If workers run as other users, any user may connect, and the server refuses all but those.
func listenControl(dir, host string, otherUsers bool) (*controlSocket, error) {
	const file = "control.sock"
	private := filepath.Join(dir, "run")
	if len(filepath.Join(private, file)) > maxSocketPath {
		sum := sha256.Sum256([]byte(host + dir))
		private = fmt.Sprintf("/tmp/topo-%x", sum[:12]) // not $TMPDIR, which may be long, or differ next time
	}
	if err := os.Mkdir(private, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	info, err := os.Lstat(private)
	if err != nil {
		return nil, err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); !ok || !info.IsDir() || int(stat.Uid) != os.Geteuid() {
		return nil, fmt.Errorf("%s, which is for the workers' socket, is not a folder of this user's: remove it", private)
	}
	path := filepath.Join(private, file)
	if err := errors.Join(os.Chmod(private, 0o700), os.RemoveAll(path)); err != nil {
		return nil, err
	}
	l, err := net.Listen("unix", path)
	if err != nil {
		return nil, err
	}
	if otherUsers {
		if err := errors.Join(os.Chmod(path, 0o666), os.Chmod(private, passable)); err != nil {
			return nil, errors.Join(err, l.Close())
		}
	}
	return &controlSocket{Listener: l, dir: private}, nil
}

// target is the socket as gRPC names it.
func (c *controlSocket) target() string {
	return (&url.URL{Scheme: "unix", Path: c.Addr().String()}).String()
}

// close keeps the folder if workers will go on dialling, so that no other user can make one in its place under /tmp.
func (c *controlSocket) close(workersRemain bool) {
	_ = c.Close()
	if !workersRemain {
		_ = os.Remove(c.dir)
	}
}
