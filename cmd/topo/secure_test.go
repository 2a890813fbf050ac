//go:build services

package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/topo/topo/internal/observe/view"
	"github.com/topo/topo/internal/rpc/pki"
	"github.com/topo/topo/internal/testkit/testserver"
)

// everyMethod returns the name of each RPC that Topo has.
func everyMethod() []string {
	methods := []string{"/topo.v1.Mesh/Link"}
	protoregistry.GlobalFiles.RangeFilesByPackage("topo.v1", func(file protoreflect.FileDescriptor) bool {
		for i := range file.Services().Len() {
			service := file.Services().Get(i)
			for j := range service.Methods().Len() {
				methods = append(methods, fmt.Sprintf("/%s/%s", service.FullName(), service.Methods().Get(j).Name()))
			}
		}
		return true
	})
	return slices.Compact(slices.Sorted(slices.Values(methods)))
}

// callers returns a way to dial for every kind of certificate that there is. None checks the server, or itself.
func (v *vault) callers(s view.Status) map[string]credentials.TransportCredentials {
	showing := func(pem []byte) credentials.TransportCredentials {
		pair := must(tls.X509KeyPair(pem, pem))
		return credentials.NewTLS(&tls.Config{
			InsecureSkipVerify:   true,
			GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil },
		})
	}
	file := func(holder, name string) credentials.TransportCredentials {
		return showing(must(os.ReadFile(filepath.Join(v.certs(holder), name))))
	}
	worker := func(supervisor, topology, deployment string) credentials.TransportCredentials {
		_, pem, err := must(pki.Load(v.certs(supervisor), pki.Supervisor)).IssueWorker(topology, deployment)
		return showing(must(pem, err))
	}
	v.ok("certs", v.certs("../other"), "admin=eve", "supervisor=eve")
	old := pki.Identity{Role: pki.Admin, Name: "old"}
	if err := must(pki.OpenAuthority(v.certs(""))).Issue(old, time.Now().Add(-time.Minute)); err != nil {
		v.t.Fatal(err)
	}
	return map[string]credentials.TransportCredentials{
		"no TLS":                   insecure.NewCredentials(),
		"no certificate":           credentials.NewTLS(&tls.Config{InsecureSkipVerify: true}),
		"expired admin":            file("admin-old", pki.IdentityFile),
		"foreign admin":            file("../other/admin-eve", pki.IdentityFile),
		"foreign worker":           worker("../other/supervisor-eve", s.Name, s.Deployment),
		"admin":                    file("admin-ada", pki.IdentityFile),
		"reader":                   file("reader-board", pki.IdentityFile),
		"nimbus":                   file("nimbus-n", pki.IdentityFile),
		"supervisor":               file("supervisor-a", pki.IdentityFile),
		"issuer":                   file("supervisor-a", pki.IssuerFile),
		"worker":                   worker("supervisor-a", s.Name, s.Deployment),
		"worker of another":        worker("supervisor-a", "another", s.Deployment),
		"worker of an earlier run": worker("supervisor-a", s.Name, "earlier"),
		"nimbus for etcd":          file("nimbus-n", pki.EtcdClientFile),
		"supervisor for etcd":      file("supervisor-a", pki.EtcdClientFile),
		"etcd's peer":              file("etcd-127.0.0.1", pki.PeerFile),
	}
}

// admitted calls every method, and returns those that it was let through to. Its message cannot be decoded, so that
// no call has an effect or streams on.
func admitted(t *testing.T, addr string, creds credentials.TransportCredentials) (names []string) {
	garbled := &emptypb.Empty{}
	garbled.ProtoReflect().SetUnknown([]byte{0xff})
	conn := must(grpc.NewClient(addr, grpc.WithTransportCredentials(creds)))
	defer conn.Close()
	for _, method := range everyMethod() {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		stream, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true}, method)
		if err == nil {
			_ = errors.Join(stream.SendMsg(garbled), stream.CloseSend()) // RecvMsg gives the cause
			err = stream.RecvMsg(&emptypb.Empty{})
		}
		cancel()
		switch s := status.Convert(err); {
		case s.Code() == codes.Unavailable, s.Code() == codes.PermissionDenied:
		case s.Code() == codes.Unimplemented && strings.Contains(s.Message(), "does not allow calls to"):
		default:
			names = append(names, path.Base(method))
		}
	}
	return slices.Sorted(slices.Values(names))
}

func TestEveryCallTakesItsRole(t *testing.T) {
	t.Parallel()
	v, supervisor := newVault(t), testserver.FreeAddr(t)
	nimbus := v.start("nimbus-n")
	nimbus.await()
	v.start("supervisor-a", "--listen", supervisor).await()
	v.start("supervisor-b").await()
	s := v.submit("steady", "flow", "--workers", "2")
	awaitFlow(t, s)
	callers := v.callers(s)

	// Whatever is not listed must be refused.
	for addr, want := range map[string]map[string]string{
		v.nimbus: {
			"admin": "Acknowledge Count Download DrainNode GetRevision Kill List ListRevisions Locate LogLevels Logs Nodes Overview " +
				"Profile Purge Purge Read Rebalance Replay Replay ResumeNode Rollback Savepoint Select Session SetActive SetLogLevel " +
				"Show Status Submit Tap Trends Upgrade Upload", // dead letters are purged and replayed by id, and by filter
			"reader": "List ListRevisions Locate LogLevels Nodes Overview Session Status Trends",
			"nimbus": "Download Replicate", "supervisor": "Download",
		},
		supervisor: {
			"nimbus": "Count Evacuate Logs Probe Profile Purge Read Replay SetLogLevel Tap Workers", "supervisor": "HandOver Shelter",
		},
		s.Workers[1].Address: {"worker": "Link", "nimbus": "CheckState Fence TakeSavepoint"},
	} {
		for caller, creds := range callers {
			if got := strings.Join(admitted(t, addr, creds), " "); got != want[caller] {
				t.Errorf("at %s, %s may call %q, want %q", addr, caller, got, want[caller])
			}
		}
	}

	t.Run("etcd", func(t *testing.T) {
		member := v.members[0]
		for caller, creds := range callers {
			conn := must(grpc.NewClient(member.ListenClientUrls[0].Host, grpc.WithTransportCredentials(creds)))
			defer conn.Close()
			kv := etcdserverpb.NewKVClient(conn)
			_, err := kv.Range(t.Context(), &etcdserverpb.RangeRequest{Key: []byte("/topo/cluster")})
			if (err == nil) != strings.HasSuffix(caller, " for etcd") {
				t.Errorf("a read by %s: %v", caller, err)
			}
			for _, key := range []string{"/topo/topologies/x", "/topo/assignments/x", "/topo/pins/x", "/elsewhere"} {
				_, err := kv.DeleteRange(t.Context(), &etcdserverpb.DeleteRangeRequest{Key: []byte(key)})
				if (err == nil) != (caller == "nimbus for etcd" && key != "/elsewhere") {
					t.Errorf("a write to %s by %s: %v", key, caller, err)
				}
			}
		}
		for file, want := range map[string]bool{"supervisor-a/etcd.pem": false, "etcd-127.0.0.1/peer.pem": true} {
			pair := must(tls.LoadX509KeyPair(v.certs(file), v.certs(file)))
			client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{
				InsecureSkipVerify:   true,
				GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &pair, nil },
			}}}
			resp, err := client.Get(member.ListenPeerUrls[0].String() + "/members")
			if err == nil {
				_ = resp.Body.Close()
			}
			if (err == nil) != want {
				t.Errorf("%s at the peers' port: %v", file, err)
			}
		}
	})

	mustSay(t, v.as("").fails(1, "list"), "only calls with a certificate", "--certs")
	mustSay(t, v.as("admin-old").fails(1, "list"), `admin "old" expired at`, "--renew")
	mustSay(t, v.as("../other/admin-eve").fails(1, "list"), "another authority", "same folder")
	mustSay(t, v.as("reader-board").fails(1, "kill", "steady"), "reader \"board\" may not run `topo kill`", "role admin")
	mustSay(t, v.as("reader-board").fails(1, "submit", probe(t), "--", "flow"), "role admin")
	mustSay(t, v.as("reader-board").fails(1, "dead-letters", "steady", "list"), "role admin")
	mustSay(t, v.fails(1, "supervisor", "--dir", t.TempDir(), "--etcd", v.etcd()), "a supervisor needs its own")
	mustSay(t, nimbus.logged(), `admin=ada method=/topo.v1.Nimbus/Submit`, "refused a connection", "refused a call")
	if now := v.as("reader-board").status("steady"); !allRunning(now) || now.Workers[1].PID != s.Workers[1].PID {
		t.Errorf("the refused calls disturbed the topology:\n%s", now.Table())
	}
	awaitFlow(t, s)

	v.ok("certs", v.certs(""), "--revoke", "reader=board")
	mustSay(t, v.as("reader-board").fails(1, "list"), `reader "board" has been revoked`)
	v.ok("list")
}

func TestWrongCertificatesForEtcdAreNamed(t *testing.T) {
	t.Parallel()
	v := newVault(t)
	v.ok("certs", v.certs("../other"), "nimbus=stranger,half")
	write(t, v.certs("../other/nimbus-half/etcd-ca.pem"), string(must(os.ReadFile(v.certs("nimbus-n/etcd-ca.pem")))))
	says := map[*daemon]string{}
	for phrase, flags := range map[string][]string{
		"from an authority in etcd-ca.pem": {"--certs", v.certs("../other/nimbus-stranger")},
		"not from its trusted-ca-file":     {"--certs", v.certs("../other/nimbus-half")},
		"write its address with http://":   {"--etcd", testserver.EtcdAddr},
		"`topo secure-etcd` was run":       {"--etcd-prefix", "/another"},
	} {
		args := []string{"nimbus", "--dir", t.TempDir(), "--listen", "127.0.0.1:0", "--certs", v.certs("nimbus-n")}
		if flags[0] != "--etcd" {
			args = append(args, "--etcd", v.etcd())
		}
		says[launch(t, append(args, flags...)...)] = phrase
	}
	for d, phrase := range says {
		eventually(t, "the log says "+phrase, func() bool { return strings.Contains(d.logged(), phrase) })
	}
}

func TestWorkersGetCertificatesWithoutTheControlPlane(t *testing.T) {
	t.Parallel()
	v, probes := newVault(t), testserver.FreeAddr(t)
	nimbus, a, b := v.start("nimbus-n"), v.start("supervisor-a", "--health", probes), v.start("supervisor-b")
	for _, d := range []*daemon{nimbus, a, b} {
		d.await()
	}
	s := v.submit("steady", "flow", "--workers", "2")
	killOnFailure(t, s)
	mustSay(t, awaitProbe(t, probes, "/readyz", http.StatusOK), "etcd: ok", "registered: ok", "certificate: ok")

	nimbus.stop(syscall.SIGKILL)
	a.stop(syscall.SIGKILL)
	v.stopEtcd()
	v.ok("certs", v.certs(""), "--renew")
	v.start("supervisor-a", "--health", probes)
	for _, w := range s.Workers { // the first meets a peer with the older certificate
		signalWorker(t, w, syscall.SIGKILL)
		eventually(t, "the worker has died", func() bool { return !alive(w) })
		awaitFlow(t, s)
	}
	awaitProbe(t, probes, "/healthz", http.StatusOK)
	mustSay(t, awaitProbe(t, probes, "/readyz", http.StatusServiceUnavailable), "etcd: etcd at ")

	v.startEtcd()
	awaitProbe(t, probes, "/readyz", http.StatusOK)
}

func TestTurningTLSOnRestartsTheWorkers(t *testing.T) {
	onlyLong(t)
	t.Parallel()
	v := &vault{user: user{t: t, nimbus: testserver.FreeAddr(t)}, root: t.TempDir()}
	v.ok("certs", v.certs(""), "admin=ada", "nimbus=n", "supervisor=a")
	plainEtcd := []string{"--etcd", "http://" + testserver.EtcdAddr, "--etcd-prefix", "/" + testserver.UniqueName(t)}
	nimbus := v.start("nimbus-n", append(plainEtcd, "--certs=")...)
	supervisor := v.start("supervisor-a", append(plainEtcd, "--certs=")...)
	nimbus.await()
	supervisor.await()
	s := v.submit("steady", "flow", "--workers", "2")
	killOnFailure(t, s)
	mustSay(t, v.as("admin-ada").fails(1, "list"), "does not use TLS")

	nimbus.stop(syscall.SIGKILL)
	supervisor.stop(syscall.SIGKILL)
	v.start("supervisor-a", plainEtcd...).await()
	v.start("nimbus-n", plainEtcd...).await()
	now := v.as("admin-ada").await("steady", "both workers have started anew", func(now view.Status) bool {
		return allRunning(now) && !slices.ContainsFunc(s.Workers, alive)
	})
	awaitFlow(t, now)
	if got := admitted(t, now.Workers[1].Address, insecure.NewCredentials()); got != nil {
		t.Errorf("without TLS, a worker takes %v", got)
	}
}

// The calls between daemons that only a change brings about: copying blobs, and moving dead letters.
func TestUpgradeAndDrainUnderTLS(t *testing.T) {
	t.Parallel()
	v := newVault(t)
	v.ok("certs", v.certs(""), "nimbus=standby")
	var flags []string
	if os.Geteuid() == 0 {
		flags = []string{"--worker-user", "nobody"}
	}
	leader := v.start("nimbus-n")
	leader.await()
	standby := v.start("nimbus-standby", "--listen", "127.0.0.1:0").await()
	v.start("supervisor-a", flags...).await()

	p := openPicky(v.user, "picky")
	first := p.submit(1)
	p.feedOpenly("card-4111")
	p.awaitLetters(1)
	p.ok("upgrade", "picky", "--watch", "1ms", "--env", "SITE=hush-hush")
	for _, command := range [][]string{{"history", "picky"}, {"status", "picky"}, {"nodes"}, {"list"}} {
		if seen := v.as("reader-board").ok(append(command, "-o", "json")...); strings.Contains(seen, "hush-hush") {
			t.Errorf("a reader sees a variable in %v:\n%s", command, seen)
		}
	}

	leader.stop(syscall.SIGTERM)
	p.nimbus = standby
	v.start("supervisor-b", flags...).await()
	p.ok("nodes", "drain", first.Workers[0].Host)
	if letter := p.awaitLetters(1)[0]; letter.Host == first.Workers[0].Host {
		t.Errorf("the letter is still on the drained host: %+v", letter)
	}
	p.set("fixed", true)
	p.do("replay", "--all")
	p.mustHaveDone([]string{"card-4111"})
}
