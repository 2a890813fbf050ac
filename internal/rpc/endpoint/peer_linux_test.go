package endpoint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/rpc/pki"
	"github.com/topo/topo/internal/rpc/privatepb"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// otherUser has no name on any machine.
const otherUser = 47113

func needRoot(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("it takes root")
	}
}

// connect returns the two ends of a connection to host, where the server listens on bind.
func connect(t *testing.T, bind, host string) (client, server *net.TCPConn) {
	listener, err := net.Listen("tcp", net.JoinHostPort(bind, "0"))
	if err != nil {
		t.Skip(err) // there may be no IPv6
	}
	defer listener.Close()
	port := strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	client = must(net.Dial("tcp", net.JoinHostPort(host, port))).(*net.TCPConn)
	server = must(listener.Accept()).(*net.TCPConn)
	t.Cleanup(func() { _ = errors.Join(client.Close(), server.Close()) })
	return client, server
}

// giveAway makes a socket the other user's, as if that user had opened it.
func giveAway(conn net.Conn) {
	must(0, withDescriptor(conn.(syscall.Conn), func(fd int) error { return unix.Fchown(fd, otherUser, -1) }))
}

// isolate moves the test into a network namespace of its own, which has the address as well as loopback.
func isolate(t *testing.T, address string) {
	needRoot(t)
	runtime.LockOSThread() // for good, so that the thread ends with the test
	if err := unix.Unshare(unix.CLONE_NEWNET); err != nil {
		t.Skip(err)
	}
	ip := exec.Command("ip", "-batch", "-")
	ip.Stdin = strings.NewReader("link set lo up\naddress add " + address + " dev lo\n")
	if out, err := ip.CombinedOutput(); errors.Is(err, exec.ErrNotFound) {
		t.Skip(err)
	} else if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
}

func TestEachEndIsKnownByItsUser(t *testing.T) {
	const own = "198.51.100.7"
	for name, c := range map[string]struct{ bind, host string }{
		"IPv4":                  {"127.0.0.1", "127.0.0.1"},
		"IPv6":                  {"::1", "::1"},
		"IPv4 mapped to IPv6":   {"::", "127.0.0.1"},
		"more of loopback":      {"::", "127.8.9.10"},
		"the machine's address": {"::", own},
	} {
		t.Run(name, func(t *testing.T) {
			isolate(t, own)
			client, server := connect(t, c.bind, c.host)
			giveAway(client)
			if got, want := identify(server), (otherEnd{uid: otherUser}); got != want {
				t.Errorf("the client is %+v, want %+v", got, want)
			}
			if got, want := identify(client), (otherEnd{uid: 0}); got != want {
				t.Errorf("the server is %+v, want %+v", got, want)
			}
			must(0, client.Close())
			if got := identify(server); got.err == nil {
				t.Errorf("a client that has gone is %+v", got)
			}
		})
	}
	t.Run("remote", func(t *testing.T) {
		isolate(t, own)
		for _, c := range []struct {
			near, far string
			want      bool
		}{{own, "198.51.100.8", true}, {"198.51.100.9", own, false}, {own, "127.0.0.9", false}, {"127.0.0.1", "198.51.100.8", false}} {
			if isRemote(netip.MustParseAddr(c.near), netip.MustParseAddr(c.far)) != c.want {
				t.Errorf("%+v does not hold", c)
			}
		}
	})
}

// The kernel gives root as the user of some sockets that are closed, and a listener in place of one that is gone.
func TestACallerThatHasGoneHasNoUser(t *testing.T) {
	reset := func(client *net.TCPConn) { must(0, errors.Join(client.SetLinger(0), client.Close())) }
	for name, leave := range map[string]func(*testing.T, *net.TCPConn){
		"closed": func(_ *testing.T, client *net.TCPConn) { must(0, client.Close()) },
		"reset":  func(_ *testing.T, client *net.TCPConn) { reset(client) },
	} {
		t.Run(name, func(t *testing.T) {
			client, server := connect(t, "127.0.0.1", "127.0.0.1")
			leave(t, client)
			if got := identify(server); new(Trust).accepts(got) {
				t.Errorf("it is accepted as %+v", got)
			}
		})
	}
	t.Run("a listener has its port", func(t *testing.T) {
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		defer listener.Close()
		if uid, err := socketOwner(addrPort(listener.Addr()), netip.MustParseAddrPort("127.0.0.1:9")); !errors.Is(err, errNoSocket) {
			t.Errorf("got the user %d, %v", uid, err)
		}
	})
	t.Run("a newer connection has its addresses", func(t *testing.T) {
		isolate(t, "198.51.100.7")
		listener := must(net.Listen("tcp", "127.0.0.1:0"))
		defer listener.Close()
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: 7000}}
		first := must(dialer.Dial("tcp", listener.Addr().String()))
		server := must(listener.Accept())
		defer server.Close()
		reset(first.(*net.TCPConn))
		_, _ = server.Read(make([]byte, 1)) // which waits for the reset
		second := must(dialer.Dial("tcp", listener.Addr().String()))
		defer second.Close()
		if got := identify(server); !errors.Is(got.err, errClosed) {
			t.Errorf("the first caller is %+v", got)
		}
	})
}

func TestACallerThatOnlyWaitsForItsAnswerIsKnown(t *testing.T) {
	client, server := connect(t, "127.0.0.1", "127.0.0.1")
	must(0, client.CloseWrite())
	must(io.ReadAll(server))
	if got, want := identify(server), (otherEnd{uid: self()}); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

// In a user namespace, every user who has no id there is shown as nobody, which may be the owner's id too.
func TestUsersOutsideTheNamespaceAreNotKnown(t *testing.T) {
	const inside, nobody = "TOPO_TEST_IN_USER_NAMESPACE", 65534
	if os.Getenv(inside) != "" {
		_, server := connect(t, "127.0.0.1", "127.0.0.1")
		if got := identify(server); self() != nobody || new(Trust).accepts(got) {
			t.Errorf("the user %d accepts %+v", self(), got)
		}
		control := must(net.Listen("unix", "@topo-test-"+strconv.Itoa(os.Getpid())))
		defer control.Close()
		worker := must(net.Dial("unix", control.Addr().String()))
		defer worker.Close()
		if got := identify(worker); !new(Trust).accepts(got) {
			t.Errorf("a worker refuses its supervisor as %+v", got)
		}
		return
	}
	cmd := exec.Command(must(os.Executable()), "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), inside+"=1")
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWUSER, UidMappings: []syscall.SysProcIDMap{{ContainerID: nobody, HostID: os.Geteuid(), Size: 1}},
	}
	if out, err := cmd.CombinedOutput(); cmd.ProcessState == nil {
		t.Skip("no user namespace can be made:", err)
	} else if err != nil {
		t.Errorf("%v: %s", err, out)
	}
}

// othersListener accepts connections as the other user.
type othersListener struct{ net.Listener }

func (l othersListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err == nil {
		giveAway(conn)
	}
	return conn, err
}

func TestAnotherUsersServerGetsNoCall(t *testing.T) {
	needRoot(t)
	calls := make(chan struct{}, 1)
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(any, grpc.ServerStream) error {
		calls <- struct{}{}
		return status.Error(codes.NotFound, "")
	}))
	go func() { _ = server.Serve(othersListener{listener}) }()
	defer server.Stop()
	addr := listener.Addr().String()

	allowed := NewTrust(pki.Supervisor, nil, &privatepb.LocalUsers{Ids: []uint32{otherUser}})
	etcd := func(trust *Trust) *grpc.ClientConn {
		return must(grpc.NewClient("passthrough:///"+addr, PlainEtcd([]string{addr}, trust)...))
	}
	for name, c := range map[string]struct {
		conn    *grpc.ClientConn
		refusal string
	}{
		"a daemon":              {must(Dial(addr, NewTrust(pki.Supervisor, nil, nil), pki.Nimbus)), "give --allow-user 47113 here"},
		"a daemon that allows":  {must(Dial(addr, allowed, pki.Nimbus)), ""},
		"root's CLI":            {must(Dial(addr, must(ClientTrust(nil, nil)), pki.Nimbus)), ""},
		"a CLI for another":     {must(Dial(addr, must(ClientTrust(nil, []string{"7"})), pki.Nimbus)), "give --nimbus-user 47113 here"},
		"as etcd":               {etcd(nil), "if that is the etcd you mean, give Config.AllowUsers 47113"},
		"as an etcd to allow":   {etcd(allowed), ""},
		"nimbus calls a worker": {must(Dial(addr, NewTrust(pki.Nimbus, nil, nil), pki.Worker)), ""},
	} {
		_, err := askStatus(t, c.conn)
		called := len(calls) > 0
		if called {
			<-calls
		}
		if called != (c.refusal == "") || !strings.Contains(fmt.Sprint(Mistrust(err, nil)), c.refusal) {
			t.Errorf("%s: the call arrived: %v; got %v, want %q", name, called, err, c.refusal)
		}
	}

	trust := must(ClientTrust(nil, []string{"7"}))
	_, err := askStatus(t, must(Dial(addr, trust, pki.Nimbus)))
	if err := advice.ForGo(Mistrust(err, trust)); !strings.Contains(fmt.Sprint(err), "give Config.NimbusUsers 47113 here") {
		t.Errorf("for Go, the refusal is %v", err)
	}
}

// A worker learns its users anew from each of its orders.
func TestAnOpenConnectionIsHeldToThePresentUsers(t *testing.T) {
	needRoot(t)
	trust := Everyone()
	listener, server := must(Listen(advice.Listen, "127.0.0.1:0", "", false)), NewServer(trust, slog.New(slog.DiscardHandler))
	topov1.RegisterNimbusServer(server, stub{status: &topov1.TopologyStatus{}})
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()

	dialer := net.Dialer{Control: func(_, _ string, socket syscall.RawConn) error {
		return socket.Control(func(fd uintptr) { must(0, unix.Fchown(int(fd), otherUser, -1)) })
	}}
	conn := must(grpc.NewClient("passthrough:///"+listener.Address(), Expect(nil, pki.Identity{}),
		grpc.WithContextDialer(func(ctx context.Context, addr string) (net.Conn, error) { return dialer.DialContext(ctx, "tcp", addr) })))
	defer conn.Close()
	for _, want := range []codes.Code{codes.OK, codes.PermissionDenied} {
		if _, err := topov1.NewNimbusClient(conn).Status(t.Context(), &topov1.StatusRequest{}); status.Code(err) != want {
			t.Errorf("got %v, want %v", err, want)
		}
		trust.SetUsers(nil)
	}
}
