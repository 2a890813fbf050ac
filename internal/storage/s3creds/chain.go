package s3creds

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"

	"github.com/topo/topo/internal/storage/sigv4"
)

var errNone = errors.New("no credentials for S3 were found: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, AWS_PROFILE, " +
	"AWS_SHARED_CREDENTIALS_FILE, AWS_WEB_IDENTITY_TOKEN_FILE and AWS_ROLE_ARN, AWS_CONTAINER_CREDENTIALS_FULL_URI or " +
	"AWS_CONTAINER_CREDENTIALS_RELATIVE_URI, or give the instance a role")

// ErrHalfPair is wrapped by the error for a source that has only half of a key pair. A retry cannot fix that.
var ErrHalfPair = errors.New("only one of the key's id and its secret is set")

// Process describes the process whose credentials are wanted.
type Process struct {
	// Env is the process's whole environment, as NAME=VALUE. If a name is repeated, its last value counts.
	Env []string
	// User is the user who runs a profile's credential_process, or nil for this process's user.
	User *syscall.Credential
	// ReadFile reads a file with that user's rights.
	ReadFile func(path string) ([]byte, error)

	running *atomic.Pointer[string] // if set, it names the credential_process while that runs
}

// Self returns this process.
func Self() Process { return Process{Env: os.Environ(), ReadFile: os.ReadFile} }

func (p Process) getenv(name string) string {
	for _, v := range slices.Backward(p.Env) {
		if value, ok := strings.CutPrefix(v, name+"="); ok {
			return value
		}
	}
	return ""
}

// find follows the credential chain. If a source is configured but fails, the search ends there, since the next source
// would supply a different identity.
func (p Process) find(ctx context.Context) (keys, error) {
	for _, source := range []func(context.Context) (keys, error){p.fromEnv, p.fromEnvIdentity, p.fromFiles, p.fromContainer} {
		if found, err := source(ctx); err != nil || found.AccessKeyID != "" {
			return found, err
		}
	}
	found, err := p.fromInstance(ctx)
	if err != nil {
		return keys{}, fmt.Errorf("%w (%w)", errNone, err)
	}
	return found, nil
}

// CheckEnv returns an error if the process's variables have only half of a key pair. It does no I/O.
func (p Process) CheckEnv() error {
	_, err := p.fromEnv(context.Background())
	return err
}

func (p Process) fromEnv(context.Context) (keys, error) {
	return storedKeys("AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY",
		cmp.Or(p.getenv("AWS_ACCESS_KEY_ID"), p.getenv("AWS_ACCESS_KEY")),
		cmp.Or(p.getenv("AWS_SECRET_ACCESS_KEY"), p.getenv("AWS_SECRET_KEY")), p.getenv("AWS_SESSION_TOKEN"))
}

func (p Process) fromEnvIdentity(ctx context.Context) (keys, error) {
	file := p.getenv("AWS_WEB_IDENTITY_TOKEN_FILE")
	if file == "" {
		return keys{}, nil
	}
	return p.fromWebIdentity(ctx, file, role{arn: p.getenv("AWS_ROLE_ARN"), session: p.getenv("AWS_ROLE_SESSION_NAME")})
}

func storedKeys(source, id, secret, token string) (keys, error) {
	if (id == "") != (secret == "") {
		return keys{}, fmt.Errorf("%s: %w", source, ErrHalfPair)
	}
	creds := sigv4.Credentials{AccessKeyID: id, SecretAccessKey: secret, SessionToken: token}
	return keys{Credentials: creds, source: source, stored: true}, nil
}
