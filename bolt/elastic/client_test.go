package elastic_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/topo/topo/bolt/elastic"
	"github.com/topo/topo/bolt/internal/bolttest"
	"github.com/topo/topo/internal/testkit/testserver"
)

func answering(t *testing.T, status int, reply string) string {
	return serve(t, http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		fmt.Fprint(w, reply)
	})).URL
}

func silent(t *testing.T) string {
	return serve(t, http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	})).URL
}

func TestValidateNamesTheFaultAndNoSecret(t *testing.T) {
	one := []string{"http://es:9200"}
	for _, c := range []struct {
		cfg  elastic.Config
		want string
	}{
		{at(), "no URL"},
		{at("es:9200"), "must begin with http://"},
		{at("me:secret@es:9200"), "must begin with http://"},
		{at("http://a", "http://me:secret%@es"), "URL 2 of 2 is not of the form"},
		{at("http://me:1/secret@es"), "%XX"},
		{at("http://me:1#secret@es"), "%XX"},
		{at("http://me:secret@a,http://b"), "as a list"},
		{at("http://me:secret@"), "one host"},
		{at("http://es:70000"), "port"},
		{at("http://es?key=secret"), "no query"},
		{at("http://a/x", "http://b/y"), "another path"},
		{elastic.Config{URLs: []string{"http://me:secret@es"}, APIKey: "secret"}, "keep one"},
		{elastic.Config{URLs: one, Password: "secret"}, "go together"},
		{elastic.Config{URLs: one, Username: "me", Password: "secret", APIKey: "secret"}, "not both"},
		{elastic.Config{URLs: one, APIKey: "ApiKey secret"}, "has a space"},
		{elastic.Config{URLs: one, CAFile: "ca.pem"}, "must begin with https://"},
		{elastic.Config{URLs: one, FlushAfter: -1}, "negative"},
		{elastic.Config{URLs: one, Timeout: -1}, "negative"},
	} {
		err := c.cfg.Validate()
		bolttest.WantError(t, err, c.want)
		if strings.Contains(fmt.Sprint(err), "secret") {
			t.Errorf("%v gives away a secret", err)
		}
	}
	if err := at(" HTTPS://me:p%2Fw@[::1]:9200/ ", "http://es").Validate(); err != nil {
		t.Error(err)
	}
}

func TestCredentialsAreSentAndNeverShown(t *testing.T) {
	headers := make(chan string, 1)
	s := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		headers <- r.Header.Get("Authorization")
		http.Error(w, "refused: "+r.Header.Get("Authorization"), http.StatusUnauthorized)
	}))
	const encoded = "bWU6c2VjcmV0" // me:secret
	urls := []string{"http://" + testserver.FreeAddr(t), s.URL}
	inURL := func(u string) string { return strings.Replace(u, "//", "//me:secret@", 1) }
	for _, c := range []struct {
		cfg    elastic.Config
		scheme string
	}{
		{elastic.Config{URLs: urls, Username: "me", Password: "secret"}, "Basic"},
		{at(inURL(urls[0]), inURL(urls[1])), "Basic"},
		{elastic.Config{URLs: urls, APIKey: encoded + "\n"}, "APIKey"},
		{elastic.Config{URLs: urls, APIKey: "me:secret"}, "APIKey"},
	} {
		var shown bytes.Buffer
		client, err := elastic.Open(c.cfg, slog.New(slog.NewTextHandler(&shown, &slog.HandlerOptions{Level: slog.LevelDebug})))
		if err != nil {
			t.Fatal(err)
		}
		err = client.Write(t.Context(), numbered("i", 1))
		client.Close()
		bolttest.WantOutcomes(t, err, "unavailable check the user name and the password, or the API key")
		if got := <-headers; got != c.scheme+" "+encoded {
			t.Errorf("the server got the header %q", got)
		}
		fmt.Fprint(&shown, err, elastic.Check(t.Context(), c.cfg))
		<-headers
		if text := shown.String(); strings.Contains(text, "secret") || strings.Contains(text, encoded) ||
			!strings.Contains(text, "trying another node") {
			t.Errorf("the log and the errors are: %s", text)
		}
	}
}

func TestTLSWithACustomAuthority(t *testing.T) {
	f := new(fake)
	s := httptest.NewUnstartedServer(f)
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.StartTLS()
	defer s.Close()
	cfg := at(s.URL)
	bolttest.WantOutcomes(t, open(t, cfg).Write(t.Context(), numbered("i", 1)), "unavailable as the CA file")

	cfg.CAFile = filepath.Join(t.TempDir(), "ca.pem")
	bolttest.WantError(t, elastic.Check(t.Context(), cfg), "no such file")
	save := func(data []byte) {
		if err := os.WriteFile(cfg.CAFile, data, 0o600); err != nil {
			t.Fatal(err)
		}
	}
	save(s.Certificate().Raw)
	bolttest.WantError(t, elastic.Check(t.Context(), cfg), "no certificate in PEM form")
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: s.Certificate().Raw})
	save([]byte("\uFEFF" + strings.ReplaceAll(string(text), "\n", "\r\n")))
	mustWrite(t, open(t, cfg), numbered("i", 1)...)
	f.wantStored(t, 1)
}

func TestWritesGoRoundNodesThatFail(t *testing.T) {
	a, b := new(fake), new(fake)
	down := "http://" + testserver.FreeAddr(t)
	cfg := at(down, silent(t), answering(t, 503, ""), serve(t, a).URL, serve(t, b).URL)
	cfg.Timeout = 2 * time.Second
	c := open(t, cfg)
	for range 10 {
		mustWrite(t, c, numbered("i", 2)...)
	}
	if a.requests == 0 || b.requests == 0 || a.requests+b.requests != 10 {
		t.Errorf("the healthy nodes got %d and %d requests", a.requests, b.requests)
	}

	bolttest.WantOutcomes(t, open(t, at(down)).Write(t.Context(), numbered("i", 1)), "unavailable "+down)
	cfg.URLs, cfg.Timeout = cfg.URLs[1:2], 50*time.Millisecond
	bolttest.WantOutcomes(t, open(t, cfg).Write(t.Context(), numbered("i", 1)), "unavailable no answer in 50ms")
}

func TestWriteEndsWithItsContext(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	c := open(t, elastic.Config{URLs: []string{silent(t)}, Timeout: time.Hour})
	bolttest.WantOutcomes(t, c.Write(ctx, numbered("i", 1)), "unavailable deadline exceeded")
}

func TestDoKeepsThePathAndExplainsARefusal(t *testing.T) {
	s := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		fmt.Fprintf(w, "%q", r.Method+" "+r.RequestURI+" "+string(body))
	}))
	var got string
	err := open(t, at(s.URL+"/es/")).Do(t.Context(), "PUT", "/i/_doc/a%2Fb?refresh=true", map[string]int{"n": 1}, &got)
	if want := `PUT /es/i/_doc/a%2Fb?refresh=true {"n":1}`; err != nil || got != want {
		t.Errorf("the server got %q, %v; want %q", got, err, want)
	}

	reply := `{"error":{"type":"search_phase_execution_exception","reason":"all shards failed",
		"root_cause":[{"reason":"no mapping for [time]"}]}}`
	err = open(t, at(answering(t, 400, reply))).Do(t.Context(), "GET", "/_search", nil, nil)
	want := elastic.Error{
		Status: 400, Type: "search_phase_execution_exception", Reason: "all shards failed: no mapping for [time]",
	}
	if e, ok := errors.AsType[*elastic.Error](err); !ok || *e != want {
		t.Errorf("got %v, want %v", err, want)
	}
}

func TestCheckKnowsWhichServersWillDo(t *testing.T) {
	good := answering(t, 200, `{"version":{"number":"7.10.0"}}`)
	for reply, want := range map[string]string{
		`{"version":{"number":"8.0.0"}}`:                             "",
		`{"version":{"number":"2.0.0","distribution":"opensearch"}}`: "",
		`{"version":{"number":"1.3.0","distribution":"opensearch"}}`: "has version 1.3",
		`{"version":{"number":"7.9.3"}}`:                             "has version 7.9",
		`<html>Kibana</html>`:                                        "neither Elasticsearch nor OpenSearch",
	} {
		err := elastic.Check(t.Context(), at(good, answering(t, 200, reply)))
		if !strings.Contains(fmt.Sprint(err), cmp.Or(want, "<nil>")) {
			t.Errorf("for %s got %v, want %q", reply, err, want)
		}
	}
}
