package objects_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/topo/topo/internal/storage/objects"
)

// mockBucket returns a store on a server that handle stands for. parameters are added to its URL.
func mockBucket(t *testing.T, parameters string, handle http.HandlerFunc) objects.Store {
	var mu sync.Mutex
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		handle(w, r)
	}))
	t.Cleanup(server.Close)
	return open(t, "s3://bucket/prefix?region=here&endpoint="+server.URL+parameters).Below("shop")
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	fmt.Fprintf(w, "<Error><Code>%s</Code><Message>refused</Message></Error>", code)
}

func TestWritesHaveAChecksumAndTheURLsEncryption(t *testing.T) {
	t.Setenv("AWS_ACCESS_KEY_ID", "id")
	t.Setenv("AWS_SECRET_ACCESS_KEY", "secret")
	for parameters, want := range map[string]string{
		"": " ", "&sse=AES256": "AES256 ", "&sse=aws:kms": "aws:kms ", "&kms_key=alias/topo": "aws:kms alias/topo",
	} {
		store := mockBucket(t, parameters, func(_ http.ResponseWriter, r *http.Request) {
			const header = "X-Amz-Server-Side-Encryption"
			if got := r.Header.Get(header) + " " + r.Header.Get(header+"-Aws-Kms-Key-Id"); got != want {
				t.Errorf("%q sends the encryption %q, want %q", parameters, got, want)
			}
			if got := r.Header.Get("Content-Md5"); got != "kAFQmDzST7DWlj99KOF/cg==" {
				t.Errorf("the checksum is %q", got)
			}
		})
		check(t, store.Put(t.Context(), "a", []byte("abc")))
		check(t, open(t, store.String()).Create(t.Context(), "a", []byte("abc")))
	}
}

func TestDeleteInAVersionedBucket(t *testing.T) {
	for name, c := range map[string]struct {
		status       int // for the deletion of a version
		before, want []string
	}{
		"two versions":  {http.StatusNoContent, []string{"1", "2"}, nil},
		"suspended":     {http.StatusNoContent, []string{"null"}, nil},
		"absent":        {http.StatusNoContent, nil, nil},
		"no permission": {http.StatusForbidden, []string{"1"}, []string{"1", "marker"}},
		"locked":        {http.StatusBadRequest, []string{"1"}, []string{"1", "marker"}},
		"an outage":     {http.StatusServiceUnavailable, []string{"1"}, []string{"1"}},
	} {
		versions := c.before
		store := mockBucket(t, "", func(w http.ResponseWriter, r *http.Request) {
			switch id := r.URL.Query().Get("versionId"); {
			case r.Method == http.MethodHead && len(versions) == 0:
				w.WriteHeader(http.StatusNotFound)
			case r.Method == http.MethodHead:
				w.Header().Set("Last-Modified", time.Now().UTC().Format(http.TimeFormat))
				w.Header().Set("X-Amz-Version-Id", versions[len(versions)-1])
			case id == "":
				versions = append(versions, "marker")
				w.WriteHeader(http.StatusNoContent)
			case c.status == http.StatusNoContent:
				versions = slices.DeleteFunc(versions, func(v string) bool { return v == id })
				w.WriteHeader(c.status)
			default:
				refuse(w, c.status, "Refused")
			}
		})
		if err := store.Delete(t.Context(), "a"); (err != nil) != (name == "an outage") || !slices.Equal(versions, c.want) {
			t.Errorf("%s: it leaves %q with the error %v, want %q", name, versions, err, c.want)
		}
	}
}

func TestWithoutCredentials(t *testing.T) {
	public := mockBucket(t, "", func(http.ResponseWriter, *http.Request) {})
	check(t, public.Put(t.Context(), "a", nil))

	private := mockBucket(t, "", func(w http.ResponseWriter, _ *http.Request) { refuse(w, http.StatusForbidden, "AccessDenied") })
	if _, err := private.List(t.Context()); err == nil || !strings.Contains(err.Error(), "no credentials for S3 were found") {
		t.Errorf("got %v", err)
	}
}
