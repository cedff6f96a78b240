package rke1

import (
	"fmt"
	"slices"
	"strings"

	"rke/internal/fleet"
	"rke/internal/plan"
	"rke/internal/pure/record"
)

// Inspector asks a cluster that has been observed about what RKE1 left in it.
type Inspector struct {
	World *plan.World
	Fleet *fleet.Fleet
}

// Report is what moving the remaining hosts from RKE1 changes for the cluster's users.
type Report struct {
	// Cautions name what is lost or stops working. Facts need nobody to act.
	Cautions, Facts []string
	// Blockers are what stops the takeover besides the planner's refusals.
	Blockers []string
}

// Describe goes by the world's Needs and Occupancy.
func Describe(w *plan.World) (report Report) {
	if hosts := w.HostsToConvert(); len(hosts) > 0 {
		report.addPods(w, hosts)
		report.addImages(w, hosts)
	}
	report.Facts = append(report.Facts, changedDefaults(w)...)
	if w.Record.FromRKE1 && w.Record.Etcd.Stage == record.Formed {
		report.Facts = append(report.Facts,
			"RKE1's state file and a snapshot are kept first. From then on RKE1 must not be run on this cluster")
		report.Blockers = disagreements(w)
	}
	return report
}

func (r *Report) addPods(w *plan.World, hosts []*plan.Host) {
	var staying, emptied, deleted []string
	drain := w.Config.UpgradeStrategy.NodeDrainInput
	for _, h := range hosts {
		found := w.OccupantsOf(h)
		if staying = append(staying, found.Restartable...); drain.DeleteLocalData {
			emptied = append(emptied, found.WithLocalData...)
		}
		if drain.Force {
			deleted = append(deleted, found.Unmanaged...)
		}
	}
	r.Cautions = slices.Concat(
		listed("These pods lose their emptyDir data, since delete_local_data is set", emptied),
		listed("These pods have no controller and are deleted for good, since force is set", deleted),
		listed("These pods mount Docker's socket or its directory, where they will no longer see pods",
			w.Needs.DockerSocket),
		listed("These pods read Docker's data, where they will no longer find pods' logs", w.Needs.DockerDirectory))
	r.Facts = slices.Concat(
		[]string{"Pods restart once, as each node is drained in turn and moves from cri-dockerd to containerd: " +
			plan.Names(hosts)},
		listed("These pods restart in place, and keep their emptyDir data", staying),
		[]string{"`docker ps` will show no pods. Their logs are in /var/log/pods, in the CRI format, " +
			"and Docker's log driver no longer gets them"})
}

func (r *Report) addImages(w *plan.World, hosts []*plan.Host) {
	var carried, left []string
	var most int64
	for _, h := range hosts {
		stock := w.Needs.Stock[h.Node.Address]
		named := stock.Named(w.Needs.Images)
		for _, image := range stock.Images {
			if image.OnlyHere && slices.Contains(named, image) {
				carried = append(carried, image.Name)
			} else if image.OnlyHere && !strings.Contains(image.Name, "/rancher/") {
				left = append(left, image.Name)
			}
		}
		most = max(most, w.RoomForImages(h))
	}
	r.Cautions = append(r.Cautions, listed("These images came from no registry, and some workers lack them. "+
		"Push them, unless their pods are tied to the hosts that have them", notOnEveryWorker(w, hosts, carried))...)
	r.Facts = slices.Concat(r.Facts,
		[]string{fmt.Sprintf("containerd gets the workloads' images, which take up to %s more on a host. "+
			"Pods cannot use an image that is built in Docker later", plan.Gibibytes(most))},
		listed("These images came from no registry, and are copied from Docker", carried),
		listed("These came from no registry either, but stay in Docker, since no workload names them", left))
}

// notOnEveryWorker are the images whose pods a drain may send to a host that cannot start them.
func notOnEveryWorker(w *plan.World, hosts []*plan.Host, images []string) (scarce []string) {
	for _, image := range slices.Compact(slices.Sorted(slices.Values(images))) {
		lacks := func(h *plan.Host) bool {
			stock := w.Needs.Stock[h.Node.Address]
			return h.Node.IsWorker() && len(stock.Named([]string{image})) == 0
		}
		if slices.ContainsFunc(hosts, lacks) {
			scarce = append(scarce, image)
		}
	}
	return scarce
}

func listed(title string, names []string) []string {
	const most = 20
	names = slices.Compact(slices.Sorted(slices.Values(names)))
	switch {
	case len(names) == 0:
		return nil
	case len(names) > most:
		return []string{fmt.Sprintf("%s: %s and %d more", title, strings.Join(names[:most], ", "), len(names)-most)}
	}
	return []string{title + ": " + strings.Join(names, ", ")}
}

func fromRKE1(w *plan.World, component string) []*plan.Host {
	return slices.DeleteFunc(w.Wanted(plan.AnyNode), func(h *plan.Host) bool {
		return !h.Usable() || h.Frozen || !h.FromRKE1(component) || !h.Wants(component)
	})
}
