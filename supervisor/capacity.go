package supervisor

import (
	"cmp"
	"math"
	"runtime"

	"github.com/prometheus/procfs"

	"github.com/topo/topo/internal/cluster/etcdstate"
	"github.com/topo/topo/internal/rpc/advice"
	topov1 "github.com/topo/topo/proto/topo/v1"
)

// capacity returns what the host offers to tasks.
func capacity(cfg Config) (*topov1.Resources, error) {
	const maxCores = 1 << 20
	if !(cfg.Cores >= 0 && cfg.Cores <= maxCores) {
		return nil, advice.Errorf("%s %g is out of range: give up to %d cores, or 0 for the machine's",
			advice.Cores, cfg.Cores, maxCores)
	}
	if cfg.MemoryBytes > etcdstate.MaxAmount {
		return nil, advice.Errorf("%s of %d bytes is out of range: give up to 64 TiB, or 0 for the machine's",
			advice.MemoryBytes, cfg.MemoryBytes)
	}
	if cfg.MemoryBytes > 0 && cfg.MemoryBytes < 1<<20 {
		return nil, advice.Errorf("%s is only %d bytes: check its unit", advice.MemoryBytes, cfg.MemoryBytes)
	}
	return &topov1.Resources{
		CpuMillis:   uint64(math.Round(1000 * cmp.Or(cfg.Cores, float64(runtime.NumCPU())))),
		MemoryBytes: cmp.Or(cfg.MemoryBytes, machineMemory()),
	}, nil
}

// machineMemory returns the machine's memory in bytes, or 0 on a system without /proc. The scheduler then refuses tasks
// that need memory, and advises setting the host's memory.
func machineMemory() uint64 {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0
	}
	info, err := proc.Meminfo()
	if err != nil || info.MemTotalBytes == nil {
		return 0
	}
	return *info.MemTotalBytes
}
