package exporter_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/internal/rpc/pki"
	"github.com/topo/topo/internal/testkit/poll"
	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/topology"
)

const secret = "hunter2"

// numbers gives 1 to 100, and then waits.
type numbers struct{ last int }

func (n *numbers) Resume(context.Context, map[string]int64) (map[string]int64, error) {
	return map[string]int64{"only": 0}, nil
}

func (n *numbers) Next(ctx context.Context) (int, topology.Position, error) {
	if n.last == 100 {
		<-ctx.Done()
		return 0, topology.Position{}, ctx.Err()
	}
	n.last++
	return n.last, topology.Position{Partition: "only", Next: int64(n.last)}, nil
}

func (*numbers) Ack(topology.Position) {}

type discard struct{}

func (discard) Write(context.Context, []int) error { return nil }

var seen = topology.NewState[int, bool]("seen")

// sample is a topology that has every kind of metric.
func sample(t *testing.T, e topology.MetricsEndpoint) *topology.Topology {
	topo := topology.New("sample", topology.ServeMetrics(e), topology.CheckpointEvery(10*time.Millisecond),
		topology.DataDir(t.TempDir()), topology.Logger(slog.New(slog.DiscardHandler)))
	in := topology.AddSpout(topo, "in", func(_ context.Context, task topology.Task) (*numbers, error) {
		task.SetGauge("lag", 42)
		task.SetGauge("a \"name\"\n\xff", 1)
		task.SetProblem("login", errors.New(secret))
		return new(numbers), nil
	})
	good := topology.AddBolt(topo, "sieve", topology.Fields(in, func(n int) int { return n }),
		bolt.Func(func(c *topology.Context, n int, out topology.Stream[int]) error {
			c.Task().Counter("calls").Add(1)
			c.Task().Histogram("values", 1, 100).Observe(float64(n))
			if n%10 == 0 {
				return topology.Permanent(errors.New(secret))
			}
			seen.Put(c, n, true)
			out.Emit(c, n)
			return nil
		}), topology.Keep(seen))
	topology.AddBolt(topo, "store", topology.Merge(good.Shuffle(), good.Global()),
		bolt.Batch(bolt.BatchConfig[int]{}, func(context.Context, topology.Task) (discard, error) { return discard{}, nil }))
	return topo
}

// start runs a sample until all that it reads is in a checkpoint, and leaves it running.
func start(t *testing.T, e topology.MetricsEndpoint) *topology.Topology {
	topo, ended := sample(t, e), make(chan error, 1)
	go func() { ended <- topology.Run(t.Context(), topo) }()
	t.Cleanup(func() {
		if err := <-ended; err != nil {
			t.Error(err)
		}
	})
	poll.Until(t, "a checkpoint of it all", func() bool {
		text := scrape(topo)
		return strings.Contains(text, `topo_task_acked_total{topology="sample",component="in",task="0"} 100`) &&
			strings.Contains(text, "keys in seen\"} 90") && !strings.Contains(text, "topo_checkpoints_total{topology=\"sample\"} 0")
	})
	return topo
}

func scrape(topo *topology.Topology) string {
	reply := httptest.NewRecorder()
	topo.MetricsHandler().ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return reply.Body.String()
}

func get(config *tls.Config, url string) (string, error) {
	client := http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
	reply, err := client.Get(url)
	if err != nil {
		return "", err
	}
	defer reply.Body.Close()
	body, err := io.ReadAll(reply.Body)
	if reply.StatusCode != http.StatusOK {
		return "", errors.New(reply.Status)
	}
	return string(body), err
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func TestAStandaloneTopologyServesItsMetrics(t *testing.T) {
	address := testserver.FreeAddr(t)
	start(t, topology.MetricsEndpoint{Listen: address})
	text := must(get(nil, "http://"+address+"/metrics")) + must(get(nil, "http://"+address+"/diagnosis"))
	for _, want := range []string{
		`topo_worker_up{worker="0"} 1`,
		`topo_source_lag_records{component="in",task="0"} 42`,
		`topo_task_emitted_total{component="sieve",task="0"} 90`,
		`topo_task_dead_letters_total{component="sieve",task="0"} 10`,
		`topo_task_failures_total{component="sieve",task="0",cause="permanent"} 10`,
		`topo_task_failures_total{component="sieve",task="0",cause="panic"} 0`,
		`topo_task_received_total{component="store",task="0",from="sieve",stream="default"} 180`,
		`topo_task_execute_latency_seconds_count{component="sieve",task="0"} 100`,
		`topo_task_complete_latency_seconds_count{component="store",task="0"} 180`,
		`topo_sink_batch_items_sum{component="store",task="0"} 180`,
		`topo_sink_retries_total{component="store",task="0"} 0`,
		`topo_custom_total{component="sieve",task="0",name="calls"} 100`,
		`topo_custom_observations_bucket{component="sieve",task="0",name="values",le="30"} 30`,
		`topo_custom_value{component="in",task="0",name="a \"name\"\n�"} 1`,
		`topo_health{state="degraded"} 1`,
		`topo_health{state="healthy"} 0`,
		`topo_diagnosis{cause="problem",component="in"} 1`,
		`sample: in has had a problem for `,
	} {
		if want = strings.Replace(want, "{", `{topology="sample",`, 1); !strings.Contains(text, "\n"+want) {
			t.Errorf("%s is missing", want)
		}
	}
	if strings.Contains(text, secret) {
		t.Error("an error, which may quote a tuple, was served")
	}
	if t.Failed() {
		t.Log(text)
	}
}

// The client is configured as the manual has Prometheus configured.
func TestWithCertificatesOnlyPeopleAreServed(t *testing.T) {
	authority := must(pki.OpenAuthority(t.TempDir()))
	folder := func(role pki.Role) string {
		id := pki.Identity{Role: role, Name: "one"}
		if err := authority.Issue(id, time.Now().Add(time.Hour)); err != nil {
			t.Fatal(err)
		}
		return authority.Folder(id)
	}
	address := testserver.FreeAddr(t)
	start(t, topology.MetricsEndpoint{Listen: address, Certs: folder(pki.Nimbus)})
	for role, admitted := range map[pki.Role]bool{pki.Reader: true, pki.Admin: true, pki.Supervisor: false} {
		dir := folder(role)
		identity := filepath.Join(dir, pki.IdentityFile)
		config := &tls.Config{ServerName: "nimbus.topo.internal", RootCAs: x509.NewCertPool()}
		config.RootCAs.AppendCertsFromPEM(must(os.ReadFile(filepath.Join(dir, pki.AuthorityFile))))
		if _, err := get(config, "https://"+address+"/metrics"); err == nil {
			t.Error("a caller with no certificate was served")
		}
		config = config.Clone()
		config.Certificates = []tls.Certificate{must(tls.LoadX509KeyPair(identity, identity))}
		if text, err := get(config, "https://"+address+"/metrics"); strings.Contains(text, "topo_worker_up") != admitted {
			t.Errorf("a %s got %.40q, %v", role, text, err)
		}
	}
	if _, err := get(nil, "http://"+address+"/metrics"); err == nil {
		t.Error("a caller without TLS was served")
	}
}

func TestAnAddressThatWillNotDoStopsTheRun(t *testing.T) {
	taken := httptest.NewServer(nil)
	defer taken.Close()
	for address, want := range map[string]string{
		":0": "without TLS", "7690": "write it as HOST:PORT", taken.Listener.Addr().String(): "address already in use",
	} {
		err := topology.Run(t.Context(), sample(t, topology.MetricsEndpoint{Listen: address}))
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", address, err, want)
		}
	}
}
