package endpoint

import (
	"fmt"
	"math"
	"os"
	"os/user"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/rpc/pki"
	"github.com/topo/topo/internal/rpc/privatepb"
)

const (
	// everyone stands for all users in a list of names.
	everyone = "*"
	// packagedNimbus is the user of deploy/topo-nimbus.service.
	packagedNimbus = "topo-nimbus"
)

// Trust decides which peers a process accepts, both as a server and as a client. With credentials, only certificates
// count. Without them, a local peer must run as this process's user, as root, or as one of the configured users. A peer
// on another machine has no known user and is accepted, which is why listening beyond loopback requires --insecure.
//
// A nil Trust has no credentials and no additional users.
type Trust struct {
	role  pki.Role // empty for a client of nimbus
	creds *pki.Credentials
	users atomic.Pointer[privatepb.LocalUsers]

	refusal atomic.Pointer[error] // why a server was last refused
}

// NewTrust returns the trust of a process with the role. Both creds and users may be nil.
func NewTrust(role pki.Role, creds *pki.Credentials, users *privatepb.LocalUsers) *Trust {
	t := &Trust{role: role, creds: creds}
	t.SetUsers(users)
	return t
}

// Everyone returns a trust that has no credentials and accepts every user.
func Everyone() *Trust { return NewTrust("", nil, &privatepb.LocalUsers{Everyone: true}) }

// DaemonTrust returns a daemon's trust. allowed is its Config.AllowUsers, which is ignored if there are credentials.
func DaemonTrust(role pki.Role, creds *pki.Credentials, allowed []string) (*Trust, error) {
	if creds != nil {
		return NewTrust(role, creds, nil), nil
	}
	users, err := lookUpUsers(allowed)
	if err != nil {
		return nil, advice.Errorf("%s: %w", advice.AllowUsers, err)
	}
	return NewTrust(role, nil, users), nil
}

// ClientTrust returns the trust for a client of nimbus. owners is the value of --nimbus-user. If it is empty, an
// ordinary user also accepts the packaged nimbus's account, and root accepts every user, since root may manage any
// user's cluster.
func ClientTrust(creds *pki.Credentials, owners []string) (*Trust, error) {
	if creds != nil {
		return NewTrust("", creds, nil), nil
	}
	users, err := lookUpUsers(owners)
	if err != nil {
		return nil, advice.Errorf("%s: %w", advice.NimbusUsers, err)
	}
	if len(users.GetIds()) == 0 {
		users.Everyone = users.GetEveryone() || os.Geteuid() == 0
		if uid, err := lookUpUser(packagedNimbus); err == nil {
			users.Ids = []uint32{uid}
		}
	}
	return NewTrust("", nil, users), nil
}

// Credentials returns nil if TLS is not used.
func (t *Trust) Credentials() *pki.Credentials {
	if t == nil {
		return nil
	}
	return t.creds
}

// SetUsers replaces the additional users. It affects only calls and connections that begin later.
func (t *Trust) SetUsers(users *privatepb.LocalUsers) { t.users.Store(users) }

// Users returns the accepted users, including this process's own.
func (t *Trust) Users() *privatepb.LocalUsers {
	var given *privatepb.LocalUsers
	if t != nil {
		given = t.users.Load()
	}
	return &privatepb.LocalUsers{Everyone: given.GetEveryone(), Ids: append([]uint32{self()}, given.GetIds()...)}
}

// ownRole returns this process's role: the one in its certificate, if it has credentials.
func (t *Trust) ownRole() pki.Role {
	switch {
	case t == nil:
		return ""
	case t.creds != nil:
		return t.creds.Identity().Role
	}
	return t.role
}

func (t *Trust) accepts(peer otherEnd) bool {
	users := t.Users()
	return peer.remote || users.GetEveryone() ||
		peer.err == nil && (peer.uid == 0 || slices.Contains(users.GetIds(), peer.uid))
}

// checkCaller returns an error that explains why a caller is refused, or nil if it is accepted.
func (t *Trust) checkCaller(peer otherEnd) error {
	switch {
	case t.accepts(peer):
		return nil
	case peer.err != nil:
		return advice.Errorf("this cluster belongs to the user %q, and the caller's user is not known: %w; use %s, or let "+
			"in every user of this machine with %s '*'", userName(self()), peer.err, advice.ClientCerts, advice.NimbusAllowUsers)
	}
	return advice.Errorf("the user %q may not use this cluster, which belongs to the user %q: to allow it, its owner "+
		"starts it with %s %s", userName(peer.uid), userName(self()), advice.NimbusAllowUsers, userName(peer.uid))
}

// checkServer returns an error that explains why a server is refused, or nil if it is accepted.
func (t *Trust) checkServer(peer otherEnd) error {
	flag := advice.Remedy(advice.AllowUsers) // between daemons the refusal is shown in a status
	if t.ownRole() == "" {
		flag = advice.NimbusUsers
	}
	switch {
	case t.accepts(peer):
		return nil
	case peer.err != nil:
		return advice.Errorf("the user of the process there is not known: %w; use %s, or accept any user's with %s '*'",
			peer.err, advice.ClientCerts, flag)
	}
	return advice.Errorf("the process there belongs to the user %q, and this one to the user %q: if that is the cluster "+
		"you mean, give %s %s here, and have it started with %s %s",
		userName(peer.uid), userName(self()), flag, userName(peer.uid), advice.NimbusAllowUsers, userName(self()))
}

func self() uint32 { return uint32(os.Geteuid()) }

// lookUpUsers resolves comma-separated lists of user names and uids.
func lookUpUsers(lists []string) (*privatepb.LocalUsers, error) {
	users := new(privatepb.LocalUsers)
	for name := range strings.SplitSeq(strings.Join(lists, ","), ",") {
		name = strings.TrimSpace(name)
		switch name {
		case "":
		case everyone:
			users.Everyone = true
		default:
			uid, err := lookUpUser(name)
			if err != nil {
				return nil, err
			}
			users.Ids = append(users.Ids, uid)
		}
	}
	return users, nil
}

// lookUpUser resolves a name or a uid. A uid needs no entry in the user database, which a container may lack.
func lookUpUser(name string) (uint32, error) {
	id := name
	if u, err := user.Lookup(name); err == nil {
		id = u.Uid
	}
	uid, err := strconv.ParseUint(id, 10, 32)
	if err != nil || uid == math.MaxUint32 {
		return 0, fmt.Errorf("this machine lists no user %.100q: give a user's name, or the number that `id -u` prints", name)
	}
	return uint32(uid), nil
}

// userName returns a user's name, or the uid as text if it has none.
func userName(uid uint32) string {
	id := strconv.FormatUint(uint64(uid), 10)
	if u, err := user.LookupId(id); err == nil {
		return u.Username
	}
	return id
}
