package remote

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"path"
	"strconv"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/tsuna/gohbase/pb"
	"google.golang.org/protobuf/proto"
)

// Children of HBase's znode.
const (
	masterNode = "master"
	metaNode   = "meta-region-server"
	lockNode   = "topo-create-lock"
	clockNode  = "topo-clock-"
)

// sessionTimeout is how long a dead process keeps the lock.
const sessionTimeout = 10 * time.Second

// pbMagic precedes the protobuf messages that HBase stores.
var pbMagic = []byte("PBUF")

// locate returns the address of the server that the named znode announces.
func (c *Cluster) locate(ctx context.Context, name string) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*c.timeout)
	defer cancel()
	session, err := c.openSession(ctx)
	if err != nil {
		return "", err
	}
	defer session.Close()

	node := path.Join(c.znode, name)
	data, _, err := session.Get(node)
	if errors.Is(err, zk.ErrNoNode) {
		return "", Transientf("HBase is not running: ZooKeeper at %s has no %s", session.Server(), node)
	} else if err != nil {
		return "", Transientf("reading %s from ZooKeeper at %s: %w", node, session.Server(), err)
	}
	addr, ok := serverIn(data)
	if !ok {
		return "", fmt.Errorf("%s in ZooKeeper at %s does not name an HBase server", node, session.Server())
	}
	return addr, nil
}

// serverIn decodes a znode: 0xFF, the writer's id with its length, the magic,
// and a message that starts with the server's name.
func serverIn(data []byte) (addr string, ok bool) {
	if len(data) < 5 || data[0] != 0xFF {
		return "", false
	}
	start := 5 + int64(binary.BigEndian.Uint32(data[1:]))
	message, ok := bytes.CutPrefix(data[min(start, int64(len(data))):], pbMagic)
	var m pb.Master
	if !ok || proto.Unmarshal(message, &m) != nil {
		return "", false
	}
	return net.JoinHostPort(m.GetMaster().GetHostName(), strconv.Itoa(int(m.GetMaster().GetPort()))), true
}

// WithLock calls do while holding a lock that all users of this cluster share.
// The lock is an ephemeral znode, so it ends with a process that dies.
func (c *Cluster) WithLock(ctx context.Context, do func() error) error {
	select {
	case c.locking <- struct{}{}:
		defer func() { <-c.locking }()
	case <-ctx.Done():
		return ctx.Err()
	}
	session, err := c.openSession(ctx)
	if err != nil {
		return err
	}
	defer session.Close() // releases the lock

	node := path.Join(c.znode, lockNode)
	err = c.Retry(ctx, func() error {
		_, err := session.Create(node, nil, zk.FlagEphemeral, zk.WorldACL(zk.PermAll))
		if errors.Is(err, zk.ErrNodeExists) {
			return Transientf("other tables are being created or altered")
		}
		return err
	})
	if err != nil {
		return fmt.Errorf("taking the lock %s in ZooKeeper: %w", node, err)
	}
	return do()
}

// Time returns ZooKeeper's time. ZooKeeper exposes it only as the creation time of a znode, so Time creates one.
func (c *Cluster) Time(ctx context.Context) (time.Time, error) {
	session, err := c.openSession(ctx)
	if err != nil {
		return time.Time{}, err
	}
	defer session.Close() // removes the znode

	node, err := session.Create(path.Join(c.znode, clockNode), nil, zk.FlagEphemeral|zk.FlagSequence, zk.WorldACL(zk.PermAll))
	if err != nil {
		return time.Time{}, err
	}
	_, stat, err := session.Get(node)
	if err != nil {
		return time.Time{}, err
	}
	return time.UnixMilli(stat.Ctime), nil
}

// openSession returns a session with the first server that answers, within the
// timeout. It never reconnects, and its calls fail once ctx ends.
func (c *Cluster) openSession(ctx context.Context) (*session, error) {
	var reasons []string
	for _, i := range rand.Perm(len(c.quorum)) {
		s, found, err := c.connect(ctx, c.quorum[i])
		if err != nil {
			reasons = append(reasons, err.Error())
			continue
		}
		if !found {
			s.Close()
			return nil, fmt.Errorf("ZooKeeper at %s has no znode %s: start HBase, "+
				"or set the znode to its zookeeper.znode.parent", c.quorum[i], c.znode)
		}
		return s, nil
	}
	err := fmt.Errorf("ZooKeeper at %s is unreachable: %s", strings.Join(c.quorum, ","), strings.Join(reasons, "; "))
	if ctx.Err() != nil {
		err = fmt.Errorf("%w: %w", err, ctx.Err())
	}
	return nil, err
}

// connect opens a session with one server, and checks for HBase's znode. It dials the socket itself, because the
// library would hide the reason for a failure and retry for ever.
func (c *Cluster) connect(ctx context.Context, server string) (s *session, found bool, err error) {
	share := c.timeout / time.Duration(len(c.quorum))
	attempt, cancel := context.WithTimeout(ctx, share)
	defer cancel()
	socket, err := new(net.Dialer).DialContext(attempt, "tcp", server)
	if err != nil {
		return nil, false, err
	}
	hangUp := func() { _ = socket.Close() }
	defer context.AfterFunc(attempt, hangUp)()

	// Debug level is enough, because whatever matters in the library's log also comes back as an error.
	libraryLog := slog.NewLogLogger(c.log.With("library", "zk").Handler(), slog.LevelDebug)
	unused := socket
	conn, events, err := zk.Connect([]string{socket.RemoteAddr().String()}, sessionTimeout,
		zk.WithLogger(libraryLog), zk.WithLogInfo(false),
		zk.WithDialer(func(string, string, time.Duration) (net.Conn, error) {
			if unused == nil {
				return nil, net.ErrClosed
			}
			unused = nil
			return socket, nil
		}))
	if err != nil {
		hangUp()
		return nil, false, err
	}
	s = &session{conn, context.AfterFunc(ctx, hangUp)}
	if err = awaitSession(events); err == nil {
		found, _, err = s.Exists(c.znode)
	}
	if err != nil {
		err = fmt.Errorf("%s hung up, or is not a ZooKeeper", server)
		if attempt.Err() != nil {
			err = fmt.Errorf("no answer from %s in %v", server, share)
		}
		s.Close()
		return nil, false, err
	}
	return s, found, nil
}

// awaitSession waits for the handshake's result. A call made after a failed one
// would wait a second for the library's next try.
func awaitSession(events <-chan zk.Event) error {
	for event := range events {
		if event.State == zk.StateHasSession {
			return nil
		}
		if event.State == zk.StateDisconnected {
			break
		}
	}
	return zk.ErrConnectionClosed
}

type session struct {
	*zk.Conn
	unwatch func() bool // stops watching the context
}

func (s *session) Close() {
	s.Conn.Close()
	s.unwatch()
}
