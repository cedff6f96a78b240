package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"rke/internal/plan"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/services"
)

// takeoverReport is what moving the remaining hosts from RKE1 would do, and what stops it.
type takeoverReport struct{ consequences, blockers []string }

// agreeToTakeover shows the consequences, and goes on only with --adopt or the operator's yes.
func (s *Session) agreeToTakeover(ctx context.Context, ask func(context.Context, string) (bool, error)) error {
	w := s.world
	// A restore made its checks before it was committed, and must be able to finish.
	if !w.Record.Takeover.Converting && !w.Record.FromRKE1 || w.Record.Etcd.Stage == record.Restoring {
		return nil
	}
	// Nobody is asked to agree to what would then be refused.
	asIfAgreed := *w
	asIfAgreed.Request.Adopt = true
	if refusal := plan.Next(&asIfAgreed).Refusal; refusal != nil {
		return refusal
	}
	report, err := s.reportTakeover(ctx)
	if err != nil {
		return err
	}
	for _, line := range report.consequences {
		s.Log.Warn("[takeover] " + line)
	}
	switch {
	case len(report.blockers) > 0:
		return append(Problems(report.blockers), "Nothing was changed")
	case !w.Record.FromRKE1 || w.Request.Adopt:
		return nil
	case ask == nil:
		return plan.ErrNotAdopted
	}
	s.Progress.Pause(func() { w.Request.Adopt, err = ask(ctx, "RKE1 made this cluster. Take it over?") })
	if !w.Request.Adopt && ctx.Err() == nil {
		return plan.ErrNotAdopted
	}
	return err
}

// lookAhead adds to a plan what `up` would say before it begins.
func (s *Session) lookAhead(ctx context.Context, result *Plan) error {
	if plan.Next(s.world).Refusal != nil {
		return nil
	}
	result.Warnings = slices.Concat(result.Warnings, s.upgradeWarnings(ctx), s.volumeWarnings(ctx))
	report, err := s.reportTakeover(ctx)
	if err != nil {
		return Problems{err.Error()}
	}
	if result.Takeover = append(result.Takeover, report.consequences...); len(report.blockers) > 0 {
		return Problems(report.blockers)
	}
	return nil
}

func (s *Session) reportTakeover(ctx context.Context) (takeoverReport, error) {
	w := s.world
	var report takeoverReport
	if w.Record.FromRKE1 && w.Record.Etcd.Stage == record.Formed {
		report.consequences = []string{"RKE1's state file and a snapshot are kept first. From then on RKE1 must not be run on this cluster"}
		report.blockers = disagreements(w)
	}
	hosts := slices.DeleteFunc(w.Wanted(plan.AnyNode), func(h *plan.Host) bool { return !h.Usable() || h.Frozen || !h.FromRKE1(machine.Kubelet) })
	if len(hosts) == 0 {
		return report, nil
	}
	var names, dockerRoots []string
	for _, h := range hosts {
		names, dockerRoots = append(names, h.Name()), append(dockerRoots, h.Engine.RootDir)
	}
	report.consequences = append(report.consequences, "Pods restart once, as each node is drained in turn and moves from cri-dockerd to containerd: "+strings.Join(names, ", "))
	// A takeover under way must be able to repair the API.
	if w.API.Known || w.Record.FromRKE1 {
		if err := s.reportWorkloads(ctx, &report, dockerRoots); err != nil {
			return report, fmt.Errorf("cannot tell what a takeover would do to the workloads, so nothing was changed. If the API is down, repair it with RKE1 first: %w", err)
		}
	}
	report.consequences = append(report.consequences, each(s.Concurrency, hosts, func(h *plan.Host) string { return s.describeDocker(ctx, h) })...)
	return report, nil
}

func (s *Session) reportWorkloads(ctx context.Context, report *takeoverReport, dockerRoots []string) error {
	if s.access == nil {
		return errors.New("there are no keys to ask the API with")
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	found, err := s.access.kube.TakeoverReport(ctx, dockerRoots...)
	if err != nil {
		return err
	}
	c := s.world.Config
	unmanaged := "These pods have no controller, so the drain of their node stops. Delete them, or set upgrade_strategy.node_drain_input.force"
	if c.UpgradeStrategy.NodeDrainInput.Force {
		unmanaged = "These pods have no controller, so the drain deletes them for good"
	}
	report.consequences = slices.Concat(report.consequences,
		listed("These images may exist only in Docker, where containerd does not look. Push them to a registry", found.LocalImages),
		listed("These pods mount Docker's socket, where they will no longer see pods", found.DockerSocket),
		listed("These pods read Docker's directory. Pods' logs will be in /var/log/pods, in the CRI format", found.DockerDirectory),
		listed("These pods lose the content of their emptyDir volumes", found.LocalData),
		listed(unmanaged, found.Unmanaged))
	// An image that the user chose is trusted to have a working iscsiadm.
	report.blockers = append(report.blockers, listed("the new kubelet could not mount these volumes. Move them to a CSI driver, or for iSCSI "+
		"name an image with iscsiadm in system_images.kubelet", found.Blockers(c.SystemImages.Kubelet != ""))...)
	return nil
}

func listed(title string, names []string) []string {
	if len(names) == 0 {
		return nil
	}
	return []string{title + ": " + strings.Join(names, ", ")}
}

func (s *Session) describeDocker(ctx context.Context, h *plan.Host) string {
	runtime := "Docker's default runtime is " + h.Engine.DefaultRuntime
	if h.Engine.DefaultRuntime != "runc" {
		runtime += ", but pods will run under runc"
	}
	ctx, cancel := context.WithTimeout(ctx, stepTimeout)
	defer cancel()
	images, err := s.fleet.get(h.Node.Address).ImageBytes(ctx)
	if err != nil {
		return fmt.Sprintf("%s: %s; its room for the images twice is unknown: %v", h.Name(), runtime, err)
	}
	room := describeRoom(images, h.Disk.System.FreeBytes)
	if s.world.Config.Services.Containerd.Root != "" {
		room += ". That is Docker's disk; check " + services.RuntimeRoot(s.world.Config, h.Engine) + " if it is on another"
	}
	return h.Name() + ": " + runtime + "; " + room
}

func describeRoom(images, free int64) string {
	const gib = 1 << 30
	sizes := fmt.Sprintf("(%.1f GiB of images, %.1f GiB free)", float64(images)/gib, float64(free)/gib)
	// containerd keeps each layer packed as well as unpacked.
	if free < images+images/2 {
		return "the disk has no room for the images twice " + sizes + ": run `docker image prune --all` there, or set services.containerd.root"
	}
	return "the disk has room for the images twice " + sizes
}
