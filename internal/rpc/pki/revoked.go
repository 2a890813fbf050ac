package pki

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// RevokedFile is the file in a nimbus's folder that lists revoked admins and readers, as ROLE=NAME. It lists names
// rather than serial numbers, so that it covers every certificate that a holder was ever issued.
const RevokedFile = "revoked.txt"

func parseRevoked(data []byte) ([]Identity, error) { return ParseHolders(strings.Fields(string(data))) }

func encodeRevoked(holders []Identity) (data []byte) {
	for _, h := range holders {
		data = fmt.Appendf(data, "%s=%s\n", h.Role, h.Name)
	}
	return data
}

// CheckRevoked returns an error if the holder was listed as revoked when the folder was last read.
func (c *Credentials) CheckRevoked(holder Identity) error {
	if slices.Contains(c.last.Load().revoked, holder) {
		return fmt.Errorf("%s has been revoked: ask for a certificate under a new name", holder)
	}
	return nil
}

// Revoke permanently adds admins and readers to the revocation list in every nimbus's folder. That suffices because
// those two roles can call only nimbus. The other roles hold etcd keys, which Topo cannot revoke.
func (a *Authority) Revoke(holders []Identity) error {
	for _, h := range holders {
		if h.Role != Admin && h.Role != Reader {
			return fmt.Errorf("only an admin or a reader can be revoked: to shut out %s, replace the authority", h)
		}
		if _, err := os.Stat(a.Folder(h)); errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("there is no %s: check the name, or if its folder was moved away, make an empty %s",
				h, a.Folder(h))
		}
	}
	for _, h := range holders {
		if !slices.Contains(a.revoked, h) {
			a.revoked = append(a.revoked, h)
		}
	}
	file := map[string][]byte{RevokedFile: encodeRevoked(a.revoked)}
	if err := writeFolder(filepath.Join(a.dir, authorityDir), file); err != nil {
		return err
	}
	all, err := a.Holders()
	for _, h := range all {
		if h.Role == Nimbus {
			err = errors.Join(err, writeFolder(a.Folder(h.Identity), file))
		}
	}
	return err
}
