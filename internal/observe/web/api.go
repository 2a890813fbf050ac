package web

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"mime"
	"net/http"
	"regexp"
	"time"

	"github.com/gorilla/websocket"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/rpc/endpoint"
)

const (
	maxRequestBytes = 4 << 20
	// writeTimeout is how long a client may leave one message unread.
	writeTimeout = time.Minute
)

// API is a gRPC server that also offers every registered service as JSON over HTTP. A JSON call runs the method's own
// handler behind the same access rules, so there is no second list of calls or roles to maintain.
type API struct {
	*grpc.Server
	methods map[string]method // by full gRPC method name
}

// method runs one call. For a streaming method it returns a nil reply.
type method func(c grpc.ServerStream) (reply any, err error)

// NewAPI wraps a server on which nothing has been registered yet.
func NewAPI(server *grpc.Server) *API { return &API{Server: server, methods: map[string]method{}} }

// RegisterService implements grpc.ServiceRegistrar.
func (a *API) RegisterService(service *grpc.ServiceDesc, impl any) {
	a.Server.RegisterService(service, impl)
	prefix := "/" + service.ServiceName + "/"
	for _, m := range service.Methods {
		a.methods[prefix+m.MethodName] = func(c grpc.ServerStream) (any, error) {
			return m.Handler(impl, c.Context(), c.RecvMsg, endpoint.WithholdFromReaders)
		}
	}
	for _, s := range service.Streams {
		a.methods[prefix+s.StreamName] = func(c grpc.ServerStream) (any, error) {
			if s.ClientStreams {
				return nil, status.Errorf(codes.Unimplemented, "%s takes a stream, so it is available only over gRPC", s.StreamName)
			}
			return nil, s.Handler(impl, c)
		}
	}
}

// serve answers a request whose route has the path values "service" and "method".
func (a *API) serve(gate *endpoint.Gate, w http.ResponseWriter, r *http.Request) {
	name := "/topo.v1." + r.PathValue("service") + "/" + r.PathValue("method")
	run := a.methods[name]
	// Requiring JSON prevents CSRF: neither a form nor a cross-site script without a CORS preflight can send that type.
	kind, _, _ := mime.ParseMediaType(r.Header.Get("Content-Type"))
	switch {
	case run == nil:
		refuse(w, http.StatusNotFound, codes.Unimplemented, "there is no such call: write /api/v1/SERVICE/METHOD, "+
			"such as /api/v1/Nimbus/List")
		return
	case websocket.IsWebSocketUpgrade(r):
		serveSocket(gate, name, run, w, r)
		return
	case r.Method != http.MethodPost:
		w.Header().Set("Allow", http.MethodPost)
		refuse(w, http.StatusMethodNotAllowed, codes.InvalidArgument, "every call is a POST: use curl --json '{}'")
		return
	case kind != "application/json":
		refuse(w, http.StatusUnsupportedMediaType, codes.InvalidArgument,
			"a call needs the header Content-Type: application/json, which curl --json sends")
		return
	}

	c := &call{w: w, r: r}
	var reply any
	var err error
	if c.ctx, err = gate.Admit(r, name); err == nil {
		reply, err = run(c)
	}
	if err == nil && reply != nil {
		w.Header().Set("Content-Type", "application/json")
		err = c.write("", reply, "")
	}
	switch s := status.Convert(err); {
	case err == nil && reply == nil:
		_ = c.SendHeader(nil) // the stream was empty; an error means that the client has gone
	case err == nil:
	case c.answered:
		_, _ = w.Write(errorLine(s.Code(), s.Message())) // an error means that the client has gone
	default:
		refuse(w, httpStatus(s.Code()), s.Code(), s.Message())
	}
}

// call adapts one HTTP request to grpc.ServerStream. As in gRPC, only one goroutine may send at a time.
type call struct {
	w        http.ResponseWriter
	r        *http.Request
	ctx      context.Context
	answered bool // the HTTP status has been sent
}

func (c *call) Context() context.Context    { return c.ctx }
func (c *call) SetHeader(metadata.MD) error { return nil }
func (c *call) SetTrailer(metadata.MD)      {}

// RecvMsg reads the request.
func (c *call) RecvMsg(into any) error {
	tooLarge := status.Errorf(codes.ResourceExhausted, "a request may be at most %d MiB", maxRequestBytes>>20)
	if c.r.ContentLength > maxRequestBytes {
		return tooLarge
	}
	body, err := io.ReadAll(http.MaxBytesReader(c.w, c.r.Body, maxRequestBytes))
	if errors.As(err, new(*http.MaxBytesError)) {
		return tooLarge
	}
	if err != nil {
		return status.Errorf(codes.InvalidArgument, "the request cannot be read: %v", err)
	}
	return decode(body, into.(proto.Message))
}

// libraryPrefix matches the prefix of protojson's errors.
var libraryPrefix = regexp.MustCompile(`^proto:\pZ*`)

// decode parses a request. An empty body stands for {}.
func decode(body []byte, into proto.Message) error {
	body = bytes.TrimSpace(bytes.TrimPrefix(body, []byte("\ufeff")))
	if len(body) == 0 {
		return nil
	}
	if err := (protojson.UnmarshalOptions{RecursionLimit: 100}).Unmarshal(body, into); err != nil {
		return status.Errorf(codes.InvalidArgument, "the request is not a %s in JSON: %.500s",
			proto.MessageName(into).Name(), libraryPrefix.ReplaceAllString(err.Error(), ""))
	}
	return nil
}

// SendHeader starts the reply as a stream of JSON lines.
func (c *call) SendHeader(metadata.MD) error {
	if c.answered {
		return nil
	}
	c.answered = true
	c.w.Header().Set("Content-Type", "application/x-ndjson")
	return http.NewResponseController(c.w).Flush()
}

func (c *call) SendMsg(m any) error {
	if err := c.SendHeader(nil); err != nil {
		return err
	}
	return c.write(`{"result":`, m, "}")
}

// write sends one line: before, the message as JSON, and after.
func (c *call) write(before string, m any, after string) error {
	line, err := encode(before, m, after)
	if err != nil {
		return err
	}
	c.answered = true
	control := http.NewResponseController(c.w)
	_ = control.SetWriteDeadline(time.Now().Add(writeTimeout)) // if the connection is gone, the write fails too
	_, err = c.w.Write(line)
	return errors.Join(err, control.Flush(), control.SetWriteDeadline(time.Time{}))
}

// encode returns one line: before, the message as JSON, and after.
func encode(before string, m any, after string) ([]byte, error) {
	doc, err := protojson.MarshalOptions{UseProtoNames: true, EmitDefaultValues: true}.Marshal(m.(proto.Message))
	if err != nil {
		return nil, err
	}
	line := bytes.NewBufferString(before)
	if err := json.Compact(line, doc); err != nil { // protojson varies its spaces on purpose
		return nil, err
	}
	return []byte(printable.JSON(line.String()) + after + "\n"), nil
}

func errorLine(code codes.Code, message string) []byte {
	doc, _ := json.Marshal(map[string]any{"error": map[string]string{"code": code.String(), "message": message}})
	return []byte(printable.JSON(string(doc)) + "\n")
}

func refuse(w http.ResponseWriter, httpCode int, code codes.Code, message string) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(httpCode)
	_, _ = w.Write(errorLine(code, message)) // the client may have gone
}

var httpStatuses = map[codes.Code]int{
	codes.InvalidArgument:    http.StatusBadRequest,
	codes.OutOfRange:         http.StatusBadRequest,
	codes.Unauthenticated:    http.StatusUnauthorized,
	codes.PermissionDenied:   http.StatusForbidden,
	codes.NotFound:           http.StatusNotFound,
	codes.AlreadyExists:      http.StatusConflict,
	codes.Aborted:            http.StatusConflict,
	codes.FailedPrecondition: http.StatusConflict,
	codes.ResourceExhausted:  http.StatusRequestEntityTooLarge,
	codes.Unimplemented:      http.StatusNotImplemented,
	codes.Unavailable:        http.StatusServiceUnavailable,
	codes.DeadlineExceeded:   http.StatusGatewayTimeout,
}

func httpStatus(code codes.Code) int {
	return cmp.Or(httpStatuses[code], http.StatusInternalServerError)
}
