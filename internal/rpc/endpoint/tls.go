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

	"github.com/topo/topo/internal/rpc/pki"
)

const (
	// handshakeTimeout is how long a stranger can hold a connection.
	handshakeTimeout = 20 * time.Second
	maxHeaderBytes   = 16 << 10

	// distrusted marks the errors of a client's handshake that are not the network's.
	distrusted = "no trust: "
	// needsTLS is the HTTP/2 frame GOAWAY with the code INADEQUATE_SECURITY. A client without TLS gets it, and so can
	// tell a refusal from a broken connection.
	needsTLS = "\x00\x00\x08\x07\x00\x00\x00\x00\x00" + "\x00\x00\x00\x00\x00\x00\x00\x0c"
)

// Guard returns the options that put a server behind mutual TLS and the table of access. With no credentials they
// admit the users that trust accepts.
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

// Expect returns the option with which a client shows its credentials, and accepts only a server that is want. With no
// credentials it uses no TLS, and accepts only a server whose user trust accepts.
func Expect(trust *Trust, want pki.Identity) grpc.DialOption {
	creds := trust.Credentials()
	if creds == nil {
		return expectUser(trust.checkServer)
	}
	return withTLS(func() (*tls.Config, error) { return creds.ClientTLS(want) },
		"start it with --certs too, or leave out --certs and TOPO_CERTS here")
}

// Mistrust returns why a call failed if that is a matter of certificates or users, which trying again will not fix,
// and otherwise "". The credentials are those that the call was made with.
//
// gRPC keeps only the text of a failure to connect, so that is all there is to go by.
func Mistrust(err error, creds *pki.Credentials) string {
	text := status.Convert(err).Message()
	if _, cause, ok := strings.Cut(text, distrusted); ok {
		return strings.ReplaceAll(strings.TrimSuffix(cause, `"`), `\"`, `"`)
	}
	switch {
	case creds != nil && strings.Contains(text, "remote error: tls:"):
		return "it refuses the certificate of " + creds.Identity().String() + ", and its log says why"
	case creds == nil && strings.Contains(text, "not a settings frame: *http2.GoAwayFrame"):
		return "it takes only calls with a certificate: give your folder from `topo certs` with --certs or TOPO_CERTS"
	}
	return ""
}

func withTLS(config func() (*tls.Config, error), ifPlain string) grpc.DialOption {
	return grpc.WithTransportCredentials(clientTLS{credentials.NewTLS(nil), config, ifPlain})
}

// clientTLS is gRPC's TLS with a fresh configuration for each connection.
type clientTLS struct {
	credentials.TransportCredentials
	config  func() (*tls.Config, error)
	ifPlain string // the mend for a server that has no TLS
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
		err = errors.New(distrusted + "it does not use TLS: " + c.ifPlain)
	case errors.As(err, new(pki.Distrust)):
		err = fmt.Errorf(distrusted+"%w", err)
	case errors.As(err, new(*tls.CertificateVerificationError)): // only etcd is checked in the standard way
		err = fmt.Errorf(distrusted+"%w; its certificate must be in date, from an authority in %s, and for the "+
			"host by which it is reached: see `topo certs --help`", err, pki.EtcdAuthorityFile)
	}
	return conn, info, err
}

// serverTLS is clientTLS for a server. It logs the handshakes that fail, which gRPC does not.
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
	// Neither a check that the port is open is news, nor a command that has had its answer from another nimbus.
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		return nil, nil, err
	}
	if errors.As(err, new(tls.RecordHeaderError)) {
		err = errors.New("it does not use TLS: give it --certs")
		_, _ = io.WriteString(raw, needsTLS)
	}
	s.refusals.Warn("refused a connection", "from", raw.RemoteAddr().String(), "error", err)

	// To close while the client still writes would reset the connection before it had read why.
	_ = raw.SetReadDeadline(time.Now().Add(2 * time.Second))
	_, _ = io.CopyN(io.Discard, raw, maxHeaderBytes)
	return nil, nil, err
}

// throttled drops the records that come too fast, so that a stranger cannot fill the disk.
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
