// Package localetcd runs a one-member etcd inside this process, for `topo dev` and for tests.
//
// Anyone who can write to etcd can run code on the cluster, and etcd cannot tell the users of a machine apart. So the
// embedded etcd opens none of its own ports for clients, peers or HTTP. Its gRPC services are served behind the same
// guard as the daemons' services.
package localetcd

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"google.golang.org/grpc"
	"google.golang.org/grpc/keepalive"

	"github.com/topo/topo/internal/rpc/endpoint"
)

// Etcd is a running etcd.
type Etcd struct {
	member   *embed.Etcd
	listener net.Listener
	api      *grpc.Server
	serving  sync.WaitGroup
}

// Start is like StartFor, and accepts only this process's user and root.
func Start(ctx context.Context, dir string) (*Etcd, error) {
	return StartFor(ctx, dir, nil, slog.Default())
}

// StartFor starts etcd on a free loopback port, for the users that trust accepts, and waits until it serves. It keeps
// its data and its log in dir. No other etcd may be using dir, or this one blocks without an error.
func StartFor(ctx context.Context, dir string, trust *endpoint.Trust, refusals *slog.Logger) (*Etcd, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, fmt.Errorf("start etcd: %w", err)
	}
	member, err := startMember(ctx, dir, listener.Addr().String())
	if err != nil {
		_ = listener.Close()
		return nil, fmt.Errorf("start etcd in %s: %w", filepath.Join(dir, "etcd"), err)
	}
	e := &Etcd{member: member, listener: listener}
	e.api = v3rpc.Server(member.Server, nil, nil, append(endpoint.Guard(trust, refusals),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: embed.DefaultGRPCKeepAliveMinTime}),
		grpc.WaitForHandlers(true),
	)...)
	e.serving.Go(func() { _ = e.api.Serve(listener) }) // it ends with Close
	return e, nil
}

// startMember starts the member and waits until it is ready. Clients that list the members are given addr.
func startMember(ctx context.Context, dir, addr string) (*embed.Etcd, error) {
	cfg := embed.NewConfig()
	cfg.Dir = filepath.Join(dir, "etcd")
	cfg.ListenClientUrls, cfg.ListenPeerUrls = nil, nil
	cfg.AdvertiseClientUrls = []url.URL{{Scheme: "http", Host: addr}}
	cfg.AutoCompactionMode, cfg.AutoCompactionRetention = embed.CompactorModePeriodic, "1h"
	log := url.URL{Scheme: "file", Path: filepath.Join(dir, "etcd.log")}
	cfg.LogLevel, cfg.LogOutputs = "error", []string{log.String()}
	if err := touchPrivate(log.Path); err != nil {
		return nil, err
	}

	member, err := embed.StartEtcd(cfg)
	if err != nil {
		return nil, err
	}
	select {
	case <-member.Server.ReadyNotify():
		return member, nil
	case <-ctx.Done():
		err = ctx.Err()
	case <-time.After(time.Minute):
		err = errors.New("it was not ready after a minute; see etcd.log")
	}
	member.Close()
	return nil, err
}

// touchPrivate creates the file if necessary, and closes it to other users. etcd would create its log world-readable.
func touchPrivate(path string) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	return errors.Join(f.Chmod(0o600), f.Close())
}

// Addr is where its clients connect.
func (e *Etcd) Addr() string { return e.listener.Addr().String() }

// Close stops etcd.
func (e *Etcd) Close() {
	e.api.Stop()
	e.serving.Wait()
	e.member.Close()
}
