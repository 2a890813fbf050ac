package main

import (
	"time"

	systemd "github.com/coreos/go-systemd/v22/daemon"
)

// etcdTimeout is how long `systemctl start` is kept waiting for a daemon that has not heard from etcd.
const etcdTimeout = 15 * time.Second

// notifySystemd returns the function that tells systemd that the daemon has started, if systemd started it.
//
// A bad flag or certificate ends the daemon before that call, and so makes `systemctl start` fail. An unavailable etcd
// must not have that effect, because systemd would then stop the supervisor that is restarting this host's workers. So
// systemd is notified after etcdTimeout in any case.
func notifySystemd() (started func()) {
	notify := func() { _, _ = systemd.SdNotify(false, systemd.SdNotifyReady) } // systemd itself reports a missing notification
	time.AfterFunc(etcdTimeout, notify)
	return notify
}
