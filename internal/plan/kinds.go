package plan

import (
	"maps"
	"slices"

	"rke/internal/pure/machine"
)

// kind is all that the planner knows of one kind of step. Package apply has its handler.
type kind struct {
	// sentence may hold {host} and {name}. variant, if set, may give another.
	sentence string
	variant  func(Step, *Host) string
	// failure, if set, replaces the sentence in the report of a failure. It may hold {label} and {error}.
	failure func(Action) string
	medium  medium
	// lane is by default the kind's own on the step's host.
	lane      func(Action) Lane
	takesDown func(Action) Outage
	// unsettlesAddons means that add-ons have to be awaited again afterwards.
	unsettlesAddons func(Action) bool
	detail          func(*World, *Step, *Host)
	predict         func(*World, Step, *Host) error
}

// medium is what a step acts through.
type medium int

const (
	viaHost   medium = iota // a host's Docker or etcd
	viaAPI                  // the Kubernetes API
	localFile               // such a step is done alone and at once
	readsOnly
)

// Outage is a set of things that a step takes out of service on its host.
type Outage uint8

// What can be taken out of service.
const (
	EtcdVote Outage = 1 << iota
	APIServer
	Pods
	Controllers // the controller manager or the scheduler
	APIProxy
	NodeAgents   // the kubelet, the runtime or kube-proxy, whose restart pods outlive
	AddressAgent // one that may hold the API's virtual address
)

var kinds = map[Kind]kind{
	Pull: {
		sentence: "Pull {name} on {host}", variant: pullSentence, lane: imageLane, detail: pullDetails,
		predict: predictPull,
	},
	SendImages: {sentence: "Send the pods' images to {host}", detail: sendDetails, predict: predictSent},
	Prefetch:   {sentence: "Pull the add-ons' images on {host}", detail: prefetchDetails, predict: noEffect},
	CarryImages: {
		sentence: "Copy the workloads' images from Docker to containerd on {host}", predict: noEffect,
	},
	WriteFiles: {sentence: "Write certificates and files on {host}", variant: writeSentence, predict: predictWrite},
	Start: {
		sentence: "Start {name} on {host}", variant: startSentence, lane: componentLane,
		takesDown: componentOutage, unsettlesAddons: hostsPods, detail: startDetails, predict: predictStart,
	},
	RemoveContainer: {
		sentence: "Remove {name} from {host}", lane: componentLane, takesDown: componentOutage,
		detail: removalDetails, predict: predictRemoval,
	},
	LinkLogs: {sentence: "Link the logs on {host}", predict: predictLinks},
	KillOrphans: {
		sentence: "Stop leftover pods on {host}", takesDown: always(Pods), unsettlesAddons: always(true),
		predict: noEffect,
	},
	StopPods: {
		sentence: "Stop all pods on {host}", takesDown: always(Pods), unsettlesAddons: always(true),
		predict: predictStoppedPods,
	},
	RemoveDockerPods: {
		sentence: "Remove Docker's pods from {host}", takesDown: always(Pods), detail: dockerPodsDetails,
		predict: predictNoDockerPods,
	},
	MoveKubeletData: {
		sentence: "Move the volume data out of the kubelet's container on {host}", lane: componentLane,
		predict: predictRemoval,
	},
	Clean: {
		sentence: "Clean {host}", variant: cleanSentence, failure: cleanFailure,
		takesDown: always(EtcdVote | APIServer | Pods), detail: cleanDetails, predict: predictClean,
	},
	EraseRemains: {
		sentence: "Move the snapshots of {host} to the etcd hosts, and erase its old etcd data",
		lane:     always(Lane{Name: "snapshots"}), detail: remainsDetails, predict: predictNoRemains,
	},

	CopySnapshots: {
		sentence: "Copy named snapshots to {host}", lane: always(Lane{Name: "snapshots"}), detail: copyDetails,
		predict: predictCopies,
	},
	DeleteSnapshot: {sentence: "Delete snapshot {name} on {host}", variant: deleteSentence, predict: noEffect},
	MoveAddress:    {sentence: "Move the API's address away from {host}", lane: apiServerLane, predict: noEffect},
	RunCommand: {
		sentence: "Run the command on {host}", failure: always("the command failed on {label}: {error}"),
		lane: turnLane, takesDown: wholeHost, predict: noEffect,
	},
	Reboot:     {sentence: "Reboot {host}", lane: turnLane, takesDown: wholeHost, predict: noEffect},
	RetakeLock: {sentence: "Lock {host} again", lane: turnLane, predict: noEffect},

	AddLearner: {sentence: "Add {host} to etcd as a learner", detail: viaVoter, predict: predictMembers},
	Promote:    {sentence: "Promote {host} to a voter", detail: viaVoter, predict: predictMembers},
	RemoveMember: {
		sentence: "Remove {host} from etcd", takesDown: always(EtcdVote), detail: viaOtherVoter,
		predict: predictMembers,
	},
	MoveMember: {
		sentence: "Tell etcd the new address of {host}", takesDown: always(EtcdVote), detail: moveDetails,
		predict: predictMembers,
	},
	MoveLeader: {sentence: "Make {host} etcd's leader", detail: viaLeader, predict: predictMembers},
	SetAside: {
		sentence: "Stop etcd on {host} and set its data aside", takesDown: always(EtcdVote),
		detail: setAsideDetails, predict: predictSetAside,
	},
	Restore:      {sentence: "Restore the snapshot on {host}", predict: predictRestore},
	CheckV2Store: {sentence: "Check {host} for etcd v2 data", predict: noEffect},
	Snapshot:     {sentence: "Take a snapshot", predict: noEffect},
	TryRestore: {
		sentence: "Copy the snapshot to {host} and try it out",
		failure:  always("the trial restore on {label} failed: {error}"), detail: trialDetails, predict: noEffect,
	},
	CopyData: {
		sentence: "Copy the data of {host}", failure: always("cannot copy the data of {label}: {error}"),
		predict: noEffect,
	},
	KeepData: {sentence: "Keep the newest data as a snapshot", failure: always("{error}"), predict: noEffect},
	Compact:  {sentence: "Compact etcd's history", detail: compactDetails, predict: predictCompaction},
	Defragment: {
		sentence: "Defragment {host}", failure: always("on {label}: {error}"), takesDown: always(EtcdVote),
		predict: predictDefragment,
	},
	ClearAlarm: {sentence: "Clear the {name} alarm of {host}", detail: viaVoter, predict: predictNoAlarm},

	SyncNode: {
		sentence: "Label node {name}", medium: viaAPI, lane: nodeLaneOf, unsettlesAddons: always(true),
		predict: onNode(predictMeta),
	},
	Drain: {
		sentence: "Drain node {name}", medium: viaAPI, lane: nodeLaneOf, takesDown: always(Pods),
		unsettlesAddons: always(true), detail: drainDetails, predict: onNode(predictCordon),
	},
	Uncordon: {
		sentence: "Uncordon node {name}", medium: viaAPI, lane: nodeLaneOf, unsettlesAddons: always(true),
		detail: uncordonDetails, predict: onNode(predictUncordon),
	},
	DeleteNode: {
		sentence: "Delete node {name}", medium: viaAPI, lane: nodeLaneOf, takesDown: always(Pods),
		unsettlesAddons: always(true), predict: predictNoNode,
	},
	RenameNode: {
		sentence: "Rename node {name} to {host}", medium: viaAPI, lane: nodeLaneOf, takesDown: always(Pods),
		unsettlesAddons: always(true), predict: predictRename,
	},
	BeginTrial: {
		sentence: "Note the Ready workloads of node {name}", medium: viaAPI, lane: nodeLaneOf,
		detail: beginTrialDetails, predict: predictTrial,
	},
	EndTrial: {
		sentence: "Check node {name} and its workloads", medium: viaAPI, lane: nodeLaneOf,
		detail: endTrialDetails, predict: predictTrial,
	},
	RestartNetwork: {
		sentence: "Restart flannel on node {name}", medium: viaAPI, lane: nodeLaneOf, unsettlesAddons: always(true),
		predict: onNode(predictRouted),
	},
	ApplyAddon: {
		sentence: "Apply add-on {name}", variant: applySentence, medium: viaAPI, lane: addonLane, detail: applyDetails,
		predict: predictApply,
	},
	SwitchIngress: {
		sentence: "Switch the ingress controller on {host}", medium: viaAPI, lane: addonLane, predict: predictSwitch,
	},
	InstallChart: {
		sentence: "Install chart {name}", variant: chartSentence, medium: viaAPI, lane: chartLane, detail: chartDetails,
		predict: predictChart,
	},
	UninstallChart: {sentence: "Uninstall chart {name}", medium: viaAPI, lane: chartLane, predict: predictChart},
	PruneAddon: {
		sentence: "Delete dropped add-on objects", medium: viaAPI, lane: addonLane, predict: onAddon(predictPrune),
	},
	RemoveLeftovers: {sentence: "Delete RKE1's Jobs and their rights", medium: viaAPI, predict: predictNoLeftovers},
	Rewrite:         {sentence: "Rewrite all {name}", medium: viaAPI, predict: noEffect},
	RestartAddons: {
		sentence: "Restart the add-ons' pods", medium: viaAPI, detail: restartAddonsDetails, predict: noEffect,
	},
	ForgetOldCA: {sentence: "Take the old CA from aggregated API servers", medium: viaAPI, predict: predictNoRetiredCA},

	Save: {
		sentence: "Save the state ({name})", variant: saveSentence, medium: localFile, detail: saveDetails,
		predict: predictSave,
	},
	WriteLocal:  {sentence: "Write {name}", medium: localFile, predict: predictFreshStateFile},
	DeleteLocal: {sentence: "Delete {name}", medium: localFile, predict: noEffect},

	AwaitComponent: {
		sentence: "Wait for {name} on {host}", medium: readsOnly, lane: componentLane, detail: awaitDetails,
		predict: predictHealth,
	},
	AwaitHost:   {sentence: "Try {host} again", medium: readsOnly, detail: awaitHostDetails, predict: noEffect},
	AwaitReturn: {sentence: "Wait for {host} to be back", medium: readsOnly, lane: turnLane, predict: predictReturn},
	AwaitAddress: {
		sentence: "Wait for the API to answer {host} at its virtual address", medium: readsOnly,
		predict: predictAddress,
	},
	ReadTokenHolders: {sentence: "Look for tokens of the old key", medium: readsOnly, predict: noEffect},
	AwaitEtcdVersion: {
		sentence: "Wait for etcd's cluster version to be {name}", medium: readsOnly, detail: viaVoter,
		predict: noEffect,
	},
	AwaitLearner: {
		sentence: "Wait for the learner on {host}", medium: readsOnly, detail: learnerDetails, predict: predictMembers,
	},
	AwaitQuorum: {sentence: "Wait for etcd's quorum", medium: readsOnly, detail: quorumDetails, predict: predictQuorum},
	AwaitRegistered: {
		sentence: "Wait for node {name} to register", medium: readsOnly, lane: nodeLaneOf,
		predict: onNode(predictRegistered),
	},
	AwaitReady: {
		sentence: "Wait for node {name} to be Ready", medium: readsOnly, lane: nodeLaneOf,
		unsettlesAddons: always(true), predict: onNode(predictReady),
	},
	AwaitAddon: {
		sentence: "Wait for add-on {name}", medium: readsOnly, lane: addonLane, predict: onAddon(predictAddonReady),
	},
	AwaitChart: {sentence: "Wait for chart {name}", medium: readsOnly, lane: addonLane, predict: predictChart},
	ReadAPI:    {sentence: "Read nodes and add-ons", medium: readsOnly, predict: predictKnownAPI},
	ReadOccupancy: {
		sentence: "Read what runs on the nodes to be drained", medium: readsOnly, predict: predictEmptyNodes,
	},
}

// Kinds lists every kind of step.
func Kinds() []Kind { return slices.Sorted(maps.Keys(kinds)) }

func always[T any](value T) func(Action) T { return func(Action) T { return value } }

// Waits reports whether the step only watches.
func (a Action) Waits() bool { return kinds[a.Kind].medium == readsOnly }

// Local reports whether the step changes a file of the operator's.
func (a Action) Local() bool { return kinds[a.Kind].medium == localFile }

func (a Action) needsAPI() bool { return kinds[a.Kind].medium == viaAPI }

func (a Action) awaitsAPIServer() bool {
	return a.Kind == AwaitComponent && a.Name == machine.APIServer && !a.Optional()
}

// Lane returns the step's lane.
func (a Action) Lane() Lane {
	if lane := kinds[a.Kind].lane; lane != nil {
		return lane(a)
	}
	return Lane{a.Host, string(a.Kind)}
}

func componentLane(a Action) Lane { return Lane{a.Host, a.Name} }
func imageLane(a Action) Lane     { return Lane{a.Host, "image " + a.Name} }
func addonLane(a Action) Lane     { return Lane{Name: "add-on " + a.Name} }
func chartLane(Action) Lane       { return Lane{Name: "charts"} }
func apiServerLane(a Action) Lane { return Lane{a.Host, machine.APIServer} }
func turnLane(a Action) Lane      { return Lane{a.Host, "turn"} }
func nodeLaneOf(a Action) Lane    { return nodeLane(a.Name) }
func nodeLane(name string) Lane   { return Lane{Name: "node " + name} }

// TakesDown says what the step takes out of service, if that is in service when it begins.
func (a Action) TakesDown() Outage {
	if takesDown := kinds[a.Kind].takesDown; takesDown != nil {
		return takesDown(a)
	}
	return 0
}

var componentOutages = map[string]Outage{
	machine.Etcd: EtcdVote, machine.APIServer: APIServer, machine.APIProxy: APIProxy,
	machine.ControllerManager: Controllers, machine.Scheduler: Controllers,
	machine.Containerd: NodeAgents, machine.Kubelet: NodeAgents, machine.KubeProxy: NodeAgents,
	machine.VirtualIP: AddressAgent,
}

func componentOutage(a Action) Outage { return componentOutages[a.Name] }

func hostsPods(a Action) bool { return a.Name == machine.Kubelet || a.Name == machine.Containerd }
