package preflight

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
)

func allRoles() []string {
	return []string{config.RoleEtcd, config.RoleControlPlane, config.RoleWorker}
}

// world has sound, blank hosts: up to three with all roles, then workers.
func world(t *testing.T, count int) *plan.World {
	t.Helper()
	file := config.Local(nil)
	file.KubernetesVersion, file.Nodes = "v1.34.3", nil
	if count > 256 { // more than the default range has room for
		file.Services.KubeController.ClusterCIDR = "10.0.0.0/12"
	}
	for i := range count {
		address := fmt.Sprintf("192.168.%d.%d", i/200, 1+i%200)
		n := config.Node{
			Address: address, InternalAddress: address, HostnameOverride: fmt.Sprintf("n%04d", i), Role: allRoles(),
		}
		if i >= 3 {
			n.Role = []string{config.RoleWorker}
		}
		file.Nodes = append(file.Nodes, n)
	}
	resolved, err := file.Resolve(config.Pinned{})
	if err != nil {
		t.Fatal(err)
	}
	w := &plan.World{}
	w.SetConfig(resolved)
	for _, h := range w.Hosts {
		h.Unreachable, h.Instances = "", map[string]machine.Instance{}
		h.Engine = machine.Engine{
			ID: h.Name(), Version: "26.1.5+dfsg1", ContainerdVersion: "v2.1.5", Arch: "amd64",
			MemoryBytes: 4 * gibibyte,
		}
		h.Disk.System = machine.System{MachineID: h.Name(), ContainerdPath: "/usr/bin/containerd",
			FreeBytes: 50 * gibibyte,
			Addresses: []machine.Address{address("eth0", h.Node.Address+"/16")}}
	}
	return w
}

func address(name, prefix string) machine.Address {
	return machine.Address{Interface: name, Prefix: netip.MustParsePrefix(prefix)}
}

// found makes the first hosts a running cluster.
func found(w *plan.World, members int) {
	recorded := *w.Config
	recorded.Nodes = slices.Clone(recorded.Nodes[:members])
	w.Record.Config, w.Record.Etcd.Stage = &recorded, record.Formed
	w.Record.Pinned.KubernetesVersion = recorded.KubernetesVersion
	for _, h := range w.Hosts[:members] {
		for _, s := range listeners(w.Config) {
			if s.on(h.Node) {
				h.Instances[s.container] = machine.Instance{Running: true}
				h.Disk.System.Listening = append(h.Disk.System.Listening, s.port)
			}
		}
	}
}

func causes(w *plan.World) (problems, warnings []string) {
	var r Report
	New(w, Options{}).Check(&r)
	for _, f := range r.Problems {
		problems = append(problems, f.Cause)
	}
	for _, f := range r.Warnings {
		warnings = append(warnings, f.Cause)
	}
	return problems, warnings
}

func TestTheStoresDiskIsMeasuredBesideDockers(t *testing.T) {
	w := world(t, 3)
	w.Hosts[0].Disk.System.Store = machine.Space{Free: mebibyte, Size: gibibyte}
	if problems, _ := causes(w); !slices.Equal(problems, []string{"too little disk"}) {
		t.Errorf("the problems are %q", problems)
	}
}

func TestFaultsRefuseNewHostsAndNeverRepairs(t *testing.T) {
	for cause, spoil := range map[string]func(h, other *plan.Host){
		"Docker is too old":         func(h, _ *plan.Host) { h.Engine.Version = "19.03.15" },
		"containerd is too old":     func(h, _ *plan.Host) { h.Engine.ContainerdVersion = "1.5.11" },
		"containerd is absent":      func(h, _ *plan.Host) { h.Disk.System.ContainerdPath = "" },
		"Docker is confined":        func(h, _ *plan.Host) { h.Engine.Rootless = true },
		"kernel module missing":     func(h, _ *plan.Host) { h.Disk.System.MissingModules = []string{"vxlan"} },
		"cgroup controller missing": func(h, _ *plan.Host) { h.Disk.System.MissingControllers = []string{"memory"} },
		"too little memory":         func(h, _ *plan.Host) { h.Engine.MemoryBytes = 500 * mebibyte },
		"too little disk":           func(h, _ *plan.Host) { h.Disk.System.FreeBytes = mebibyte },
		"clock skew":                func(h, _ *plan.Host) { h.Engine.ClockOffset = -25 * time.Hour },
		"firewall rejects pods":     func(h, _ *plan.Host) { h.Disk.System.Firewall.Name = "firewalld" },
		"one machine listed twice": func(h, other *plan.Host) {
			h.Engine.ID, h.Disk.System.MachineID = other.Engine.ID, other.Disk.System.MachineID
		},
		"internal_address is not the host's": func(h, _ *plan.Host) {
			h.Node.Address, h.Disk.System.Addresses = "public", []machine.Address{address("eth0", "10.0.0.1/8")}
		},
		"pod range overlaps the host's network": func(h, _ *plan.Host) {
			h.Disk.System.Addresses = append(h.Disk.System.Addresses, address("eth1", "10.42.3.1/24"))
		},
		"port in use": func(h, _ *plan.Host) {
			delete(h.Instances, machine.Etcd)
			h.Disk.System.Listening = []machine.Port{tcp(2379)}
		},
	} {
		t.Run(cause, func(t *testing.T) {
			w := world(t, 3)
			spoil(w.Hosts[0], w.Hosts[1])
			w.Config.Nodes[0] = w.Hosts[0].Node
			if problems, _ := causes(w); !slices.Equal(problems, []string{cause}) {
				t.Errorf("a new cluster has the problems %q", problems)
			}
			found(w, 3)
			spoil(w.Hosts[0], w.Hosts[1])
			if problems, _ := causes(w); problems != nil {
				t.Errorf("a repair has the problems %q", problems)
			}
		})
	}
}

func TestALiveClusterHasNoFindings(t *testing.T) {
	w := world(t, 5)
	found(w, 4)
	w.Hosts[1].Unreachable = "it is down"
	w.Hosts[3].Node.Role = allRoles() // its API proxy has port 6443
	w.Hosts[4].Disk.System.Addresses = append(w.Hosts[4].Disk.System.Addresses, address("cni0", "10.42.0.1/24"))
	if problems, warnings := causes(w); problems != nil || warnings != nil {
		t.Errorf("got %q and %q", problems, warnings)
	}
	for _, trial := range New(w, Options{}).Trials() {
		for _, p := range trial.Paths {
			if p.To == w.Hosts[1] || p.From == w.Hosts[1] || p.To == w.Hosts[3] && p.Port == tcp(6443) {
				t.Errorf("%s would try %s of %s", p.From.Name(), portName(p.Port), p.To.Name())
			}
		}
	}
}

func TestAnUpgradeIsRefusedOnlyBeforeItBegins(t *testing.T) {
	w := world(t, 3)
	found(w, 3)
	w.Hosts[2].Engine.Version, w.Config.KubernetesVersion = "19.03.1", "v1.35.6"
	if problems, _ := causes(w); !slices.Equal(problems, []string{"Docker is too old"}) {
		t.Errorf("before: %q", problems)
	}
	w.Record.Pinned.KubernetesVersion = "v1.35.6"
	if problems, _ := causes(w); problems != nil {
		t.Errorf("under way: %q", problems)
	}
}

func TestPortTrialsStayLinear(t *testing.T) {
	size := func(w *plan.World) (hosts, paths int) {
		for _, trial := range New(w, Options{}).Trials() {
			hosts, paths = hosts+1, paths+len(trial.Paths)
		}
		return hosts, paths
	}
	w := world(t, 1000)
	if hosts, paths := size(w); hosts != 1000 || paths > 10*1000 {
		t.Errorf("a new cluster tries %d paths on %d hosts", paths, hosts)
	}
	found(w, 999)
	if hosts, paths := size(w); paths == 0 || hosts > 1+2*peersPerPort {
		t.Errorf("one new worker takes %d paths on %d hosts", paths, hosts)
	}
	found(w, 1000)
	if hosts, _ := size(w); hosts != 0 {
		t.Errorf("a repair runs helpers on %d hosts", hosts)
	}
}

func TestOnlyImagesNewToAHostOrTheClusterAreAskedFor(t *testing.T) {
	w := world(t, 4)
	asked := func() (images []string) {
		for _, p := range New(w, Options{}).Pulls(w.Config.AddonImages()) {
			images = append(images, p.Host.Name()+" "+p.Image)
		}
		return images
	}
	if got, want := len(asked()), len(w.Config.ImageList())-1; got != want {
		t.Errorf("a new cluster asks for %d images, want all %d but the helper's", got, want)
	}
	found(w, 3)
	images := w.Config.Images()
	w.Config.SystemImages.CoreDNS = "example.test/dns:2"
	w.Hosts[3].Engine.Arch = "arm64"
	w.Hosts[3].AddImage(images.Kubelet)
	want := []string{
		"n0000 example.test/dns:2", "n0003 " + images.KubeProxy, "n0003 " + images.APIProxy, "n0003 example.test/dns:2",
	}
	if diff := cmp.Diff(want, asked()); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestAFirewallThatAdmitsPodsPasses(t *testing.T) {
	for name, admits := range map[string]bool{
		"10.42.0.0/16": true, "10.0.0.0/8": true, "cni0": true, "all": true,
		"10.42.0.0/24": false, "192.168.0.0/16": false, "docker0": false,
	} {
		w := world(t, 1)
		w.Hosts[0].Disk.System.Firewall = machine.Firewall{Name: "firewalld", Names: []string{name}}
		if problems, warnings := causes(w); admits != (len(problems)+len(warnings) == 0) {
			t.Errorf("a rule for %s gives %q and %q", name, problems, warnings)
		}
	}
}

func TestPreflightAloneAsksAboutEveryImageOnEachArchitecture(t *testing.T) {
	w := world(t, 5)
	found(w, 5)
	w.Hosts[4].Engine.Arch = "arm64"
	byArch, askers := map[string][]string{}, map[string]bool{}
	for _, p := range New(w, Options{AllImages: true}).Pulls(w.Config.AddonImages()) {
		byArch[p.Host.Engine.Arch], askers[p.Host.Name()] = append(byArch[p.Host.Engine.Arch], p.Image), true
		if !p.Spare {
			t.Errorf("%s would refuse a cluster that runs", p.Image)
		}
	}
	for _, image := range w.Config.ImageList() {
		if !slices.Contains(byArch["amd64"], image) {
			t.Errorf("%s was not asked about", image)
		}
	}
	images, arm := w.Config.Images(), byArch["arm64"]
	if !slices.Contains(arm, images.Kubelet) || slices.Contains(arm, images.APIServer) || len(askers) != 5 {
		t.Errorf("the arm64 worker asks about %q, and the hosts that ask are %v", arm, askers)
	}
}
