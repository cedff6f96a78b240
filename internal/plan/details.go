package plan

import (
	"cmp"
	"slices"
	"time"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/templates"
)

// Details are the decisions that come with a step, so that whoever performs it has none to make.
type Details struct {
	// Via is the address of the etcd member to ask.
	Via string
	// Hosts are the members to compact, those whose start a wait for the quorum follows, a moving one's peers,
	// or those that are given a leaver's snapshots.
	Hosts []string
	// EtcdDirs are to be erased, set aside, or made ready for a member that starts.
	EtcdDirs []machine.EtcdDirs
	// Addons are those whose images to pull, or whose restart to wait for.
	Addons []string
	// Images are to be sent to containerd, and Unpin left to the kubelet's collection.
	Images, Unpin []string
	Drain         DrainPolicy
	Revision      int64
	// Copies has, by file name, the address of a host that has the snapshot.
	Copies map[string]string
	// Occasion marks the pods of one restart, so that a rerun does not repeat it.
	Occasion string
	// Trial is what a node has to show. KeepsWorkloads adds those that are Ready there as it begins.
	Trial          machine.Trial
	KeepsWorkloads bool
	// Hold is how much longer a node on trial has to stay well.
	Hold time.Duration
	// Grace, if set, is the most that a pod may take to stop in good order.
	Grace time.Duration
	// Patient gives a component the time to start, and not just to recover from a slow moment.
	Patient bool
	// Replaceable ends a wait when the container stops, since the planner will start it afresh.
	Replaceable bool
	// AwaitNetwork keeps a converted node out of service until its network is back, so that a
	// plugin that does not start under containerd stops the takeover at the first host.
	AwaitNetwork bool
	// AwaitRootCA has a restart of pods wait until the new CA is published to them.
	AwaitRootCA bool
	// KeepUpload spares the snapshot's file if the trial fails, since an unfinished restore needs it.
	KeepUpload bool
	// EraseSnapshots and EraseAuditLog add these to what is erased.
	EraseSnapshots, EraseAuditLog bool
	// KeepDropped spares the objects that an add-on has dropped.
	KeepDropped bool
	// Upgrades is set if the release is there already.
	Upgrades bool
	// FromArchive is set if the image is in the file of --images.
	FromArchive bool
	// ClearRules has a kube-proxy that goes for good take its rules with it.
	ClearRules bool
	// Warnings are for the operator, before the step begins.
	Warnings []string
}

// DrainPolicy says which pods a drain may evict, and how.
type DrainPolicy struct {
	Force, IgnoreDaemonSets, DeleteLocalData bool
	// RestartInPlace spares the pods with emptyDir data: the step that follows restarts them where they are.
	RestartInPlace bool
	GracePeriod    int // seconds
	Timeout        time.Duration
}

func (w *World) step(phase Phase, a Action, reason string) Step {
	s := Step{Action: a, Phase: phase, Reason: reason}
	if detail := kinds[a.Kind].detail; detail != nil {
		detail(w, &s, w.Host(a.Host))
	}
	return s
}

// RereadsEtcd reports whether etcd must be asked again after the step. Its guards have to see the present, after
// their own steps and after those that they wait for. The other goals judge by what they saw under the lock.
func (w *World) RereadsEtcd(s Step) bool {
	concerned := s.Phase == PhaseEtcd || s.Kind == Drain || s.Kind == Rewrite ||
		s.Kind == AwaitComponent && s.Name == machine.APIServer
	if w.Request.Goal == GoalMaintain {
		return len(w.HostsToReread(s)) > 0 || concerned || s.Kind == AwaitComponent && s.Name == machine.Etcd
	}
	return concerned && (w.Request.Goal == GoalUp || w.Request.Goal == GoalDefragment)
}

func addressOf(h *Host) string {
	if h == nil {
		return ""
	}
	return h.Node.Address
}

func viaVoter(w *World, s *Step, _ *Host)      { s.Via = addressOf(w.Etcd().Via(0)) }
func viaOtherVoter(w *World, s *Step, _ *Host) { s.Via = addressOf(w.Etcd().Via(s.Member)) }
func viaLeader(w *World, s *Step, _ *Host)     { s.Via = addressOf(w.Etcd().Leader()) }

func prefetchDetails(w *World, s *Step, h *Host) {
	joins := s.Name == installing && w.API.Known && w.nodeOf(h).Name == ""
	s.Addons = slices.DeleteFunc(templates.Names(), func(name string) bool {
		// A Deployment that has all its pods gives none to a new node.
		a, isDeployment := w.API.Addons[name], name == templates.DNS || name == templates.Metrics
		runsElsewhere := joins && isDeployment && len(a.Missing) == 0 && a.NotReady == ""
		return name == UserAddon || name != templates.Network && !h.Node.IsWorker() || runsElsewhere
	})
}

func restartAddonsDetails(w *World, s *Step, _ *Host) {
	_, usersOwn := w.Config.Services.KubeController.ExtraArgs["root-ca-file"]
	s.AwaitRootCA = !usersOwn && s.Name != newTokens
	if s.Occasion = "ca-rotation-" + w.Record.CARotationBegan.Format(time.RFC3339); s.Name == newTokens {
		s.Occasion = "token-key-" + w.Record.Keys.Tokens.SignsSince.Format(time.RFC3339)
	}
	s.Addons = slices.DeleteFunc(templates.Names(), func(name string) bool {
		return !w.ExpectsReady() && w.API.Addons[name].NotReady != ""
	})
}

func startDetails(_ *World, s *Step, h *Host) {
	if s.Name != machine.Etcd {
		return
	}
	newOwner := h.Want.Components[machine.Etcd].Container.User != h.Instances[machine.Etcd].User
	if !h.hasWAL() || !h.Has(machine.Etcd) || newOwner {
		s.EtcdDirs = []machine.EtcdDirs{h.Want.EtcdDirs}
	}
}

func setAsideDetails(w *World, s *Step, h *Host) {
	s.EtcdDirs = slices.DeleteFunc(w.Layout().EtcdDirs(h), func(dirs machine.EtcdDirs) bool {
		_, hasLog := h.Disk.WALs[dirs.WAL]
		return !hasLog
	})
}

func cleanDetails(w *World, s *Step, h *Host) {
	// What `remove` leaves is the last record of the cluster. A departed host's snapshots are moved first.
	s.EraseAuditLog, s.EraseSnapshots = !s.Erases(), !s.Erases() && h.Foreign != ""
	if w.Record.Etcd.Restore != nil && !s.Erases() {
		return // a restore deletes no etcd data, not even on a host that leaves
	}
	places := w.Layout().EtcdDirs(h)
	s.EtcdDirs = slices.DeleteFunc(slices.Clone(places), func(dirs machine.EtcdDirs) bool {
		// Several logs can go with one data directory, which is erased as a whole.
		return slices.ContainsFunc(places, func(other machine.EtcdDirs) bool {
			return other.Data == dirs.Data && w.isUnmanagedLog(h, other.WAL)
		})
	})
}

// isUnmanagedLog reports whether dir holds the log of an etcd that merely shares the host. A foreign
// host, or one with no record to judge by, is cleaned only when the operator asks for all to go.
func (w *World) isUnmanagedLog(h *Host, dir string) bool {
	r := w.Record
	wal, exists := h.Disk.WALs[dir]
	id := record.ID(wal.ClusterID)
	known := id != 0 && (id == r.Etcd.ClusterID || slices.Contains(r.Etcd.Retired, id))
	ranEtcd := h.Node.IsEtcd() || h.Has(machine.Etcd) || listsAs(r.Known(), h, config.Node.IsEtcd)
	return exists && !known && !ranEtcd && r.Exists() && h.Foreign == ""
}

func drainDetails(w *World, s *Step, h *Host) { s.Drain = w.drainPolicy(h) }

// drainPolicy follows node_drain_input. Pods that are lost with their host anyway are no reason
// to stop; disruption budgets always are.
func (w *World) drainPolicy(h *Host) DrainPolicy {
	strategy := w.Config.UpgradeStrategy
	input := strategy.NodeDrainInput
	return DrainPolicy{
		Force:            input.Force || h.Departed,
		IgnoreDaemonSets: input.IgnoreDaemonSets || h.Departed || h.RunsDockerPods() || !strategy.Drain,
		DeleteLocalData:  input.DeleteLocalData || h.Departed,
		RestartInPlace:   h.RunsDockerPods() && !input.DeleteLocalData && !h.Departed,
		GracePeriod:      input.GracePeriod,
		Timeout:          time.Duration(input.Timeout) * time.Second,
	}
}

// longestGrace ends well before the pods of a node without a kubelet are deleted, with their emptyDir data.
// Kubernetes does that after five minutes.
const longestGrace = 3 * time.Minute

// dockerPodsDetails gives the pods that stayed the time that a drain would have. A restore waits for none.
func dockerPodsDetails(w *World, s *Step, h *Host) {
	if w.Record.Etcd.Restore != nil || !w.API.Known {
		return
	}
	policy := w.drainPolicy(h)
	if s.Grace = min(cmp.Or(policy.Timeout, longestGrace), longestGrace); policy.GracePeriod > 0 {
		s.Grace = min(s.Grace, time.Duration(policy.GracePeriod)*time.Second)
	}
}

func uncordonDetails(w *World, s *Step, _ *Host) { s.AwaitNetwork = w.Record.Takeover.Converting }

func awaitDetails(w *World, s *Step, h *Host) {
	s.Patient = !s.Optional() && w.recentlyStarted(h)
	s.Replaceable = (s.Name != machine.Etcd || s.Optional()) && !w.Run.Did(Start, s.Host, s.Name)
}

func awaitHostDetails(_ *World, s *Step, _ *Host) { s.Patient = s.Form == secondChance }

func learnerDetails(w *World, s *Step, h *Host) {
	s.Patient = w.recentlyStarted(h)
	viaVoter(w, s, h)
}

// recentlyStarted reports whether this run has disturbed the host, or something on it has just started by itself.
func (w *World) recentlyStarted(h *Host) bool {
	for name, instance := range h.Instances {
		if instance.Running && w.ageOf(h, name) < time.Minute || w.Run.Did(Start, h.Node.Address, name) {
			return true
		}
	}
	return false
}

func quorumDetails(w *World, s *Step, _ *Host) {
	for _, h := range w.Hosts {
		if h.Seen() && w.Run.Did(Start, h.Node.Address, machine.Etcd) {
			s.Hosts, s.Patient = append(s.Hosts, h.Node.Address), true
		}
	}
}
