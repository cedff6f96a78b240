package plan_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/pki"
)

const splitRoles = "n1:ec n2:ec n3:e n4:w"

func (o *operator) key(host, name string) string {
	return string(o.server(host).files["ssl/"+name+".pem"].Content)
}

// accepting lists the hosts on which a component takes a certificate.
func (o *operator) accepting(component, caFlag, cert string) (hosts []string) {
	for _, h := range o.servers {
		if c := h.process(component); c != nil && signs(string(c.file(caFlag)), cert) {
			hosts = append(hosts, h.name)
		}
	}
	return hosts
}

func (o *operator) mustShutOut(component, caFlag, cert string) {
	if hosts := o.accepting(component, caFlag, cert); len(hosts) > 0 {
		o.fail("%s on %v still takes an old key by its --%s", component, hosts, caFlag)
	}
}

func (o *operator) health() plan.Health { return o.open(faults{}).world.Health() }

func (o *operator) mustBeUnhealthy(text string) {
	if problems := o.health().Problems; !strings.Contains(strings.Join(problems, "\n"), text) {
		o.fail("status should say %q, and says %q", text, problems)
	}
}

// withSharedCA is a cluster as the first release left it after a takeover.
func withSharedCA(t *testing.T, nodes string) *operator {
	o := newOperator(t, nodes)
	o.useRKE1Keys()
	o.mustFinish(faults{})
	o.file.settings = nil
	return o
}

// killedAnywhere runs a command that is killed at every few steps in turn, and gives check each site that it leaves.
func killedAnywhere(o *operator, request plan.Request, check func(*operator)) {
	for at, crashed := 1, true; crashed; at += 5 {
		killed := o.clone()
		killed.request = request
		crashed = killed.up(faults{Seed: uint64(at), CrashAt: at}).crashed
		check(killed)
	}
}

func TestNoWorkersKeyOpensEtcdAfterUp(t *testing.T) {
	t.Parallel()
	for name, o := range map[string]*operator{
		"a takeover": withRKE1Cluster(t, splitRoles), "one that is done": withSharedCA(t, splitRoles),
	} {
		t.Run(name, func(t *testing.T) {
			o.t = t
			before := o.key("n4", pki.NodeName)
			if len(o.accepting(machine.Etcd, "trusted-ca-file", before)) != 3 {
				t.Fatal("the worker's key should open etcd at first")
			}
			o.request.Adopt = true
			o.mustFinish(faults{})
			for _, cert := range []string{before, o.key("n4", pki.NodeName), o.key("n4", machine.KubeProxy)} {
				o.mustShutOut(machine.Etcd, "trusted-ca-file", cert)
				o.mustShutOut(machine.Etcd, "peer-trusted-ca-file", cert)
			}
			o.mustChangeNothing()
		})
	}
}

func TestEtcdGetsItsCAWhereverTheRunIsKilled(t *testing.T) {
	t.Parallel()
	o := withSharedCA(t, splitRoles)
	worker := o.key("n4", pki.NodeName)
	killedAnywhere(o, plan.Request{}, func(o *operator) {
		o.mustFinish(faults{})
		o.mustShutOut(machine.Etcd, "trusted-ca-file", worker)
	})
}

func TestEtcdKeepsTheSharedCAUnlessAllIsReady(t *testing.T) {
	t.Parallel()
	shared := withSharedCA(t, splitRoles)
	for name, c := range map[string]struct {
		setUp func(*operator)
		says  string
	}{
		"single_ca": {setUp: func(o *operator) { o.file.set("certificates.single_ca", "true") }},
		"--limit":   {setUp: func(o *operator) { o.limit = []string{"n4"} }},
		"cert rotate": {setUp: func(o *operator) {
			o.request = plan.Request{Rotation: &plan.Rotation{}, OnlyRotates: true}
		}},
		"a host is down": {func(o *operator) { o.server("n3").down = true }, "etcd's CA was not replaced"},
		"the user's own files": {func(o *operator) {
			o.file.args["kube-api"] = "etcd-certfile: /etc/kubernetes/ssl/kube-node.pem"
		}, "--etcd-certfile under services.kube-api"},
	} {
		t.Run(name, func(t *testing.T) {
			o := shared.clone()
			o.t = t
			c.setUp(o)
			if outcome := o.upWith(faults{}); outcome.done() != (c.says == "") || !outcome.says(c.says) {
				o.fail("the run should say %q", c.says)
			}
			if o.record().Keys.Etcd != nil {
				o.fail("etcd was given a CA")
			}
		})
	}
}

func TestRotatingTheCARevokesInTwoSteps(t *testing.T) {
	t.Parallel()
	o := withCluster(t, splitRoles)
	member, proxy, node := o.key("n3", "kube-etcd-192-0-2-3"), o.key("n1", pki.ProxyClientName), o.key("n4", pki.NodeName)
	o.oldPods, o.request.Rotation = []string{"default/early"}, &plan.Rotation{CA: true}
	o.mustFinish(faults{})
	o.mustShutOut(machine.Etcd, "trusted-ca-file", member)
	o.mustShutOut(machine.APIServer, "requestheader-client-ca-file", proxy)
	if signs(o.api.delegated.ProxyCAs, proxy) || len(o.accepting(machine.APIServer, "client-ca-file", node)) != 2 {
		o.fail("the front proxy's old CA should be gone, and the one that pods hold should not")
	}
	if o.mustChangeNothing(); !o.health().Healthy {
		o.fail("a fresh overlap is unhealthy: %v", o.health().Problems)
	}

	late := o.clone()
	late.clock = late.clock.Add(8 * 24 * time.Hour)
	late.mustBeUnhealthy("run `rke cert rotate --finish`")

	o.request.Rotation = &plan.Rotation{Finish: true}
	if outcome := o.up(faults{}); !outcome.says("default/early") || o.record().Keys.Stage() != pki.Overlap {
		o.fail("--finish should wait for the pod")
	}
	// A plain `up` is what the error of an interrupted run advises.
	killedAnywhere(o, plan.Request{Rotation: &plan.Rotation{Finish: true, Force: true}}, func(o *operator) {
		if o.record().Keys.Stage() == pki.Overlap {
			return
		}
		if o.wait(); signs(o.api.delegated.ClientCAs, node) {
			o.mustBeUnhealthy("dropped CA")
		}
		o.mustFinish(faults{})
		if o.mustShutOut(machine.APIServer, "client-ca-file", node); signs(o.api.delegated.ClientCAs, node) {
			o.fail("the controller manager still takes an old key")
		}
	})
}

func (o *operator) mustHoldNoRemains(hosts ...string) {
	for _, name := range hosts {
		if remains := o.server(name).remains; remains != (machine.Remains{}) {
			o.fail("%s keeps %+v", name, remains)
		}
	}
}

func TestAHostThatLeavesEtcdKeepsNoCopyOfIt(t *testing.T) {
	t.Parallel()
	for name, nodes := range map[string]string{
		"it leaves the cluster": "n1:ecw n2:ecw", "it drops the role": "n1:ecw n2:ecw n3:cw",
	} {
		t.Run(name, func(t *testing.T) {
			o := withCluster(t, three)
			o.file.nodes = strings.Fields(nodes)
			killedAnywhere(o, plan.Request{}, func(o *operator) {
				o.mustFinish(faults{})
				o.mustHoldNoRemains("n3")
			})
		})
	}
	t.Run("an earlier release took its role", func(t *testing.T) {
		o := withCluster(t, splitRoles)
		o.server("n4").remains = machine.Remains{Snapshots: true, SetAside: true}
		o.mustFinish(faults{})
		o.mustHoldNoRemains("n4")
		o.mustChangeNothing()
	})
	t.Run("--clean-host", func(t *testing.T) {
		o := withCluster(t, three)
		o.state, o.file.nodes = nil, []string{"n1:ecw", "n2:w"}
		o.server("n3").wipe()
		o.request.CleanHosts = map[string]bool{"192.0.2.1": true, "192.0.2.2": true}
		if !slices.ContainsFunc(o.dryRun().changes, func(s plan.Step) bool { return s.EraseSnapshots }) {
			o.fail("the other cluster's snapshots would stay")
		}
	})
}

func TestARestoreLeavesOldDataForTheNextRun(t *testing.T) {
	t.Parallel()
	o := withCluster(t, three)
	o.file.nodes = []string{"n1:ecw", "n2:ecw"}
	o.restoreOnPurpose()
	o.mustFinish(faults{})
	if !o.server("n3").remains.SetAside || len(o.record().Departed) != 1 {
		o.fail("the host that left should keep its data, and stay on record")
	}
	o.mustFinish(faults{})
	if o.mustHoldNoRemains("n3"); len(o.record().Departed) != 0 {
		o.fail("it should be forgotten now")
	}
}

func TestARotationCuresKubeletsThatCannotLogIn(t *testing.T) {
	t.Parallel()
	for _, strategy := range []string{"", "drain: true"} {
		o := withCluster(t, "n1:ecw n2:ecw n3:e n4:w")
		for _, n := range o.file.nodes {
			kubelet := o.server(n[:2]).containers[machine.Kubelet]
			kubelet.shutOut, kubelet.startedAt = true, o.tick()
		}
		o.file.strategy, o.request.Rotation = strategy, &plan.Rotation{}
		o.mustFinish(faults{})
	}
}
