//go:build soak

package soak

import (
	"maps"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"rke/test/harness"
)

// returnStory has two API servers, and a third host that is only a worker, with the name node3.
type returnStory struct{ *harness.Cluster }

func returnSettings(kubelet string) string {
	return harness.PlainFlannel + echoAddon +
		"services: {kube-api: {secrets_encryption_config: {enabled: true}}, kubelet: {" + kubelet + "}}\n"
}

func TestHostsComeBack(t *testing.T) {
	t.Parallel()
	lab := harness.NewLab(t, 3)
	lab.Publish(t, harness.Busybox)
	nodes := []harness.Node{
		{Host: 1, Roles: harness.AllRoles}, {Host: 2, Roles: "controlplane, worker"}, {Host: 3, Roles: harness.Worker},
	}
	// The controller manager of 1.37 notices that its copy of the leases is stale, which would hide the fault.
	s := returnStory{lab.Cluster(t, harness.Config{Nodes: nodes, Version: "v1.34.3", Extra: returnSettings("")})}
	s.Up(t)
	awaitEcho(t, s.Cluster)
	harness.PlayScenes(t,
		harness.Scene{Name: "API servers restart three times", Play: s.restartsAPIServers},
		harness.Scene{Name: "a host fails once", Play: s.losesHostBriefly},
		harness.Scene{Name: "a replaced host boots", Play: s.bootsReplacedHost},
	)
}

func (s returnStory) restartsAPIServers(t *testing.T) {
	// The controller manager gives a Node 50 s, and a watch that broke often can stay away for 60 s.
	const aftermath = 90 * time.Second
	readySince := func() map[string]string {
		found := map[string]string{}
		for _, node := range listNodes(t, s.Kube) {
			for _, condition := range node.Status.Conditions {
				if condition.Type == corev1.NodeReady {
					found[node.Name] = string(condition.Status) + " since " + condition.LastTransitionTime.String()
				}
			}
		}
		return found
	}
	s.AwaitNodes(t, 1, 2, 3)
	leader := func() string {
		return s.Field(t, "kube-system", "lease/kube-controller-manager", "{.spec.holderIdentity}")
	}
	before, oldLeader, writer := readySince(), leader(), s.StartWriter(t, 1, 2)
	log := s.RKE(t, "encrypt", "rotate-key").Output
	for _, name := range []string{"node1", "node2"} {
		if count := strings.Count(log, "Restart kube-apiserver on "+name); count < 3 {
			t.Errorf("the API server of %s restarted %d times, too few to show anything", name, count)
		}
	}
	writer.CheckGap(t, clientGap)

	// The time of the last transition also shows one that fell between two looks.
	for end, pace := time.Now().Add(aftermath), time.Tick(2*time.Second); time.Now().Before(end); <-pace {
		if now := readySince(); !maps.Equal(now, before) {
			t.Errorf("the Nodes' readiness was %v and is %v", before, now)
			break
		}
	}
	// Whether Nodes suffer under such a leader is a matter of chance.
	if leader() == oldLeader {
		t.Errorf("the process %s has led through every restart of its API server", oldLeader)
	}
	s.AwaitNodes(t, 1, 2, 3)
	checkSettled(t, s.Cluster)
}

func (s returnStory) losesHostBriefly(t *testing.T) {
	const outage = 15 * time.Second
	host, writer := s.Lab.Host(3), s.StartWriter(t, 1, 2)
	s.SetExtra(t, returnSettings("extra_args: {max-pods: 77}"))
	run := s.Start(t, "up")
	run.AwaitOutput(t, "Restart kubelet on node3")
	host.Stop(t)
	time.Sleep(outage) // the fault itself, not a wait for something
	host.Start(t)

	result := run.Wait(t)
	result.Log(t, "rke up")
	if result.Code != 0 {
		t.Errorf("up gave up on a host that was away for %s", outage)
		s.Up(t)
	}
	s.AwaitKubectl(t, "77 77 77", "get", "nodes", "-o=jsonpath={.items[*].status.capacity.pods}")
	writer.CheckGap(t, clientGap)
	checkSettled(t, s.Cluster)
}

func (s returnStory) bootsReplacedHost(t *testing.T) {
	old, successor := s.Lab.Host(3), s.Lab.Host(4)
	writer := s.StartWriter(t, 1, 2)
	old.Stop(t)
	successor.Start(t)
	s.SetNodes(t, s.Config.Nodes[:2], []harness.Node{{Host: 4, Roles: harness.Worker, Name: old.Name()}})
	s.Up(t)
	addresses := []string{s.Lab.Host(1).Address(), s.Lab.Host(2).Address(), successor.Address()}
	awaitAddresses(t, s.Kube, addresses...)
	awaitEcho(t, s.Cluster)
	kept := s.Containers(t)

	// The old kubelet runs the Node's pods too. Its flannel claims the Node's traffic if it starts at a moment
	// when that kubelet was the last to write the Node's address, so the other one holds still.
	successor.Run(t, "docker", "stop", "kubelet")
	old.Start(t)
	s.AwaitKubectl(t, old.Address(), "get", "node", old.Name(),
		`-o=go-template={{index .metadata.annotations "`+flannelIP+`"}}`)
	successor.Run(t, "docker", "start", "kubelet")
	s.AwaitKubectl(t, successor.Address(), "get", "node", old.Name(), "-o=jsonpath={.status.addresses}")
	checkFails(t, s.Try(t, "status"), old.Name(), old.Address())

	var plan struct {
		Changes []struct{ Action, Description, Reason string }
	}
	s.RKE(t, "plan", "--output", "json").JSON(t, &plan)
	cleans := false
	for _, change := range plan.Changes {
		if change.Action == "clean" {
			cleans = true
			if !strings.Contains(change.Description+change.Reason, old.Address()) {
				t.Errorf("%+v does not say which of the two hosts is meant", change)
			}
		}
	}
	if !cleans {
		t.Error("the plan does not clean the old host")
	}

	s.Up(t)
	old.CheckCleaned(t)
	kept.CheckKept(t, s.Containers(t), "etcd", "kube-apiserver", "containerd")
	writer.CheckGap(t, clientGap)
	awaitAddresses(t, s.Kube, addresses...)
	s.CheckPodNetwork(t, 1, 3) // by name, which is now the successor's
	checkSettled(t, s.Cluster)
}
