// Package objects stores named, immutable objects in a folder or in S3-compatible storage, behind one interface.
// Checkpoints, savepoints and the backup of dead letters are kept in such a store.
package objects

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/topo/topo/internal/storage/s3creds"
)

// Store is one folder of objects, which do not change once they are written. It is safe for concurrent use.
type Store interface {
	// Put writes an object, durably. If it fails, a part of the object may be left.
	Put(ctx context.Context, name string, data []byte) error
	// Create is Put for a name that must be new. It is atomic: of several calls with one name, only one succeeds, and
	// the others return an error that matches fs.ErrExist.
	Create(ctx context.Context, name string, data []byte) error
	// Get reads an object. If the object does not exist, the error matches fs.ErrNotExist.
	Get(ctx context.Context, name string) ([]byte, error)
	// List returns the names of the objects, sorted.
	List(ctx context.Context) ([]string, error)
	// Delete removes an object, if it is there.
	Delete(ctx context.Context, name string) error
	// Below returns the store in a subfolder of this store.
	Below(folders ...string) Store
	// String is the store's URL.
	String() string
}

// Open returns the store at a URL, and does no I/O. The URL is one of
//
//	/a/folder    file:///a/folder    s3://bucket/prefix?endpoint=http://host:port&region=name&sse=aws:kms&kms_key=id
func Open(location string) (Store, error) { return OpenAs(location, s3creds.Self()) }

// OpenAs is Open with the credentials that another process would find.
func OpenAs(location string, process s3creds.Process) (Store, error) {
	if location == "" {
		return nil, errors.New("the checkpoint store's URL is empty: give a folder, or s3://BUCKET/PREFIX")
	}
	if !strings.Contains(location, "://") {
		dir, err := filepath.Abs(location)
		return folder(dir), err
	}
	if strings.Contains(location, "@") && !strings.HasPrefix(location, "file:") {
		return nil, errors.New("the checkpoint store's URL has a user or a password in it, which would be stored and " +
			"shown: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY instead")
	}
	u, err := url.Parse(location)
	switch {
	case err != nil:
		return nil, fmt.Errorf("the checkpoint store: %w", err)
	case u.Scheme == "s3":
		return openS3(u, process)
	case u.Scheme == "file" && u.Host == "" && u.Path != "":
		return folder(filepath.Clean(u.Path)), nil
	}
	return nil, fmt.Errorf("%q is not a checkpoint store: give a folder, file:///FOLDER or s3://BUCKET/PREFIX", location)
}

// CheckShared checks the URL of a store that other processes will open. It refuses a relative path, which would lead
// each process to a different place, and a worker to a folder that is deleted with the worker.
func CheckShared(location string) error {
	if !strings.Contains(location, "://") && !filepath.IsAbs(location) {
		return fmt.Errorf("%q would not be the same place for every worker: give an absolute path, or s3://BUCKET/PREFIX",
			location)
	}
	_, err := Open(location)
	return err
}
