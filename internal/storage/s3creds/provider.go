// Package s3creds finds and renews the credentials for S3, by the standard chain of AWS's SDKs: variables, a web identity,
// the shared files, a container's endpoint, and the instance's role.
//
// A supervisor follows the chain for each of its topologies, with that topology's variables and rights. The providers of
// AWS's SDK read the environment of their own process, so they cannot do that.
package s3creds

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/topo/topo/internal/storage/sigv4"
)

const (
	// maxAge is the longest that credentials are used before the chain is followed again.
	maxAge = 15 * time.Minute
	// absentAge is the time between searches when none has found credentials and the store does not require any.
	absentAge = time.Minute
	// retryAfter is the least time between two requests for credentials, after a failure or a rejection.
	retryAfter = 2 * time.Second
)

// keys is the result of a search. AccessKeyID is empty if the search found no credentials.
type keys struct {
	sigv4.Credentials
	source string // where they are from, for messages
	stored bool   // they were only read from a variable or a file, which is cheap enough to do for each request
}

// Provider caches and renews the credentials of one process. It is safe for concurrent use.
type Provider struct {
	find     func(context.Context) (keys, error)
	required bool
	running  atomic.Pointer[string] // the running credential_process; not guarded by mu, which is held throughout a search

	mu                  sync.Mutex
	keys                keys
	err                 error // of the last search
	searchedAt, renewAt time.Time
}

// New returns a Provider for a process, and does no I/O. If the chain has no credentials, Get returns an error when they
// are required, and anonymous credentials otherwise.
func New(process Process, required bool) *Provider {
	p := &Provider{required: required}
	process.running = &p.running
	p.find = process.find
	return p
}

// WaitsFor names the credential_process that is running, or returns "".
func (p *Provider) WaitsFor() string {
	if source := p.running.Load(); source != nil {
		return *source
	}
	return ""
}

// Get returns the current credentials. If they cannot be renewed, they serve until they expire.
//
// A search goes on after ctx has ended. Otherwise callers with short deadlines could kill a slow credential_process
// again and again, and never get its result.
func (p *Provider) Get(ctx context.Context) (sigv4.Credentials, error) {
	var creds sigv4.Credentials
	done := make(chan error, 1)
	go func() {
		var err error
		creds, err = p.current(context.WithoutCancel(ctx))
		done <- err
	}()
	select {
	case err := <-done:
		return creds, err
	case <-ctx.Done():
		return sigv4.Credentials{}, ctx.Err()
	}
}

func (p *Provider) current(ctx context.Context) (sigv4.Credentials, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !time.Now().Before(p.renewAt) {
		p.record(p.find(ctx))
	}
	switch {
	case p.keys.AccessKeyID != "" && (p.keys.Expiration.IsZero() || time.Now().Before(p.keys.Expiration) || p.err == nil):
		return p.keys.Credentials, nil
	case p.keys.AccessKeyID == "" && errors.Is(p.err, errNone) && !p.required:
		return sigv4.Credentials{}, nil
	}
	return sigv4.Credentials{}, p.err
}

// record stores the result of a search, and schedules the next search.
func (p *Provider) record(found keys, err error) {
	p.searchedAt, p.err = time.Now(), err
	var age time.Duration
	switch {
	case errors.Is(err, errNone) && !p.required && p.keys.AccessKeyID == "":
		age = absentAge
	case err != nil:
		age = retryAfter
	case found.stored:
	case found.Expiration.IsZero():
		age = maxAge
	default:
		age = min(maxAge, max(retryAfter, time.Until(found.Expiration)/2))
	}
	p.renewAt = p.searchedAt.Add(age)
	if err == nil {
		p.keys = found
	}
}

// Rejected schedules an early renewal, after the store has refused the credentials. It returns a text for the user
// that says where they came from.
func (p *Provider) Rejected() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if soon := p.searchedAt.Add(retryAfter); soon.Before(p.renewAt) {
		p.renewAt = soon
	}
	if p.keys.AccessKeyID == "" {
		return cmp.Or(p.err, errNone).Error()
	}
	if p.err != nil {
		return "the credentials are from " + p.keys.source + ", and cannot be renewed: " + p.err.Error()
	}
	return "the credentials are from " + p.keys.source
}
