package transport

import (
	"context"
	"errors"
	"fmt"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/topo/topo/internal/rpc/endpoint"
	"github.com/topo/topo/internal/rpc/pki"
	"github.com/topo/topo/internal/rpc/privatepb"
)

const (
	serviceName = "topo.v1.Mesh"
	streamName  = "Link"

	firstRedial, longestRedial = 20 * time.Millisecond, 500 * time.Millisecond
)

func (m *Mesh) keepDialling(ctx context.Context, l *link) {
	for wait := firstRedial; ctx.Err() == nil; wait = min(2*wait, longestRedial) {
		var again <-chan time.Time
		if address := l.address.Load(); address == nil {
			l.endpoint.Unreachable(errors.New("it has not started yet"))
		} else {
			if err := m.dial(ctx, l, *address); err == nil {
				wait = firstRedial
			} else if ctx.Err() == nil {
				l.endpoint.Unreachable(fmt.Errorf("cannot reach it at %s: %s", *address, status.Convert(err).Message()))
			}
			again = time.After(wait)
		}
		select {
		case <-again:
		case <-l.moved:
		case <-ctx.Done():
		}
	}
}

// dial runs one session with a worker of a higher index. It returns an error only if the session could not be opened.
func (m *Mesh) dial(ctx context.Context, l *link, address string) error {
	var peer pki.Identity
	if creds := m.cfg.Trust.Credentials(); creds != nil {
		peer = creds.Identity() // all workers of a deployment share one identity
	}
	var detector silenceDetector
	conn, err := grpc.NewClient("passthrough:///"+address,
		endpoint.Expect(m.cfg.Trust, peer), grpc.WithNoProxy(),
		grpc.WithStaticStreamWindowSize(window), grpc.WithStaticConnWindowSize(window),
		grpc.WithReadBufferSize(wireBuffer), grpc.WithWriteBufferSize(wireBuffer),
		grpc.WithContextDialer(detector.dial),
	)
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }() // fails only if closed twice

	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	slow := time.AfterFunc(helloTimeout, func() { cancel(fmt.Errorf("no answer within %s", helloTimeout)) })
	s, hello, err := m.greet(ctx, conn, l)
	slow.Stop()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err != nil {
		return err
	}
	m.sessions.Go(func() { cancel(detector.awaitSilence(ctx)) })
	l.session(ctx, cancel, s, hello.GetIncarnation())
	return nil
}

func (m *Mesh) greet(ctx context.Context, conn *grpc.ClientConn, l *link) (stream, *privatepb.PeerHello, error) {
	s, err := conn.NewStream(ctx, &grpc.StreamDesc{ClientStreams: true, ServerStreams: true},
		"/"+serviceName+"/"+streamName, grpc.ForceCodecV2(frameCodec{}), grpc.MaxCallRecvMsgSize(maxMessage))
	if err != nil {
		return nil, nil, err
	}
	_ = m.sendHello(s, l.index) // if the send fails, the read reports why
	hello, err := m.readHello(s)
	if err == nil && int(hello.GetFrom()) != l.index {
		err = fmt.Errorf("worker %d answers there", hello.GetFrom())
	}
	return s, hello, err
}

// accept serves a stream from a worker of a lower index.
func (m *Mesh) accept(s grpc.ServerStream) error {
	hello, err := m.readHello(s)
	if err == nil && int64(hello.GetFrom()) >= int64(m.cfg.Self) {
		err = fmt.Errorf("worker %d does not take calls from worker %d", m.cfg.Self, hello.GetFrom())
	}
	if err != nil {
		return status.Error(codes.FailedPrecondition, err.Error())
	}
	l := m.links[hello.GetFrom()]
	if err := m.sendHello(s, l.index); err != nil {
		return err
	}
	// A goroutine that is blocked on a server's stream is freed only when the handler returns. So the session runs on
	// another goroutine, and the handler waits for ctx.
	ctx, cancel := context.WithCancelCause(s.Context())
	beating := &heartbeatStream{stream: s}
	m.sessions.Go(func() { beating.sendHeartbeats(ctx) })
	m.sessions.Go(func() { l.session(ctx, cancel, beating, hello.GetIncarnation()) })
	<-ctx.Done()
	return status.Error(codes.Aborted, context.Cause(ctx).Error())
}

func (m *Mesh) sendHello(s stream, to int) error {
	return s.SendMsg(&privatepb.PeerHello{
		Deployment: m.cfg.Deployment, Epoch: m.cfg.Epoch,
		From: uint32(m.cfg.Self), To: uint32(to), Incarnation: m.incarnation,
	})
}

func (m *Mesh) readHello(s stream) (*privatepb.PeerHello, error) {
	hello := new(privatepb.PeerHello)
	switch err := s.RecvMsg(hello); {
	case err != nil:
		return nil, err
	case hello.GetDeployment() != m.cfg.Deployment:
		return nil, errors.New("the two workers belong to different deployments")
	case hello.GetEpoch() != m.cfg.Epoch:
		return nil, fmt.Errorf("worker %d has the assignment of epoch %d, and worker %d that of epoch %d",
			m.cfg.Self, m.cfg.Epoch, hello.GetFrom(), hello.GetEpoch())
	case int64(hello.GetTo()) != int64(m.cfg.Self):
		return nil, fmt.Errorf("the call is for worker %d, and worker %d answers there", hello.GetTo(), m.cfg.Self)
	}
	return hello, nil
}
