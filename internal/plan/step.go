package plan

// Kind is what a step does.
type Kind string

// Steps on one host.
const (
	Pull             Kind = "pull"         // Name is an image for Docker
	Prefetch         Kind = "prefetch"     // the add-ons' images, for containerd
	SendImages       Kind = "send-images"  // the pods', from the archive to containerd
	CarryImages      Kind = "carry-images" // the workloads', from Docker to containerd
	WriteFiles       Kind = "write"        // Name lists the components whose files are due
	Start            Kind = "start"        // Name is a component; any old container is replaced
	RemoveContainer  Kind = "remove"
	LinkLogs         Kind = "link-logs"
	KillOrphans      Kind = "kill-orphans"
	StopPods         Kind = "stop-pods" // with the kubelet and containerd
	RemoveDockerPods Kind = "remove-docker-pods"
	MoveKubeletData  Kind = "move-kubelet-data"
	Clean            Kind = "clean"
	EraseRemains     Kind = "erase-remains"   // of etcd
	CopySnapshots    Kind = "copy-snapshots"  // the named ones that it lacks
	DeleteSnapshot   Kind = "delete-snapshot" // Name is the snapshot; without a host, it is in the bucket
	MoveAddress      Kind = "move-address"    // the API's virtual one, to another host
	RunCommand       Kind = "run-command"     // Form has the host's roles, here and in Reboot
	Reboot           Kind = "reboot"
	RetakeLock       Kind = "retake-lock"
)

// Steps on etcd. Host is the member's, where it has one.
const (
	AddLearner   Kind = "add-learner"
	Promote      Kind = "promote"
	RemoveMember Kind = "remove-member"
	MoveMember   Kind = "move-member" // to its host's new address
	MoveLeader   Kind = "move-leader"
	SetAside     Kind = "set-aside"
	Restore      Kind = "restore"
	CheckV2Store Kind = "check-v2store"
	Snapshot     Kind = "snapshot" // Name is the command that ends the data, if any
	TryRestore   Kind = "try-restore"
	CopyData     Kind = "copy-data"
	KeepData     Kind = "keep-data"
	Compact      Kind = "compact"
	Defragment   Kind = "defragment"
	ClearAlarm   Kind = "clear-alarm" // Name is the alarm
)

// Steps through the Kubernetes API. Name is a Node or an add-on.
const (
	SyncNode        Kind = "label"
	Drain           Kind = "drain"
	Uncordon        Kind = "uncordon"
	DeleteNode      Kind = "delete-node"
	RenameNode      Kind = "rename-node" // Name is the old one
	BeginTrial      Kind = "begin-trial"
	EndTrial        Kind = "end-trial"
	RestartNetwork  Kind = "restart-network"
	ApplyAddon      Kind = "apply"
	PruneAddon      Kind = "prune"
	SwitchIngress   Kind = "switch-ingress"
	InstallChart    Kind = "install-chart" // Name is a release; it is upgraded if it exists
	UninstallChart  Kind = "uninstall-chart"
	RemoveLeftovers Kind = "remove-rke1-leftovers"
	Rewrite         Kind = "rewrite"
	RestartAddons   Kind = "restart-add-ons"
	ForgetOldCA     Kind = "forget-old-ca"
)

// Steps on the operator's machine.
const (
	Save        Kind = "save"         // Name is one of the amendments in amend.go
	WriteLocal  Kind = "write-local"  // Name is the path of the state file
	DeleteLocal Kind = "delete-local" // Name is a path
)

// Waits. Each has a deadline, and changes nothing.
const (
	AwaitComponent   Kind = "await"
	AwaitHost        Kind = "await-host"
	AwaitReturn      Kind = "await-return" // Version is the boot that has to end, if one has to
	AwaitAddress     Kind = "await-address"
	AwaitEtcdVersion Kind = "await-etcd-version" // Name is a minor version
	AwaitLearner     Kind = "await-learner"
	AwaitQuorum      Kind = "await-quorum"
	AwaitRegistered  Kind = "await-registered"
	AwaitReady       Kind = "await-ready"
	AwaitAddon       Kind = "await-addon"
	AwaitChart       Kind = "await-chart"
	ReadAPI          Kind = "read-api"
	ReadOccupancy    Kind = "read-occupancy"
	ReadTokenHolders Kind = "read-token-holders"
)

// Phase groups steps for people. Its values are RKE1's log tags.
type Phase string

// The phases, in order of priority.
const (
	PhaseState        Phase = "state"
	PhaseImages       Phase = "images"
	PhaseFiles        Phase = "certificates"
	PhaseEtcd         Phase = "etcd"
	PhaseSnapshots    Phase = "snapshots"
	PhaseControlPlane Phase = "controlplane"
	PhaseWorker       Phase = "worker"
	PhaseSync         Phase = "sync"
	PhaseAddons       Phase = "addons"
	PhaseCharts       Phase = "charts"
	PhaseCleanup      Phase = "reconcile"
	PhaseRemove       Phase = "remove"
	PhaseMaintain     Phase = "maintain"
)

// Action is a step's identity: two steps with equal actions do the same thing.
type Action struct {
	Kind Kind
	Host string // an address
	Name string
	// Member is an etcd member's ID.
	Member uint64
	// Form is the form of an etcd container, of a wait, or of a cleaning.
	Form string
	// Version tells apart actions that are rightly done again: a container's digest, or the
	// record's serial.
	Version string
}

// Step is an action with the reason for it.
type Step struct {
	Action
	Phase  Phase
	Reason string
	Details
}

// Lane names what a step acts on. Steps in one lane run one after another.
type Lane struct{ Host, Name string }

// Decision is the planner's answer. With no steps, and none still running, the run is over:
// well if there is no refusal and nothing is blocked.
type Decision struct {
	Steps []Step
	// Refusal means that nothing more may be done.
	Refusal error
	// Blocked says what cannot be done, and what the operator can do about it.
	Blocked []string
	// Verify asks that everything be read once more before a run that changed something ends well.
	Verify bool
}

// Optional reports whether the step is only a head start, a second chance or a spare copy, whose failure harms nothing.
func (a Action) Optional() bool {
	return a.Kind == Prefetch && a.Name == installing ||
		(a.Kind == AwaitComponent || a.Kind == AwaitRegistered) && a.Form == secondChance || a.Kind == AwaitHost ||
		a.Kind == Snapshot && a.Name == BeforeRestore || a.Kind == MoveAddress || a.Kind == CopySnapshots
}

// NeedsLock reports whether a run must hold the lock to take the step. A second chance leads to a change, and
// would be given again once the lock is taken.
func (a Action) NeedsLock() bool { return !a.Waits() || a.Optional() }
