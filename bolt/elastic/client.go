package elastic

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"time"

	"github.com/elastic/elastic-transport-go/v8/elastictransport"
)

// A Client talks to one cluster. It is safe for concurrent use, and recovers from any outage by itself.
type Client struct {
	transport   *elastictransport.Client
	connections *http.Transport
	nodes       int
	prefix      string // the escaped path of the URLs
	timeout     time.Duration
	gzip        bool
	prepare     func(context.Context, *Client, string) error
	log         *slog.Logger

	versions versions
	bulkPath string
	spare    sync.Pool // of *bulk
}

// Open returns a Client that connects when it is first used, so it fails only if cfg is invalid or its CA file cannot
// be read. A nil log discards the client's messages.
func Open(cfg Config, log *slog.Logger) (*Client, error) {
	nodes, err := cfg.nodes()
	if err != nil {
		return nil, err
	}
	trust, err := cfg.tls()
	if err != nil {
		return nil, err
	}
	timeout := cmp.Or(cfg.Timeout, defaultTimeout)
	c := &Client{
		connections: &http.Transport{
			Proxy: http.ProxyFromEnvironment, TLSClientConfig: trust, DisableCompression: !cfg.Gzip,
			MaxIdleConnsPerHost: 16, IdleConnTimeout: time.Minute,
			DialContext: (&net.Dialer{Timeout: timeout}).DialContext, TLSHandshakeTimeout: timeout,
		},
		nodes: len(nodes), prefix: nodes[0].EscapedPath(), timeout: timeout,
		gzip: cfg.Gzip, prepare: cfg.Prepare, log: cmp.Or(log, slog.New(slog.DiscardHandler)),
	}
	// The server's time-out for a missing shard is shorter than ours, so that its reason reaches us. The filter keeps
	// each item's status; without it, the successful items would vanish from the reply and the positions would shift.
	c.bulkPath = fmt.Sprintf("/_bulk?timeout=%dms&filter_path=error,items.*.status,items.*.error",
		(c.timeout / 2).Milliseconds())
	c.spare.New = func() any { return new(bulk) }
	for _, u := range nodes {
		u.Path, u.RawPath = "", "" // the transport would undo a request's escapes in joining the paths
	}
	c.transport, err = elastictransport.NewClient(
		elastictransport.WithURLs(nodes...), elastictransport.WithTransport(c.connections),
		elastictransport.WithBasicAuth(cfg.Username, cfg.Password), elastictransport.WithAPIKey(cfg.apiKey()),
		elastictransport.WithUserAgent("topo"), elastictransport.WithDisableRetry())
	if err != nil {
		return nil, err
	}
	return c, nil
}

// Close ends the idle connections, and fails later calls. It returns nil.
func (c *Client) Close() error {
	_ = c.transport.Close(context.Background()) // it fails only if it is closed already
	c.connections.CloseIdleConnections()
	return nil
}

// Do makes one call of the JSON API, such as Do(ctx, "POST", "/orders/_search?size=1", query, &hits). The path must be
// escaped already. Unless they are nil, body is encoded and result is decoded as by [encoding/json]; a body that is a
// []byte is sent as it is. A refusal wraps an [*Error].
//
// If a node fails, the call goes to another, so it may take effect twice. Do does not wait for an outage to end.
func (c *Client) Do(ctx context.Context, method, path string, body, result any) error {
	if !strings.HasPrefix(path, "/") {
		path = "/" + path
	}
	r := &request{method: method, path: path, contentType: "application/json"}
	var (
		reply bytes.Buffer
		err   error
	)
	if text, ok := body.([]byte); ok {
		r.body = bytes.Clone(text) // net/http may read on after the call has ended
	} else if body != nil {
		r.body, err = json.Marshal(body)
	}
	if err == nil {
		err = c.exchange(ctx, r, &reply)
	}
	if err == nil && result != nil {
		if err = json.Unmarshal(reply.Bytes(), result); err != nil {
			err = fmt.Errorf("the reply is unreadable: %w", err)
		}
	}
	if err != nil {
		resource, _, _ := strings.Cut(path, "?")
		return fmt.Errorf("%s %.300s: %w", method, resource, err)
	}
	return nil
}

// Check validates cfg, and tries the connection and the credentials on each node. It changes nothing.
func Check(ctx context.Context, cfg Config) error {
	nodes, err := cfg.nodes()
	if err != nil {
		return err
	}
	errs := make([]error, len(nodes))
	var checks sync.WaitGroup
	for i, node := range nodes {
		one := cfg
		one.URLs = cfg.URLs[i : i+1]
		c, err := Open(one, nil)
		if err != nil {
			checks.Wait()
			return err
		}
		checks.Go(func() {
			defer c.Close()
			errs[i] = c.checkVersion(ctx, node.Host)
		})
	}
	checks.Wait()
	return errors.Join(errs...)
}

func (c *Client) checkVersion(ctx context.Context, host string) error {
	var reply bytes.Buffer
	err := c.exchange(ctx, &request{method: http.MethodGet, path: "/"}, &reply)
	if e, ok := errors.AsType[*Error](err); ok && e.Status != http.StatusUnauthorized && e.Status/100 == 4 {
		// The version is hidden from a user who may only write, and on a server without the module that reports it.
		return c.probe(ctx)
	} else if err != nil {
		return err
	}
	var about struct {
		Version struct{ Distribution, Number string }
	}
	_ = json.Unmarshal(reply.Bytes(), &about) // any other reply has no version
	var major, minor int
	if _, err := fmt.Sscanf(about.Version.Number, "%d.%d", &major, &minor); err != nil {
		return fmt.Errorf("the server at %s is neither Elasticsearch nor OpenSearch: check the port and the path", host)
	}
	supported := major > 7 || major == 7 && minor >= 10
	if about.Version.Distribution == "opensearch" {
		supported = major >= 2
	}
	if !supported {
		return fmt.Errorf("the server at %s has version %d.%d: Elasticsearch 7.10, OpenSearch 2 or later is needed",
			host, major, minor)
	}
	return nil
}
