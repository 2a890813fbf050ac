package depot

import (
	"errors"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/topo/topo/internal/storage/blob"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

func open(t *testing.T) *Depot {
	t.Helper()
	d, err := Open(t.TempDir(), func(addr string) (*grpc.ClientConn, error) {
		return grpc.NewClient(addr, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy())
	})
	must(t, err)
	return d
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func digestOf(content string) string {
	digest, _ := blob.Digest(strings.NewReader(content)) // a string does not fail
	return digest
}

// A naive twin remembers when each blob was last needed.
func TestSweepDeletesJustWhatHasOutstayedItsGrace(t *testing.T) {
	const keep = 5 * time.Hour
	d, random, now := open(t), rand.New(rand.NewPCG(1, 2)), time.Now().Truncate(time.Second)
	notes := filepath.Join(d.dir, "notes.txt")
	must(t, os.WriteFile(notes, nil, 0o600))
	lastNeeded := map[string]time.Time{}
	for i := range 60 {
		digest := digestOf(strconv.Itoa(i))
		must(t, d.Put(digest, strings.NewReader(strconv.Itoa(i))))
		must(t, d.touch(digest, now))
		lastNeeded[digest] = now

		now = now.Add(time.Duration(random.IntN(4)) * time.Hour)
		needed := map[string]bool{digestOf("absent"): true}
		for digest := range lastNeeded {
			if random.IntN(3) == 0 {
				needed[digest], lastNeeded[digest] = true, now
			}
		}
		_, err := d.Sweep(needed, now, keep)
		must(t, err)
		for digest, last := range lastNeeded {
			has, err := d.Has(digest)
			must(t, err)
			if has != (now.Sub(last) <= keep) {
				t.Fatalf("round %d: kept is %v for a blob last needed %v ago", i, has, now.Sub(last))
			}
			if !has {
				delete(lastNeeded, digest)
			}
		}
	}
	if _, err := os.Stat(notes); errors.Is(err, fs.ErrNotExist) {
		t.Error("a file that is no blob was deleted")
	}
}

func TestAClaimProtectsAnOldBlobUntilItsSubmissionComes(t *testing.T) {
	d, claimed, other := open(t), digestOf("a"), digestOf("b")
	must(t, errors.Join(d.Put(claimed, strings.NewReader("a")), d.Put(other, strings.NewReader("b"))))
	longAgo := time.Now().Add(-2 * DefaultKeep)
	must(t, errors.Join(d.touch(claimed, longAgo), d.touch(other, longAgo)))
	if has, err := d.Claim(claimed); !has || err != nil {
		t.Fatal(has, err)
	}
	if deleted, err := d.Sweep(nil, time.Now(), DefaultKeep); err != nil || len(deleted) != 1 || deleted[0] != other {
		t.Errorf("deleted %v, %v", deleted, err)
	}
}

// nimbus answers every download with its content, and then its error.
type nimbus struct {
	topov1.UnimplementedNimbusServer
	content string
	err     error
}

func (n nimbus) Download(_ *topov1.DownloadRequest, stream topov1.Nimbus_DownloadServer) error {
	if err := stream.Send(&topov1.DownloadResponse{Data: []byte(n.content)}); err != nil {
		return err
	}
	return n.err
}

func (n nimbus) serve(t *testing.T) string {
	t.Helper()
	l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	must(t, err)
	server := grpc.NewServer()
	topov1.RegisterNimbusServer(server, n)
	go func() { _ = server.Serve(l) }()
	t.Cleanup(server.Stop)
	return l.Addr().String()
}

func TestFetchTriesEveryNimbus(t *testing.T) {
	var (
		good    = nimbus{content: "binary"}.serve(t)
		corrupt = nimbus{content: "bunary"}.serve(t)
		lacking = nimbus{err: status.Error(codes.NotFound, "it is missing")}.serve(t)
		dying   = nimbus{content: "bin", err: status.Error(codes.Unavailable, "gone")}.serve(t)
		digest  = digestOf("binary")
	)
	d := open(t)
	err := d.Fetch(t.Context(), digest, []string{corrupt, lacking})
	if err == nil || errors.As(err, new(UnreachableError)) ||
		!strings.Contains(err.Error(), "does not match") || !strings.Contains(err.Error(), lacking+": it is missing") {
		t.Errorf("when every nimbus has answered: %v", err)
	}
	for _, from := range [][]string{nil, {lacking, dying}} {
		if err := d.Fetch(t.Context(), digest, from); !errors.As(err, new(UnreachableError)) {
			t.Errorf("from %v: %v", from, err)
		}
	}
	for range 10 { // the order is random
		must(t, os.RemoveAll(filepath.Join(d.dir, digest)))
		must(t, os.WriteFile(filepath.Join(d.dir, digest), []byte("damaged"), 0o600))
		must(t, d.Fetch(t.Context(), digest, []string{corrupt, lacking, dying, good}))
		must(t, d.Fetch(t.Context(), digest, nil))
	}
}
