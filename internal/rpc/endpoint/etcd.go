package endpoint

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/rpc/pki"
)

const ifEtcdIsPlain = "give etcd its certificates, or write its address with http://"

// Etcd returns the dial options for an etcd client. certs is the folder of certificates, or empty.
//
// If all the members are written as http://HOST:PORT, the client uses no TLS. Anyone who can write to etcd can run code
// on every host, so a cluster with certificates allows that only on loopback, unless allowRemote is set.
func Etcd(members []string, certs string, allowRemote bool) ([]grpc.DialOption, error) {
	if certs == "" {
		return nil, nil
	}
	plain := 0
	for _, member := range members {
		addr, ok := strings.CutPrefix(member, "http://")
		if !ok {
			continue
		}
		plain++
		if host, _, _ := net.SplitHostPort(addr); !allowRemote && !IsLoopback(host) {
			return nil, advice.Errorf("refusing to reach etcd at %s without TLS: whoever writes to it can run code on "+
				"every host; leave out http://, or use %s on a network that you trust", member, advice.Insecure)
		}
	}
	if plain == len(members) {
		return nil, nil
	}
	if plain > 0 {
		return nil, advice.Errorf("%s names members with http:// and without: they must all have TLS, or none", advice.Etcd)
	}
	config := func() (*tls.Config, error) { return pki.EtcdTLS(certs) }
	if _, err := config(); err != nil {
		return nil, advice.Errorf("%s: %w", advice.Certs, err)
	}
	return []grpc.DialOption{withTLS(config, errPlainEtcd), grpc.WithChainUnaryInterceptor(explainHandshake)}, nil
}

// PlainEtcd returns the dial options for an etcd client without TLS, or nil if the client uses TLS. The options refuse
// a local etcd that is run by an ordinary user whom trust does not accept. They accept a service account, because etcd
// usually has its own, and a port that the kernel forwards to a container.
func PlainEtcd(members []string, trust *Trust) []grpc.DialOption {
	if trust.Credentials() != nil || slices.ContainsFunc(members, namesTLS) {
		if len(members) > 0 && strings.HasPrefix(members[0], "http://") {
			return []grpc.DialOption{grpc.WithChainUnaryInterceptor(trust.explainPlain)}
		}
		return nil
	}
	check := func(peer otherEnd) error {
		if !errors.Is(peer.err, errClosed) && (peer.err != nil || peer.uid < firstOrdinaryUser) || trust.accepts(peer) {
			return nil
		}
		if peer.err != nil {
			return peer.err
		}
		return advice.Errorf("it belongs to the user %q, who could make this cluster run anything: if that is the etcd you "+
			"mean, give %s %s", userName(peer.uid), advice.AllowUsers, userName(peer.uid))
	}
	return []grpc.DialOption{expectUser(trust, check), grpc.WithChainUnaryInterceptor(trust.explainPlain)}
}

// OpenEtcd returns the members that are reached over TCP without TLS, and so cannot authenticate their clients.
func OpenEtcd(members []string, certs string) []string {
	return slices.DeleteFunc(slices.Clone(members), func(member string) bool {
		if certs != "" {
			return !strings.HasPrefix(member, "http://")
		}
		return namesTLS(member) || strings.HasPrefix(member, "unix:")
	})
}

// namesTLS reports whether etcd's client uses TLS for the member even if it is given no certificates.
func namesTLS(member string) bool {
	return strings.HasPrefix(member, "https://") || strings.HasPrefix(member, "unixs:")
}

// explainPlain replaces a time-out with its cause if the client has refused the user that runs etcd, or if etcd has hung
// up on a client without TLS.
func (t *Trust) explainPlain(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn,
	invoke grpc.UnaryInvoker, opts ...grpc.CallOption,
) error {
	err := invoke(ctx, method, req, reply, conn, opts...)
	if status.Code(err) != codes.DeadlineExceeded {
		return err
	}
	says := func(words string) bool { return strings.Contains(err.Error(), words) }
	switch {
	case says(distrusted):
		return Mistrust(err, t)
	case says("preface: EOF"), says("preface: unexpected EOF"), says("connection reset by peer"), says("write: broken pipe"):
		return advice.Errorf("it hangs up on a client without TLS: if it uses TLS, give %s, and write its address without http://",
			advice.Certs)
	}
	return err
}

// explainHandshake replaces a time-out with its cause if the TLS handshake has failed. etcd's client would report only
// the time-out, which looks like an outage.
func explainHandshake(ctx context.Context, method string, req, reply any, conn *grpc.ClientConn,
	invoke grpc.UnaryInvoker, opts ...grpc.CallOption,
) error {
	err := invoke(ctx, method, req, reply, conn, opts...)
	if status.Code(err) != codes.DeadlineExceeded {
		return err
	}
	says := func(words string) bool { return strings.Contains(err.Error(), words) }
	switch {
	case says(distrusted):
		return Mistrust(err, nil)
	case says("remote error: tls:"), says("error reading server preface"), says("write: broken pipe"):
		return fmt.Errorf("it hung up after the TLS handshake, as it does if %s is not from its trusted-ca-file: "+
			"see its log", pki.EtcdClientFile)
	case says("handshake failed: EOF"), says("handshake failed: read"):
		return errors.New("it hung up in the TLS handshake: if it has no TLS, " + ifEtcdIsPlain)
	}
	return err
}
