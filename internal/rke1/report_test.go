package rke1

import (
	"strings"
	"testing"

	"rke/internal/pure/machine"
	"rke/internal/tools/rke1test"
)

func TestTheReportNamesChangedDefaultsAndWarnsOnlyOfHarm(t *testing.T) {
	rke1test.Clusters(t, func(t *testing.T, c rke1test.Cluster) {
		w := seen(t, c)
		fromFixture(Learn(w))
		resolve(t, w, c)
		for component, flag := range map[string]string{
			machine.Kubelet: "--streaming-connection-idle-timeout=30m", machine.Etcd: "--election-timeout=5000",
		} {
			instance := w.Hosts[0].Instances[component]
			instance.Args = append(instance.Args, flag)
			w.Hosts[0].Instances[component] = instance
		}
		worker := w.Hosts[2]
		worker.Node.Role, worker.Instances[machine.APIProxy] = []string{"worker"}, machine.Instance{}
		w.Render(worker)
		cache := []string{"shop/cache-0"}
		w.Occupancy.Nodes = map[string]machine.Occupants{"node1": {WithLocalData: cache, Restartable: cache}}

		report := Describe(w)
		for _, want := range []string{
			"keep their emptyDir data: shop/cache-0", "Port 6443 closes to other machines on node3",
			"after 4h, not 30m", "after 1000 ms of silence, not 5000", "signing requests are signed",
		} {
			if facts := strings.Join(report.Facts, "\n"); !strings.Contains(facts, want) {
				t.Errorf("no %q in:\n%s", want, facts)
			}
		}
		if len(report.Cautions) > 0 {
			t.Errorf("it warns of %q", report.Cautions)
		}
		built := []machine.Image{{Name: "everywhere:1", OnlyHere: true}, {Name: "scarce:1", OnlyHere: true}}
		w.Needs.Images, w.Needs.Stock = []string{"everywhere:1", "scarce:1"}, map[string]machine.Stock{}
		for _, h := range w.Hosts {
			w.Needs.Stock[h.Node.Address] = machine.Stock{Images: built}
		}
		w.Needs.Stock[worker.Node.Address] = machine.Stock{Images: built[:1]}
		if got := Describe(w).Cautions; len(got) != 1 || !strings.HasSuffix(got[0], "have them: scarce:1") {
			t.Errorf("with an image that one worker lacks it warns of %q", got)
		}
		w.Needs.Images = nil
		w.Config.UpgradeStrategy.NodeDrainInput.DeleteLocalData = true
		if got := Describe(w).Cautions; len(got) != 1 || !strings.Contains(got[0], "shop/cache-0") {
			t.Errorf("with delete_local_data it warns of %q", got)
		}
	})
}
