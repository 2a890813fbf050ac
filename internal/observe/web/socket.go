package web

// A call over a WebSocket. A browser has only six HTTP/1.1 connections to a server for all of its tabs, so calls that last
// would soon leave none for the others. WebSockets do not count among the six.

import (
	"context"
	"net/http"
	"time"

	"github.com/gorilla/websocket"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/rpc/endpoint"
)

// socketTimeout is how long a client has to send its request, and to answer the closing of the socket.
const socketTimeout = 10 * time.Second

// serveSocket runs one call. The client sends the request, and gets a message for each line that a stream would have. A
// normal closure says that the call is over. The client abandons the call by closing the socket first.
func serveSocket(gate *endpoint.Gate, name string, run method, w http.ResponseWriter, r *http.Request) {
	conn, err := new(websocket.Upgrader).Upgrade(w, r, nil) // which refuses the Origin of another site
	if err != nil {
		return
	}
	defer conn.Close()
	defer context.AfterFunc(r.Context(), func() { _ = conn.Close() })() // which ends a read or a write
	conn.SetReadLimit(maxRequestBytes)
	s := &socket{conn: conn}

	// A page cannot see why a handshake has failed, so a refusal is a message too.
	ctx, err := gate.Admit(r, name)
	if err == nil {
		_ = conn.SetReadDeadline(time.Now().Add(socketTimeout)) // if the connection is gone, the read says so
		_, s.request, err = conn.ReadMessage()
		_ = conn.SetReadDeadline(time.Time{})
	}
	left := make(chan struct{})
	if err == nil {
		err = s.run(ctx, run, left)
	} else {
		go s.awaitClose(left)
	}
	if err != nil {
		st := status.Convert(err)
		_ = s.write(errorLine(st.Code(), st.Message())) // the client may have gone
	}

	// To close the connection before the client has answered could reset it, and lose the last messages.
	deadline := time.Now().Add(socketTimeout)
	_ = conn.WriteControl(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseNormalClosure, ""), deadline)
	_ = conn.NetConn().SetReadDeadline(deadline)
	<-left
}

// socket is one call, as a grpc.ServerStream. Like any such, it allows one sender at a time.
type socket struct {
	conn    *websocket.Conn
	ctx     context.Context
	request []byte
}

// run calls the method. The channel is closed, and the call's context ends, once the client has left.
func (s *socket) run(ctx context.Context, run method, left chan<- struct{}) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	s.ctx = ctx
	go func() {
		s.awaitClose(left)
		cancel()
	}()
	reply, err := run(s)
	if err == nil && reply != nil {
		err = s.SendMsg(reply)
	}
	if ctx.Err() != nil {
		return status.Error(codes.Unavailable, "nimbus is stopping") // or else nobody is left to tell
	}
	return err
}

func (s *socket) awaitClose(left chan<- struct{}) {
	defer close(left)
	for {
		if _, _, err := s.conn.NextReader(); err != nil {
			return
		}
	}
}

func (s *socket) Context() context.Context     { return s.ctx }
func (s *socket) SetHeader(metadata.MD) error  { return nil }
func (s *socket) SendHeader(metadata.MD) error { return nil }
func (s *socket) SetTrailer(metadata.MD)       {}
func (s *socket) RecvMsg(into any) error       { return decode(s.request, into.(proto.Message)) }

func (s *socket) SendMsg(m any) error {
	line, err := encode(`{"result":`, m, "}")
	if err != nil {
		return err
	}
	return s.write(line)
}

// write closes the connection if it fails, so that the call's context ends as it does in gRPC.
func (s *socket) write(line []byte) error {
	_ = s.conn.SetWriteDeadline(time.Now().Add(writeTimeout)) // it only notes the time
	err := s.conn.WriteMessage(websocket.TextMessage, line)
	if err != nil {
		_ = s.conn.Close()
	}
	return err
}
