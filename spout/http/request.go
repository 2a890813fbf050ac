package http

import (
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strings"
	"time"

	"github.com/topo/topo/spout/internal/intake"
)

const (
	healthPath = "/health"
	retryAfter = "1" // second
	// maxLabel bounds the key and the path, which each line of the request carries.
	maxLabel = 512
)

// A rejection is an error in a request, with the status that reports it.
type rejection struct {
	status int
	error
}

func reject(status int, format string, args ...any) error {
	return rejection{status, fmt.Errorf(format, args...)}
}

func (s *spout) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.URL.Path == healthPath && (r.Method == http.MethodGet || r.Method == http.MethodHead) {
		if err := s.in.Ready(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		} else {
			w.WriteHeader(http.StatusNoContent)
		}
		return
	}
	r.Body = http.MaxBytesReader(w, r.Body, int64(s.in.MaxBatchBytes))
	err := s.checkHead(w, r)
	if err == nil {
		err = s.receive(r)
	}
	if err == nil {
		w.WriteHeader(http.StatusNoContent)
		return
	}

	var status int
	if rejected, ok := errors.AsType[rejection](err); ok {
		status = rejected.status
		s.in.Rejected(r.RemoteAddr, err)
	} else {
		status = http.StatusTooManyRequests
		if errors.Is(err, intake.ErrClosed) || errors.Is(err, intake.ErrInactive) {
			status = http.StatusServiceUnavailable
		}
		s.in.Refused()
		w.Header().Set("Retry-After", retryAfter)
		// Many clients read no answer until they have sent the body, and would see only a broken connection.
		if r.Header.Get("Expect") == "" {
			_, _ = io.Copy(io.Discard, r.Body)
		}
	}
	http.Error(w, err.Error(), status)
}

// checkHead makes the checks that need none of the body.
func (s *spout) checkHead(w http.ResponseWriter, r *http.Request) error {
	scheme, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	if !strings.EqualFold(scheme, "Bearer") {
		token = ""
	}
	switch {
	case !s.in.Authentic([]byte(strings.TrimSpace(token))):
		w.Header().Set("WWW-Authenticate", "Bearer")
		return reject(http.StatusUnauthorized, "the token is missing or wrong: send Authorization: Bearer TOKEN")
	case r.Method != http.MethodPost && r.Method != http.MethodPut:
		w.Header().Set("Allow", "POST, PUT")
		return reject(http.StatusMethodNotAllowed, "send lines in the body of a POST")
	case s.origins.Check(r) != nil: // otherwise any web page that is open on this host could post to loopback
		return reject(http.StatusForbidden, "a browser's request from another site is not taken")
	case len(r.URL.Path) > maxLabel:
		return reject(http.StatusRequestURITooLong, "the path is longer than %d bytes", maxLabel)
	case len(r.Header.Get("Idempotency-Key")) > maxLabel:
		return reject(http.StatusBadRequest, "the Idempotency-Key is longer than %d bytes", maxLabel)
	case r.ContentLength > int64(s.in.MaxBatchBytes):
		return rejection{http.StatusRequestEntityTooLarge, s.in.TooLarge()}
	}
	return s.in.Ready()
}

// receive reads the body, and waits until its lines have been acked.
func (s *spout) receive(r *http.Request) error {
	body := s.in.NewBuffer(r.Context().Value(connKey{}).(net.Conn))
	defer body.Release()
	if err := s.read(body, r); err != nil {
		return err
	}
	if err := checkIsLines(body.Bytes, r.Header.Get("Content-Type")); err != nil {
		return rejection{http.StatusUnsupportedMediaType, err}
	}
	lines := newCutter(body.Bytes)
	line := Line{
		Key: r.Header.Get("Idempotency-Key"), Path: r.URL.Path,
		From: intake.Host(r.RemoteAddr), Arrived: time.Now().UTC(),
	}
	return s.in.Deliver(r.Context(), body, lines.count(), func() Line {
		line.Data, line.Number = lines.next()
		return line
	})
}

func (s *spout) read(into *intake.Buffer, r *http.Request) (err error) {
	switch coding := strings.ToLower(strings.Join(r.Header.Values("Content-Encoding"), ", ")); coding {
	case "", "identity":
		err = into.Fill(r.Body)
	case "gzip", "x-gzip":
		var plain io.Reader
		if plain, err = gzip.NewReader(r.Body); err == nil {
			err = into.Fill(plain)
		}
	default:
		return reject(http.StatusUnsupportedMediaType, "the Content-Encoding %.40q is not supported: use gzip", coding)
	}
	switch _, overWire := errors.AsType[*http.MaxBytesError](err); {
	case err == nil || errors.Is(err, intake.ErrFull):
		return err
	case overWire || errors.Is(err, intake.ErrTooLarge):
		return rejection{http.StatusRequestEntityTooLarge, s.in.TooLarge()}
	case errors.Is(err, os.ErrDeadlineExceeded):
		return reject(http.StatusRequestTimeout, "the request did not arrive within %v", intake.ReadTimeout)
	}
	return reject(http.StatusBadRequest, "cannot read the body: %v", err)
}
