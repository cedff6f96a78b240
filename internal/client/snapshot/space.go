package snapshot

import (
	"fmt"

	"rke/internal/pure/machine"
)

// What stays free, since the disk may also be etcd's. It allocates its log 64 MiB at a time.
const (
	tempReserve = 64 << 20
	hostReserve = 256 << 20
)

// CheckHostSpace refuses to put size bytes in a host's snapshot directory if too little would be left for etcd.
func CheckHostSpace(size int64, free uint64) error {
	return checkFree(machine.SnapshotDir, size, hostReserve, free)
}

// checkAgentSpace is CheckHostSpace for the agent, which has that directory mounted at dir.
func checkAgentSpace(dir string, size int64) error {
	free, err := freeBytes(dir)
	if err != nil {
		return fmt.Errorf("measuring the free space in %s: %w", machine.SnapshotDir, err)
	}
	return CheckHostSpace(size, free)
}

// CheckTempSpace refuses to put size bytes in a temporary directory that has no room for them.
func CheckTempSpace(dir string, size int64) error {
	free, err := freeBytes(dir)
	if err != nil {
		return fmt.Errorf("measuring the free space in %s: %w", dir, err)
	}
	return checkFree(dir, size, tempReserve, free)
}

func checkFree(dir string, size, reserve int64, free uint64) error {
	if uint64(size+reserve) <= free {
		return nil
	}
	return fmt.Errorf("the snapshot needs %d MiB in %s, which has %d MiB free, and %d MiB must stay free; "+
		"make room there", (size+1<<20-1)>>20, dir, free>>20, reserve>>20)
}
