package plan_test

import (
	"strings"
	"testing"

	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/services"
)

var (
	imageDisk = machine.Limit{Field: machine.EvictionHard, Name: "imagefs.available"}
	podDisk   = machine.Limit{Field: machine.EvictionHard, Name: "nodefs.available"}
	cpuSpared = machine.Limit{Field: machine.SystemReserved, Name: "cpu"}
	ramSpared = machine.Limit{Field: machine.SystemReserved, Name: "memory"}
)

// withoutLimits is a cluster whose kubelets have no threshold and no reserve, and whose file is silent on them.
func withoutLimits(t *testing.T, nodes string) *operator {
	o := withCluster(t, nodes)
	o.file.args["kubelet"] = "config: /etc/empty.yml"
	o.mustFinish(faults{})
	delete(o.file.args, "kubelet")
	return o
}

func (o *operator) expectLimits(host string, want machine.Limits) {
	have := services.LimitsInForce(o.server(host).containers[machine.Kubelet].Container, nil)
	for limit, value := range want {
		if have[limit] != value {
			o.fail("%s has %s of %q, and should have %q", host, limit, have[limit], value)
		}
	}
}

func (o *operator) held(host string) string {
	for _, h := range o.open(faults{}).world.Hosts {
		if h.Name() == host {
			return h.HeldLimits(false)
		}
	}
	return ""
}

// storeHasFree sets the percentage on one host.
func storeHasFree(host string, percent int64) func(*plan.Host) {
	return func(h *plan.Host) {
		if h.Name() == host {
			h.Disk.System.Store = machine.Space{Free: percent << 30, Size: 100 << 30}
		}
	}
}

func TestAThresholdWaitsUntilTheNodeIsClearOfIt(t *testing.T) {
	t.Parallel()
	o := withoutLimits(t, "n1:ecw n2:w")
	o.adjust = storeHasFree("n2", 16)
	o.mustFinish(faults{})
	o.expectLimits("n1", machine.Limits{imageDisk: "15%", podDisk: "10%", cpuSpared: "500m", ramSpared: "1024Mi"})
	o.expectLimits("n2", machine.Limits{imageDisk: "0%", podDisk: "10%", cpuSpared: ""})
	held := o.held("n2")
	if !strings.Contains(held, "imagefs.available of 15% (only 16% is free)") || o.held("n1") != "" {
		o.fail("the notice is %q", held)
	}

	o.adjust = storeHasFree("n2", 18)
	o.mustFinish(faults{})
	o.expectLimits("n2", machine.Limits{imageDisk: "15%"})

	// Now evicting is its job, also after the container is lost.
	o.adjust = storeHasFree("n2", 3)
	if len(o.mustFinish(faults{}).changes) > 0 {
		o.fail("a full disk took the threshold away")
	}
	delete(o.server("n2").containers, machine.Kubelet)
	o.mustFinish(faults{})
	o.expectLimits("n2", machine.Limits{imageDisk: "15%"})
}

func TestAReserveWaitsUntilThePodsFit(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		requests   machine.Requests
		used, huge int64
		cpu, ram   string
	}{
		"they just fit":      {requests: machine.Requests{"cpu": 3.5}, cpu: "500m", ram: "1024Mi"},
		"they request cores": {requests: machine.Requests{"cpu": 3.6}, ram: "1024Mi"},
		"they request bytes": {requests: machine.Requests{"memory": 7 << 30}, cpu: "500m"},
		"huge pages take it": {requests: machine.Requests{"memory": 3 << 30}, huge: 4 << 30, cpu: "500m"},
		"they use the bytes": {used: 7 << 30, cpu: "500m"},
	} {
		t.Run(name, func(t *testing.T) {
			o := withoutLimits(t, "n1:ecw n2:w")
			o.requests = map[string]machine.Requests{"n1": c.requests}
			o.adjust = func(h *plan.Host) { h.Disk.Usage.PodsMemory, h.Disk.Usage.HugePages = c.used, c.huge }
			o.mustFinish(faults{})
			o.expectLimits("n1", machine.Limits{cpuSpared: c.cpu, ramSpared: c.ram, podDisk: "10%"})
		})
	}
}

func TestPodsThatArriveDuringTheRollAreCounted(t *testing.T) {
	t.Parallel()
	o := withoutLimits(t, three)
	o.afterStep = func() {
		if o.api.nodes["n1"].Trial != nil {
			o.requests = map[string]machine.Requests{"n3": {"cpu": 4}}
		}
	}
	o.mustFinish(faults{})
	o.expectLimits("n2", machine.Limits{cpuSpared: "500m"})
	o.expectLimits("n3", machine.Limits{cpuSpared: ""})
}

func TestALimitThatTheFileAsksForFailsTheRunWhileItIsHeld(t *testing.T) {
	t.Parallel()
	o := withCluster(t, "n1:ecw n2:w")
	o.adjust = storeHasFree("n2", 30)
	o.file.set("services.kubelet.config", "{evictionHard: {imagefs.available: 40Gi}}")
	if problems := o.up(faults{}).problems; len(problems) != 1 || !strings.Contains(problems[0], "40Gi") {
		o.fail("the problems are %q", problems)
	}
	o.expectLimits("n1", machine.Limits{imageDisk: "40Gi", podDisk: "10%"})
	o.expectLimits("n2", machine.Limits{imageDisk: "15%"})

	o.adjust = storeHasFree("n2", 1)
	o.file.set("services.kubelet.config", "{evictionHard: {imagefs.available: 5%}}")
	o.mustFinish(faults{})
	o.expectLimits("n2", machine.Limits{imageDisk: "5%"})
}

func TestASetOfCPUsIsAReserve(t *testing.T) {
	t.Parallel()
	o := withCluster(t, "n1:ecw n2:w")
	o.requests = map[string]machine.Requests{"n2": {"cpu": 3}}
	o.file.set("services.kubelet.config", "{reservedSystemCPUs: 0-1}")
	if o.up(faults{}).done() {
		o.fail("the run should have named n2")
	}
	o.expectLimits("n1", machine.Limits{machine.CPUSet: "0-1"})
	o.expectLimits("n2", machine.Limits{machine.CPUSet: ""})
}
