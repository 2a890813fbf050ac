package objects_test

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/topo/topo/internal/storage/objects"
)

// TestMain keeps the tests from the credentials of the machine that they run on, and from its metadata service.
func TestMain(m *testing.M) {
	for _, v := range os.Environ() {
		if name, _, _ := strings.Cut(v, "="); strings.HasPrefix(name, "AWS_") {
			os.Unsetenv(name)
		}
	}
	os.Setenv("AWS_EC2_METADATA_DISABLED", "true")
	os.Setenv("AWS_CONFIG_FILE", os.DevNull)
	os.Setenv("AWS_SHARED_CREDENTIALS_FILE", os.DevNull)
	m.Run()
}

func open(t *testing.T, url string) objects.Store {
	t.Helper()
	store, err := objects.Open(url)
	check(t, err)
	return store
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantNames(t *testing.T, store objects.Store, want ...string) {
	t.Helper()
	names, err := store.List(t.Context())
	check(t, err)
	if !slices.Equal(names, want) {
		t.Errorf("%s lists %q, want %q", store, names, want)
	}
}

// conform checks the contract of an empty Store.
func conform(t *testing.T, root objects.Store) {
	ctx, store := t.Context(), root.Below("a b", "日志")
	wantNames(t, store)
	if _, err := store.Get(ctx, "absent"); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("reading what is not there: %v", err)
	}
	check(t, store.Delete(ctx, "absent"))

	large := bytes.Repeat([]byte("0123456789"), 600_000)
	check(t, store.Put(ctx, "b", large))
	check(t, store.Below("inner").Put(ctx, "c", []byte("c")))
	check(t, root.Below("a b", "日志2").Put(ctx, "d", []byte("d")))
	got, err := open(t, store.String()).Get(ctx, "b")
	check(t, err)
	if !bytes.Equal(got, large) {
		t.Errorf("read %d bytes through the store's URL, want the %d that were written", len(got), len(large))
	}

	errs := make([]error, 8)
	var writers sync.WaitGroup
	for i := range errs {
		writers.Go(func() { errs[i] = store.Create(ctx, "a", []byte{byte(i)}) })
	}
	writers.Wait()
	got, err = store.Get(ctx, "a")
	check(t, err)
	for i, err := range errs {
		if won := i == int(got[0]); won && err != nil || !won && !errors.Is(err, fs.ErrExist) {
			t.Errorf("writer %d got %v, and the object is that of writer %d", i, err, got[0])
		}
	}
	wantNames(t, store, "a", "b")
	check(t, store.Delete(ctx, "b"))
	wantNames(t, store, "a")
}

func TestFolder(t *testing.T) {
	conform(t, open(t, t.TempDir()))
	conform(t, open(t, "file://"+t.TempDir()))
}

func TestBadURLsAreRefused(t *testing.T) {
	for url, want := range map[string]string{
		"":                                   "is empty",
		"hdfs://name/node":                   "is not a checkpoint store",
		"file://relative/path":               "is not a checkpoint store",
		"s3://key:hunter2@bucket/prefix":     "AWS_ACCESS_KEY_ID",
		"s3://127.0.0.1:9000/bucket":         "s3://BUCKET/PREFIX?endpoint=",
		"s3://bucket?endpoint=127.0.0.1:900": "write the endpoint as",
		"s3://bucket?sse=AES256&kms_key=k":   "write the encryption as",
		"s3://bucket?end_point=x":            `unknown parameter "end_point"`,
	} {
		if _, err := objects.Open(url); err == nil || !strings.Contains(err.Error(), want) ||
			strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%q: got %v, want an error with %q", url, err, want)
		}
	}
}
