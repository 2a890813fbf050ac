//go:build !linux

package tail

// born returns 0, which says that the time of the file's creation is unknown.
func (o *opened) born() int64 { return 0 }
