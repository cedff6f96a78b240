//go:build soak

package soak

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"rke/test/harness"
)

const webDeployment = `
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 2
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 1
      containers: [{name: main, image: ` + harness.Busybox + `, command: [sleep, "86400"]}]
`

// patching has three hosts with every role, and a worker.
type patching struct{ *harness.Cluster }

func TestMaintain(t *testing.T) {
	t.Parallel()
	p := patching{harness.NewLab(t, 4).Cluster(t, harness.Config{
		Nodes: append(harness.Nodes(harness.AllRoles, 1, 2, 3), harness.Nodes(harness.Worker, 4)...),
		Extra: harness.PlainFlannel + "api_virtual_ip: " + virtualIP,
	})}
	p.Up(t)
	p.Apply(t, "default", webDeployment)
	p.Kubectl(t, "rollout", "status", "deployment/web")
	for _, host := range p.Hosts("") {
		// These hosts have no init. The test switches off and on one that has left this note.
		p.Lab.Host(host).WriteFile(t, "/usr/local/sbin/reboot", "#!/bin/sh\n: >/run/rebooting\n")
		p.Lab.Host(host).Run(t, "chmod", "+x", "/usr/local/sbin/reboot")
	}
	harness.PlayScenes(t,
		harness.Scene{Name: "a round stops at a failure, and goes on from there", Play: p.resumes},
		harness.Scene{Name: "hosts that ask for it are rebooted, through a kill", Play: p.reboots},
		harness.Scene{Name: "a pod that no drain can move stops the round before it begins", Play: p.refuses},
	)
}

func (p patching) runs(t *testing.T) (counts []int) {
	for _, host := range p.Hosts("") {
		counts = append(counts, len(strings.Fields(p.Lab.Host(host).Shell(t, "cat ~rke/runs 2>/dev/null || true"))))
	}
	return counts
}

func (p patching) checkInService(t *testing.T) {
	p.RKE(t, "status", "--wait", "1m")
	if cordoned := p.Field(t, "", "nodes", "{..unschedulable}"); cordoned != "" {
		t.Errorf("cordons are left: %s", cordoned)
	}
	if strings.Contains(p.ReadFile(t, "cluster.rkestate"), `"maintenance"`) {
		t.Error("the state still has the round")
	}
}

func (p patching) resumes(t *testing.T) {
	round := []string{"maintain", "--run", "id -un >>runs; test ! -e broken || { echo no space left; exit 7; }"}
	p.CheckDryRun(t, "Run the command on node4", round...)
	makeLeader(t, p.Lab, 1, 1, 2, 3)
	p.Lab.Host(2).Shell(t, "touch ~rke/broken")
	writer := p.StartWriterAt(t, virtualIP)
	p.Try(t, round...).MustFail(t, "etcd's leader", "failed on node2", "status 7", "no space left", "3 host(s) left")
	if got := p.runs(t); !slices.Equal(got, []int{1, 1, 0, 0}) {
		t.Errorf("the command ran %v times", got)
	}
	p.Try(t, "maintain", "--run", "true").MustFail(t, "--restart", "Nothing was changed")
	p.Lab.Host(2).Shell(t, "rm ~rke/broken")
	p.RKE(t, round...).Says(t, "Finished maintaining 3 host(s)")
	writer.CheckGap(t, failoverGap)
	if got := p.runs(t); !slices.Equal(got, []int{1, 2, 1, 1}) {
		t.Errorf("the command ran %v times", got)
	}
	if user := p.Lab.Host(4).Shell(t, "cat ~rke/runs"); user != "rke" {
		t.Errorf("it ran as %s", user)
	}
	p.checkInService(t)
}

func (p patching) reboots(t *testing.T) {
	for _, host := range []int{1, 2, 4} {
		p.Lab.Host(host).Run(t, "touch", "/run/reboot-required")
	}
	goDown := func(h harness.Host) {
		h.Await(t, "the request to reboot", "test", "-e", "/run/rebooting")
		if pods := p.Field(t, "default", "pods", "{..nodeName}"); strings.Contains(pods, h.Name()) {
			t.Errorf("%s was not drained: the pods are on %s", h.Name(), pods)
		}
		h.Stop(t)
	}
	round := []string{"maintain", "--reboot", "--if-required"}
	writer, run := p.StartWriterAt(t, virtualIP), p.Start(t, round...)
	goDown(p.Lab.Host(1))
	p.Lab.Host(1).Start(t)
	run.AwaitOutput(t, "Uncordon node node1")
	p.Lab.Host(1).Run(t, "docker", "top", "rke-lock")
	goDown(p.Lab.Host(2))
	run.Kill().Log(t, "the killed round")

	run = p.Start(t, append(round, "--ssh-wait=1s")...)
	run.AwaitOutput(t, "Wait for node2 to be back")
	p.Lab.Host(2).Start(t)
	goDown(p.Lab.Host(4))
	p.Lab.Host(4).Start(t)
	result := run.Wait(t)
	result.Log(t, "the resumed round")
	result.Must(t, "Finished maintaining 2 host(s)")
	if regexp.MustCompile("Reboot node[123]").MatchString(result.Output) {
		t.Error("a host was rebooted again, or although it asked for none")
	}
	writer.CheckGap(t, failoverGap)
	p.checkInService(t)
	p.RKE(t, round...).Says(t, "Finished maintaining 0 host(s)")
}

func (p patching) refuses(t *testing.T) {
	p.StartPodPair(t, harness.Busybox, 1, 4)
	p.Try(t, "maintain", "--reboot").MustFail(t, "node4 has to be drained", "no controller", "Nothing was changed")
}

// TestMaintainRebootsAVirtualMachine has a login without sudo.
func TestMaintainRebootsAVirtualMachine(t *testing.T) {
	t.Parallel()
	lab := labOf(t, "", harness.VM)
	vm := lab.Host(2)
	c := lab.Cluster(t, harness.Config{
		Nodes: append(harness.Nodes(harness.AllRoles, 1), harness.Nodes(harness.Worker, 2)...),
		Extra: harness.PlainFlannel + "dns: {provider: none}",
	})
	describeOnFailure(t, vm)
	c.Up(t, "--wait-timeout", emulated.String())
	before := vm.Shell(t, "touch /run/reboot-required; cat /proc/sys/kernel/random/boot_id")
	c.RKE(t, "maintain", "--run", "! sudo -n true", "--reboot", "--if-required", "--wait-timeout", emulated.String()).
		Says(t, "ask for no reboot: node1", "Drain node node2", "Uncordon node node2", "Finished maintaining 1 host(s)")
	if vm.Run(t, "cat", "/proc/sys/kernel/random/boot_id") == before {
		t.Error("the machine has not rebooted")
	}
	c.RKE(t, "status", "--wait", "5m", "--host-timeout", "2m")
}
