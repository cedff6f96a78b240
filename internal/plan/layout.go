package plan

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/pki"
	"rke/services"
)

// Layout knows where a host's files may be. Unlike a World, it may be used on any goroutine.
type Layout struct {
	wanted   *config.Cluster
	recorded *config.Cluster // may be nil
}

// Layout returns that of the present file and record.
func (w *World) Layout() Layout { return Layout{w.Config, w.Record.Config} }

// Prefix is where the host's containers have their files, else where they would be put.
func (l Layout) Prefix(h *Host) string {
	if prefix, ok := services.PrefixOf(h.Instances); ok {
		return prefix
	}
	if l.wanted.PrefixPath != "/" {
		return l.wanted.PrefixPath
	}
	return services.DefaultPrefix(h.Engine)
}

// EtcdDirs lists every place where the host's etcd data could be, so that moved data is found.
func (l Layout) EtcdDirs(h *Host) []machine.EtcdDirs {
	if l.wanted.ExternalEtcd() {
		return nil // an etcd on this host would be someone else's
	}
	var list []machine.EtcdDirs
	add := func(dirs machine.EtcdDirs, err error) {
		if err == nil && !slices.Contains(list, dirs) {
			list = append(list, dirs)
		}
	}
	for _, c := range []*config.Cluster{l.wanted, l.recorded, {}} {
		if c != nil {
			add(services.EtcdDirsFor(c, h.Prefix))
		}
	}
	if instance, ok := h.Instances[machine.Etcd]; ok {
		add(services.EtcdDirsOf(instance.Container))
	}
	return list
}

// runtimeRoot is the store that the host's containerd uses, else the one that it would.
func (l Layout) runtimeRoot(h *Host) string {
	return cmp.Or(h.storeInUse(), services.RuntimeRoot(l.wanted, h.Engine, h.Disk.System, ""))
}

func (h *Host) storeInUse() string {
	return services.RuntimeRootOf(h.Instances[machine.Containerd].Container)
}

// Survey says what to read of the host's disk.
func (l Layout) Survey(h *Host) machine.Survey {
	survey := machine.Survey{
		Prefix: h.Prefix, DockerRoot: h.Engine.RootDir, DockerSocket: h.Node.DockerSocket,
		RuntimeRoot: l.runtimeRoot(h), DockerStore: services.DockerStore(l.wanted, h.Engine),
	}
	survey.KubeletRoot = services.KubeletRoot(l.wanted, h.Prefix)
	survey.UserFiles = slices.Sorted(maps.Keys(services.UserFiles(l.wanted, h.Node, h.Prefix)))
	if h.Node.IsControlPlane() {
		survey.AuthenticationFile = services.AuthenticationFile(l.wanted, h.Prefix, h.Engine)
	}
	for _, dirs := range l.EtcdDirs(h) {
		if !slices.Contains(survey.WALDirs, dirs.WAL) {
			survey.WALDirs = append(survey.WALDirs, dirs.WAL)
		}
	}
	return survey
}

// DropStrangers takes out, and names, the containers that neither rke nor RKE1 made. Names such as
// etcd and nginx-proxy are common.
func DropStrangers(instances map[string]machine.Instance) (names []string) {
	bindsKeys := func(bind string) bool { return strings.Contains(bind+":", ":"+machine.ConfigDir+":") }
	for _, name := range machine.Components() {
		c, exists := instances[name]
		labelled := c.Labels[machine.NameLabel] != "" || c.Labels[machine.SpecLabel] != ""
		if exists && !labelled && !slices.ContainsFunc(c.Binds, bindsKeys) {
			names = append(names, name)
			delete(instances, name)
		}
	}
	return names
}

// KeyPairs are the certificates in the host's ssl directory, by name, with their keys where it has them.
func (h *Host) KeyPairs() map[string]pki.Pair {
	pairs := map[string]pki.Pair{}
	for path, file := range h.Disk.Files {
		name, inSSL := strings.CutPrefix(path, "ssl/")
		if name, isPEM := strings.CutSuffix(name, ".pem"); inSSL && isPEM && !strings.HasSuffix(name, "-key") {
			key := h.Disk.Files["ssl/"+name+"-key.pem"]
			pairs[name] = pki.Pair{Cert: string(file.Content), Key: string(key.Content)}
		}
	}
	return pairs
}
