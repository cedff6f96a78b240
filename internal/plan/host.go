package plan

import (
	"cmp"
	"slices"
	"strings"

	"github.com/distribution/reference"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/services"
)

// Host is one host as wanted and as seen. Call World.Render after changing it.
type Host struct {
	Node     config.Node
	Departed bool // in the record, and no longer in cluster.yml
	// Frozen hosts are outside --limit: none of their components is changed.
	Frozen bool
	// Skipped hosts are frozen and were not even contacted.
	Skipped   bool
	Contacted bool
	// Unreachable says why nothing below is known, apart from Etcd.
	Unreachable string
	// Lost is set if it could be read earlier in this command.
	Lost bool
	// MayBeAlive is set if it could not be read for a reason that a dead machine does not give.
	MayBeAlive bool
	// Answers is set if its sshd did, so that it is surely not down.
	Answers bool
	// NotAsked is set if the fault lies before it, in a key, a setting or a bastion, and says nothing of the host.
	NotAsked bool

	Engine machine.Engine
	Prefix string
	Disk   machine.Disk
	images map[string]bool
	// PodImages has the digests of containerd's pinned images. It is read only under --images.
	PodImages map[string]string
	Instances map[string]machine.Instance
	// Strangers are someone else's containers that have a component's name.
	Strangers []string
	// Problems says why a running component failed its probe.
	Problems map[string]string
	Etcd     machine.EtcdStatus
	Stranded machine.Stranded

	// Foreign says what the host holds of another cluster.
	Foreign string
	Want    Want
}

// Name is the host's node name.
func (h *Host) Name() string { return h.Node.Name() }

// Label names the host in messages.
func (h *Host) Label() string {
	if h.Name() == h.Node.Address {
		return h.Name()
	}
	return h.Name() + " (" + h.Node.Address + ")"
}

// Seen reports whether the host was observed.
func (h *Host) Seen() bool { return !h.Skipped && h.Unreachable == "" }

// Usable reports whether the host was observed and holds no other cluster.
func (h *Host) Usable() bool { return h.Seen() && h.Foreign == "" }

func (h *Host) changeable() bool { return h.Usable() && !h.Frozen && h.Want.Err == nil }

// Wants reports whether the host should run the component.
func (h *Host) Wants(name string) bool {
	_, ok := h.Want.Components[name]
	return ok && !h.Departed && (name != machine.Etcd || h.Node.IsEtcd())
}

// Has reports whether the host has the container, running or not.
func (h *Host) Has(name string) bool {
	_, ok := h.Instances[name]
	return ok
}

func (h *Host) running(name string) bool { return h.Instances[name].Running }

// Healthy reports whether the component runs and passes its probe.
func (h *Host) Healthy(name string) bool { return h.running(name) && h.Problems[name] == "" }

// FromRKE1 reports whether RKE1 made the container.
func (h *Host) FromRKE1(name string) bool {
	return h.Has(name) && h.Instances[name].Labels[machine.SpecLabel] == ""
}

// RunByRKE1 reports whether RKE1 made any of the host's components.
func (h *Host) RunByRKE1() bool { return slices.ContainsFunc(machine.Components(), h.FromRKE1) }

// RunsDockerPods reports whether the host's pods are still cri-dockerd's.
func (h *Host) RunsDockerPods() bool { return h.FromRKE1(machine.Kubelet) || h.Has(machine.Sidekick) }

// Runs returns the version of a component's container.
func (h *Host) Runs(name string) (config.Version, bool) {
	instance, ok := h.Instances[name]
	if !ok {
		return config.Version{}, false
	}
	if v, err := config.ParseVersion(instance.Labels[machine.VersionLabel]); err == nil {
		return v, true
	}
	return config.TagVersion(instance.Image)
}

// outdated says why a component's container or files are not as wanted, or returns "".
func (h *Host) outdated(name string) string {
	want, have := h.Want.Components[name], h.Instances[name]
	switch {
	case !h.Has(name):
		return "it is missing"
	case h.FromRKE1(name):
		return "RKE1 made it"
	case have.Labels[machine.VersionLabel] != want.Container.Labels[machine.VersionLabel]:
		return "it runs " + have.Labels[machine.VersionLabel] + ", not " + want.Container.Labels[machine.VersionLabel]
	case len(want.Stale) > 0:
		return strings.Join(want.Stale, "; ")
	case have.Labels[machine.SpecLabel] != want.Digest:
		return difference(have.Container, want.Container)
	case name == machine.Etcd && have.Labels[machine.FormLabel] != services.FormSteady:
		return "it must survive a restart"
	}
	return ""
}

// difference names what changed but not the values, which may be secret.
func difference(have, want machine.Container) string {
	var flags []string
	haveArgs, wantArgs := slices.Concat(have.Entrypoint, have.Args), slices.Concat(want.Entrypoint, want.Args)
	for _, arg := range slices.Concat(haveArgs, wantArgs) {
		if strings.HasPrefix(arg, "--") && slices.Contains(haveArgs, arg) != slices.Contains(wantArgs, arg) {
			flag, _, _ := strings.Cut(arg, "=")
			flags = append(flags, flag)
		}
	}
	slices.Sort(flags)
	switch {
	case have.Image != want.Image:
		return "its image changed to " + want.Image
	case len(flags) > 0:
		return strings.Join(slices.Compact(flags), ", ") + " changed"
	case have.Labels[machine.ConfigLabel] != want.Labels[machine.ConfigLabel]:
		return "its settings changed"
	case !slices.Equal(have.Binds, want.Binds):
		return "its binds changed"
	}
	return "its environment or the files that it reads changed"
}

// settled reports whether each of these components that the host wants is as wanted and healthy.
func (h *Host) settled(names ...string) bool {
	for _, name := range names {
		if !h.Wants(name) {
			continue
		}
		// The digest spares outdated the slow search for what differs.
		sameDigest := h.Instances[name].Labels[machine.SpecLabel] == h.Want.Components[name].Digest
		if !sameDigest || !h.Healthy(name) || h.outdated(name) != "" {
			return false
		}
	}
	return true
}

// UpToDate reports whether the host runs all that it should, as wanted and healthy, and nothing else.
func (h *Host) UpToDate() bool {
	return h.Usable() && h.settled(machine.Components()...) && len(h.unwanted()) == 0
}

// WAL returns the log in etcd's directory, or else one in a directory that it used before.
func (h *Host) WAL() (wal machine.WAL, dir string, ok bool) {
	if wal, ok := h.Disk.WALs[h.Want.EtcdDirs.WAL]; ok {
		return wal, h.Want.EtcdDirs.WAL, true
	}
	for candidate, w := range h.Disk.WALs {
		if !ok || candidate < dir {
			wal, dir, ok = w, candidate, true
		}
	}
	return wal, dir, ok
}

func (h *Host) hasWAL() bool { return len(h.Disk.WALs) > 0 }

const caFile = "ssl/kube-ca.pem"

// Blank reports whether the host was seen to hold nothing of any cluster.
func (h *Host) Blank() bool { return h.Seen() && !h.marked() && !h.hasWAL() && len(h.Instances) == 0 }

// inUse reports whether the host was seen to hold something of this cluster.
func (h *Host) inUse() bool { return h.Usable() && !h.Blank() }

// SameMachine reports whether two entries lead to one running system.
func SameMachine(a, b *Host) bool {
	x, y := a.Disk.System, b.Disk.System
	return a.Seen() && b.Seen() && a.Engine.ID == b.Engine.ID &&
		x.BootID == y.BootID && x.MachineID == y.MachineID && x.NetworkNamespace == y.NetworkNamespace
}

// Flag returns the value of a flag that a component runs with. Of several it is the first, which is the
// service-account-issuer that signs.
func (h *Host) Flag(component, name string) string {
	if values := services.FlagValues(h.Instances[component].Container, name); len(values) > 0 {
		return values[0]
	}
	return ""
}

// SetEtcd records what the host's etcd endpoint said, which is also that component's health.
func (h *Host) SetEtcd(status machine.EtcdStatus) {
	h.Etcd = status
	if h.Problems == nil {
		h.Problems = map[string]string{}
	}
	if delete(h.Problems, machine.Etcd); !status.Healthy {
		h.Problems[machine.Etcd] = cmp.Or(status.Problem, "it does not answer")
	}
}

// AddImage notes that Docker has an image.
func (h *Host) AddImage(image string) {
	if h.images == nil {
		h.images = map[string]bool{}
	}
	h.images[image], h.images[fullName(image)] = true, true
}

// HasImage reports whether Docker has an image, however its name is spelt.
func (h *Host) HasImage(image string) bool { return h.images[image] || h.images[fullName(image)] }

func fullName(image string) string {
	if named, err := reference.ParseDockerRef(image); err == nil {
		return named.String()
	}
	return image
}

func byName(a, b *Host) int {
	return cmp.Or(cmp.Compare(a.Name(), b.Name()), cmp.Compare(a.Node.Address, b.Node.Address))
}

// only returns the hosts that pass the test.
func only(hosts []*Host, test func(*Host) bool) []*Host {
	var passed []*Host
	for _, h := range hosts {
		if test(h) {
			passed = append(passed, h)
		}
	}
	return passed
}

func labels(hosts []*Host) []string {
	names := make([]string, len(hosts))
	for i, h := range hosts {
		names[i] = h.Label()
	}
	return names
}

// Labels lists hosts for a message.
func Labels(hosts []*Host) string { return strings.Join(labels(hosts), ", ") }

// Names is Labels without the addresses.
func Names(hosts []*Host) string {
	names := make([]string, len(hosts))
	for i, h := range hosts {
		names[i] = h.Name()
	}
	return strings.Join(names, ", ")
}
