//go:build !linux

package conceal

// Process does nothing: only Linux can keep a process's environment from others of the same user.
func Process() error { return nil }
