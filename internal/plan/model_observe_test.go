package plan_test

import (
	"slices"

	"rke/internal/plan"
	"rke/internal/pure/machine"
)

func (r *run) observe() {
	for _, seen := range r.world.Hosts {
		r.observeHost(seen)
	}
	r.observeServices()
}

func (r *run) observeHost(seen *plan.Host) {
	h := r.server(seen.Node.Address)
	seen.Contacted, seen.Unreachable, seen.Prefix = true, "", "/"
	seen.Frozen = len(r.limit) > 0 && !slices.Contains(r.limit, h.name)
	reached := r.reach(seen)
	if seen.Lost = false; !reached {
		return
	}
	seen.Engine = machine.Engine{
		ID: h.name, Arch: "amd64", RootDir: "/var/lib/docker", CgroupDriver: "systemd", CgroupV2: true,
	}
	for image := range h.images {
		seen.AddImage(image)
	}
	seen.SetEtcd(r.etcdStatus(h))
	r.observeContainers(seen)
	r.observeDisk(seen, func(d machine.Disk) { seen.Disk = d })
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
}

func (r *run) reach(seen *plan.Host) bool {
	if r.server(seen.Node.Address).down {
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
			Running: c.life != exited, Restarting: c.life == exited && !c.RunOnce,
		}
	}
	if name == machine.Etcd {
		return
	}
	if delete(seen.Problems, name); c != nil && !r.healthy(h, name) {
		seen.Problems[name] = "it is not ready"
	}
}

func (r *run) observeDisk(seen *plan.Host, take func(machine.Disk)) {
	if !r.reach(seen) {
		return
	}
	h := r.server(seen.Node.Address)
	disk := machine.Disk{
		Files: h.files, LogLinks: h.logLinks,
		System: machine.System{
			MachineID: h.name, BootID: h.name, Systemd: true, ContainerdPath: "/usr/bin/containerd",
			OrphanPods: h.orphanPods,
		},
	}
	if h.wal != nil {
		disk.WALs = map[string]machine.WAL{walDir: {ClusterID: h.wal.cluster, MemberID: h.wal.member}}
	}
	take(disk)
	r.world.Render(seen)
}

func (r *run) observeEtcd() {
	for _, seen := range r.world.Hosts {
		seen.SetEtcd(r.etcdStatus(r.server(seen.Node.Address)))
	}
	r.blind = false
}

func (r *run) observeAPI() {
	if !r.apiAnswers() {
		return
	}
	r.world.API = plan.API{Known: true, Addons: map[string]machine.Addon{}, WasReady: r.world.API.WasReady}
	for name := range r.api.nodes {
		r.observeNode(name)
	}
	for _, name := range addonNames() {
		r.observeAddon(name)
	}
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
