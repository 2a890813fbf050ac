package supervisor

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"
)

// as calls do with a's file permissions instead of root's. Goroutines that do starts are not affected.
//
// Linux keeps these permissions per thread, and the functions of package unix, unlike those of syscall, change only the
// calling thread.
func (a *account) as(do func() error) error {
	if a == nil {
		return do()
	}
	groups, err := unix.Getgroups()
	if err != nil {
		return err
	}
	runtime.LockOSThread()
	defer func() {
		if actAs(os.Geteuid(), os.Getegid(), groups) == nil {
			runtime.UnlockOSThread() // otherwise the thread ends with this goroutine
		}
	}()
	if err := actAs(a.uid, a.gid, a.groups); err != nil {
		return fmt.Errorf("cannot act as %s: %w", a.name, err)
	}
	return do()
}

func actAs(uid, gid int, groups []int) error {
	if err := errors.Join(unix.Setgroups(groups), unix.Setfsgid(gid), unix.Setfsuid(uid)); err != nil {
		return err
	}
	// setfsuid reports no failure, so check the result. Given an invalid id, it returns the current id.
	if now, _ := unix.SetfsuidRetUid(-1); now != uid {
		return errors.New("the supervisor lacks CAP_SETUID")
	}
	return nil
}
