package etcdstate

import (
	"context"
	"errors"
	"fmt"

	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	clientv3 "go.etcd.io/etcd/client/v3"

	"github.com/topo/topo/internal/rpc/pki"
)

// Restrict turns on etcd's own access control. Nimbuses may then write only below the prefix, and supervisors only the
// keys of hosts and of workers' notices. The client must be etcd's root user. It is safe to repeat, and to call while
// the cluster runs.
func (s *Store) Restrict(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 6*callTimeout)
	defer cancel()
	if err := s.Ping(ctx); err != nil {
		return err
	}
	return s.explain(s.restrict(ctx))
}

func (s *Store) restrict(ctx context.Context) error {
	if err := s.checkNobodyIsLockedOut(ctx); err != nil {
		return err
	}
	const read, write = clientv3.PermissionType(clientv3.PermRead), clientv3.PermissionType(clientv3.PermReadWrite)
	// By user, its rights to each folder of keys. The folders that a supervisor may write do not say what runs, or where.
	grants := map[string]map[string]clientv3.PermissionType{
		pki.EtcdRoot:       nil,
		pki.EtcdNimbus:     {"": write},
		pki.EtcdSupervisor: {"": read, hostsDir: write, noticesDir: write},
	}
	for user, folders := range grants { // each user has a role of the same name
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
		for dir, rights := range folders {
			from := s.prefix + dir
			if _, err := s.client.RoleGrantPermission(ctx, user, from, clientv3.GetPrefixRangeEnd(from), rights); err != nil {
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
