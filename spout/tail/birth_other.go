//go:build !linux

package tail

import "os"

// born returns 0, which says that the time of the file's creation is unknown.
func born(*os.File) int64 { return 0 }
