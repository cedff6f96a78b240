package preflight

import (
	"slices"
	"testing"

	"rke/internal/plan"
	"rke/internal/pure/machine"
)

func TestThePortsOfOurOwnPodsAreNotCalledTaken(t *testing.T) {
	vxlan := machine.Port{Number: 8472, UDP: true}
	for name, test := range map[string]struct {
		members int
		ports   []machine.Port
		left    func(*plan.Host)
		taken   bool
	}{
		"a member without its kubelet": {2, []machine.Port{vxlan, tcp(80)}, func(h *plan.Host) {
			h.Instances[machine.KubeProxy] = machine.Instance{Running: true}
		}, false},
		"a host of an unfinished first run": {1, []machine.Port{vxlan, tcp(80)}, func(h *plan.Host) {
			h.Instances[machine.Containerd] = machine.Instance{Running: true}
		}, false},
		"pods that outlived every container": {2, []machine.Port{vxlan, tcp(80)}, func(h *plan.Host) {
			h.Disk.System.OrphanPods = true
		}, false},
		"flannel's device alone": {2, []machine.Port{vxlan}, func(h *plan.Host) {
			h.Disk.System.Addresses = append(h.Disk.System.Addresses, address("flannel.1", "10.42.1.0/32"))
		}, false},
		"a web server on a wiped member": {2, []machine.Port{tcp(80)}, func(*plan.Host) {}, true},
		"another overlay on a new host":  {1, []machine.Port{vxlan}, func(*plan.Host) {}, true},
	} {
		w := world(t, 2)
		found(w, test.members)
		h := w.Hosts[1]
		h.Instances, h.Disk.System.Listening = map[string]machine.Instance{}, test.ports
		test.left(h)
		problems, warnings := causes(w)
		if slices.Contains(append(problems, warnings...), "port in use") != test.taken {
			t.Errorf("%s: got %q and %q", name, problems, warnings)
		}
	}
}
