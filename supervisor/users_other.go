//go:build !linux

package supervisor

import "errors"

// as calls do with a's rights to files, which only Linux can give to one thread.
func (a *account) as(do func() error) error {
	if a == nil {
		return do()
	}
	return errors.New("workers can run as another user only on Linux")
}
