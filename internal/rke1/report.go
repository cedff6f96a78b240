package rke1

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"rke/internal/fleet"
	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/internal/tools/parallel"
	"rke/services"
)

// Inspector asks a cluster that has been observed about what RKE1 left in it.
type Inspector struct {
	World *plan.World
	Fleet *fleet.Fleet
}

// Report is what moving the remaining hosts from RKE1 would do, and what stops it.
type Report struct{ Consequences, Blockers []string }

// Report inspects the hosts that have yet to be converted, and at their pods.
func (i *Inspector) Report(ctx context.Context) (Report, error) {
	w := i.World
	var report Report
	if w.Record.FromRKE1 && w.Record.Etcd.Stage == record.Formed {
		report.Consequences = []string{
			"RKE1's state file and a snapshot are kept first. From then on RKE1 must not be run on this cluster",
		}
		report.Blockers = disagreements(w)
	}
	hosts := slices.DeleteFunc(w.Wanted(plan.AnyNode), func(h *plan.Host) bool {
		return !h.Usable() || h.Frozen || !h.FromRKE1(machine.Kubelet)
	})
	if len(hosts) == 0 {
		return report, nil
	}
	var dockerRoots []string
	for _, h := range hosts {
		dockerRoots = append(dockerRoots, h.Engine.RootDir)
	}
	report.Consequences = append(report.Consequences,
		"Pods restart once, as each node is drained in turn and moves from cri-dockerd to containerd: "+
			plan.Names(hosts))
	// A takeover under way must be able to repair the API.
	if w.API.Known || w.Record.FromRKE1 {
		if err := i.reportWorkloads(ctx, &report, dockerRoots); err != nil {
			return report, fmt.Errorf("cannot tell what a takeover would do to the workloads. "+
				"If the API is down, repair it with RKE1 first: %w", err)
		}
	}
	describe := func(h *plan.Host) string { return i.describeDocker(ctx, h) }
	report.Consequences = append(report.Consequences, parallel.Each(i.Fleet.Concurrency, hosts, describe)...)
	return report, nil
}

func (i *Inspector) reportWorkloads(ctx context.Context, report *Report, dockerRoots []string) error {
	if i.Fleet.Clients() == nil {
		return errors.New("there are no keys to ask the API with")
	}
	ctx, cancel := context.WithTimeout(ctx, fleet.StepTimeout)
	defer cancel()
	found, err := i.Fleet.Clients().Kube.TakeoverReport(ctx, dockerRoots...)
	if err != nil {
		return err
	}
	c := i.World.Config
	unmanaged := "These pods have no controller, so the drain of their node stops. " +
		"Delete them, or set upgrade_strategy.node_drain_input.force"
	if c.UpgradeStrategy.NodeDrainInput.Force {
		unmanaged = "These pods have no controller, so the drain deletes them for good"
	}
	report.Consequences = slices.Concat(report.Consequences,
		listed("These images may exist only in Docker, where containerd does not look. Push them to a registry",
			found.LocalImages),
		listed("These pods mount Docker's socket, where they will no longer see pods", found.DockerSocket),
		listed("These pods read Docker's directory. Pods' logs will be in /var/log/pods, in the CRI format",
			found.DockerDirectory),
		listed("These pods lose the content of their emptyDir volumes", found.LocalData),
		listed(unmanaged, found.Unmanaged))
	// An image that the user chose is trusted to have a working iscsiadm.
	report.Blockers = append(report.Blockers, listed("the new kubelet could not mount these volumes. "+
		"Move them to a CSI driver, or for iSCSI name an image with iscsiadm in system_images.kubelet",
		found.Blockers(c.SystemImages.Kubelet != ""))...)
	return nil
}

func listed(title string, names []string) []string {
	if len(names) == 0 {
		return nil
	}
	return []string{title + ": " + strings.Join(names, ", ")}
}

func (i *Inspector) describeDocker(ctx context.Context, h *plan.Host) string {
	runtime := "Docker's default runtime is " + h.Engine.DefaultRuntime
	if h.Engine.DefaultRuntime != "runc" {
		runtime += ", but pods will run under runc"
	}
	ctx, cancel := context.WithTimeout(ctx, fleet.StepTimeout)
	defer cancel()
	images, err := i.Fleet.Get(h.Node.Address).Docker.ImageBytes(ctx)
	if err != nil {
		return fmt.Sprintf("%s: %s; its room for the images twice is unknown: %v", h.Name(), runtime, err)
	}
	room := describeRoom(images, h.Disk.System.FreeBytes)
	if c := i.World.Config; c.Services.Containerd.Root != "" {
		room += ". That is Docker's disk; check " + services.RuntimeRoot(c, h.Engine) + " if it is on another"
	}
	return h.Name() + ": " + runtime + "; " + room
}

func describeRoom(images, free int64) string {
	const gib = 1 << 30
	sizes := fmt.Sprintf("(%.1f GiB of images, %.1f GiB free)", float64(images)/gib, float64(free)/gib)
	// containerd keeps each layer packed as well as unpacked.
	if free < images+images/2 {
		return "the disk has no room for the images twice " + sizes +
			": run `docker image prune --all` there, or set services.containerd.root"
	}
	return "the disk has room for the images twice " + sizes
}

// VolumeBlockers are what stops a takeover, for a restore that would make one.
func (i *Inspector) VolumeBlockers(ctx context.Context) ([]string, error) {
	if !i.World.Record.FromRKE1 || !i.World.API.Known {
		return nil, nil
	}
	var report Report
	err := i.reportWorkloads(ctx, &report, nil)
	return report.Blockers, err
}
