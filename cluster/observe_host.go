package cluster

import (
	"cmp"
	"context"
	"crypto/tls"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"rke/docker"
	"rke/hosts"
	"rke/internal/client/cri"
	"rke/internal/client/probe"
	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/services"
)

const (
	// observeTimeout allows for pulling the helper image.
	observeTimeout = 3 * time.Minute
	inspectTimeout = 30 * time.Second
)

// hostReader reads one host. It holds nothing that the main goroutine changes.
type hostReader struct {
	node     config.Node
	cluster  *config.Cluster
	recorded *config.Cluster // may be nil
	fleet    *fleet
	access   *access // nil until the cluster has keys
}

func (s *Session) reader(h *plan.Host) hostReader {
	node := h.Node
	if h.Departed {
		node = s.withLogin(node)
	}
	return hostReader{node, s.world.Config, s.world.Record.Config, s.fleet, s.access}
}

// withLogin gives a departed host the key of the others, if it had one that the state does not hold.
func (s *Session) withLogin(n config.Node) config.Node {
	n.SSHAgentAuth = n.SSHAgentAuth || s.file.SSHAgentAuth
	for _, other := range s.file.Nodes {
		if n.SSHKey == "" && other.SSHKey != "" && other.SSHKeyPath == n.SSHKeyPath && other.User == n.User {
			n.SSHKey, n.SSHCert = other.SSHKey, other.SSHCert
		}
	}
	return n
}

func (s *Session) lookAtHost(h *plan.Host, sshWait time.Duration) look {
	r := s.reader(h)
	if h.Contacted && h.Unreachable != "" && sshWait == noRetry {
		return func(context.Context) update { return func() {} }
	}
	if h.Departed {
		sshWait = 0
	}
	onFailure := s.onReadFailure(h, sshWait)
	return func(ctx context.Context) update {
		seen, err := r.read(ctx, max(sshWait, 0))
		if err != nil {
			onFailure(err)
			seen = plan.Host{Unreachable: err.Error(), MayBeAlive: r.mayBeAlive(err)}
		}
		return func() {
			seen.Node, seen.Departed, seen.Frozen, seen.Contacted = h.Node, h.Departed, h.Frozen, true
			*h = seen
		}
	}
}

// mayBeAlive is false for the ways in which reading a dead machine fails.
func (r hostReader) mayBeAlive(err error) bool {
	switch hosts.CauseOf(err) {
	case hosts.TimedOut, hosts.NameNotFound, hosts.TunnelBroken:
		return false
	case "":
		return r.fleet.options.Connect == nil // SSH worked, if it was used
	}
	return true
}

// noRetry as the time to wait for SSH leaves hosts alone that were already found unreachable.
const noRetry = -1

func (r hostReader) read(ctx context.Context, sshWait time.Duration) (h plan.Host, err error) {
	remote, err := r.fleet.connect(ctx, r.node, sshWait)
	if err != nil {
		return h, err
	}
	if len(r.cluster.Nodes) > DefaultConcurrency {
		defer remote.DropIdle() // idle channels would be most of a large run's memory
	}
	ctx, cancel := context.WithTimeout(ctx, cmp.Or(r.fleet.options.HostTimeout, observeTimeout))
	defer cancel()
	var images []string
	var first, second errgroup.Group
	first.Go(func() (err error) { h.Engine, err = remote.Info(ctx); return err })
	first.Go(func() (err error) { h.Instances, err = remote.Instances(ctx); return err })
	second.Go(func() (err error) { images, err = remote.Images(ctx); return err })
	if err := first.Wait(); err != nil {
		_ = second.Wait()
		return h, err
	}
	h.Strangers = dropStrangers(h.Instances)
	h.Prefix = r.prefix(h)
	var status machine.EtcdStatus
	second.Go(func() (err error) {
		h.Disk, err = remote.Survey(ctx, r.survey(h.Engine, h.Prefix, h.Instances))
		return err
	})
	second.Go(func() error { h.Problems = r.probeAll(ctx, h.Instances); return nil })
	second.Go(func() error { status = r.etcdStatus(ctx, h.Instances); return nil })
	if kubelet, exists := h.Instances[machine.Kubelet]; exists && !kubelet.ReadOnly {
		// If this fails, so does any step that would delete the container: each looks again.
		second.Go(func() error { h.Stranded, _ = remote.Stranded(ctx, kubelet.ID); return nil })
	}
	if err := second.Wait(); err != nil {
		return h, err
	}
	h.SetEtcd(status)
	for _, image := range images {
		h.AddImage(image)
	}
	return h, nil
}

// dropStrangers takes out, and names, the containers that neither rke nor RKE1 made. Names such as
// etcd and nginx-proxy are common.
func dropStrangers(instances map[string]machine.Instance) (names []string) {
	for _, name := range machine.Components() {
		c, exists := instances[name]
		readsKeys := slices.ContainsFunc(c.Binds, func(bind string) bool { return strings.Contains(bind+":", ":"+machine.ConfigDir+":") })
		if exists && !readsKeys && c.Labels[machine.NameLabel] == "" && c.Labels[machine.SpecLabel] == "" {
			names = append(names, name)
			delete(instances, name)
		}
	}
	return names
}

func (r hostReader) etcdStatus(ctx context.Context, instances map[string]machine.Instance) machine.EtcdStatus {
	if !instances[machine.Etcd].Running || r.access == nil || r.cluster.ExternalEtcd() {
		return machine.EtcdStatus{}
	}
	client, err := r.access.etcd(r.node, r.node.Address)
	if err != nil {
		return machine.EtcdStatus{Problem: err.Error()}
	}
	return client.Status(ctx)
}

// prefix is where the host's containers have their files, else where they would be put.
func (r hostReader) prefix(h plan.Host) string {
	if prefix, ok := services.PrefixOf(h.Instances); ok {
		return prefix
	}
	if r.cluster.PrefixPath != "/" {
		return r.cluster.PrefixPath
	}
	return services.DefaultPrefix(h.Engine)
}

// etcdDirs lists every place where the host's etcd data could be, so that moved data is found.
func (r hostReader) etcdDirs(prefix string, instances map[string]machine.Instance) []machine.EtcdDirs {
	var list []machine.EtcdDirs
	add := func(dirs machine.EtcdDirs, err error) {
		if err == nil && !slices.Contains(list, dirs) {
			list = append(list, dirs)
		}
	}
	if r.cluster.ExternalEtcd() {
		return nil // an etcd on this host would be someone else's
	}
	for _, c := range []*config.Cluster{r.cluster, r.recorded, {}} {
		if c != nil {
			add(services.EtcdDirsFor(c, prefix))
		}
	}
	if instance, ok := instances[machine.Etcd]; ok {
		add(services.EtcdDirsOf(instance.Container))
	}
	return list
}

func (r hostReader) survey(engine machine.Engine, prefix string, instances map[string]machine.Instance) machine.Survey {
	survey := machine.Survey{
		Prefix: prefix, DockerRoot: engine.RootDir, DockerSocket: r.node.DockerSocket,
		RuntimeRoot: services.RuntimeRoot(r.cluster, engine),
	}
	for _, dirs := range r.etcdDirs(prefix, instances) {
		if !slices.Contains(survey.WALDirs, dirs.WAL) {
			survey.WALDirs = append(survey.WALDirs, dirs.WAL)
		}
	}
	return survey
}

func (s *Session) cleanup(h *plan.Host) docker.Cleanup {
	c, places := s.world.Config, s.reader(h).etcdDirs(h.Prefix, h.Instances)
	erased := slices.DeleteFunc(slices.Clone(places), func(dirs machine.EtcdDirs) bool {
		// Several logs can go with one data directory, which is erased as a whole.
		return slices.ContainsFunc(places, func(other machine.EtcdDirs) bool { return other.Data == dirs.Data && s.isStrangersLog(h, other.WAL) })
	})
	return docker.Cleanup{
		Prefix: h.Prefix, RuntimeRoot: services.RuntimeRoot(c, h.Engine), KubeletRoot: services.KubeletRoot(c, h.Prefix), Etcd: erased,
	}
}

// isStrangersLog reports whether dir holds the log of an etcd that merely shares the host. A foreign
// host, or one with no record to judge by, is cleaned only when the operator asks for all to go.
func (s *Session) isStrangersLog(h *plan.Host, dir string) bool {
	r := s.world.Record
	wal, exists := h.Disk.WALs[dir]
	id := record.ID(wal.ClusterID)
	known := id != 0 && (id == r.Etcd.ClusterID || slices.Contains(r.Etcd.Retired, id))
	ranEtcd := h.Node.IsEtcd() || h.Has(machine.Etcd) ||
		slices.ContainsFunc(r.Known(), func(n config.Node) bool { return n.IsEtcd() && n.Address == h.Node.Address })
	return exists && !known && !ranEtcd && r.Exists() && h.Foreign == ""
}

func (r hostReader) probeAll(ctx context.Context, instances map[string]machine.Instance) map[string]string {
	names := slices.Collect(maps.Keys(instances))
	problems := map[string]string{}
	for i, err := range each(len(names)+1, names, func(name string) error { return r.probe(ctx, instances[name]) }) {
		if err != nil {
			problems[names[i]] = err.Error()
		}
	}
	return problems
}

// probe asks a running component for its health. etcd's comes with its status instead.
func (r hostReader) probe(ctx context.Context, instance machine.Instance) error {
	if !instance.Running || instance.Name == machine.Etcd {
		return nil
	}
	dial := r.fleet.get(r.node.Address).Dial
	switch p := services.ProbeOf(instance.Container); {
	case p.Socket != "":
		return cri.Ready(ctx, dial)
	case p.URL == "":
		return nil
	case p.SelfSigned:
		// It is sent no secret, and the tunnel vouches for the host.
		return probe.HTTP(ctx, dial, p.URL, &tls.Config{InsecureSkipVerify: true})
	case r.access == nil:
		return fmt.Errorf("there are no keys to ask %s with", instance.Name)
	default:
		return probe.HTTP(ctx, dial, p.URL, r.access.apiTLS)
	}
}

func (s *Session) lookAtContainers(h *plan.Host) look {
	r := s.reader(h)
	return func(ctx context.Context) update {
		ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
		defer cancel()
		instances, err := r.fleet.get(r.node.Address).Instances(ctx)
		if err != nil {
			return s.unreachable(h, err)
		}
		dropStrangers(instances)
		problems := r.probeAll(ctx, instances)
		return func() {
			h.Instances, h.Problems = instances, problems
			h.SetEtcd(h.Etcd)
		}
	}
}

func (s *Session) lookAtContainer(h *plan.Host, name string) look {
	r := s.reader(h)
	return func(ctx context.Context) update {
		ctx, cancel := context.WithTimeout(ctx, inspectTimeout)
		defer cancel()
		instance, exists, err := r.fleet.get(r.node.Address).Inspect(ctx, name)
		if err != nil {
			return s.unreachable(h, err)
		}
		problem := r.probe(ctx, instance)
		return func() {
			if !h.Seen() {
				return
			}
			if delete(h.Instances, name); exists {
				h.Instances[name] = instance
			}
			if name == machine.Etcd {
				return
			}
			if delete(h.Problems, name); problem != nil {
				h.Problems[name] = problem.Error()
			}
		}
	}
}

// lookAtDisk reads the disk again, and lets take choose the part that a step touched: another
// step may be changing the rest.
func (s *Session) lookAtDisk(h *plan.Host, take func(disk machine.Disk)) look {
	r := s.reader(h)
	survey := r.survey(h.Engine, h.Prefix, h.Instances)
	return func(ctx context.Context) update {
		ctx, cancel := context.WithTimeout(ctx, observeTimeout)
		defer cancel()
		disk, err := r.fleet.get(r.node.Address).Survey(ctx, survey)
		if err != nil {
			return s.unreachable(h, err)
		}
		return func() {
			take(disk)
			s.world.Render(h)
		}
	}
}

func (s *Session) lookAtWAL(h *plan.Host) look {
	return s.lookAtDisk(h, func(disk machine.Disk) { h.Disk.WALs = disk.WALs })
}
