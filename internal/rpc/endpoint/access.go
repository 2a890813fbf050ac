package endpoint

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"path"
	"slices"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/rpc/pki"
)

// rules maps each method to the roles that may call it.
type rules map[string][]pki.Role

var (
	admins      = []pki.Role{pki.Admin}
	people      = []pki.Role{pki.Admin, pki.Reader}
	nimbuses    = []pki.Role{pki.Nimbus}
	supervisors = []pki.Role{pki.Supervisor}
	workers     = []pki.Role{pki.Worker}
)

// access has the rules for each server role. A method that is not listed is refused.
//
// WorkerControl and Inspected are not served on the network, but on a Unix socket to the holder of a ticket.
var access = map[pki.Role]rules{
	pki.Nimbus: {
		"/topo.v1.Nimbus/List":        people,
		"/topo.v1.Nimbus/Status":      people,
		"/topo.v1.Nimbus/Nodes":       people,
		"/topo.v1.Nimbus/Rebalance":   admins,
		"/topo.v1.Nimbus/DrainNode":   admins,
		"/topo.v1.Nimbus/ResumeNode":  admins,
		"/topo.v1.Nimbus/Upload":      admins,
		"/topo.v1.Nimbus/Submit":      admins,
		"/topo.v1.Nimbus/SetActive":   admins,
		"/topo.v1.Nimbus/Acknowledge": admins,
		"/topo.v1.Nimbus/Kill":        admins,
		"/topo.v1.Nimbus/Savepoint":   admins,
		"/topo.v1.Nimbus/Download":    {pki.Admin, pki.Nimbus, pki.Supervisor},

		"/topo.v1.Releases/ListRevisions": people,
		"/topo.v1.Releases/GetRevision":   admins, // the reply has the arguments and environment variables
		"/topo.v1.Releases/Upgrade":       admins,
		"/topo.v1.Releases/Rollback":      admins,

		"/topo.v1.Dashboard/Session":  people,
		"/topo.v1.Dashboard/Overview": people,
		"/topo.v1.Dashboard/Trends":   people,

		"/topo.v1.Peers/Locate":    people,
		"/topo.v1.Peers/Replicate": nimbuses,

		// Even a count reveals tuples' contents, because a query can match the text of their errors.
		"/topo.v1.DeadLetters/Read":   admins,
		"/topo.v1.DeadLetters/Count":  admins,
		"/topo.v1.DeadLetters/Purge":  admins,
		"/topo.v1.DeadLetters/Replay": admins,

		"/topo.v1.LetterActions/Select": admins,
		"/topo.v1.LetterActions/Show":   admins,
		"/topo.v1.LetterActions/Purge":  admins,
		"/topo.v1.LetterActions/Replay": admins,

		"/topo.v1.Inspect/LogLevels":   people,
		"/topo.v1.Inspect/Tap":         admins,
		"/topo.v1.Inspect/Logs":        admins,
		"/topo.v1.Inspect/SetLogLevel": admins,
		"/topo.v1.Inspect/Profile":     admins,
	},
	pki.Supervisor: {
		"/topo.v1.Supervisor/Workers":  nimbuses,
		"/topo.v1.Supervisor/HandOver": supervisors,
		"/topo.v1.Supervisor/Evacuate": nimbuses,
		"/topo.v1.Supervisor/Probe":    nimbuses,
		"/topo.v1.Supervisor/Shelter":  supervisors,

		"/topo.v1.DeadLetters/Read":   nimbuses,
		"/topo.v1.DeadLetters/Count":  nimbuses,
		"/topo.v1.DeadLetters/Purge":  nimbuses,
		"/topo.v1.DeadLetters/Replay": nimbuses,

		"/topo.v1.Inspect/Tap":         nimbuses,
		"/topo.v1.Inspect/Logs":        nimbuses,
		"/topo.v1.Inspect/SetLogLevel": nimbuses,
		"/topo.v1.Inspect/Profile":     nimbuses,
	},
	pki.Worker: {
		"/topo.v1.Mesh/Link":  workers, // only those of the same deployment
		"/topo.v1.Mesh/Fence": nimbuses,

		"/topo.v1.Mesh/TakeSavepoint": nimbuses,
		"/topo.v1.Mesh/CheckState":    nimbuses,
	},
}

// authorize returns nil if caller may call the method on server, and otherwise a gRPC status error.
func authorize(server, caller pki.Identity, method string) error {
	allowed, known := access[server.Role][method]
	switch {
	case !known:
		return status.Errorf(codes.Unimplemented, "a %s does not allow calls to %.100q", server.Role, method)
	case !slices.Contains(allowed, caller.Role):
		return advice.Statusf(codes.PermissionDenied, "%s may not call %s on a %s: that takes the role %s, so give %s a "+
			"folder of that role", caller, path.Base(method), server.Role, either(allowed), advice.ClientCerts)
	case caller.Role == pki.Worker && caller != server:
		return status.Errorf(codes.PermissionDenied, "%s may not call %s: "+
			"a worker's certificate is good only within its own deployment", caller, server)
	}
	return nil
}

func either(roles []pki.Role) string {
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(roles), "[]"), " ", " or ")
}

// admit returns the hook that accepts or refuses a call from its headers, before any message is read. It logs the
// refused calls, and the calls that only an admin may make.
func admit(trust *Trust, log *slog.Logger) tap.ServerInHandle {
	refusals := throttle(log)
	return func(ctx context.Context, call *tap.Info) (context.Context, error) {
		p, ok := peer.FromContext(ctx)
		if !ok {
			return ctx, status.Error(codes.Unauthenticated, "the call has no peer")
		}
		method := call.FullMethodName
		err := checkCall(trust, p, method)
		if err != nil {
			refusals.Warn("refused a call", "from", p.Addr.String(), "error", status.Convert(err).Message())
		} else if slices.Equal(access[trust.ownRole()][method], admins) {
			log.Info("an admin calls", "admin", Caller(ctx).Name, "method", method, "from", p.Addr.String())
		}
		return ctx, err
	}
}

// checkCall returns a gRPC status error unless the peer may call the method. Without TLS, an accepted user may call
// every method.
func checkCall(trust *Trust, p *peer.Peer, method string) error {
	creds := trust.Credentials()
	if creds == nil {
		if err := trust.checkCaller(p.AuthInfo.(localCaller).otherEnd); err != nil {
			return advice.Statusf(codes.PermissionDenied, "%v", err)
		}
		return nil
	}
	id, err := identityOf(p)
	if err := cmp.Or(err, creds.CheckRevoked(id)); err != nil {
		return status.Error(codes.Unauthenticated, err.Error())
	}
	return authorize(creds.Identity(), id, method)
}

// identityOf returns the identity in the peer's certificate or, without TLS, that of the peer's local user.
func identityOf(p *peer.Peer) (pki.Identity, error) {
	if local, ok := p.AuthInfo.(localCaller); ok {
		return local.identity(), nil
	}
	info, _ := p.AuthInfo.(credentials.TLSInfo)
	return pki.Peer(info.State)
}

// Caller returns the identity of the client that makes the admitted call that ctx belongs to. Without TLS, a local user
// is an admin with that user's name, and a caller on another machine is the zero Identity.
func Caller(ctx context.Context) (id pki.Identity) {
	if p, ok := peer.FromContext(ctx); ok {
		id, _ = identityOf(p) // a certificate that has expired since the call was admitted still identifies its holder
	}
	return id
}

// withheld is what a reader sees in place of a private text.
const withheld = "(shown to admins only)"

// private names the fields that a reader may not see: text from the topology's own code, since an error or a printed
// line may quote a tuple, and the topology's arguments and environment.
//
// Fields match by name in any message, so that the error or output of a new message is private by default.
var private = map[protoreflect.Name]bool{
	"error": true, "last_error": true, "output": true, "detail": true, "problem": true, "fault": true,
	"args": true, "env": true,
}

// WithholdFromReaders is an interceptor that removes the private fields, at any depth, from every reply to a reader, so
// that no handler has to remember to. Readers may call no streaming method.
func WithholdFromReaders(ctx context.Context, req any, _ *grpc.UnaryServerInfo, handle grpc.UnaryHandler) (any, error) {
	reply, err := handle(ctx, req)
	if err != nil || Caller(ctx).Role != pki.Reader {
		return reply, err
	}
	public := proto.Clone(reply.(proto.Message)) // a reply may share messages with the cluster's snapshot
	return public, protorange.Range(public.ProtoReflect(), func(at protopath.Values) error {
		m, ok := at.Index(-1).Value.Interface().(protoreflect.Message)
		if !ok {
			return nil
		}
		for field := range m.Range {
			switch {
			case field.FullName() == "topo.v1.Finding.advice": // a reader cannot run the commands that the advice names
				m.Set(field, protoreflect.ValueOfString("For an admin: "+m.Get(field).String()))
			case !private[field.Name()], field.FullName() == "topo.v1.Host.problem": // the supervisor writes that text
			case field.Kind() == protoreflect.StringKind && !field.IsList():
				m.Set(field, protoreflect.ValueOfString(withheld))
			default:
				m.Clear(field)
			}
		}
		return nil
	})
}
