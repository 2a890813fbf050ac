package nimbus_test

import (
	"context"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3rpc"
	"go.uber.org/zap"
	"google.golang.org/grpc"

	"github.com/topo/topo/internal/cluster/control"
	"github.com/topo/topo/internal/cluster/localetcd"
	"github.com/topo/topo/internal/rpc/endpoint"
	"github.com/topo/topo/internal/rpc/pki"
	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/nimbus"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

var quiet = slog.New(slog.DiscardHandler)

func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

// etcd is a real one of the test's own, which counts what is read from it.
type etcd struct {
	*clientv3.Client
	addr          string
	reads, values atomic.Int64
}

// startEtcd takes a quota in bytes, or 0 for etcd's default.
func startEtcd(t *testing.T, quota int64) *etcd {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	e := &etcd{addr: listener.Addr().String()}
	cfg := embed.NewConfig()
	cfg.Dir, cfg.QuotaBackendBytes, cfg.UnsafeNoFsync = t.TempDir(), quota, true
	cfg.ListenClientUrls, cfg.ListenPeerUrls = nil, nil
	cfg.AdvertiseClientUrls = []url.URL{{Scheme: "http", Host: e.addr}}
	cfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(zap.NewNop())
	member := must(embed.StartEtcd(cfg))
	t.Cleanup(member.Close)
	<-member.Server.ReadyNotify()

	count := func(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
		reply, err := handle(ctx, req)
		if read, ok := reply.(*etcdserverpb.RangeResponse); ok {
			e.reads.Add(1)
			e.values.Add(int64(len(read.GetKvs())))
		}
		return reply, err
	}
	api := v3rpc.Server(member.Server, nil, count, grpc.WaitForHandlers(true))
	background(t, func(ctx context.Context) error { return endpoint.Serve(ctx, api, listener) })
	e.Client = must(clientv3.New(clientv3.Config{Endpoints: []string{e.addr}, Logger: zap.NewNop()}))
	t.Cleanup(func() { _ = e.Close() })
	return e
}

// background runs a daemon until the test ends, or the function that it returns is called.
func background(tb testing.TB, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		if err := <-done; err != nil {
			tb.Error(err)
		}
	})
	tb.Cleanup(stop)
	return stop
}

// daemon is a running nimbus, with the CLI's client of it and a bare one.
type daemon struct {
	*control.Client
	api           topov1.NimbusClient
	letters       topov1.DeadLettersClient
	addr, metrics string
	stop          func()
}

// startNimbus returns when it is ready. It fills in the folder and the addresses.
func startNimbus(tb testing.TB, cfg nimbus.Config) *daemon {
	ready := make(chan string, 1)
	cfg.Dir, cfg.Listen, cfg.Metrics, cfg.Logger = tb.TempDir(), "127.0.0.1:0", testserver.FreeAddr(tb), quiet
	cfg.Ready = func(at nimbus.Addresses) { ready <- at.API }
	d := &daemon{metrics: cfg.Metrics}
	d.stop = background(tb, func(ctx context.Context) error {
		defer close(ready)
		return nimbus.Run(ctx, cfg)
	})
	d.addr = <-ready
	d.Client = must(control.Dial(d.addr, ""))
	tb.Cleanup(d.Close)
	conn := must(endpoint.Dial(d.addr, endpoint.Everyone(), pki.Nimbus))
	tb.Cleanup(func() { _ = conn.Close() })
	d.api, d.letters = topov1.NewNimbusClient(conn), topov1.NewDeadLettersClient(conn)
	return d
}

// scrape copies the metrics to out, and returns their size.
func (d *daemon) scrape(tb testing.TB, out io.Writer) int64 {
	reply, err := http.Get("http://" + d.metrics + "/metrics")
	if err != nil || reply.StatusCode != http.StatusOK {
		tb.Fatalf("a scrape gave %v, %v", reply, err)
	}
	defer reply.Body.Close()
	return must(io.Copy(out, reply.Body))
}

// exampleEtcd starts an etcd for an Example, which has no testing.T. It returns its address and an unused folder.
func exampleEtcd() (addr, dir string, cleanUp func()) {
	root := must(os.MkdirTemp("", "example"))
	server := must(localetcd.Start(context.Background(), root))
	return server.Addr(), filepath.Join(root, "nimbus"), func() {
		server.Close()
		_ = os.RemoveAll(root)
	}
}
