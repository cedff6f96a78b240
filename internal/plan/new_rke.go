package plan

import (
	"bytes"
	"encoding/json"
	"slices"
	"strings"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/services"
)

// NewRKE is what this rke changes in a cluster that another rke made, even with cluster.yml as the record
// has it. What may as well be an edit or a repair is left out. The zero value holds nothing.
type NewRKE struct {
	// Addons are filled in by the caller, who can render them.
	Addons     map[string]bool
	components map[Lane]bool
	images     map[Lane]bool
	labels     map[string]bool
	etcdPatch  bool
	format     bool
	purge      bool
	etcdCA     bool
}

// MadeByAnotherRKE reports whether the state's format or a snapshot agent is not this rke's.
// An rke with no agent for a host keeps the one that runs there, which then says nothing.
func (w *World) MadeByAnotherRKE() bool {
	if !w.Record.Exists() || w.Record.FromRKE1 {
		return false
	}
	return w.hasOlderFormat() || slices.ContainsFunc(w.Hosts, func(h *Host) bool {
		version := w.Request.AgentVersions[h.Engine.Arch]
		return version != "" && h.Usable() && h.Has(machine.Snapshots) && !h.FromRKE1(machine.Snapshots) &&
			!slices.Contains(h.Instances[machine.Snapshots].Entrypoint, services.AgentPath(version))
	})
}

func (w *World) hasOlderFormat() bool {
	var file struct{ FormatVersion int }
	return json.Unmarshal(w.StateFile, &file) == nil && file.FormatVersion < record.Format
}

// ChangeUnderWay reports whether the record is in the midst of something that changes components by itself.
func (w *World) ChangeUnderWay() bool {
	r := w.Record
	return r.Etcd.Stage != record.Formed || r.Etcd.Restore != nil || r.Takeover.Converting ||
		r.Encryption.Changing() || r.Keys.Rotating() || w.tokenKeyIsSwitching()
}

// Unedited is the world if cluster.yml were as the record has it, which is without secrets.
func (w *World) Unedited() *World { return w.withConfig(w.Record.Config) }

// WithoutSecrets is the world if cluster.yml had none. Where that makes a difference, Unedited is no guide.
func (w *World) WithoutSecrets() *World { return w.withConfig(w.recordedConfig()) }

// withConfig renders copies of the hosts for another cluster.yml. The result is only for reading.
func (w *World) withConfig(c *config.Cluster) *World {
	other := *w
	other.shared = shared{byAddress: map[string]*Host{}}
	for _, h := range w.Hosts {
		same := *h
		other.shared.byAddress[h.Node.Address] = &same
	}
	other.SetConfig(c)
	return &other
}

// NewRKE compares the hosts with Unedited and WithoutSecrets. Call it before any step is taken or predicted.
func (w *World) NewRKE(unedited, bare *World) NewRKE {
	n := NewRKE{Addons: map[string]bool{}, components: map[Lane]bool{}, images: map[Lane]bool{}}
	n.labels, n.format = map[string]bool{}, w.hasOlderFormat()
	n.purge = n.format && w.Record.PurgeDue
	n.etcdCA = w.etcdCAIsDue() && unedited.etcdCAIsDue()
	running, next := w.EtcdVersion(), unedited.Config.EtcdVersion()
	n.etcdPatch = running.Minor == next.Minor && running.Compare(next) < 0 && unedited.Config.SystemImages.Etcd == ""
	for _, h := range w.Wanted(AnyNode) {
		address := h.Node.Address
		before := unedited.Host(address)
		_, labelled := w.nodeOf(h).Labels[machine.ControlPlaneLabel]
		n.labels[address] = before != nil && before.Node.IsControlPlane() && !labelled
		for name, have := range h.Instances {
			if before == nil || !h.Wants(name) || !before.Wants(name) || !bare.Host(address).Wants(name) {
				continue
			}
			joining := name == machine.Etcd && have.Labels[machine.FormLabel] != services.FormSteady
			if !have.Running || h.FromRKE1(name) || joining {
				continue
			}
			if n.etcdCA && (name == machine.Etcd || name == machine.Snapshots || name == machine.APIServer) {
				n.components[Lane{address, name}] = true
			}
			was := before.Want.Components[name]
			if name == machine.Etcd && n.etcdPatch {
				was.Container.Image = unedited.Config.EtcdImage(next)
			} else if !h.rendersDifferently(name, was, bare.Host(address).Want.Components[name]) {
				continue
			}
			n.components[Lane{address, name}] = true
			if have.Image != was.Container.Image {
				n.images[Lane{address, was.Container.Image}] = true
			}
		}
	}
	return n
}

// rendersDifferently reports whether a container was made otherwise than unedited, in a part that holds no secret.
func (h *Host) rendersDifferently(name string, unedited, bare Wanted) bool {
	have, want := h.Instances[name], h.Want.Components[name]
	if made := have.Labels[machine.SpecLabel]; made == unedited.Digest || made == want.Digest {
		return false // at most its files were changed on the host
	}
	if have.Labels[machine.VersionLabel] != unedited.Container.Labels[machine.VersionLabel] {
		return false // an unfinished upgrade
	}
	if visibleSpec(bare.Container) == visibleSpec(want.Container) &&
		visibleSpec(have.Container) != visibleSpec(unedited.Container) {
		return true
	}
	for path, file := range unedited.Files {
		holdsNoSecret := bytes.Equal(bare.Files[path].Content, want.Files[path].Content)
		if onHost, ok := h.Disk.Files[path]; ok && holdsNoSecret && !bytes.Equal(onHost.Content, file.Content) {
			return true
		}
	}
	return false
}

// visibleSpec sums up what Docker reports as it was given. To the environment it adds the image's.
func visibleSpec(c machine.Container) string {
	given := machine.Container{Image: c.Image, Entrypoint: c.Entrypoint, Args: c.Args, Binds: c.Binds}
	return services.Component{Container: given}.Digest()
}

// Causes reports whether a step is one of these changes, or only serves one.
func (n NewRKE) Causes(w *World, s Step) bool {
	changes := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return n.components[Lane{s.Host, name}] })
	}
	switch s.Kind {
	case Start, WriteFiles:
		return changes(strings.Split(s.Name, ",")...) || s.Name == stateCopy && n.format
	case Pull:
		return n.images[Lane{s.Host, s.Name}]
	case SyncNode:
		return n.labels[s.Host]
	case LinkLogs:
		return changes(machine.Components()...)
	case Drain, Uncordon:
		return w.Config.UpgradeStrategy.Drain && changes(machine.Kubelet, machine.Containerd)
	case Snapshot, MoveLeader:
		return slices.ContainsFunc(w.Hosts, func(h *Host) bool {
			return n.components[Lane{h.Node.Address, machine.Etcd}]
		})
	case Compact, Defragment:
		return n.purge
	case Save:
		return s.Name == amendEtcdVersion && n.etcdPatch || s.Name == amendConfig && n.format ||
			s.Name == amendPurged && n.purge ||
			n.etcdCA && slices.Contains([]string{amendEtcdCA, amendEtcdCASigns, amendDropInnerCAs}, s.Name)
	case ApplyAddon:
		return n.Addons[s.Name]
	}
	return false
}
