// Package testserver runs the real servers that Topo's connectors are tested against, on loopback and without Docker.
//
// Shared servers listen on fixed ports and are started by `make services` (see [Up]). Tests use them side by side,
// under names from [UniqueName]. A test that stops or damages a server starts a private one instead: see [Server].
//
// Each server is described by one kind, in a file of its own. Adding a server is adding such a file, and a place in
// sharedKinds if `make services` should run it.
package testserver

import (
	"context"
	"crypto/rand"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/topo/topo/internal/testkit/poll"
)

// A kind says how to fetch, set up, run and probe one sort of server.
type kind struct {
	name string
	// ports are the shared instance's ports, with the client port first. A private instance gets the same number of
	// free ports.
	ports []int
	// pidFile is set if command runs the server as a child process. It is the file, in the instance's folder, that has
	// the server's pid.
	pidFile string
	// fetch returns the folder that holds the server's program, downloading it on first use.
	fetch func(context.Context) (string, error)
	// setUp fills an instance's empty folder. It may be nil.
	setUp func(context.Context, *instance) error
	// command runs the server in the foreground.
	command func(*instance) []string
	// probe makes one real call, which succeeds only once the server can serve a test.
	probe func(context.Context, *instance) error
}

// check fails the test if err is not nil.
func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Long reports whether tests should run at full size, as they do under `make test-long`.
func Long() bool { return os.Getenv("TOPO_TEST_LONG") == "1" }

// Patience bounds a test's wait for real processes. It is far longer than any should take.
const Patience = 5 * time.Minute

var eventually = poll.Limit(Patience).UntilNil

// Build builds programs into dir as users build them, without the race detector. An argument is a flag of go build's,
// as -name=value, or a program's folder. Each program is built in its own folder, and so with its own module's go.mod.
func Build(dir string, args ...string) error {
	command := []string{"go", "build", "-o", dir}
	var builds errgroup.Group
	for _, arg := range args {
		if strings.HasPrefix(arg, "-") {
			command = append(command, arg)
			continue
		}
		argv := slices.Clone(command)
		builds.Go(func() error { return runIn(context.Background(), arg, argv...) })
	}
	return builds.Wait()
}

// UniqueName returns a new name of lower-case letters and digits, for a topic, a group, a table or a key prefix.
// It begins with the test's name, so that what a test leaves on a shared server can be traced.
func UniqueName(t testing.TB) string {
	letters := regexp.MustCompile(`[^a-z]`).ReplaceAllString(strings.ToLower(t.Name()), "")
	return letters[:min(len(letters), 24)] + strings.ToLower(rand.Text()[:10])
}
