package endpoint

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/url"
	"testing"
	"time"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"

	topov1 "github.com/topo/topo/proto/topo/v1"
)

func TestWithholdsFromAReaderWhoseCertificateExpiresDuringTheCall(t *testing.T) {
	cert := &x509.Certificate{URIs: []*url.URL{{Scheme: "topo", Host: "reader", Path: "/rob"}}, NotAfter: time.Now().Add(time.Hour)}
	info := credentials.TLSInfo{State: tls.ConnectionState{PeerCertificates: []*x509.Certificate{cert}}}
	ctx := peer.NewContext(t.Context(), &peer.Peer{Addr: &net.TCPAddr{}, AuthInfo: info})
	reply, err := WithholdFromReaders(ctx, nil, nil, func(context.Context, any) (any, error) {
		cert.NotAfter = time.Now().Add(-time.Second)
		return &topov1.Finding{Error: "a tuple"}, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	if got := reply.(*topov1.Finding).GetError(); got != withheld {
		t.Errorf("the reader was shown %q", got)
	}
}
