package main

import (
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
)

// etcdPatience is how long `systemctl start` is kept waiting for a daemon that has not heard from etcd.
const etcdPatience = 15 * time.Second

// notifySystemd returns the function that tells systemd that the daemon has started, if systemd started it.
//
// A bad flag or certificate ends a daemon before then, and so fails `systemctl start`. An etcd that is away must not:
// systemd would end the supervisor that is restarting this host's workers. So after a while it is told anyway.
func notifySystemd() (started func()) {
	notify := func() { _, _ = systemd.SdNotify(false, systemd.SdNotifyReady) } // systemd reports a silence itself
	time.AfterFunc(etcdPatience, notify)
	return notify
}
