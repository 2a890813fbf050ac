package web

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/rpc/endpoint"
	"github.com/topo/topo/internal/rpc/pki"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// fake has two of nimbus's calls. The rest of them answer Unimplemented, to whoever gets through.
type fake struct {
	topov1.UnimplementedNimbusServer
	topov1.UnimplementedInspectServer
}

func (fake) Status(_ context.Context, req *topov1.StatusRequest) (*topov1.TopologyStatus, error) {
	if req.GetName() != "shop" {
		return nil, status.Error(codes.NotFound, "no such topology \u009b")
	}
	return &topov1.TopologyStatus{Name: "shop", Diagnosis: []*topov1.Finding{{Text: "it fails", Error: "card 4111 \u202e"}}}, nil
}

func (fake) Tap(req *topov1.TapRequest, stream topov1.Inspect_TapServer) error {
	for i := range req.GetRate() {
		if err := stream.Send(&topov1.TapPart{Problem: fmt.Sprint(i)}); err != nil {
			return err
		}
	}
	if req.GetName() == "endless" {
		<-stream.Context().Done()
	}
	return status.Error(codes.Aborted, "it broke")
}

// serve returns the page's URL and the address of gRPC.
func serve(t *testing.T, cfg Config) (url, addr string, api *API) {
	cfg.Listen, cfg.Log = "127.0.0.1:0", slog.New(slog.DiscardHandler)
	site, listener := must(Open(cfg)), must(endpoint.Listen(advice.Listen, "127.0.0.1:0", "", false))
	api = NewAPI(endpoint.NewServer(cfg.Trust, cfg.Log))
	topov1.RegisterNimbusServer(api, fake{})
	topov1.RegisterInspectServer(api, fake{})
	topov1.RegisterDeadLettersServer(api, topov1.UnimplementedDeadLettersServer{})
	topov1.RegisterLetterActionsServer(api, topov1.UnimplementedLetterActionsServer{})
	topov1.RegisterReleasesServer(api, topov1.UnimplementedReleasesServer{})
	privatepb.RegisterPeersServer(api, privatepb.UnimplementedPeersServer{})
	topov1.RegisterDashboardServer(api, topov1.UnimplementedDashboardServer{})
	var serving sync.WaitGroup
	t.Cleanup(serving.Wait)
	for _, run := range []func() error{
		func() error { return site.Serve(t.Context(), api) },
		func() error { return endpoint.Serve(t.Context(), api.Server, listener) },
	} {
		serving.Go(func() {
			if err := run(); err != nil {
				t.Error(err)
			}
		})
	}
	return site.URL(), listener.Address(), api
}

// post takes headers as names and values in turn.
func post(client *http.Client, url, body string, headers ...string) (code int, text string, err error) {
	req := must(http.NewRequest(http.MethodPost, url, strings.NewReader(body)))
	req.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	req.Host = req.Header.Get("Host")
	resp, err := client.Do(req)
	if err != nil {
		return 0, "", err
	}
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	return resp.StatusCode, string(data), err
}

func TestCalls(t *testing.T) {
	url, _, _ := serve(t, Config{Hosts: []string{"topo.test"}})
	const shop = `{"name": "shop"}`
	for _, c := range []struct {
		call, body string
		headers    []string
		code       int
		want       string
	}{
		{"Nimbus/Status", shop, nil, 200, `"text":"it fails","error":"card 4111 \u202e"`},
		{"Nimbus/Status", "\ufeff" + shop + "\r\n", nil, 200, `"inactive":false`},
		{"Nimbus/Status", "", nil, 404, `{"error":{"code":"NotFound","message":"no such topology \u009b"}}`},
		{"Nimbus/Status", `{"title": 1}`, nil, 400, `unknown field \"title\"`},
		{"Nimbus/Status", strings.Repeat("[", 100_000), nil, 400, "not a StatusRequest in JSON"},
		{"Nimbus/Stauts", shop, nil, 404, "no such call"},
		{"Nimbus", shop, nil, 404, "no such call"},
		{"Nimbus/Upload", "", nil, 501, "available only over gRPC"},
		{"Inspect/Tap", `{"rate": 0}`, nil, 409, "it broke"},
		{"Inspect/Tap", `{"rate": 2}`, nil, 200, `{"result":{"problem":"0"}}` + "\n" + `{"result":{"problem":"1"}}` + "\n" +
			`{"error":{"code":"Aborted","message":"it broke"}}` + "\n"},

		{"Nimbus/Status", shop, []string{"Content-Type", "text/plain"}, 415, "application/json"},
		{"Nimbus/Status", shop, []string{"Sec-Fetch-Site", "same-origin", "Origin", url}, 200, "shop"},
		{"Nimbus/Status", shop, []string{"Sec-Fetch-Site", "cross-site"}, 403, "another site"},
		{"Nimbus/Status", shop, []string{"Sec-Fetch-Site", "same-site"}, 403, "another site"}, // another port
		{"Nimbus/Status", shop, []string{"Origin", "http://other.test"}, 403, "another site"},
		{"Nimbus/Status", shop, []string{"Origin", "null"}, 403, "another site"},
		{"Nimbus/Status", shop, []string{"Host", "rebound.test:80", "Sec-Fetch-Site", "same-origin"}, 421, "--web-host"},
		{"Nimbus/Status", shop, []string{"Host", "localhost.rebound.test"}, 421, "--web-host"},
		{"Nimbus/Status", shop, []string{"Host", pki.NimbusName}, 421, "--web-host"}, // it is ours only with TLS
		{"Nimbus/Status", shop, []string{"Host", "localhost:9"}, 200, "shop"},        // as through a tunnel
		{"Nimbus/Status", shop, []string{"Host", "[::1]:9"}, 200, "shop"},
		{"Nimbus/Status", shop, []string{"Host", "Topo.Test."}, 200, "shop"},
	} {
		code, text, err := post(http.DefaultClient, url+"/api/v1/"+c.call, c.body, c.headers...)
		if err != nil || code != c.code || !strings.Contains(text, c.want) {
			t.Errorf("%s %.40q %v: got %d %s (%v), want %d %s", c.call, c.body, c.headers, code, text, err, c.code, c.want)
		}
	}

	for path, code := range map[string]int{"/": 200, "/main.js": 200, "/api/v1/Nimbus/Kill": 405} {
		resp, err := http.Get(url + path)
		if err != nil {
			t.Fatal(err)
		}
		policy := resp.Header.Get("Content-Security-Policy")
		_ = resp.Body.Close()
		if resp.StatusCode != code || !strings.Contains(policy, "default-src 'none'") {
			t.Errorf("GET %s: %s, with the policy %q", path, resp.Status, policy)
		}
	}
}

func TestLargeRequestIsRefusedUnread(t *testing.T) {
	c := &call{r: &http.Request{ContentLength: maxRequestBytes + 1}} // with no body to read
	if err := c.RecvMsg(&topov1.StatusRequest{}); status.Code(err) != codes.ResourceExhausted {
		t.Error(err)
	}
}

// serve's clean-up waits for the handler, which would never end by itself.
func TestStreamIsFlushed(t *testing.T) {
	url, _, _ := serve(t, Config{})
	resp, err := http.Post(url+"/api/v1/Inspect/Tap", "application/json", strings.NewReader(`{"name":"endless","rate":1}`))
	if err != nil {
		t.Fatal(err)
	}
	defer resp.Body.Close()
	var line string
	if _, err := fmt.Fscanln(resp.Body, &line); err != nil || line != `{"result":{"problem":"0"}}` {
		t.Errorf("got %q, %v", line, err)
	}
}

func TestRolesAreThoseOfGRPC(t *testing.T) {
	authority := must(pki.OpenAuthority(t.TempDir()))
	holders := must(pki.ParseHolders([]string{"nimbus=n", "admin=ada,gone", "reader=board", "supervisor=a", "etcd=topo.test"}))
	for _, holder := range holders {
		must(0, authority.Issue(holder, time.Now().Add(time.Hour)))
	}
	nimbus, admin, revoked, reader, etcd := holders[0], holders[1], holders[2], holders[3], holders[5]
	must(0, authority.Revoke([]pki.Identity{revoked}))
	trust := endpoint.NewTrust(pki.Nimbus, must(pki.Load(authority.Folder(nimbus), pki.Nimbus)), nil)
	url, addr, api := serve(t, Config{Trust: trust})
	creds := func(holder pki.Identity) *pki.Credentials { return must(pki.Load(authority.Folder(holder), "")) }
	client := func(config *tls.Config) *http.Client {
		transport := &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true}
		t.Cleanup(transport.CloseIdleConnections)
		return &http.Client{Transport: transport}
	}
	as := func(holder pki.Identity) *http.Client { return client(must(creds(holder).ClientTLS(nimbus))) }

	for _, holder := range holders[:5] {
		conn, web, allowed := must(endpoint.Dial(addr, endpoint.NewTrust("", creds(holder), nil), pki.Nimbus)), as(holder), 0
		for method := range api.methods {
			stream, err := conn.NewStream(t.Context(), &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
			if err == nil {
				_ = errors.Join(stream.SendMsg(&emptypb.Empty{}), stream.CloseSend()) // RecvMsg gives the cause
				err = stream.RecvMsg(&emptypb.Empty{})
			}
			code, text, _ := post(web, url+"/api/v1/"+strings.TrimPrefix(method, "/topo.v1."), "{}")
			if code != httpStatus(status.Code(err)) {
				t.Errorf("%s calls %s: gRPC says %v, and HTTP %d %s", holder, method, err, code, text)
			}
			if code != http.StatusForbidden && code != http.StatusUnauthorized {
				allowed++
			}
		}
		conn.Close()
		if (allowed == 0) != (holder == revoked) || allowed == len(api.methods) {
			t.Errorf("%s may call %d of %d methods", holder, allowed, len(api.methods))
		}
	}

	for holder, want := range map[pki.Identity]string{admin: `"error":"card 4111`, reader: `"error":"(shown to admins only)"`} {
		if _, text, err := post(as(holder), url+"/api/v1/Nimbus/Status", `{"name":"shop"}`); !strings.Contains(text, want) {
			t.Errorf("%s gets %s, %v", holder, text, err)
		}
	}
	if code, text, err := post(as(admin), url+"/api/v1/Nimbus/Status", `{"name":"shop"}`, "Host", pki.NimbusName); code != 200 {
		t.Errorf("under the name in nimbus's certificate: %d %s, %v", code, text, err)
	}
	if code, _, err := post(client(&tls.Config{InsecureSkipVerify: true}), url+"/api/v1/Nimbus/List", ""); err == nil {
		t.Errorf("with no certificate, the status is %d", code)
	}

	// Any certificate with a host's name will do for --web-cert, and brings that name with it.
	folder := authority.Folder(etcd)
	url, _, _ = serve(t, Config{Trust: endpoint.NewTrust(pki.Nimbus, creds(nimbus), nil), Certificate: filepath.Join(folder, pki.EtcdServerFile)})
	browser := must(pki.EtcdTLS(folder))
	browser.Certificates = []tls.Certificate{*must(pki.ReadPair(filepath.Join(authority.Folder(reader), pki.IdentityFile)))}
	if code, text, err := post(client(browser), url+"/api/v1/Nimbus/Status", `{"name":"shop"}`, "Host", "topo.test"); code != 200 {
		t.Errorf("with --web-cert: %d %s, %v", code, text, err)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	secured := endpoint.NewTrust(pki.Nimbus, &pki.Credentials{}, nil)
	for want, cfg := range map[string]Config{
		"Config.WebCert needs Config.Certs": {Listen: "127.0.0.1:0", Certificate: os.DevNull},
		"a certificate and its key":         {Listen: "127.0.0.1:0", Certificate: os.DevNull, Trust: secured},
		"give a name alone":                 {Listen: "127.0.0.1:0", Hosts: []string{"https://topo.test"}},
		"as HOST:PORT":                      {Listen: "7680"},
	} {
		if _, err := Open(cfg); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
