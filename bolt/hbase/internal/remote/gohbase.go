package remote

import (
	"errors"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/sirupsen/logrus"
	"github.com/tsuna/gohbase/hrpc"
	"github.com/tsuna/gohbase/region"
)

// user is the name under which HBase sees our calls.
const user = "topo"

// newClient calls constructor, which is region.NewClient. A program may be
// built with a later gohbase than ours, and that function's parameters have
// changed several times. So each takes the first unused argument of its type,
// or else its zero value, which gohbase reads as "the default".
func newClient(constructor any, addr string, service region.ClientType) hrpc.RegionClient {
	const (
		queueSize   = 1 // gohbase merges no calls
		flushEvery  = time.Duration(0)
		readTimeout = 24 * time.Hour // conn keeps the time itself
	)
	offered := []any{addr, service, queueSize, flushEvery, user, readTimeout, slog.New(slog.DiscardHandler)}

	f := reflect.ValueOf(constructor)
	var args []reflect.Value
	for param := range f.Type().Ins() {
		arg := reflect.Zero(param)
		if i := slices.IndexFunc(offered, func(v any) bool { return reflect.TypeOf(v) == param }); i >= 0 {
			arg = reflect.ValueOf(offered[i])
			offered = slices.Delete(offered, i, i+1)
		}
		args = append(args, arg)
	}
	if f.Type().IsVariadic() {
		args = args[:len(args)-1]
	}
	return f.Call(args)[0].Interface().(hrpc.RegionClient)
}

// gohbase tells why a connection failed only to logrus's global logger, so
// this state has to be global too.
var (
	owners    sync.Map // hrpc.RegionClient to *conn
	intercept = sync.OnceFunc(func() { logrus.SetFormatter(diverter{logrus.StandardLogger().Formatter}) })
)

// claimLogs diverts what gohbase logs about c, until release is called.
func claimLogs(c *conn) (release func()) {
	intercept()
	owners.Store(c.client, c)
	return func() { owners.Delete(c.client) }
}

// A diverter takes the entries about our connections out of logrus's output,
// and leaves the rest of the program's entries as they were. It is a formatter
// because a hook cannot keep an entry from being printed.
type diverter struct{ next logrus.Formatter }

func (d diverter) Format(e *logrus.Entry) ([]byte, error) {
	client, _ := e.Data["client"].(hrpc.RegionClient)
	owner, ours := owners.Load(client)
	if !ours {
		return d.next.Format(e)
	}
	c := owner.(*conn)
	if reason, ok := e.Data["err"].(error); ok {
		reason = errors.New(strings.TrimPrefix(reason.Error(), "region.ServerError: "))
		// Debug, since the calls that this fails will report it.
		c.log.Debug("HBase connection ended", "error", c.lost(reason))
	}
	return nil, nil
}
