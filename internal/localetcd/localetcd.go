// Package localetcd runs a one-member etcd inside this process, for `topo dev` and for tests.
package localetcd

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"time"

	"go.etcd.io/etcd/server/v3/embed"
)

// Etcd is a running etcd.
type Etcd struct{ server *embed.Etcd }

// Start starts etcd on a free loopback port, with its data and its log in dir, and waits until it serves. Nothing
// else may be using dir: a second etcd would block in silence.
func Start(ctx context.Context, dir string) (*Etcd, error) {
	cfg := embed.NewConfig()
	cfg.Dir = filepath.Join(dir, "etcd")
	cfg.ListenClientUrls = []url.URL{{Scheme: "http", Host: "127.0.0.1:0"}}
	cfg.AdvertiseClientUrls = cfg.ListenClientUrls
	cfg.ListenPeerUrls = nil // it has no peers
	cfg.EnableGRPCGateway = false
	cfg.AutoCompactionMode, cfg.AutoCompactionRetention = embed.CompactorModePeriodic, "1h"
	log := url.URL{Scheme: "file", Path: filepath.Join(dir, "etcd.log")}
	cfg.LogLevel, cfg.LogOutputs = "error", []string{log.String()}

	server, err := embed.StartEtcd(cfg)
	if err != nil {
		return nil, fmt.Errorf("start etcd in %s: %w", cfg.Dir, err)
	}
	select {
	case <-server.Server.ReadyNotify():
		return &Etcd{server}, nil
	case <-ctx.Done():
		err = ctx.Err()
	case <-time.After(time.Minute):
		err = errors.New("it was not ready after a minute; see etcd.log")
	}
	server.Close()
	return nil, fmt.Errorf("start etcd in %s: %w", cfg.Dir, err)
}

// Addr is where its clients connect.
func (e *Etcd) Addr() string { return e.server.Clients[0].Addr().String() }

// Close stops it. It is slow unless its clients have been closed first.
func (e *Etcd) Close() { e.server.Close() }
