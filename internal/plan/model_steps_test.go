package plan_test

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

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
		plan.AwaitEtcdVersion, plan.MoveMember, plan.ClearAlarm, plan.Compact, plan.Defragment:
		r.prepareEtcd(j)
	case plan.SyncNode, plan.Drain, plan.Uncordon, plan.DeleteNode, plan.AwaitRegistered, plan.AwaitReady,
		plan.ApplyAddon, plan.AwaitAddon, plan.ReadAPI, plan.Rewrite, plan.RestartAddons, plan.ForgetOldCA,
		plan.BeginTrial, plan.EndTrial, plan.RenameNode, plan.RestartNetwork, plan.ReadOccupancy, plan.ReadTokenHolders:
		if r.prepareAPI(j); !step.Waits() {
			j.do = onlyIf(func() bool { return len(r.api.alarms) == 0 }, errors.New("etcd takes no writes"), j.do)
		}
		j.do = onlyIf(r.apiAnswersSoon, errNoAPI, j.do)
	default:
		h := r.at(step.Host)
		r.prepareHost(j, h, r.world.Host(step.Host))
		j.do = onlyIf(func() bool { return r.answers(step, h) }, errDown, j.do)
	}
	return j
}

func (r *run) answers(step plan.Step, h *server) bool {
	if step.Kind == plan.AwaitHost {
		r.outlastDropout(step.Host)
	}
	return !h.down
}

// outlastDropout is for a step that waits longer than a host which returns stays away.
func (r *run) outlastDropout(address string) {
	if h := r.at(address); r.Returns && h.down && h.name == r.DownHost {
		r.note("%s is back", h.name)
		h.down = false
		r.react()
	}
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
	observeLog := func() {
		observeContainer()
		r.observeDisk(seen, func(d machine.Disk) { seen.Disk.WALs, seen.Disk.Remains = d.WALs, d.Remains })
	}
	switch j.Kind {
	case plan.Pull:
		j.do, j.onSuccess = always(func() { h.images[name] = true }), func() { seen.AddImage(name) }
	case plan.AwaitAddress:
		j.do = condition(func() bool { return h.containers[machine.VirtualIP] != nil })
	case plan.Prefetch, plan.CheckV2Store, plan.TryRestore, plan.MoveAddress:
		j.do = always(func() {})
	case plan.CarryImages:
		canImport := func() bool { return h.process(machine.Containerd) != nil }
		j.do = onlyIf(canImport, errors.New("containerd does not answer"), always(func() { h.carried = true }))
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
		j.do = condition(func() bool {
			delete(r.slow, h.name+" "+name)
			r.boot(h, name)
			r.react()
			return r.awaited(j.Step, h) && r.probe(h, name) == ""
		})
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
		j.do = always(func() { h.orphanPods, h.pods = false, pods{} })
	case plan.StopPods:
		j.half = func() { h.stop(machine.Kubelet) }
		j.do = always(func() { h.stop(machine.Kubelet); h.stop(machine.Containerd); h.pods = pods{} })
		j.reobserve = func() { r.observeContainer(seen, machine.Kubelet); r.observeContainer(seen, machine.Containerd) }
	case plan.RemoveDockerPods:
		j.half = func() { delete(h.containers, machine.Sidekick) }
		j.do = always(func() {
			if delete(h.containers, machine.Sidekick); h.pods.home == "Docker" {
				h.pods = pods{}
			}
		})
		j.reobserve = func() { r.observeContainer(seen, machine.Sidekick); r.world.Render(seen) }
	case plan.Clean:
		j.half = func() { clear(h.containers) }
		j.do = always(func() {
			setAside := h.remains.SetAside && len(j.EtcdDirs) == 0
			h.clean()
			h.remains = machine.Remains{Snapshots: h.remains.Snapshots && !j.EraseSnapshots, SetAside: setAside}
		})
		if !j.Erases() {
			j.reobserve = func() {
				r.observeContainers(seen)
				r.observeDisk(seen, func(d machine.Disk) { seen.Disk = d })
				if _, hasNode := r.world.API.Nodes[seen.Name()]; hasNode && seen.Departed {
					r.observeNode(seen.Name())
				}
			}
		}
	case plan.EraseRemains:
		j.half, j.reobserve = func() { r.handOver(j, h) }, observeLog
		j.do = always(func() { j.half(); h.remains.SetAside = h.remains.SetAside && len(j.EtcdDirs) == 0 })
	case plan.SetAside:
		hasWAL := len(j.EtcdDirs) > 0
		j.half, j.reobserve = func() { h.stopEtcd(hasWAL) }, observeLog
		j.do = always(func() { h.stopEtcd(hasWAL); delete(h.containers, name) })
	case plan.Restore:
		token, url := r.world.Record.Etcd.Token, peerURLAt(seen.Node.InternalAddress)
		j.do, j.reobserve = always(func() { r.found(h, token, url); r.api = r.snapshot.api.clone() }), observeLog
	default:
		r.fail("the model has no step %q", j.Kind)
	}
}

func (h *server) stop(name string) {
	if c := h.containers[name]; c != nil {
		c.life = stopped
	}
}

func (h *server) stopEtcd(moveData bool) {
	if c := h.containers[machine.Etcd]; c != nil {
		c.life, c.RunOnce = exited, true
	}
	if moveData {
		h.wal, h.databaseSize, h.remains.SetAside = nil, 0, true
	}
}

func (r *run) handOver(j *job, from *server) {
	if from.wal != nil || len(j.Hosts) == 0 || slices.Contains(j.Hosts, j.Host) {
		r.fail("%s would take a member's snapshots, or leave them nowhere", r.name(j.Step))
	}
	for _, address := range j.Hosts {
		to := r.at(address)
		to.remains.Snapshots = to.remains.Snapshots || j.EraseSnapshots
	}
	from.remains.Snapshots = from.remains.Snapshots && !j.EraseSnapshots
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
		quorum := condition(func() bool {
			maps.DeleteFunc(r.slow, func(name string, _ bool) bool { return strings.HasSuffix(name, machine.Etcd) })
			return r.hasQuorum(r.recordedCluster())
		})
		j.do = func() error {
			err := quorum()
			for _, h := range r.servers {
				if err != nil && h.cannotRun == machine.Etcd && slices.Contains(j.Hosts, h.address) {
					return plan.EtcdCrashes{"etcd exits with code 2"}
				}
			}
			return err
		}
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
			j.Via = sources[0].Node.InternalAddress
		}
	}
	via, peerURL := r.server(j.Via), ""
	if seen := r.world.Host(j.Host); seen != nil {
		peerURL = peerURLAt(seen.Node.InternalAddress)
	}
	switch j.Kind {
	case plan.Defragment:
		via = r.server(j.Host)
	case plan.Compact:
		via = r.server(j.Hosts[0])
	}
	j.do = func() error {
		cluster, err := r.through(via)
		switch {
		case err != nil:
			return err
		case j.Kind == plan.AddLearner:
			return r.addLearner(cluster, peerURL)
		case j.Kind == plan.MoveMember:
			// The client asks until a member that is starting answers.
			r.boot(r.at(j.Host), machine.Etcd)
			return r.moveMember(cluster, j.Member, peerURL)
		case j.Kind == plan.ClearAlarm:
			r.clearAlarm(cluster, machine.EtcdAlarm{MemberID: j.Member, Kind: j.Name})
		case j.Kind == plan.Defragment:
			via.databaseSize = 0
		case j.Kind == plan.AwaitEtcdVersion && cluster.versionLags:
			return errors.New("the cluster's version has not followed")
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
		j.do, j.half = func() error { return cmp.Or(cordon(), r.evict(j.Name, j.Drain.Force)) }, func() { _ = cordon() }
	case plan.Uncordon:
		j.do = edit(func(n *machine.Node) { n.Cordoned, n.CordonedByUs = false, false })
	case plan.BeginTrial:
		j.do = edit(func(n *machine.Node) {
			if n.Trial = new(j.Trial); j.KeepsWorkloads {
				n.Trial.Workloads = r.workloadsOn(r.at(j.Host))
			}
		})
		j.reobserve = func() {
			if r.observeNode(j.Name); seen.Want.Limits.Tighten {
				r.observeRequests(j.Name)
			}
		}
	case plan.EndTrial:
		end, wasReady := edit(func(n *machine.Node) { n.Trial = nil }), r.world.API.Nodes[j.Name].Ready
		j.do = func() error {
			r.outlastDropout(j.Host)
			if err := r.watchNode(r.at(j.Host), j.Trial, j.Hold, wasReady); err != nil {
				return err
			}
			return end()
		}
	case plan.DeleteNode:
		j.do = always(func() { r.api.deleteNode(j.Name) })
	case plan.RenameNode:
		name := seen.Name()
		j.do, j.half = always(func() { r.api.renameNode(j.Name, name) }), func() { r.api.deleteNode(j.Name) }
		j.reobserve = func() { r.observeNode(j.Name); r.observeNode(name) }
	case plan.RestartNetwork:
		j.do = always(func() { r.at(j.Host).pods.announced = false })
	case plan.AwaitRegistered, plan.AwaitReady:
		started := seen.Instances[machine.Kubelet].StartedAt
		j.do = condition(func() bool {
			r.outlastDropout(j.Host)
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
	case plan.ReadOccupancy:
		j.do, j.reobserve = always(func() {}), r.observeOccupancy
	case plan.RestartAddons:
		j.do, j.onSuccess, j.reobserve = always(func() {}), func() { r.world.OldPods = r.oldPods }, func() {}
	case plan.ReadTokenHolders:
		j.do, j.onSuccess, j.reobserve = always(func() {}), func() { r.world.TokenHolders = r.oldPods }, func() {}
	case plan.ForgetOldCA:
		j.do = always(func() { r.api.delegated = machine.DelegatedTrust{} })
		j.reobserve = func() { r.world.API.Delegated = r.api.delegated }
	case plan.Rewrite:
		j.do, j.reobserve = always(func() { clear(r.api.secretKeys) }), func() {}
	}
}
