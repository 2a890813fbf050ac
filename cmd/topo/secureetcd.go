package main

import (
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/base/printable"
	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/rpc/advice"
	"github.com/topo/topo/internal/rpc/endpoint"
)

func (c *cli) secureEtcd() *cobra.Command {
	var (
		members []string
		prefix  string
	)
	cmd := &cobra.Command{
		Use:   "secure-etcd --certs FOLDER",
		Short: "Turn on etcd's access control",
		Long: `Turn on etcd's own access control, with a user for nimbuses and one for supervisors. A supervisor can then
write only its host's record and its workers' addresses. Give --certs the folder of a member of etcd.

It is safe to repeat, and to run while the cluster does.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if c.certs == "" {
				return errors.New("--certs is required: give the folder of a member of etcd, such as FOLDER/etcd-HOST")
			}
			withTLS, err := endpoint.Etcd(members, c.certs, true)
			if err != nil {
				return fmt.Errorf("%w; this needs the folder of a member of etcd, such as FOLDER/etcd-HOST", advice.ForCLI(err))
			}
			if withTLS == nil {
				return errors.New("etcd knows its users by their certificates: write --etcd without http://")
			}
			store, err := etcdstate.Open(members, prefix, withTLS...)
			if err != nil {
				return advice.ForCLI(err)
			}
			defer store.Close()
			if err := store.Restrict(cmd.Context()); err != nil {
				return err
			}
			return c.print(cmd, map[string]string{"prefix": prefix},
				"Only nimbuses can now change what runs under "+printable.Line(prefix)+".\n")
		},
	}
	etcdFlags(cmd, &members, &prefix)
	return cmd
}
