package pki

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/topo/topo/internal/base/name"
)

// holderRoles are the roles that have a folder of certificates.
var holderRoles = []Role{Admin, Reader, Nimbus, Supervisor, Etcd}

// ParseHolders parses arguments such as supervisor=web1,web2. An etcd member's name is the host by which it is reached,
// or several hosts joined by +.
func ParseHolders(words []string) ([]Identity, error) {
	var holders []Identity
	for _, word := range words {
		role, names, ok := strings.Cut(word, "=")
		if !ok {
			return nil, fmt.Errorf("write %q as ROLE=NAME, such as admin=ada or supervisor=web1,web2", word)
		}
		for n := range strings.SplitSeq(names, ",") {
			holder := Identity{Role(role), strings.TrimSpace(n)}
			if err := checkHolder(holder); err != nil {
				return nil, err
			}
			holders = append(holders, holder)
		}
	}
	return holders, nil
}

var hostName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]*(\.[A-Za-z0-9_-]+)*$`)

func checkHolder(holder Identity) error {
	if !slices.Contains(holderRoles, holder.Role) {
		return fmt.Errorf("there is no role %q: use admin, reader, nimbus, supervisor or etcd "+
			"(workers get their certificates from their supervisors)", holder.Role)
	}
	if holder.Role != Etcd {
		return name.Check(string(holder.Role), holder.Name)
	}
	for host := range strings.SplitSeq(holder.Name, "+") {
		if net.ParseIP(host) == nil && !hostName.MatchString(host) {
			return fmt.Errorf("%.80q is not a valid etcd host: give its name or its IP address, without a scheme or a port", host)
		}
	}
	return nil
}

// Holder describes one holder's folder in an Authority.
type Holder struct {
	Identity
	Expires time.Time // zero if its folder is damaged
	Revoked bool
}

// Holders lists the holders that have a folder, sorted by role and name.
func (a *Authority) Holders() ([]Holder, error) {
	entries, err := os.ReadDir(a.dir)
	if err != nil {
		return nil, err
	}
	var holders []Holder
	for _, entry := range entries {
		role, n, _ := strings.Cut(entry.Name(), "-")
		id, file := Identity{Role(role), n}, IdentityFile
		if !entry.IsDir() || checkHolder(id) != nil {
			continue
		}
		if id.Role == Etcd {
			file = EtcdServerFile
		}
		holder := Holder{Identity: id, Revoked: slices.Contains(a.revoked, id)}
		if pair, err := readAs(filepath.Join(a.Folder(id), file), parsePair); err == nil {
			holder.Expires = pair.Leaf.NotAfter
		}
		holders = append(holders, holder)
	}
	return holders, nil
}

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
