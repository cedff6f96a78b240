package plan_test

import (
	"slices"
	"testing"

	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/services"
)

// loneBinary has no Linux build beside it. The named hosts have an agent on their disk.
func loneBinary(hosts ...string) func(*plan.World) {
	return func(w *plan.World) {
		w.Request.AgentVersions = map[string]string{}
		for _, h := range w.Hosts {
			if slices.Contains(hosts, h.Name()) {
				h.Disk.Agents = []string{"rke-v1.9.0", "rke-v2.0.0", "rke-v2.1.0"}
			}
		}
	}
}

func hourly(w *plan.World) { w.Config.Services.Etcd.Creation = "1h" }

func noSnapshots(w *plan.World) { w.Config.Services.Etcd.Snapshot = new(false) }

const (
	startsAgent = "start n1 " + machine.Snapshots
	agentSteps  = "^(start|remove).* " + machine.Snapshots
)

func TestLoneBinaryKeepsTheAgent(t *testing.T) {
	t.Parallel()
	o := withCluster(t, "n1:ecw")
	o.expectDone(o.upWith(faults{}, loneBinary("n1")), anything, "")
	o.expectDone(o.upWith(faults{}, loneBinary("n1"), hourly), agentSteps, startsAgent)
	if program := o.server("n1").containers[machine.Snapshots].Entrypoint[0]; program != services.AgentPath("v2.0.0") {
		o.fail("the agent is %s", program)
	}

	o.request.Rotation = &plan.Rotation{}
	o.expectDone(o.upWith(faults{}, loneBinary("n1"), hourly), agentSteps, startsAgent)

	o.beginRestore()
	o.expectDone(o.upWith(faults{}, loneBinary("n1")), agentSteps, "remove n1 "+machine.Snapshots+", "+startsAgent)

	o.expectDone(o.upWith(faults{}, loneBinary("n1"), noSnapshots), agentSteps, "remove n1 "+machine.Snapshots)
}

func TestLoneBinaryRefusesAHostWithNoAgent(t *testing.T) {
	t.Parallel()
	o := newOperator(t, "n1:ecw")
	o.expectRefusal(o.upWith(faults{}, loneBinary()), "n1 (192.0.2.1) would take no", "rke_linux-amd64",
		"snapshot: false")
	o.expectDone(o.upWith(faults{}, loneBinary(), noSnapshots), agentSteps, "")

	o = withCluster(t, "n1:ecw")
	o.file.nodes = []string{"n1:ecw", "n2:e", "n3:e"}
	o.expectRefusal(o.upWith(faults{}, loneBinary("n1")), "n2 (192.0.2.2), n3 (192.0.2.3) would take no")
	o.file.nodes = []string{"n1:ecw", "n2:cw"}
	o.expectDone(o.upWith(faults{}, loneBinary("n1")), agentSteps, "")
}

func TestLoneBinaryKeepsRKE1sAgent(t *testing.T) {
	t.Parallel()
	const image, program = "rancher/rke-tools:v0.1.111", "/opt/rke-tools/rke-etcd-backup"
	o := withCluster(t, "n1:ecw")
	h := o.server("n1")
	h.images[image] = true
	o.start(h, machine.Container{Name: machine.Snapshots, Image: image, Args: []string{program, "--creation=12h"}})
	o.wait()
	o.expectDone(o.upWith(faults{}, loneBinary(), hourly), agentSteps, startsAgent)
	agent := h.containers[machine.Snapshots]
	if agent.Image != image || agent.flag("creation") != "1h0m0s" || agent.lacksFiles() {
		o.fail("the agent is %+v", agent.Container)
	}
	o.expectDone(o.upWith(faults{}, loneBinary(), hourly), anything, "")

	restoring := o.clone()
	restoring.beginRestore()
	restoring.expectRefusal(restoring.upWith(faults{}, loneBinary()), "would take no")

	if o.mustFinish(faults{}); h.containers[machine.Snapshots].Image == image {
		o.fail("an rke at hand did not replace it")
	}
}
