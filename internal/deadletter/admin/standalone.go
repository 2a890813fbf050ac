package admin

import (
	"fmt"
	"path/filepath"

	"github.com/topo/topo/internal/deadletter"
	"github.com/topo/topo/internal/storage/objects"
)

// OpenFolder returns the Store in a topology's folder on this machine, with the backup that the folder has registered.
//
// If checkpoints is not empty, it is the checkpoint store of a standalone topology whose folder has been lost, and
// this folder adopts the letters in it. The folder also adopts them if it lies inside such a store.
func OpenFolder(dir, checkpoints string) (Folder, error) {
	f := Folder{Dir: dir}
	if err := f.checkOwner(); err != nil { // another user may read the folder as it is
		if checkpoints != "" {
			return f, err
		}
		return f, nil
	}
	known, err := deadletter.Registered(f.store())
	if err != nil {
		return f, err
	}
	var store objects.Store
	switch {
	case checkpoints != "" && known.Host != "":
		return f, fmt.Errorf("%s belongs to the supervisor %s, and a cluster recovers its dead letters by itself", dir, known.Host)
	case checkpoints == "" && known.URL != "" && known.URL != filepath.Dir(dir):
		store, err = objects.Open(known.URL)
	case known.Host == "":
		store, err = deadletter.StandaloneBackup(dir, checkpoints)
		f.ShareOf = deadletter.Own("")
	}
	f.Backup = deadletter.NewBackup(f.store(), known.Host, store, filepath.Base(dir))
	return f, err
}
