package etcdstate

import (
	"context"
	"errors"
	"fmt"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/topo/topo/internal/rpc/pki"
)

// supervisorsWrite holds the folders of keys that a supervisor may write. What runs, and where, is not in them.
var supervisorsWrite = []string{hostsDir, noticesDir}

// Restrict turns on etcd's own access control, so that nimbuses may write only below the prefix, and supervisors only
// what they say of themselves. The client must be etcd's root. It may be repeated, and done under a running cluster.
func (s *Store) Restrict(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 6*callTimeout)
	defer cancel()
	if err := s.Ping(ctx); err != nil {
		return err
	}
	if err := s.restrict(ctx); err != nil {
		return s.explain(err)
	}
	return nil
}

func (s *Store) restrict(ctx context.Context) error {
	if err := s.checkNobodyIsLockedOut(ctx); err != nil {
		return err
	}
	type grant struct {
		dir    string
		rights clientv3.PermissionType
	}
	read, both := clientv3.PermissionType(clientv3.PermRead), clientv3.PermissionType(clientv3.PermReadWrite)
	grants := map[string][]grant{pki.EtcdRoot: nil, pki.EtcdNimbus: {{"", both}}, pki.EtcdSupervisor: {{"", read}}}
	for _, dir := range supervisorsWrite {
		grants[pki.EtcdSupervisor] = append(grants[pki.EtcdSupervisor], grant{dir, both})
	}

	for user, grants := range grants { // each has a role of its own name
		_, err := s.client.UserAddWithOptions(ctx, user, "", &clientv3.UserAddOptions{NoPassword: true})
		if err != nil && !errors.Is(err, rpctypes.ErrUserAlreadyExist) {
			return err
		}
		if _, err := s.client.RoleAdd(ctx, user); err != nil && !errors.Is(err, rpctypes.ErrRoleAlreadyExist) {
			return err
		}
		if _, err := s.client.UserGrantRole(ctx, user, user); err != nil {
			return err
		}
		for _, g := range grants {
			from := s.prefix + g.dir
			if _, err := s.client.RoleGrantPermission(ctx, user, from, clientv3.GetPrefixRangeEnd(from), g.rights); err != nil {
				return err
			}
		}
	}
	_, err := s.client.AuthEnable(ctx)
	return err
}

// checkNobodyIsLockedOut refuses to turn access control on in an etcd that something else uses.
func (s *Store) checkNobodyIsLockedOut(ctx context.Context) error {
	if auth, err := s.client.AuthStatus(ctx); err != nil || auth.Enabled {
		return err
	}
	for _, outside := range [][2]string{{"\x00", s.prefix}, {clientv3.GetPrefixRangeEnd(s.prefix), "\x00"}} {
		resp, err := s.client.Get(ctx, outside[0], clientv3.WithRange(outside[1]), clientv3.WithLimit(1), clientv3.WithKeysOnly())
		if err != nil {
			return err
		}
		if len(resp.Kvs) > 0 {
			return fmt.Errorf("it has keys outside %s, such as %.80q, whose owners would be locked out: check "+
				"--etcd-prefix, or give them users and run `etcdctl auth enable` first", s.prefix, resp.Kvs[0].Key)
		}
	}
	return nil
}
