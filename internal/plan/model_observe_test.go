package plan_test

import (
	"net/netip"
	"slices"
	"time"

	"rke/internal/plan"
	"rke/internal/pure/machine"
)

func (r *run) observe() {
	for _, seen := range r.world.Hosts {
		r.observeHost(seen)
	}
	r.world.SetRecord(r.world.Record, r.world.StateFile)
	if skew := r.world.ClockSkew(); skew != r.skew {
		r.skew = skew
		r.observe()
		return
	}
	r.observeServices()
}

// probe says why a component that may be well does not seem so.
func (r *run) probe(h *server, name string) (problem string) {
	switch {
	case (r.clockError + r.skew).Abs() >= time.Hour:
		return "x509: certificate has expired or is not yet valid"
	case r.slow[h.name+" "+name]:
		return "context deadline exceeded"
	}
	return ""
}

// probeEtcd asks a member on its own host, or else from another's.
func (r *run) probeEtcd(seen *plan.Host) machine.EtcdStatus {
	h := r.at(seen.Node.Address)
	if url := "https://" + seen.Node.InternalAddress + ":2379"; !seen.Seen() {
		if h = r.at(url); !h.answersAt(url, "listen-client-urls") {
			return machine.EtcdStatus{}
		}
	}
	if problem := r.probe(h, machine.Etcd); problem != "" {
		return machine.EtcdStatus{Problem: problem}
	}
	return r.etcdStatus(h)
}

func (r *run) observeHost(seen *plan.Host) {
	h := r.at(seen.Node.Address)
	seen.Contacted, seen.Unreachable, seen.Prefix = true, "", "/"
	seen.Frozen = len(r.limit) > 0 && !slices.Contains(r.limit, h.name)
	reached := r.reach(seen)
	if seen.Lost = false; !reached {
		return
	}
	seen.Engine = machine.Engine{
		ID: h.name, Arch: "amd64", RootDir: "/var/lib/docker", CgroupDriver: "systemd", CgroupV2: true,
		ClockOffset: -r.clockError, Cores: 4, MemoryBytes: 8 << 30,
	}
	for image := range h.images {
		seen.AddImage(image)
	}
	seen.SetEtcd(r.probeEtcd(seen))
	r.observeContainers(seen)
	r.observeDisk(seen, func(d machine.Disk) { seen.Disk = d })
	if r.adjust != nil {
		r.adjust(seen)
	}
}

func (r *run) recheck() {
	for _, seen := range r.world.Hosts {
		if seen.Seen() {
			r.observeContainers(seen)
		}
	}
	r.observeServices()
}

func (r *run) observeServices() {
	r.observeEtcd()
	if r.world.API.Known = false; len(r.world.APIHosts()) > 0 {
		r.observeAPI()
	}
	r.observeOccupancy()
}

func (r *run) observeOccupancy() {
	r.world.Occupancy = plan.Occupancy{Nodes: map[string]machine.Occupants{}}
	if r.world.Needs = (plan.Needs{}); r.world.AsksForNeeds() {
		r.world.Needs = r.needs
		r.world.Needs.Read = true
	}
	for _, name := range r.world.NodesToEmpty() {
		r.world.Occupancy.Nodes[name] = r.api.occupants[name]
	}
}

func (r *run) reach(seen *plan.Host) bool {
	if r.at(seen.Node.Address).down {
		seen.Unreachable, seen.Lost = errDown.Error(), true
		r.world.Render(seen)
	}
	return seen.Seen()
}

func (r *run) observeContainers(seen *plan.Host) {
	if r.reach(seen) {
		seen.Instances, seen.Problems = map[string]machine.Instance{}, map[string]string{}
		for name := range r.server(seen.Node.Address).containers {
			r.observeContainer(seen, name)
		}
		seen.SetEtcd(seen.Etcd)
	}
}

func (r *run) observeContainer(seen *plan.Host, name string) {
	if !r.reach(seen) {
		return
	}
	h := r.server(seen.Node.Address)
	c := h.containers[name]
	if delete(seen.Instances, name); c != nil {
		seen.Instances[name] = machine.Instance{
			Container: c.Container, ID: c.id, StartedAt: c.startedAt, LogPath: "/log/" + c.id,
			Running: c.life < exited, Restarting: c.life == exited && !c.RunOnce,
		}
	}
	if name == machine.Etcd {
		return
	}
	if delete(seen.Problems, name); c != nil && !r.healthy(h, name) {
		seen.Problems[name] = "it is not ready"
	} else if problem := r.probe(h, name); c != nil && problem != "" {
		seen.Problems[name] = problem
	}
}

var halfFree = machine.Space{Free: 50 << 30, Size: 100 << 30}

func (r *run) observeDisk(seen *plan.Host, take func(machine.Disk)) {
	if !r.reach(seen) {
		return
	}
	h := r.server(seen.Node.Address)
	disk := machine.Disk{
		Files: h.files, LogLinks: h.logLinks,
		System: machine.System{
			MachineID: h.name, BootID: h.name, Systemd: true, ContainerdPath: "/usr/bin/containerd",
			OrphanPods: h.orphanPods, Store: halfFree,
		},
		Usage: machine.Usage{Memory: machine.Space{Free: 4 << 30, Size: 8 << 30}, KubeletDisk: halfFree},
	}
	for _, address := range []string{h.address, h.private} {
		prefix := netip.MustParsePrefix(address + "/24")
		disk.System.Addresses = append(disk.System.Addresses, machine.Address{Interface: "eth0", Prefix: prefix})
	}
	if h.wal != nil {
		disk.WALs = map[string]machine.WAL{walDir: {ClusterID: h.wal.cluster, MemberID: h.wal.member}}
	} else {
		disk.Remains = h.remains
	}
	take(disk)
	r.world.Render(seen)
}

func (r *run) observeEtcd() {
	for _, seen := range r.world.Hosts {
		seen.SetEtcd(r.probeEtcd(seen))
	}
	r.blind = false
}

func (r *run) observeAPI() {
	if !r.apiAnswers() {
		return
	}
	r.world.API = plan.API{Known: true, Addons: map[string]machine.Addon{}, WasReady: r.world.API.WasReady}
	r.world.API.FlannelUsesNodeIP = !r.flannelIsEdited
	r.world.API.Delegated = r.api.delegated
	for name := range r.api.nodes {
		r.observeNode(name)
	}
	for _, name := range addonNames() {
		r.observeAddon(name)
	}
	r.observeRequests(r.world.NodesToWeigh()...)
}

func (r *run) observeRequests(nodes ...string) {
	requests := map[string]machine.Requests{}
	for _, name := range nodes {
		requests[name] = r.requests[name]
	}
	r.world.SetRequests(requests)
}

func (r *run) observeNode(name string) {
	if !r.apiAnswers() {
		return
	}
	if n, ok := r.api.nodes[name]; ok {
		r.world.API.SetNode(n)
	} else {
		delete(r.world.API.Nodes, name)
	}
}

func (r *run) observeAddon(name string) {
	if r.apiAnswers() {
		r.world.API.Addons[name] = r.addon(name, r.world.Config.KubernetesVersion)
	}
}
