//go:build !linux

package supervisor

import "errors"

// as calls do if a is the supervisor's own user. Only Linux can give another user's file permissions to a single
// thread.
func (a *account) as(do func() error) error {
	if a == nil {
		return do()
	}
	return errors.New("workers can run as another user only on Linux")
}
