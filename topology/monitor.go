package topology

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"strconv"
	"time"

	"github.com/topo/topo/internal/observe/diagnosis"
	"github.com/topo/topo/internal/observe/exporter"
	"github.com/topo/topo/internal/rpc/pki"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// MetricsEndpoint is where a standalone topology serves /metrics, for Prometheus, and /diagnosis, as text.
type MetricsEndpoint struct {
	// Listen is HOST:PORT, or empty for no endpoint. It must be a loopback address unless Certs or Insecure is set.
	Listen string
	// Certs is the folder of a nimbus's certificate, which `topo certs` makes. It turns TLS on, and a client then needs a
	// reader's or an admin's certificate.
	Certs string
	// Insecure allows any address without Certs. Anyone who can reach the address can then read the endpoint.
	Insecure bool
}

// ServeMetrics makes [Run] serve the endpoint until it returns. It has no effect on a cluster, where nimbus serves the
// metrics.
func ServeMetrics(e MetricsEndpoint) Setting {
	return Setting{func(t *Topology) error { t.endpoint = e; return nil }}
}

// readEnv fills in the empty fields from the environment.
func (e *MetricsEndpoint) readEnv() (err error) {
	e.Listen = cmp.Or(e.Listen, os.Getenv("TOPO_METRICS"))
	e.Certs = cmp.Or(e.Certs, os.Getenv("TOPO_METRICS_CERTS"))
	if text := os.Getenv("TOPO_METRICS_INSECURE"); text != "" && !e.Insecure {
		if e.Insecure, err = strconv.ParseBool(text); err != nil {
			return fmt.Errorf("TOPO_METRICS_INSECURE is %q: write true or false", text)
		}
	}
	return nil
}

// serveMetrics serves the endpoint, if there is one, until stop is called.
func (t *Topology) serveMetrics() (stop func() error, err error) {
	if t.endpoint.Listen == "" {
		return func() error { return nil }, nil
	}
	creds, err := pki.Load(t.endpoint.Certs, pki.Nimbus)
	if err != nil {
		return nil, fmt.Errorf("the certificates for metrics: %w", err)
	}
	server, err := exporter.Listen(t.endpoint.Listen, creds, t.endpoint.Insecure, t.log())
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error)
	go func() { ended <- server.Serve(ctx, t.statuses) }()
	return func() error { cancel(); return <-ended }, nil
}

// MetricsHandler serves the metrics of the latest [Run] to Prometheus, for a program that has its own HTTP server. At a
// path that ends in /diagnosis it serves the diagnosis instead, as text.
func (t *Topology) MetricsHandler() http.Handler { return exporter.Handler(t.statuses) }

// Status reports on each task of the latest [Run], during the run and afterwards. It is safe on any goroutine. The
// event time in a bolt's report names the partition or the bolt that holds it back.
func (t *Topology) Status() []*topov1.TaskReport {
	w := t.running.Load()
	if w == nil {
		return nil
	}
	reports := w.Reports()
	if slices.ContainsFunc(reports, func(r *topov1.TaskReport) bool { return r.GetEventTime() != nil }) {
		graph, _ := t.Graph() // a topology that has run has no mistakes
		diagnosis.NameHolders(graph, reports)
	}
	return reports
}

// Diagnosis reports what has limited the latest [Run] in its last few seconds, the most serious finding first. It
// returns nil before the first Run, and is safe on any goroutine.
func (t *Topology) Diagnosis() []*topov1.Finding {
	statuses, err := t.statuses(context.Background())
	if err != nil {
		return nil
	}
	return statuses[0].GetDiagnosis()
}

// statuses describes the latest Run as nimbus would describe a cluster with one topology of one worker.
func (t *Topology) statuses(context.Context) ([]*topov1.TopologyStatus, error) {
	running := t.running.Load()
	if running == nil {
		return nil, errors.New("the topology has not started yet")
	}
	report, lost := running.report()
	graph, graphErr := t.Graph()
	host, hostErr := os.Hostname()
	st := &topov1.TopologyStatus{Name: t.name, Graph: graph, Workers: []*topov1.WorkerStatus{
		{Host: host, State: topov1.WorkerState_WORKER_STATE_ALIVE, Fresh: true, Report: report, Losses: lost, DataDir: running.dir},
	}}
	diagnosis.Complete(st, time.Now())
	return []*topov1.TopologyStatus{st}, errors.Join(graphErr, hostErr)
}
