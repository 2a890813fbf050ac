// Package s3creds finds and renews the credentials for S3, by the standard chain of AWS's SDKs: variables, a web identity,
// the shared files, a container's endpoint, and the instance's role.
//
// A supervisor follows the chain for each of its topologies, with that topology's variables and rights. The providers of
// AWS's SDK and of minio-go read the environment of the process, so they cannot do that.
package s3creds

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/minio/minio-go/v7/pkg/credentials"
)

const (
	// maxAge is the longest that credentials are used before the chain is followed again.
	maxAge = 15 * time.Minute
	// absentAge is how long it is believed that there are no credentials, while the store asks for none.
	absentAge = time.Minute
	// retryAfter is the least time between two requests for credentials, after a failure or a rejection.
	retryAfter = 2 * time.Second
)

// keys is what the chain gives. It has no AccessKeyID if the chain found none.
type keys struct {
	credentials.Value
	source string // where they are from, for messages
	stored bool   // they were only read from a variable or a file, which is cheap enough to do for each request
}

// Provider is a credentials.Provider that is safe for concurrent use.
type Provider struct {
	find     func(context.Context) (keys, error)
	required bool
	running  atomic.Pointer[string] // not under mu, which a search holds

	mu             sync.Mutex
	keys           keys
	err            error // of the last search
	asked, renewAt time.Time
}

// New returns a Provider for a process, and does no I/O. Where the chain finds nothing it gives an error if credentials are
// required, and otherwise has requests go unsigned.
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

// RetrieveWithCredContext returns the present credentials. If they cannot be renewed, they serve until they expire.
func (p *Provider) RetrieveWithCredContext(cc *credentials.CredContext) (credentials.Value, error) {
	ctx := context.Background()
	if cc != nil && cc.Context != nil {
		ctx = cc.Context
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !time.Now().Before(p.renewAt) {
		found, err := p.find(ctx)
		if ctx.Err() != nil { // which says nothing about the credentials
			return credentials.Value{}, ctx.Err()
		}
		p.take(found, err)
	}
	switch {
	case p.keys.AccessKeyID != "" && (p.keys.Expiration.IsZero() || time.Now().Before(p.keys.Expiration) || p.err == nil):
		return p.keys.Value, nil
	case p.keys.AccessKeyID == "" && errors.Is(p.err, errNone) && !p.required:
		return credentials.Value{SignerType: credentials.SignatureAnonymous}, nil
	}
	return credentials.Value{}, p.err
}

// take records the result of a search, and sets the time of the next.
func (p *Provider) take(found keys, err error) {
	p.asked, p.err = time.Now(), err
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
	p.renewAt = p.asked.Add(age)
	if err == nil {
		p.keys = found
		p.keys.SignerType = credentials.SignatureV4
	}
}

// Retrieve is RetrieveWithCredContext without a context.
func (p *Provider) Retrieve() (credentials.Value, error) { return p.RetrieveWithCredContext(nil) }

// IsExpired is always true, so that the client asks for each request, and the Provider alone decides when to renew.
func (p *Provider) IsExpired() bool { return true }

// Rejected has the credentials renewed soon, since the store has refused them. It returns what to tell the user of them.
func (p *Provider) Rejected() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	if soon := p.asked.Add(retryAfter); soon.Before(p.renewAt) {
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
