package plan

import (
	"fmt"
	"strings"

	"rke/internal/pure/machine"
	"rke/services"
)

// Describe says what a step does, given the world before it.
func (w *World) Describe(s Step) string {
	host := s.Host
	h := w.Host(s.Host)
	if h != nil {
		host = h.Name()
	} else if s.Member != 0 {
		host = fmt.Sprintf("member %x", s.Member)
	}
	text := descriptions(s.Kind)
	switch {
	case s.Kind == Start && s.Form != "" && s.Form != services.FormSteady:
		text = "Start etcd on {host} as " + s.Form
	case s.Kind == Start && h.Has(s.Name):
		text = "Restart {name} on {host}"
	case s.Kind == WriteFiles && s.Name == stateCopy:
		text = "Copy the state to {host}"
	case s.Kind == WriteFiles && s.Name == obsoleteFiles:
		text = "Delete " + strings.Join(h.Want.Obsolete, ", ") + " in " + machine.ConfigDir + " on {host}"
	case s.Kind == Save && s.Name == amendUnfence:
		text = "Let clients use {host} again"
	case s.Kind == Save && s.Host != "":
		text = "Forget {host}"
	}
	return strings.NewReplacer("{host}", host, "{name}", strings.ReplaceAll(s.Name, ",", ", ")).Replace(text)
}

func descriptions(kind Kind) string {
	return map[Kind]string{
		Pull:             "Pull {name} on {host}",
		Prefetch:         "Pull the add-ons' images on {host}",
		WriteFiles:       "Write certificates and files on {host}",
		Start:            "Start {name} on {host}",
		RemoveContainer:  "Remove {name} from {host}",
		LinkLogs:         "Link the logs on {host}",
		KillOrphans:      "Stop leftover pods on {host}",
		RemoveDockerPods: "Remove Docker's pods from {host}",
		MoveKubeletData:  "Move the volume data out of the kubelet's container on {host}",
		Clean:            "Clean {host}",
		AddLearner:       "Add {host} to etcd as a learner",
		Promote:          "Promote {host} to a voter",
		RemoveMember:     "Remove {host} from etcd",
		MoveLeader:       "Make {host} etcd's leader",
		SetAside:         "Stop etcd on {host} and set its data aside",
		Restore:          "Restore the snapshot on {host}",
		CheckV2Store:     "Check {host} for etcd v2 data",
		Snapshot:         "Take a snapshot",
		SyncNode:         "Label node {name}",
		Drain:            "Drain node {name}",
		Uncordon:         "Uncordon node {name}",
		DeleteNode:       "Delete node {name}",
		ApplyAddon:       "Apply add-on {name}",
		PruneAddon:       "Delete dropped add-on objects",
		RemoveLeftovers:  "Delete RKE1's Jobs and their rights",
		RestartAddons:    "Restart the add-ons' pods",
		ForgetOldCA:      "Take the old CA from aggregated API servers",
		Rewrite:          "Rewrite all {name}",
		Save:             "Save the state ({name})",
		AwaitComponent:   "Wait for {name} on {host}",
		AwaitLearner:     "Wait for the learner on {host}",
		AwaitQuorum:      "Wait for etcd's quorum",
		AwaitRegistered:  "Wait for node {name} to register",
		AwaitReady:       "Wait for node {name} to be Ready",
		AwaitAddon:       "Wait for add-on {name}",
		ReadAPI:          "Read nodes and add-ons",
	}[kind]
}
