package objects_test

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/topo/topo/internal/storage/objects"
	"github.com/topo/topo/internal/storage/s3creds"
)

func TestHalfAKeyPairIsRefusedAtOnce(t *testing.T) {
	for _, half := range []string{"AWS_ACCESS_KEY_ID=id", "AWS_SECRET_ACCESS_KEY=secret"} {
		_, err := objects.OpenAs("s3://bucket?endpoint=http://127.0.0.1:1", s3creds.Process{Env: []string{half}})
		if !errors.Is(err, s3creds.ErrHalfPair) {
			t.Errorf("with only %s the error is %v", half, err)
		}
	}
}

func TestTheFirstErrorDoesNotBlameTheRegion(t *testing.T) {
	for want, status := range map[string]int{"NoSuchBucket": 404, "SignatureDoesNotMatch": 403, "check the endpoint": 200} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
			w.WriteHeader(status)
			if status != http.StatusOK {
				_, _ = w.Write([]byte("<Error><Code>" + want + "</Code></Error>"))
			}
		}))
		defer server.Close()
		store, err := objects.OpenAs("s3://bucket?endpoint="+server.URL,
			s3creds.Process{Env: []string{"AWS_ACCESS_KEY_ID=id", "AWS_SECRET_ACCESS_KEY=secret"}})
		if err != nil {
			t.Fatal(err)
		}
		if _, err = store.List(t.Context()); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "region") {
			t.Errorf("got the error %v, want one with %q and no region", err, want)
		}
	}
}
