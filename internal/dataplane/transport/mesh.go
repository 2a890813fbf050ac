// Package transport joins the workers of a topology with gRPC streams, one for each pair.
//
// The worker with the lower index dials, and dials again whenever the stream ends. Each side first sends a
// privatepb.PeerHello. Every later message is opaque bytes, which an Endpoint produces and consumes. The same server
// answers the calls of the cluster's leader (service.go).
//
// A Mesh has one goroutine for its server, one dialler for each higher worker, and three for each open session.
package transport

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/topo/topo/internal/rpc/endpoint"
	"github.com/topo/topo/internal/rpc/privatepb"
)

const (
	// maxMessage leaves room for the largest tuple with its anchors.
	maxMessage = 96 << 20
	// window is the HTTP/2 flow-control window. It only needs to keep the wire busy, because the engine's credits
	// provide the back-pressure.
	window     = 4 << 20
	wireBuffer = 128 << 10

	helloTimeout = 10 * time.Second
)

// Endpoint is a worker's end of its link to one peer. Sessions never overlap: Open comes first, then Outgoing and
// Incoming are each called by one goroutine, and Close follows when both have returned.
type Endpoint interface {
	Open(incarnation uint64)
	// Outgoing waits for a message, and appends it to dst.
	Outgoing(ctx context.Context, dst []byte) ([]byte, error)
	// Incoming takes a message, which it must not keep. An error ends the session.
	Incoming(message []byte) error
	Close(cause error)
	// Unreachable says why no session could be opened.
	Unreachable(err error)
}

// Config identifies a worker within its topology, and says how to answer the cluster's leader.
type Config struct {
	Deployment string
	Epoch      uint64
	Self       int
	// Peers has an entry for every worker. The entry at Self is not used.
	Peers []Endpoint
	// Trust says who may be at the other end of a link. Its credentials, if it has any, put every link under mutual TLS
	// with workers of the same deployment.
	Trust *endpoint.Trust
	// Log records refused callers. If it is nil, slog's default is used.
	Log *slog.Logger
	// Fence is called when the cluster's leader says that this epoch is over.
	Fence func()
	// Savepoint takes a savepoint for the cluster's leader, and returns its URL. It is nil in a topology without state.
	Savepoint func(context.Context) (string, error)
	// CheckState tells the cluster's leader, before an upgrade, whether the new revision can start from the checkpoint.
	CheckState func(context.Context, *privatepb.CheckStateRequest) (*privatepb.CheckStateResponse, error)
}

// Mesh keeps a worker's links up.
type Mesh struct {
	cfg         Config
	incarnation uint64
	links       []*link
	sessions    sync.WaitGroup
}

// New returns a mesh that knows no addresses yet.
func New(cfg Config) *Mesh {
	m := &Mesh{cfg: cfg, incarnation: rand.Uint64()}
	for i, peer := range cfg.Peers {
		m.links = append(m.links, &link{index: i, endpoint: peer, moved: make(chan struct{}, 1), created: time.Now()})
	}
	return m
}

// SetAddresses gives the address of each worker, or "" where it is not known.
func (m *Mesh) SetAddresses(addresses []string) {
	for i, l := range m.links {
		if i < len(addresses) && addresses[i] != "" {
			l.setAddress(addresses[i])
		}
	}
}

// Connected reports whether there is a session with every peer.
func (m *Mesh) Connected() bool {
	return !slices.ContainsFunc(m.links, func(l *link) bool { return l.index != m.cfg.Self && !l.up.Load() })
}

// HeardFrom returns the peers from which a message has arrived within the last heartbeat period.
func (m *Mesh) HeardFrom() (peers []uint32) {
	for _, l := range m.links {
		if at := time.Duration(l.heardAt.Load()); at > 0 && time.Since(l.created)-at < heartbeatEvery {
			peers = append(peers, uint32(l.index))
		}
	}
	return peers
}

// Run accepts the workers of lower index on listener, and dials those of higher index, until ctx is cancelled. It
// closes listener.
func (m *Mesh) Run(ctx context.Context, listener net.Listener) error {
	ctx, cancel := context.WithCancel(ctx)
	defer m.sessions.Wait()
	defer cancel()

	for _, l := range m.links[:m.cfg.Self] {
		l.endpoint.Unreachable(errors.New("it has not connected yet"))
	}
	for _, l := range m.links[m.cfg.Self+1:] {
		m.sessions.Go(func() { m.keepDialling(ctx, l) })
	}

	server := grpc.NewServer(append(endpoint.Guard(m.cfg.Trust, cmp.Or(m.cfg.Log, slog.Default())),
		grpc.ForceServerCodecV2(frameCodec{}),
		grpc.MaxRecvMsgSize(maxMessage),
		grpc.StaticStreamWindowSize(window), grpc.StaticConnWindowSize(window),
		grpc.ReadBufferSize(wireBuffer), grpc.WriteBufferSize(wireBuffer),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: heartbeatEvery, Timeout: missedHeartbeats*heartbeatEvery - heartbeatEvery}),
		grpc.WaitForHandlers(true),
	)...)
	m.register(server)
	defer server.Stop()
	defer context.AfterFunc(ctx, server.Stop)()
	if err := server.Serve(listener); err != nil && ctx.Err() == nil {
		return fmt.Errorf("serving peers on %s: %w", listener.Addr(), err)
	}
	return nil
}
