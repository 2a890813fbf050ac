package elastic

import (
	"bytes"
	"context"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"syscall"
)

// maxReply bounds the memory that one reply can take.
const maxReply = 256 << 20

// A request can be sent to one node after another.
type request struct {
	method, path string
	contentType  string
	gzipped      bool
	body         []byte
	// readers counts the readers of body that net/http has not closed. net/http may keep reading after a call has
	// returned, and the memory must not be reused until it has finished.
	readers atomic.Int32
}

func (r *request) openBody() (io.ReadCloser, error) {
	r.readers.Add(1)
	return &bodyReader{Reader: bytes.NewReader(r.body), request: r}, nil
}

type bodyReader struct {
	*bytes.Reader
	request *request
	closing sync.Once
}

func (b *bodyReader) Close() error {
	b.closing.Do(func() { b.request.readers.Add(-1) })
	return nil
}

// exchange sends r and stores the answer in reply. If a node fails it tries another, up to the number of nodes. The
// transport uses the nodes in turn, and skips an unreachable one for a while.
func (c *Client) exchange(ctx context.Context, r *request, reply *bytes.Buffer) error {
	for try := 1; ; try++ {
		err := c.attempt(ctx, r, reply)
		refused, answered := errors.AsType[*Error](err)
		nodeFailed := err != nil && !answered ||
			answered && refused.Status >= http.StatusBadGateway && refused.Status <= http.StatusGatewayTimeout
		if !nodeFailed || try == c.nodes || ctx.Err() != nil {
			return err
		}
		c.log.Debug("trying another node", "error", err)
	}
}

// attempt sends r to one node, which its error names.
func (c *Client) attempt(ctx context.Context, r *request, reply *bytes.Buffer) error {
	timed, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	req, err := http.NewRequestWithContext(timed, r.method, "http://node"+c.prefix+r.path, nil)
	if err != nil {
		return err
	}
	req.Host, req.URL.Host = "", "" // the transport chooses
	// With this header, which is not sent, net/http tries again if the server had just closed an idle connection.
	req.Header["Idempotency-Key"] = nil
	if len(r.body) > 0 {
		req.Body, _ = r.openBody() // it cannot fail
		req.GetBody, req.ContentLength = r.openBody, int64(len(r.body))
		req.Header.Set("Content-Type", r.contentType)
	}
	if r.gzipped {
		req.Header.Set("Content-Encoding", "gzip")
	}

	err = c.perform(req, reply)
	switch {
	case err == nil || req.URL.Host == "":
		return err
	case ctx.Err() != nil:
		err = context.Cause(ctx)
	case timed.Err() != nil:
		err = fmt.Errorf("no answer in %v", c.timeout)
	case errors.As(err, new(x509.UnknownAuthorityError)):
		err = fmt.Errorf("%w; name that authority's certificate as the CA file", err)
	case req.URL.Scheme == "http" && (errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET)):
		err = fmt.Errorf("the connection was closed (%w); if it always is, the server may want https", err)
	}
	return fmt.Errorf("%s://%s: %w", req.URL.Scheme, req.URL.Host, err)
}

func (c *Client) perform(req *http.Request, reply *bytes.Buffer) error {
	resp, err := c.transport.Perform(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	reply.Reset()
	_, err = reply.ReadFrom(io.LimitReader(resp.Body, maxReply+1))
	switch {
	case resp.StatusCode/100 != 2:
		return refusal(resp.StatusCode, reply.Bytes())
	case err != nil:
		return fmt.Errorf("the reply broke off: %w", err)
	case reply.Len() > maxReply:
		return fmt.Errorf("the reply has more than %d MiB: ask for less at a time", maxReply>>20)
	}
	return nil
}
