package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/topo/topo/internal/cli/output"
	"github.com/topo/topo/internal/rpc/pki"
)

const maxDays = 3650

func (c *cli) makeCerts() *cobra.Command {
	var (
		holders       []pki.Identity
		days          int
		renew, revoke bool
	)
	cmd := &cobra.Command{
		Use:   "certs FOLDER [ROLE=NAME,...]...",
		Short: "Make a cluster's certificates, renew them, or list them",
		Long: `Create a certificate authority in FOLDER, if it has none, and a folder of certificates for each holder that is named.
Then list all holders. Copy each holder's folder to its host, and give it to --certs. Keep FOLDER/ca to yourself.

The roles are admin, reader, nimbus, supervisor and etcd. A member of etcd is named by the host at which it is
reached, or by several joined with +. Any other name is only for logs. Naming a holder again renews it.`,
		Example: `  topo certs certs admin=ada reader=dashboard nimbus=n1,n2 supervisor=web1,web2 etcd=10.0.0.1,10.0.0.2,10.0.0.3
  topo certs certs supervisor=web3
  topo certs certs --renew
  topo certs certs --revoke admin=ada`,
		Args: func(_ *cobra.Command, args []string) (err error) {
			if len(args) == 0 || strings.Contains(args[0], "=") {
				return errors.New("certs takes a folder first, and then the holders: topo certs FOLDER admin=NAME")
			}
			if revoke && (renew || len(args) == 1) {
				return errors.New("--revoke takes the holders to revoke, such as admin=NAME, and no --renew")
			}
			holders, err = pki.ParseHolders(args[1:])
			return err
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			if days < 1 || days > maxDays {
				return fmt.Errorf("--days must be from 1 to %d", maxDays)
			}
			entries, _ := os.ReadDir(args[0])
			if len(entries) == 0 && (len(holders) == 0 || revoke) {
				return fmt.Errorf("%s has no certificates: name some holders to make them, such as admin=NAME", args[0])
			}
			authority, err := pki.OpenAuthority(args[0])
			if err != nil {
				return err
			}
			if len(entries) == 0 {
				cmd.PrintErrf("Created a new authority in %s. An existing cluster does not accept its certificates.\n",
					filepath.Join(args[0], "ca"))
			}
			if revoke {
				if err := authority.Revoke(holders); err != nil {
					return err
				}
				cmd.PrintErrf("Copy %s to every nimbus. A nimbus that lacks it still accepts the revoked holders.\n",
					filepath.Join(args[0], "nimbus-NAME", pki.RevokedFile))
			} else if err := issue(authority, holders, renew, time.Now().AddDate(0, 0, days)); err != nil {
				return err
			}
			if renew {
				cmd.PrintErrln("Copy each folder to its holder.")
			}
			return c.printHolders(cmd, authority)
		},
	}
	cmd.Flags().IntVar(&days, "days", 365, "how many `days` the new certificates last")
	cmd.Flags().BoolVar(&renew, "renew", false, "renew every holder that has a folder")
	cmd.Flags().BoolVar(&revoke, "revoke", false, "make the nimbuses refuse these admins and readers permanently")
	return cmd
}

// issue writes the holders' folders. With renewAll it also renews every existing holder that is not revoked.
func issue(authority *pki.Authority, holders []pki.Identity, renewAll bool, until time.Time) error {
	known, err := authority.Holders()
	if err != nil {
		return err
	}
	for _, holder := range known {
		if renewAll && !holder.Revoked {
			holders = append(holders, holder.Identity)
		}
	}
	for _, holder := range holders {
		if err := authority.Issue(holder, until); err != nil {
			return err
		}
	}
	return nil
}

func (c *cli) printHolders(cmd *cobra.Command, authority *pki.Authority) error {
	holders, err := authority.Holders()
	if err != nil {
		return err
	}
	type row struct {
		Role    pki.Role  `json:"role"`
		Name    string    `json:"name"`
		Expires time.Time `json:"expires,omitzero"`
		Revoked bool      `json:"revoked"`
		Folder  string    `json:"folder"`
	}
	rows := []row{}
	table := [][]any{{"ROLE", "NAME", "EXPIRES", "FOLDER"}}
	for _, h := range holders {
		folder, expires := authority.Folder(h.Identity), h.Expires.Format(time.DateOnly)
		switch {
		case h.Revoked:
			expires = "revoked"
		case h.Expires.IsZero():
			expires = "damaged"
		case h.Expires.Before(time.Now()):
			expires += " (expired)"
		}
		rows = append(rows, row{h.Role, h.Name, h.Expires, h.Revoked, folder})
		table = append(table, []any{h.Role, h.Name, expires, folder})
	}
	return c.print(cmd, rows, output.TableText(table))
}
