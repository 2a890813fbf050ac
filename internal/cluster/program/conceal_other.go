//go:build !linux

package program

// Conceal does nothing: only Linux can keep a process's environment from others of the same user.
func Conceal() error { return nil }
