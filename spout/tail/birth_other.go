//go:build !linux

package tail

import "os"

// birthTime returns 0, which means that the file's creation time is unknown.
func birthTime(*os.File) int64 { return 0 }
