package docker

import (
	"maps"
	"os/exec"
	"strings"
	"testing"

	"github.com/docker/docker/api/types/container"
	"github.com/google/go-cmp/cmp"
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

// Docker's pod a1 and containerd's b2 are ours. c3 is nerdctl's, on the very same network, and a1f is podman's.
func TestPodsOnAnyNetworkAreReleasedByTheirIDs(t *testing.T) {
	const saved = `*nat
:CNI-DN-a1 - [0:0]
:CNI-DN-b2 - [0:0]
:CNI-DN-c3 - [0:0]
:CNI-DN-a1f - [0:0]
:CNI-HOSTPORT-DNAT - [0:0]
-A CNI-HOSTPORT-DNAT -m comment --comment "dnat name: \"weave\" id: \"a1\"" -j CNI-DN-a1
-A CNI-HOSTPORT-DNAT -m comment --comment "dnat name: \"bridge\" id: \"b2\"" -j CNI-DN-b2
-A CNI-HOSTPORT-DNAT -m comment --comment "dnat name: \"bridge\" id: \"c3\"" -j CNI-DN-c3
-A CNI-HOSTPORT-DNAT -m comment --comment "dnat name: \"podman\" id: \"a1f\"" -j CNI-DN-a1f
-A CNI-HOSTPORT-DNAT -m comment --comment "dnat name: \"cbr0\" id: \"d4\"" -j CNI-DN-d4
COMMIT
`
	const want = `*nat
:CNI-DN-a1 - [0:0]
:CNI-DN-b2 - [0:0]
-D CNI-HOSTPORT-DNAT -m comment --comment "dnat name: \"weave\" id: \"a1\"" -j CNI-DN-a1
-D CNI-HOSTPORT-DNAT -m comment --comment "dnat name: \"bridge\" id: \"b2\"" -j CNI-DN-b2
-X CNI-DN-a1
-X CNI-DN-b2
COMMIT
`
	const play = `
		firewall_filter=$1 saved=$2 sandboxes=$3 prefix=/opt/rke runtime_socket=/run/ours/socket
		host_program() { [ "$1" = iptables-nft-save ]; }
		on_host() { case $1 in *-save) say "$saved" ;; *) cat ;; esac; }
		find_sandboxes
		release_sandboxes`
	kept := map[string]string{
		"run/ours/io.containerd.runtime.v2.task/k8s.io/b2/config.json": "{}",

		"var/lib/cni/networks/bridge/10.4.0.3": "c3\r\neth0", "var/lib/cni/results/bridge-c3-eth0": "{}",
		"var/lib/cni/networks/podman/10.88.0.2": "a1f\r\neth0", "var/lib/cni/networks/bridge/lock": "",
	}
	files := map[string]string{
		"opt/rke/var/lib/cni/networks/weave/10.42.0.2": "a1", "opt/rke/var/lib/cni/cache/results/weave-a1-eth0": "{}",
		"var/lib/cni/networks/bridge/10.4.0.2": "b2\r\neth0", "var/lib/cni/results/bridge-b2-eth0": "{}",
	}
	maps.Copy(files, kept)
	h := newHost(t, files)
	ids := sandboxIDs([]container.Summary{
		{ID: "a1", Names: []string{"/k8s_POD_web"}, Labels: map[string]string{dockerPodLabel: "podsandbox"}},
		{ID: "c3", Names: []string{"/database"}},
	})
	got, err := exec.CommandContext(t.Context(), "sh", "-c", source("lib.sh")+source("network.sh")+play,
		"play", h.root, source("firewall.awk"), saved, strings.Join(ids, " ")).CombinedOutput()
	if diff := cmp.Diff(want, string(got)); diff != "" || err != nil {
		t.Errorf("%v; changes to the rules (-want +got):\n%s", err, diff)
	}
	h.expect(kept)
}
