package endpoint

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/rpc/pki"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

type authority struct{ *pki.Authority }

func newAuthority(t *testing.T) authority { return authority{must(pki.OpenAuthority(t.TempDir()))} }

func (a authority) folder(role pki.Role, life time.Duration) string {
	id := pki.Identity{Role: role, Name: "x"}
	return must(a.Folder(id), a.Issue(id, time.Now().Add(life)))
}

func (a authority) creds(role pki.Role) *pki.Credentials {
	return must(pki.Load(a.folder(role, time.Hour), role))
}

// unchecked reads a folder as a client that is not Topo's would, which does not look at its own certificate.
func unchecked(trusted, dir string) *pki.Credentials {
	return must(pki.ParseWorker(must(os.ReadFile(filepath.Join(trusted, pki.AuthorityFile))),
		must(os.ReadFile(filepath.Join(dir, pki.IdentityFile)))))
}

// stub gives the same status to all.
type stub struct {
	topov1.UnimplementedNimbusServer
	status *topov1.TopologyStatus
}

func (s stub) Status(context.Context, *topov1.StatusRequest) (*topov1.TopologyStatus, error) {
	return s.status, nil
}

func (s stub) Upload(stream topov1.Nimbus_UploadServer) error {
	_, err := stream.Recv()
	return err
}

// serve returns the address of a server, and a function that returns its log so far.
func serve(t *testing.T, creds *pki.Credentials, st *topov1.TopologyStatus) (string, func() string) {
	log := must(os.Create(filepath.Join(t.TempDir(), "log")))
	listener, server := must(Listen(advice.Listen, "127.0.0.1:0", "", false)), NewServer(NewTrust(pki.Nimbus, creds, nil), slog.New(slog.NewTextHandler(log, nil)))
	topov1.RegisterNimbusServer(server, stub{status: st})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(func() { server.Stop(); _ = log.Close() })
	return listener.Address(), func() string { return string(must(os.ReadFile(log.Name()))) }
}

func askStatus(t *testing.T, conn *grpc.ClientConn) (*topov1.TopologyStatus, error) {
	defer conn.Close()
	return topov1.NewNimbusClient(conn).Status(t.Context(), &topov1.StatusRequest{})
}

func TestClientIsToldWhyItIsNotTrusted(t *testing.T) {
	ours, theirs := newAuthority(t), newAuthority(t)
	nimbus, admin := ours.creds(pki.Nimbus), ours.creds(pki.Admin)
	expired := ours.folder(pki.Reader, -time.Minute)
	for name, c := range map[string]struct {
		server, client *pki.Credentials
		want           string
	}{
		"no certificate": {nimbus, nil, "with --certs or TOPO_CERTS"},
		"no TLS there":   {nil, admin, "it does not use TLS: start it with --certs"},
		"another CA":     {nimbus, theirs.creds(pki.Admin), `nimbus "x" is from another authority ("topo cluster `},
		"an impostor":    {ours.creds(pki.Supervisor), admin, `supervisor "x" answers there, and not a nimbus`},
		"expired here":   {nimbus, unchecked(expired, expired), `reader "x" expired at`},
		"expired there":  {unchecked(expired, expired), admin, "renew it with `topo certs"},
	} {
		t.Run(name, func(t *testing.T) {
			addr, _ := serve(t, c.server, &topov1.TopologyStatus{})
			_, err := askStatus(t, must(Dial(addr, NewTrust("", c.client, nil), pki.Nimbus)))
			if cause := fmt.Sprint(Mistrust(err, NewTrust("", c.client, nil))); !strings.Contains(cause, c.want) {
				t.Errorf("got %q from %v, want %q", cause, err, c.want)
			}
		})
	}
}

// The server must not count on a client to check its own certificate.
func TestServerRefusesAndLogsWhy(t *testing.T) {
	ours := newAuthority(t)
	pair := func(dir, file string) []tls.Certificate {
		return []tls.Certificate{must(tls.LoadX509KeyPair(filepath.Join(dir, file), filepath.Join(dir, file)))}
	}
	for want, shown := range map[string][]tls.Certificate{
		"no certificate was given": nil,
		"expired at":               pair(ours.folder(pki.Admin, -time.Minute), pki.IdentityFile),
		"from another authority":   pair(newAuthority(t).folder(pki.Admin, time.Hour), pki.IdentityFile),
		"names no role":            pair(ours.folder(pki.Etcd, time.Hour), pki.EtcdClientFile),
	} {
		addr, log := serve(t, ours.creds(pki.Nimbus), &topov1.TopologyStatus{})
		config := &tls.Config{Certificates: shown, InsecureSkipVerify: true}
		_, err := askStatus(t, must(grpc.NewClient(addr, grpc.WithTransportCredentials(credentials.NewTLS(config)))))
		if status.Code(err) != codes.Unavailable {
			t.Errorf("%s: got %v", want, err)
		}
		for deadline := time.Now().Add(time.Minute); !strings.Contains(log(), want); time.Sleep(time.Millisecond) {
			if time.Now().After(deadline) {
				t.Fatalf("%q is not in the log:\n%s", want, log())
			}
		}
	}
}

func TestReaderSeesNoTextOfATopology(t *testing.T) {
	build := func(text string) *topov1.TopologyStatus {
		problems := []*topov1.Problem{{Subject: "outage", Error: text}}
		advice := "Read the log."
		if text == withheld {
			advice = "For an admin: " + advice
		}
		findings := []*topov1.Finding{{Text: "it fails", Error: text, Output: text, Advice: advice}, {Text: "it is idle"}}
		checkpoints := &topov1.CheckpointStatus{Stalled: "it waits", Error: text}
		return &topov1.TopologyStatus{Name: "t", Diagnosis: findings, Checkpoints: checkpoints, Workers: []*topov1.WorkerStatus{{
			LastExit: &topov1.WorkerExit{Status: "exit status 1", Error: text, Output: text},
			Report: &topov1.WorkerReport{Error: text, Checkpoints: &topov1.Checkpoints{LastRestores: []*topov1.Restore{{Error: text}}}, Tasks: []*topov1.TaskReport{
				{Acked: 7, LastError: text, Problems: problems}, {Acked: 8},
			}},
		}}}
	}
	a := newAuthority(t)
	addr, _ := serve(t, a.creds(pki.Nimbus), build("card 4111"))
	for _, c := range []struct {
		role pki.Role
		sees string
	}{{pki.Reader, withheld}, {pki.Admin, "card 4111"}} { // in this order, to show that the server's copy is whole
		if got, err := askStatus(t, must(Dial(addr, NewTrust("", a.creds(c.role), nil), pki.Nimbus))); !proto.Equal(got, build(c.sees)) {
			t.Errorf("%s sees %v, %v", c.role, got, err)
		}
	}
}

// A call that announces a message and never sends it can be answered only by a server that does not wait to read it.
func TestRefusalComesBeforeTheMessage(t *testing.T) {
	a := newAuthority(t)
	addr, _ := serve(t, a.creds(pki.Nimbus), nil)
	for _, c := range []struct {
		role pki.Role
		size uint32
		want string
	}{
		{pki.Admin, maxRequest + 1, "larger than max"},
		{pki.Admin, 1<<32 - 1, "larger than max"},
		{pki.Reader, 100, "that takes the role admin"},
	} {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		body, feed := io.Pipe()
		go func() { _, _ = feed.Write(binary.BigEndian.AppendUint32([]byte{0}, c.size)) }()
		req := must(http.NewRequestWithContext(ctx, http.MethodPost, "https://"+addr+"/topo.v1.Nimbus/Upload", body))
		req.Header.Set("Content-Type", "application/grpc")
		config := must(a.creds(c.role).ClientTLS(pki.Identity{Role: pki.Nimbus}))
		client := &http.Transport{TLSClientConfig: config, ForceAttemptHTTP2: true}
		resp, err := client.RoundTrip(req)
		if err != nil {
			t.Fatal(err)
		}
		if got := resp.Header.Get("Grpc-Message"); !strings.Contains(got, c.want) {
			t.Errorf("%d bytes from %s: got %q, want %q", c.size, c.role, got, c.want)
		}
		_, _ = feed.Close(), resp.Body.Close()
		cancel()
	}
}

func TestPlainLinksStayOnLoopback(t *testing.T) {
	dir := newAuthority(t).folder(pki.Nimbus, time.Hour)
	for members, want := range map[string]string{
		"http://127.0.0.1:2379":                "",
		"http://etcd.invalid:2379":             "refusing to reach etcd",
		"http://127.0.0.1:2379,127.0.0.1:2479": "all have TLS, or none",
	} {
		_, err := Etcd(strings.Split(members, ","), dir, false) // which dials nothing
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", members, err, want)
		}
	}
}

func TestAnEtcdWithTLSIsNotTakenForAnOutage(t *testing.T) {
	pair := must(pki.ReadPair(filepath.Join(newAuthority(t).folder(pki.Etcd, time.Hour), pki.EtcdServerFile)))
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	server := grpc.NewServer(grpc.Creds(credentials.NewServerTLSFromCert(pair)))
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	addr := listener.Addr().String()

	conn := must(grpc.NewClient(addr, PlainEtcd([]string{addr}, Everyone())...))
	defer conn.Close()
	_ = conn.Invoke(t.Context(), "/etcdserverpb.KV/Range", nil, nil) // returns once the connection has failed
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	err := conn.Invoke(ctx, "/etcdserverpb.KV/Range", nil, nil, grpc.WaitForReady(true)) // as etcd's client calls
	if err == nil || !strings.Contains(err.Error(), "if it uses TLS, give Config.Certs") {
		t.Errorf("got %v", err)
	}

	_, err = askStatus(t, must(Dial(addr, NewTrust("", newAuthority(t).creds(pki.Admin), nil), pki.Nimbus)))
	if !strings.Contains(fmt.Sprint(Mistrust(err, nil)), "it is not a nimbus") {
		t.Errorf("a call for a nimbus got %v", err)
	}
}
