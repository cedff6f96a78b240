package plan

import (
	"slices"
	"testing"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

func TestEachHostIsSentOnlyWhatItsPodsMayNeed(t *testing.T) {
	t.Parallel()
	r := newRollout(t, "v1.34.3")
	own := r.Config.Images()
	r.Archive = machine.Archive{Path: "all.tar", Images: map[string]machine.ArchivedImage{}}
	for name, reach := range map[string]machine.Reach{
		own.Pause: "", own.CoreDNS: "", own.APIServer: "",
		"a.test/shop:2": machine.OnWorkers, "a.test/cni:1": machine.OnAllNodes,
	} {
		r.Archive.Images[name] = machine.ArchivedImage{Digests: map[string]string{"": "sha256:1"}, Reach: reach}
	}
	controlPlane := &Host{Node: config.Node{Role: []string{config.RoleControlPlane}}}
	if got := r.lackingPodImages(controlPlane); !slices.Equal(got, []string{"a.test/cni:1", own.Pause}) {
		t.Errorf("a control plane host lacks %q", got)
	}

	worker := r.Hosts[4]
	worker.PodImages = map[string]string{"a.test/shop:1": "sha256:0", "a.test/other:1": "sha256:0",
		own.Pause: "sha256:1"}
	step := r.step(PhaseImages, sendTo(worker), "")
	if !slices.Equal(step.Images, []string{"a.test/cni:1", "a.test/shop:2", own.CoreDNS}) ||
		!slices.Equal(step.Unpin, []string{"a.test/shop:1"}) {
		t.Errorf("a worker is sent %q, and unpins %q", step.Images, step.Unpin)
	}

	r.withReleases(machine.Release{ID: "a/shop", Installed: true, Change: "values"})
	changes, _ := r.play("Send the pods' images to n5")
	r.never(changes, "chart")
	r.inStages(r.mustPlay(), "Send the pods' images to n5", "Upgrade chart")
	r.never(r.mustPlay(), "Send")
}
