package plan

import (
	"strings"
	"testing"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

// withReleases lists each that is not dropped in the file too.
func (r rollout) withReleases(releases ...machine.Release) rollout {
	r.API.Releases = releases
	for _, release := range releases {
		if namespace, name, _ := strings.Cut(release.ID, "/"); !release.Dropped {
			r.Config.Charts = append(r.Config.Charts, config.Chart{Namespace: namespace, Name: name})
		}
	}
	return r
}

func TestChartsGoInOrderBetweenTwoPassesOverTheUsersObjects(t *testing.T) {
	t.Parallel()
	r := newRollout(t, "v1.34.3").withReleases(
		machine.Release{ID: "a/z", Change: "it is new"}, machine.Release{ID: "a/y", Installed: true, Change: "values"},
		machine.Release{ID: "a/old", Dropped: true})
	r.API.Addons[UserAddon] = machine.Addon{Missing: []string{"ClusterIssuer own"}}
	changes := r.mustPlay()
	r.inStages(changes, "Apply what needs no chart", "Install chart a/z", "Upgrade chart a/y", "Apply add-on user")
	r.never(changes, "Uninstall")
	r.Request.Prune = true
	r.inStages(r.mustPlay(), "Uninstall chart a/old")
}

func TestAChartThatFailsHoldsBackThoseAfterIt(t *testing.T) {
	t.Parallel()
	for failing, first := range map[string]machine.Release{
		"Install chart a/first":  {ID: "a/first", Change: "it is new"},
		"Wait for chart a/first": {ID: "a/first", Installed: true, NotReady: "no pod"},
		"":                       {ID: "a/first", Stuck: "it is pending"},
	} {
		r := newRollout(t, "v1.34.3").withReleases(first, machine.Release{ID: "a/second", Change: "it is new"},
			machine.Release{ID: "a/old", Dropped: true})
		r.Request.Prune = true
		r.API.Addons[UserAddon] = machine.Addon{Missing: []string{"ClusterIssuer own"}}
		changes, problem := r.play(failing)
		if r.never(changes, "a/second", "Uninstall", "Apply add-on user"); !strings.Contains(problem, "a/first") {
			t.Errorf("%q ends with %q", failing, problem)
		}
	}
}

func TestABootstrapChartIsAwaitedLast(t *testing.T) {
	t.Parallel()
	r := newRollout(t, "v1.34.3").withReleases(
		machine.Release{ID: "a/network", Installed: true, NotReady: "no pod"}, machine.Release{ID: "a/cloud",
			Change: "new"})
	r.API.Releases = append(r.API.Releases, machine.Release{ID: "a/old", Dropped: true})
	r.Config.Charts[0].Bootstrap, r.Request.Prune = true, true
	changes, problem := r.play("Wait for chart a/network")
	r.never(changes, "Uninstall")
	if r.inStages(changes, "Install chart a/cloud"); !strings.Contains(problem, "a/network") {
		t.Errorf("the run ends with %q", problem)
	}
}

func TestChartsFollowAnUpgrade(t *testing.T) {
	t.Parallel()
	r := newRollout(t, "v1.33.4")
	r.want("v1.34.3")
	r.withReleases(machine.Release{ID: "a/b", Installed: true, Change: "values"})
	r.inStages(r.mustPlay(), "Restart kubelet", "Upgrade chart a/b")
}

func TestALossOfAReleasesSettingsNeedsItsName(t *testing.T) {
	t.Parallel()
	r := newRollout(t, "v1.34.3").withReleases(machine.Release{ID: "a/b", Installed: true, Change: "x", Loss: "values"})
	r.Request.ReplaceReleases = []string{"other"}
	if changes, problem := r.play(""); len(changes) > 0 || !strings.Contains(problem, "--replace-release a/b") {
		t.Errorf("got %q after %q", problem, changes)
	}
	r.Request.ReplaceReleases = []string{"b"}
	r.inStages(r.mustPlay(), "Upgrade chart a/b")
}

func TestKubeProxyGoesOnlyOnceItsReplacementWorks(t *testing.T) {
	t.Parallel()
	r := newRollout(t, "v1.34.3").withReleases(machine.Release{ID: "a/cilium", Installed: true, Change: "values"})
	file := *r.Config
	file.Services.KubeProxy.Enabled = new(false)
	r.SetConfig(&file)
	changes, _ := r.play("Upgrade chart a/cilium")
	r.never(changes, "Remove kube-proxy")
	r.inStages(r.mustPlay(), "Upgrade chart a/cilium", "Remove kube-proxy from n1", "Remove kube-proxy from n5")
}
