package endpoint

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"strings"
	"syscall"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/rpc/pki"
)

const (
	// handshakeTimeout is how long an unauthenticated client can keep a connection open.
	handshakeTimeout = 20 * time.Second
	maxHeaderBytes   = 16 << 10

	// distrusted prefixes the client handshake errors that come from authentication rather than from the network.
	distrusted = "no trust: "
	// needsTLS is an HTTP/2 GOAWAY frame with the code INADEQUATE_SECURITY. It is sent to a client without TLS, so that
	// the client can tell a refusal from a broken connection.
	needsTLS = "\x00\x00\x08\x07\x00\x00\x00\x00\x00" + "\x00\x00\x00\x00\x00\x00\x00\x0c"
)

// Guard returns the server options that enforce mutual TLS and the access table. Without credentials, they admit the
// local users that trust accepts.
func Guard(trust *Trust, log *slog.Logger) []grpc.ServerOption {
	options := []grpc.ServerOption{
		grpc.ConnectionTimeout(handshakeTimeout), grpc.MaxHeaderListSize(maxHeaderBytes), grpc.InTapHandle(admit(trust, log)),
	}
	creds := trust.Credentials()
	if creds == nil {
		return append(options, grpc.Creds(localServer{insecure.NewCredentials(), trust}))
	}
	// Refused connections and refused calls are throttled separately, so that a flood of unknown clients does not hide
	// what an authenticated caller tries.
	return append(options, grpc.Creds(serverTLS{credentials.NewTLS(nil), creds, throttle(log)}),
		grpc.ChainUnaryInterceptor(WithholdFromReaders))
}

// Expect returns the dial option that presents the client's certificate, and accepts only a server whose identity
// matches want. Without credentials it uses no TLS, and accepts only a server whose user trust accepts.
func Expect(trust *Trust, want pki.Identity) grpc.DialOption {
	creds := trust.Credentials()
	if creds == nil {
		return expectUser(trust, trust.checkServer)
	}
	return withTLS(func() (*tls.Config, error) { return creds.ClientTLS(want) }, errPlainServer)
}

var (
	errPlainServer = advice.Errorf("it does not use TLS: start it with %s too, or leave out %s here",
		advice.Remedy{CLI: "--certs", Go: "nimbus.Config.Certs"}, advice.Remedy{CLI: "--certs and TOPO_CERTS", Go: "Config.Certs"})
	errPlainEtcd = errors.New("it does not use TLS: " + ifEtcdIsPlain)
)

// Mistrust explains a call that failed because of certificates or users, which a retry will not fix. For any other
// error it returns nil. trust, which may be nil, is the one with which the call was made.
//
// It has to match on the error's text, because gRPC keeps nothing else of a connection failure.
func Mistrust(err error, trust *Trust) error {
	text, creds := status.Convert(err).Message(), trust.Credentials()
	if _, cause, ok := strings.Cut(text, distrusted); ok {
		cause = strings.ReplaceAll(strings.TrimSuffix(cause, `"`), `\"`, `"`)
		for _, known := range []error{errPlainServer, trust.lastRefusal()} {
			if known != nil && known.Error() == cause {
				return known
			}
		}
		return errors.New(cause)
	}
	switch {
	case creds != nil && strings.Contains(text, "remote error: tls:"):
		return fmt.Errorf("it refuses the certificate of %s, and its log says why", creds.Identity())
	case creds == nil && strings.Contains(text, "not a settings frame: *http2.GoAwayFrame"):
		return advice.Errorf("it takes only calls with a certificate: give your folder from `topo certs` with %s",
			advice.Remedy{CLI: "--certs or TOPO_CERTS", Go: "Config.Certs"})
	}
	return nil
}

func withTLS(config func() (*tls.Config, error), ifPlain error) grpc.DialOption {
	return grpc.WithTransportCredentials(clientTLS{credentials.NewTLS(nil), config, ifPlain})
}

// clientTLS is gRPC's TLS with a fresh configuration for each connection.
type clientTLS struct {
	credentials.TransportCredentials
	config  func() (*tls.Config, error)
	ifPlain error // the error for a server that has no TLS
}

func (c clientTLS) Clone() credentials.TransportCredentials { return c }

func (c clientTLS) ClientHandshake(ctx context.Context, authority string, raw net.Conn) (
	net.Conn, credentials.AuthInfo, error,
) {
	config, err := c.config()
	if err != nil {
		return nil, nil, fmt.Errorf(distrusted+"%w", err)
	}
	conn, info, err := credentials.NewTLS(config).ClientHandshake(ctx, authority, raw)
	switch {
	case errors.As(err, new(tls.RecordHeaderError)):
		err = fmt.Errorf(distrusted+"%w", c.ifPlain)
	case errors.As(err, new(pki.Distrust)):
		err = fmt.Errorf(distrusted+"%w", err)
	case errors.As(err, new(*tls.CertificateVerificationError)): // only etcd's certificate gets the standard verification
		err = fmt.Errorf(distrusted+"%w; its certificate must be in date, from an authority in %s, and for the "+
			"host by which it is reached: see `topo certs --help`", err, pki.EtcdAuthorityFile)
	}
	return conn, info, err
}

// serverTLS is the server's counterpart of clientTLS. It logs failed handshakes, which gRPC does not.
type serverTLS struct {
	credentials.TransportCredentials
	creds    *pki.Credentials
	refusals *slog.Logger
}

func (s serverTLS) Clone() credentials.TransportCredentials { return s }

// ServerHandshake relies on the deadline that gRPC has set, and leaves it to gRPC to close raw after an error.
func (s serverTLS) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	config := s.creds.ServerTLS()
	config.NextProtos = []string{"h2"}
	conn := tls.Server(raw, config)
	err := conn.Handshake()
	if err == nil {
		secure := credentials.CommonAuthInfo{SecurityLevel: credentials.PrivacyAndIntegrity}
		return conn, credentials.TLSInfo{State: conn.ConnectionState(), CommonAuthInfo: secure}, nil
	}
	// A plain disconnect is not logged. It comes from a port check, or from a command that another nimbus answered
	// first.
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		return nil, nil, err
	}
	if errors.As(err, new(tls.RecordHeaderError)) {
		err = advice.Errorf("it does not use TLS: give it %s", advice.ClientCerts)
		_, _ = io.WriteString(raw, needsTLS)
	}
	s.refusals.Warn("refused a connection", "from", raw.RemoteAddr().String(), "error", err)

	// Closing while the client is still writing would reset the connection before the client has read the reason.
	_ = raw.SetReadDeadline(time.Now().Add(2 * time.Second))
	_, _ = io.CopyN(io.Discard, raw, maxHeaderBytes)
	return nil, nil, err
}

// throttled drops log records above a fixed rate, so that an unauthenticated client cannot fill the disk.
type throttled struct {
	slog.Handler
	limit *rate.Limiter
}

func throttle(log *slog.Logger) *slog.Logger {
	return slog.New(throttled{log.Handler(), rate.NewLimiter(1, 20)})
}

func (t throttled) Enabled(ctx context.Context, level slog.Level) bool {
	return t.Handler.Enabled(ctx, level) && t.limit.Allow()
}
