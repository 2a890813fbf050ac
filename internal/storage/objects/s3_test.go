//go:build services

package objects_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/topo/topo/bolt"
	"github.com/topo/topo/internal/storage/s3"
	"github.com/topo/topo/internal/testkit/testserver"
	"github.com/topo/topo/spout"
	"github.com/topo/topo/topology"
)

func TestS3(t *testing.T) {
	server := testserver.StartS3(t)
	t.Setenv("AWS_ACCESS_KEY_ID", testserver.S3AccessKey)
	t.Setenv("AWS_SECRET_ACCESS_KEY", testserver.S3SecretKey)
	at := func(path string) string { return "s3://" + path + "?endpoint=http://" + server.Addr() }

	t.Run("contract", func(t *testing.T) { conform(t, open(t, at(testserver.S3Bucket))) })

	t.Run("a versioned bucket keeps nothing that was deleted", func(t *testing.T) {
		ctx := t.Context()
		client := testserver.S3Client(server.Addr(), "versioned")
		do := func(method string, query url.Values, body string) string {
			resp, err := client.Do(ctx, s3.Request{Method: method, Query: query, Body: []byte(body)})
			check(t, err)
			return string(resp.Body)
		}
		versions := func() int {
			return strings.Count(do(http.MethodGet, url.Values{"versions": {""}}, ""), "<VersionId>") // delete markers too
		}
		do(http.MethodPut, nil, "")
		do(http.MethodPut, url.Values{"versioning": {""}}, "<VersioningConfiguration><Status>Enabled</Status></VersioningConfiguration>")
		store := open(t, at("versioned"))
		check(t, errors.Join(store.Put(ctx, "a", []byte("1")), store.Put(ctx, "a", []byte("1")), store.Create(ctx, "b", []byte("2"))))
		if n := versions(); n != 3 {
			t.Fatalf("three writes have made %d versions", n)
		}
		check(t, errors.Join(store.Delete(ctx, "a"), store.Delete(ctx, "b"), store.Delete(ctx, "b")))
		if n := versions(); n != 0 {
			t.Errorf("%d versions and delete markers are left", n)
		}
	})

	t.Run("awkward names", func(t *testing.T) {
		store := open(t, at(testserver.S3Bucket)).Below("a+b =&%2F")
		names := []string{"!'()*", "$,;:@", "%20", "<&>", "?#", "a b+c", "~é"}
		for _, name := range names {
			check(t, store.Create(t.Context(), name, []byte(name)))
			if got, err := store.Get(t.Context(), name); string(got) != name {
				t.Errorf("%q reads as %q, %v", name, got, err)
			}
		}
		wantNames(t, store, names...)
	})

	t.Run("a list of several pages", func(t *testing.T) {
		store := open(t, at(testserver.S3Bucket+"/many"))
		var names []string
		for i := range 1010 {
			names = append(names, fmt.Sprintf("%04d +", i))
			check(t, store.Put(t.Context(), names[i], nil))
		}
		wantNames(t, store, names...)
	})

	t.Run("a missing bucket is not a missing object", func(t *testing.T) {
		_, err := open(t, at("absent/prefix")).List(t.Context())
		if err == nil || errors.Is(err, fs.ErrNotExist) || !strings.Contains(err.Error(), "bucket does not exist") {
			t.Errorf("got %v", err)
		}
	})

	t.Run("a wrong key is named", func(t *testing.T) {
		t.Setenv("AWS_SECRET_ACCESS_KEY", "wrong")
		err := open(t, at(testserver.S3Bucket)).Put(t.Context(), "x", []byte("x"))
		if err == nil || !strings.Contains(err.Error(), "AWS_SECRET_ACCESS_KEY") {
			t.Errorf("got %v", err)
		}
	})

	t.Run("state outlives its host and a restart of the server", func(t *testing.T) {
		url := at(testserver.S3Bucket + "/state")
		for run := 1; run <= 6; run++ {
			if got := countUpTo(t.Context(), t, url, 1000*run, run); got != 1000*run {
				t.Fatalf("run %d counts %d", run, got)
			}
			if run == 3 {
				server.Stop()
				server.Start()
			}
		}
		names, err := open(t, url).Below("count", "checkpoints").List(t.Context())
		if records := strings.Count(strings.Join(names, " "), ".checkpoint"); err != nil || records > 5 {
			t.Errorf("%d records are kept: %v", records, err)
		}
	})
}

// countUpTo returns the count, kept in the store, of n values.
func countUpTo(ctx context.Context, t *testing.T, store string, n, tasks int) (count int) {
	counts := topology.NewState[bool, int]("counts")
	topo := topology.New("count", topology.DataDir(t.TempDir()), topology.Checkpoints(store),
		topology.Logger(slog.New(slog.DiscardHandler)))
	values := topology.AddSpout(topo, "values", spout.Values(make([]bool, n)...))
	topology.AddBolt(topo, "count", topology.Fields(values, func(v bool) bool { return v }),
		bolt.Sink(func(c *topology.Context, v bool) error {
			n := counts.Update(c, v)
			*n++
			count = *n
			return nil
		}), topology.Keep(counts), topology.Tasks(tasks))
	check(t, topology.Run(ctx, topo))
	return count
}
