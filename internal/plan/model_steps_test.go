package plan_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"rke/internal/plan"
	"rke/internal/pure/machine"
)

// job is a step under way. Like package apply, it takes what it needs from the world as it
// begins, and afterwards observes only what it touched.
type job struct {
	plan.Step
	do func() error
	// half is how far it may have come when it is cut off.
	half      func()
	onSuccess func()
	reobserve func()

	performed bool
	err       error
	// blind is set if a fault struck that the planner could not have known of.
	blind bool
}

var errDown = errors.New("connection timed out")

func (r *run) prepare(step plan.Step) *job {
	j := &job{Step: step, half: func() {}, onSuccess: func() {}, reobserve: func() {}, blind: r.blind}
	switch step.Kind {
	case plan.AddLearner, plan.Promote, plan.RemoveMember, plan.MoveLeader, plan.Snapshot, plan.AwaitQuorum,
		plan.AwaitEtcdVersion:
		r.prepareEtcd(j)
	case plan.SyncNode, plan.Drain, plan.Uncordon, plan.DeleteNode, plan.AwaitRegistered, plan.AwaitReady,
		plan.ApplyAddon, plan.AwaitAddon, plan.ReadAPI, plan.Rewrite, plan.RestartAddons, plan.ForgetOldCA,
		plan.BeginTrial, plan.EndTrial:
		r.prepareAPI(j)
		j.do = onlyIf(r.apiAnswersSoon, errNoAPI, j.do)
	default:
		h := r.server(step.Host)
		r.prepareHost(j, h, r.world.Host(step.Host))
		j.do = onlyIf(func() bool { return !h.down }, errDown, j.do)
	}
	return j
}

// apiAnswersSoon has a request outlast a restart of etcd, as an API server holds it meanwhile.
func (r *run) apiAnswersSoon() bool {
	if !r.apiAnswers() {
		for _, h := range r.servers {
			r.boot(h, machine.Etcd)
		}
		r.react()
	}
	return r.apiAnswers()
}

func onlyIf(holds func() bool, otherwise error, do func() error) func() error {
	return func() error {
		if !holds() {
			return otherwise
		}
		return do()
	}
}

func always(do func()) func() error { return func() error { do(); return nil } }

func condition(holds func() bool) func() error {
	return onlyIf(holds, errors.New("gave up waiting"), always(func() {}))
}

func (r *run) prepareHost(j *job, h *server, seen *plan.Host) {
	name := j.Name
	if j.Kind == plan.SetAside || j.Kind == plan.AwaitLearner {
		name = machine.Etcd
	}
	observeContainer := func() { r.observeContainer(seen, name) }
	observeLog := func() { observeContainer(); r.observeDisk(seen, func(d machine.Disk) { seen.Disk.WALs = d.WALs }) }
	switch j.Kind {
	case plan.Pull:
		j.do, j.onSuccess = always(func() { h.images[name] = true }), func() { seen.AddImage(name) }
	case plan.Prefetch, plan.CheckV2Store, plan.TryRestore:
		j.do = always(func() {})
	case plan.WriteFiles:
		r.prepareWrite(j, h, seen)
	case plan.Start:
		spec := r.world.Container(j.Step)
		hasImage := func() bool { return h.images[spec.Image] }
		j.do = onlyIf(hasImage, errors.New("no such image"), always(func() { r.start(h, spec) }))
		j.half, j.reobserve = func() { delete(h.containers, name) }, observeContainer
	case plan.RemoveContainer, plan.MoveKubeletData:
		j.do, j.reobserve = always(func() { delete(h.containers, name) }), observeContainer
	case plan.AwaitComponent, plan.AwaitLearner:
		j.do = condition(func() bool { r.boot(h, name); r.react(); return r.awaited(j.Step, h) })
		j.reobserve = observeContainer
		if _, _, ok := seen.WAL(); !ok && name == machine.Etcd {
			j.reobserve = observeLog
		}
	case plan.AwaitHost:
		j.do, j.onSuccess = always(func() {}), func() { r.observeHost(seen) }
	case plan.LinkLogs:
		links := seen.LogLinks()
		j.do, j.onSuccess = always(func() { h.logLinks = links }), func() { seen.Disk.LogLinks = links }
	case plan.KillOrphans:
		j.do = always(func() { h.orphanPods = false })
	case plan.Clean:
		j.do, j.half = always(h.clean), func() { clear(h.containers) }
		if !j.Erases() {
			j.reobserve = func() {
				r.observeContainers(seen)
				r.observeDisk(seen, func(d machine.Disk) { seen.Disk = d })
			}
		}
	case plan.SetAside:
		hasWAL := len(j.EtcdDirs) > 0
		j.half, j.reobserve = func() { h.stopEtcd(hasWAL) }, observeLog
		j.do = always(func() { h.stopEtcd(hasWAL); delete(h.containers, name) })
	case plan.Restore:
		token := r.world.Record.Etcd.Token
		j.do, j.reobserve = always(func() { r.found(h, token); r.api = r.snapshot.api.clone() }), observeLog
	default:
		r.fail("the model has no step %q", j.Kind)
	}
}

func (h *server) stopEtcd(moveData bool) {
	if c := h.containers[machine.Etcd]; c != nil {
		c.life, c.RunOnce = exited, true
	}
	if moveData {
		h.wal = nil
	}
}

func (r *run) awaited(step plan.Step, h *server) bool {
	if step.Kind == plan.AwaitComponent {
		return r.healthy(h, step.Name)
	}
	status := r.etcdStatus(h)
	return status.MemberID == step.Member && r.hasQuorum(r.cluster(status.ClusterID))
}

func (r *run) prepareWrite(j *job, h *server, seen *plan.Host) {
	write, remove, err := r.world.Files(j.Step)
	if err != nil {
		r.fail("%v", err)
	}
	put := func(paths []string) {
		files := map[string]machine.File{}
		maps.Copy(files, h.files)
		for _, path := range paths {
			files[path] = write[path]
		}
		h.files = files
	}
	paths, written := slices.Sorted(maps.Keys(write)), false
	j.half = func() { put(paths[:len(paths)/2]) }
	j.do = always(func() {
		put(paths)
		maps.DeleteFunc(h.files, func(path string, _ machine.File) bool { return slices.Contains(remove, path) })
	})
	j.onSuccess = func() { written = true; r.world.Wrote(seen, write, remove) }
	j.reobserve = func() {
		if !written {
			r.observeDisk(seen, func(d machine.Disk) { seen.Disk.Files = d.Files })
		}
	}
}

func (r *run) prepareEtcd(j *job) {
	switch j.Kind {
	case plan.AwaitQuorum:
		j.do = condition(func() bool { return r.hasQuorum(r.recordedCluster()) })
		j.reobserve = func() {
			for _, seen := range r.world.Hosts {
				if slices.Contains(j.Hosts, seen.Node.Address) {
					r.observeContainer(seen, machine.Etcd)
				}
			}
		}
		return
	case plan.Snapshot:
		if j.Name == plan.BeforeRestore {
			j.do = always(func() {}) // the world no longer knows the cluster that it is of
			return
		} else if sources := r.world.SnapshotSources(); len(sources) > 0 {
			j.Via = sources[0].Node.Address
		}
	}
	via := r.server(j.Via)
	j.do = func() error {
		cluster, err := r.through(via)
		switch {
		case err != nil:
			return err
		case j.Kind == plan.AddLearner:
			return r.addLearner(cluster, r.server(j.Host))
		case j.Kind == plan.Promote:
			// The client asks until the learner has caught up.
			r.boot(r.server(j.Host), machine.Etcd)
			return r.promote(cluster, j.Member)
		case j.Kind == plan.RemoveMember:
			return cluster.removeMember(j.Member)
		case j.Kind == plan.MoveLeader:
			return r.moveLeader(cluster, via, j.Member)
		}
		return nil
	}
}

func (r *run) prepareAPI(j *job) {
	seen, version := r.world.Host(j.Host), r.world.Config.KubernetesVersion
	edit := func(change func(*machine.Node)) func() error {
		return func() error {
			n, ok := r.api.nodes[j.Name]
			if !ok {
				return fmt.Errorf("node %s not found", j.Name)
			}
			change(&n)
			r.api.nodes[j.Name] = n
			return nil
		}
	}
	cordon := edit(func(n *machine.Node) { n.Cordoned, n.CordonedByUs = true, n.CordonedByUs || !n.Cordoned })
	j.reobserve = func() { r.observeNode(j.Name) }
	switch j.Kind {
	case plan.SyncNode:
		meta := seen.Want.Meta
		j.do = edit(func(n *machine.Node) { n.NodeMeta = n.With(meta) })
	case plan.Drain:
		j.do, j.half = cordon, func() { _ = cordon() }
	case plan.Uncordon:
		j.do = edit(func(n *machine.Node) { n.Cordoned, n.CordonedByUs = false, false })
	case plan.BeginTrial:
		j.do = edit(func(n *machine.Node) { n.Trial = &j.Trial })
	case plan.EndTrial:
		j.do = edit(func(n *machine.Node) { n.Trial = nil })
	case plan.DeleteNode:
		j.do = always(func() { delete(r.api.nodes, j.Name) })
	case plan.AwaitRegistered, plan.AwaitReady:
		started := seen.Instances[machine.Kubelet].StartedAt
		j.do = condition(func() bool {
			n, ok := r.api.nodes[j.Name]
			return ok && !n.Heartbeat.Before(started) && (n.Ready || j.Kind == plan.AwaitRegistered)
		})
		j.reobserve = func() { r.observeNode(j.Name); r.observeContainer(seen, machine.Kubelet) }
	case plan.ApplyAddon:
		j.do, j.reobserve = always(func() { r.api.addons[j.Name] = version }), func() { r.observeAddon(j.Name) }
	case plan.AwaitAddon:
		j.do = condition(func() bool { return r.api.addons[j.Name] != "" })
		j.reobserve = func() { r.observeAddon(j.Name) }
	case plan.ReadAPI:
		j.do, j.onSuccess, j.reobserve = always(func() {}), r.observeAPI, func() {}
	case plan.RestartAddons, plan.ForgetOldCA:
		j.do, j.reobserve = always(func() {}), func() {}
	case plan.Rewrite:
		j.do, j.reobserve = always(func() { clear(r.api.secretKeys) }), func() {}
	}
}
