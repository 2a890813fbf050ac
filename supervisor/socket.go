package supervisor

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"google.golang.org/grpc"

	"github.com/topo/topo/internal/base/wait"
	"github.com/topo/topo/internal/rpc/endpoint"
)

// maxSocketPath is the longest path of a Unix socket on macOS. Linux allows 107 bytes.
const maxSocketPath = 103

// controlSocket is the Unix socket to which workers attach. Every supervisor on a folder uses the same path, because
// running workers keep dialling the path in their ticket.
type controlSocket struct {
	net.Listener // nil until listen has succeeded
	path         string
	otherUsers   bool
}

// newControlSocket names a socket in a private folder inside dir, or under /tmp if that path would be too long.
//
// If workers run as other users, any user may connect, and the server refuses all but those.
func newControlSocket(dir, host string, otherUsers bool) *controlSocket {
	const file = "control.sock"
	c := &controlSocket{path: filepath.Join(dir, "run", file), otherUsers: otherUsers}
	if len(c.path) > maxSocketPath {
		sum := sha256.Sum256([]byte(host + dir))
		c.path = fmt.Sprintf("/tmp/topo-%x/%s", sum[:12], file) // not $TMPDIR, which may be long, or differ next time
	}
	return c
}

// listen creates the socket. The caller holds the lock on the supervisor's folder, so an existing socket belongs to a
// dead supervisor and is replaced.
func (c *controlSocket) listen() error {
	private := filepath.Dir(c.path)
	if err := os.Mkdir(private, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	info, err := os.Lstat(private)
	if err != nil {
		return err
	}
	if stat, ok := info.Sys().(*syscall.Stat_t); !ok || !info.IsDir() || int(stat.Uid) != os.Geteuid() {
		return fmt.Errorf("%s, which is for the workers' socket, is not a folder of this user's: remove it", private)
	}
	if err := errors.Join(os.Chmod(private, 0o700), os.RemoveAll(c.path)); err != nil {
		return err
	}
	l, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: c.path})
	if err != nil {
		return err
	}
	l.SetUnlinkOnClose(false)
	if c.otherUsers {
		if err := errors.Join(os.Chmod(c.path, 0o666), os.Chmod(private, passable)); err != nil {
			return errors.Join(err, l.Close())
		}
	}
	c.Listener = l
	return nil
}

// target returns the socket's address in gRPC's syntax.
func (c *controlSocket) target() string { return (&url.URL{Scheme: "unix", Path: c.path}).String() }

// close stops listening. If workers keep running, it leaves the socket and its folder in place. The next supervisor can
// then reuse their inodes on a full disk, and no other user can create the folder under /tmp.
func (c *controlSocket) close(workersRemain bool) {
	if c.Listener != nil {
		_ = c.Close()
	}
	if !workersRemain {
		_ = errors.Join(os.Remove(c.path), os.Remove(filepath.Dir(c.path)))
	}
}

// serveControl serves the workers until ctx ends. If the disk prevented the socket's creation, it keeps retrying.
// Meanwhile adopted workers run under their last orders, and the supervisor can only kill them.
func (s *supervisor) serveControl(ctx context.Context, server *grpc.Server, socket *controlSocket) error {
	if socket.Listener == nil {
		s.log.Error("cannot make the workers' socket on this disk; will keep trying", "path", socket.path)
		for socket.listen() != nil {
			if !wait.Sleep(ctx, time.Second) {
				return nil
			}
		}
		s.mu.Lock()
		s.noSocket = false
		for _, w := range s.workers {
			if w.run != nil && w.run.alive {
				w.run.disconnectedAt = time.Now()
			}
		}
		s.mu.Unlock()
		wait.Wake(s.reconcile)
	}
	return endpoint.Serve(ctx, server, socket.Listener)
}
