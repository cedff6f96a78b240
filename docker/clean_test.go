package docker

import (
	"os/exec"
	"strings"
	"testing"
)

// The script plays a kubelet that starts five times on a disk of its own, each time beside one more pod.
func TestMountsThatAKubeletStackedAreUndone(t *testing.T) {
	const play = `
		top=$1 kubelet_root="$1/my rke/kubelet" runtime_socket=$1/run/socket foreign= action=stop-all
		on_host() { "$@"; }
		own_store() { false; }
		mount -t tmpfs top "$top" && mount --make-shared "$top"
		mkdir -p "$kubelet_root" "$top/data/inner"
		mount -t tmpfs disk "$kubelet_root"
		mount -t tmpfs inner "$top/data/inner"
		for pod in 1 2 3 4 5; do
			mkdir -p "$kubelet_root/pods/$pod"
			mount --rbind "$top/data" "$kubelet_root/pods/$pod"
			mount --bind "$kubelet_root" "$kubelet_root"
		done
		unmount_pods
		grep -F "$top/" /proc/1/mountinfo | sed 's/.* - tmpfs //; s/ .*//'`
	sandbox := []string{"--mount", "--pid", "--fork", "--mount-proc", "sh", "-c"}
	if err := exec.CommandContext(t.Context(), "unshare", append(sandbox, ":")...).Run(); err != nil {
		t.Skipf("skipped: it needs root on Linux: %v", err)
	}
	args := append(sandbox, source("lib.sh")+source("pods.sh")+play, "play", "", t.TempDir())
	out, err := exec.CommandContext(t.Context(), "unshare", args...).CombinedOutput()
	if left := strings.Join(strings.Fields(string(out)), " "); err != nil || left != "disk inner" {
		t.Errorf("want only the disk and the mount inside the volume's source, got %q (%v)", left, err)
	}
}
