package services

import (
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	kubelet "k8s.io/kubelet/config/v1beta1"
	"sigs.k8s.io/yaml"

	"rke/internal/pure/machine"
)

func kubeletSettings(t *testing.T, in Input) (settings kubelet.KubeletConfiguration) {
	t.Helper()
	content := components(t, in)[machine.Kubelet].Files[kubeletConfigFile].Content
	if err := yaml.UnmarshalStrict(content, &settings); err != nil {
		t.Fatalf("%v in:\n%s", err, content)
	}
	return settings
}

func TestANodesSettingsLieOverTheClustersAndThoseOverTheDefaults(t *testing.T) {
	c := resolved(t, strings.Replace(threeRoles, "[worker]", "[worker], kubelet: "+
		"{config: {maxPods: 250, evictionHard: {nodefs.available: 2Gi}}, extra_args: {v: 4}}", 1)+`
services:
  kubelet:
    extra_args: {v: 3}
    config:
      maxPods: 50
      healthzPort: 10300
      kubeReserved: {cpu: 1}
      evictionHard: {memory.available: 1Gi, imagefs.inodesFree: 0%}
      authentication:
`)
	in := inputFor(c, workerOnly)
	own, shared := kubeletSettings(t, in), kubeletSettings(t, inputFor(c, mainNode))
	want := map[string]string{
		"memory.available": "1Gi", "nodefs.available": "2Gi", "nodefs.inodesFree": "5%", "imagefs.available": "15%",
		"imagefs.inodesFree": "0%",
	}
	if diff := cmp.Diff(want, own.EvictionHard); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	if own.MaxPods != 250 || shared.MaxPods != 50 || own.KubeReserved["cpu"] != "1" ||
		own.Authentication.X509.ClientCAFile == "" {
		t.Errorf("the node has %+v, and the others %d pods", own, shared.MaxPods)
	}
	container := components(t, in)[machine.Kubelet].Container
	if !slices.Contains(container.Args, "--v=4") || !strings.Contains(ProbeOf(container).URL, ":10300/") {
		t.Errorf("the flags are %q", container.Args)
	}
}

func TestTheReserveFollowsTheRolesAndTheHostsSize(t *testing.T) {
	for _, c := range []struct {
		node, cores int
		gibibytes   int64
		extra       string
		want        map[string]string
	}{
		{mainNode, 8, 32, "", map[string]string{"cpu": "500m", "memory": "1024Mi"}},
		{mainNode, 1, 2, "", map[string]string{"cpu": "250m", "memory": "512Mi"}},
		{etcdOnly, 8, 32, "", map[string]string{"cpu": "100m", "memory": "256Mi"}},
		{workerOnly, 8, 32, "", nil},
		{mainNode, 8, 32, "services: {kubelet: {extra_args: {kube-reserved: cpu=1}}}", nil},
	} {
		in := inputFor(resolved(t, threeRoles+c.extra), c.node)
		in.Engine.Cores, in.Engine.MemoryBytes = c.cores, c.gibibytes<<30
		if diff := cmp.Diff(c.want, kubeletSettings(t, in).SystemReserved); diff != "" {
			t.Errorf("%+v (-want +got):\n%s", c, diff)
		}
	}
}

func TestOnlySystemdHostsShutDownGracefully(t *testing.T) {
	in := inputFor(resolved(t, threeRoles), workerOnly)
	with, without := kubeletSettings(t, in), kubeletSettings(t, restricted(in))
	if with.ShutdownGracePeriod.Duration == 0 || without.ShutdownGracePeriod.Duration != 0 {
		t.Errorf("the periods are %v and %v", with.ShutdownGracePeriod, without.ShutdownGracePeriod)
	}
}

func TestAKubeletWithTheUsersOwnFileKeepsItsFlags(t *testing.T) {
	c := resolved(t, threeRoles+"services: {kubelet: {extra_args: {config: /etc/own.yml}}}")
	args := components(t, inputFor(c, workerOnly))[machine.Kubelet].Container.Args
	for _, want := range []string{"--config=/etc/own.yml", "--anonymous-auth=false", "--cluster-dns=10.43.0.10"} {
		if !slices.Contains(args, want) {
			t.Errorf("%s is not among %q", want, args)
		}
	}
}

func TestABlankConfigFlagLeavesRKEsFile(t *testing.T) {
	for _, extra := range []string{"extra_args: {config: ''}", "extra_args_array: {config: ['']}"} {
		c := resolved(t, threeRoles+"services: {kubelet: {"+extra+"}}")
		got := FlagValues(components(t, inputFor(c, workerOnly))[machine.Kubelet].Container, "config")
		if !slices.Equal(got, []string{inContainer(kubeletConfigFile)}) {
			t.Errorf("%s gives %q", extra, got)
		}
	}
}

func TestNoShutdownPeriodWhereItsGateIsOff(t *testing.T) {
	for _, extra := range []string{
		"extra_args: {feature-gates: GracefulNodeShutdown=false}", "config: {featureGates: {AllBeta: false}}",
	} {
		in := inputFor(resolved(t, threeRoles+"services: {kubelet: {"+extra+"}}"), workerOnly)
		if period := kubeletSettings(t, in).ShutdownGracePeriod; period.Duration != 0 {
			t.Errorf("%s gives %v, with which the kubelet does not start", extra, period)
		}
	}
}
