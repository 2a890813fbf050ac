package objects

import (
	"fmt"
	"path/filepath"
	"strings"
)

// CheckShared checks the URL of a store that other processes will open. A relative path would lead each to a place of
// its own, and a worker to one that goes with it.
func CheckShared(location string) error {
	if !strings.Contains(location, "://") && !filepath.IsAbs(location) {
		return fmt.Errorf("%q would not be the same place for every worker: give an absolute path, or s3://BUCKET/PREFIX",
			location)
	}
	_, err := Open(location)
	return err
}
