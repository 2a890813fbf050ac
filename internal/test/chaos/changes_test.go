//go:build services && linux

package chaos

// The faults that are an operator's changes, alone or with a crash in their midst.

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

func rebalance(r *run) {
	args, done := r.planRebalance()
	r.topo(args...)
	check(r.tb, done())
}

// planRebalance gives each component from one task to more than there are partitions, and the topology up to more
// workers than there are hosts. It returns the command, and a probe for its effect.
func (r *run) planRebalance() (args []string, done func() error) {
	return r.planSizes(r.between(2, len(r.hosts)+1), func() int { return r.between(1, partitions+1) })
}

// planSizes is planRebalance for so many workers. It calls size for each component's number of tasks.
func (r *run) planSizes(workers int, size func() int) (args []string, done func() error) {
	args = []string{"rebalance", topologyName, fmt.Sprint("--workers=", workers)}
	tasks := map[string]int{}
	for _, component := range r.load.components() {
		tasks[component] = size()
		args = append(args, fmt.Sprintf("--tasks=%s=%d", component, tasks[component]))
	}
	r.logf("  %v", args)
	if len(spout(r.status()).Tasks) != tasks["source"] {
		r.joins = tasks["source"]
	}
	return args, func() error {
		for _, c := range r.status().Components {
			if want, changed := tasks[c.Name]; changed && len(c.Tasks) != want {
				return fmt.Errorf("%s has %d tasks, want %d", c.Name, len(c.Tasks), want)
			}
		}
		return nil
	}
}

// killWorkerInRebalance kills a worker that cannot finish its drain, since its writes are held up.
func killWorkerInRebalance(r *run) {
	w := r.victim()
	args, done := r.planRebalance()
	resume := w.host.toHBase.Stall()
	rebalanced := r.background(args...)
	r.pause(0, 2*time.Second)
	r.signal(w, syscall.SIGKILL)
	resume()
	r.breaks++ // the others may end before they have finished what they replay
	check(r.tb, <-rebalanced)
	check(r.tb, done())
}

func drainHost(r *run) {
	host := r.victim().host
	id := r.roster().liveID(host)
	r.topo("nodes", "drain", id)
	await(r.tb, "the host to be empty", func() error {
		if pids := host.workers(); len(pids) > 0 {
			return fmt.Errorf("it runs %v", pids)
		}
		return nil
	})
	r.awaitFlow()
	r.topo("nodes", "resume", id)
}

func upgrade(r *run) {
	args, binary := r.planUpgrade("2s")
	old := r.status().Revision
	r.change(func() bool { return r.status().Revision != old }, args...)
	r.wantRunning(binary)
}

// planUpgrade makes a binary that no host has yet, by adding to the end of the workload's. It returns the command that
// upgrades to it.
func (r *run) planUpgrade(watch string) (args []string, binary []byte) {
	path, _ := r.load.program()
	binary, err := os.ReadFile(path)
	check(r.tb, err)
	r.releases++
	binary, path = fmt.Append(binary, "release ", r.releases), filepath.Join(r.dir, "release")
	check(r.tb, os.WriteFile(path, binary, 0o700))
	return []string{"upgrade", topologyName, path, "--watch=" + watch, "--timeout=" + patience.String()}, binary
}

// binaryOf returns what a worker runs, by the kernel's word.
func (r *run) binaryOf(w worker) []byte {
	binary, err := os.ReadFile(fmt.Sprintf("/proc/%d/exe", w.pid))
	check(r.tb, err)
	return binary
}

func (r *run) wantRunning(binary []byte) {
	r.tb.Helper()
	r.settle()
	for _, w := range r.before {
		if !slices.Equal(r.binaryOf(w), binary) {
			r.tb.Errorf("%v runs another release", w)
		}
	}
}

func rollBack(r *run) {
	old := r.binaryOf(r.before[0])
	upgrade(r)
	r.topo("rollback", topologyName, "--watch=2s")
	r.wantRunning(old)
}

// killLeaderInUpgrade strikes anywhere from the upload to the watch. The next leader and the CLI must see it through.
func killLeaderInUpgrade(r *run) {
	leader := r.leader()
	args, binary := r.planUpgrade("2s")
	upgraded := r.background(args...)
	r.pause(0, 3*time.Second)
	restart := leader.kill()
	check(r.tb, <-upgraded)
	restart()
	r.wantRunning(binary)
}

// failingUpgrade kills a worker of the new release whenever it has started, until the cluster goes back to the old one.
func failingUpgrade(r *run) {
	old, revision := r.binaryOf(r.before[0]), r.status().Revision
	args, _ := r.planUpgrade("1m")
	upgraded := r.background(args...)
	await(r.tb, "the upgrade to be given up", func() error {
		if len(upgraded) > 0 {
			return nil
		}
		if s := r.status(); s.Revision != revision && len(s.Workers) > 0 && s.Workers[0].State == "running" {
			for _, host := range r.hosts {
				r.signal(worker{host: host, pid: int(s.Workers[0].PID)}, syscall.SIGKILL)
			}
			r.breaks++
		}
		return errors.New("it is still on trial")
	})
	if err := <-upgraded; err == nil || r.breaks == 1 {
		r.tb.Errorf("after %d kills the upgrade ended with: %v", r.breaks-1, err)
	}
	r.wantRunning(old)
}
