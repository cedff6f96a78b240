package apply

import (
	"strings"
	"testing"

	"rke/internal/pure/machine"
)

func TestTheV2CheckFindsEtcdsDirectories(t *testing.T) {
	for want, member := range map[string]machine.Container{
		"--data-dir=/flag":               {Args: []string{"--data-dir=/flag"}},
		"--data-dir=/env --wal-dir=/log": {Env: []string{"ETCD_DATA_DIR=/env", "ETCD_WAL_DIR=/log"}},
	} {
		if got := strings.Join(v2CheckCommand(member)[3:], " "); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
