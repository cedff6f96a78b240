package docker

import (
	"cmp"
	"context"
	"path"
	"slices"
	"strings"

	"github.com/docker/docker/api/types/container"
	"golang.org/x/sync/errgroup"

	"rke/internal/pure/machine"
)

const (
	dockerPodLabel   = "io.kubernetes.docker.type"
	parallelRemovals = 8
)

// Cleanup says where a cluster keeps its data on a host. Empty roots mean the usual ones.
type Cleanup struct {
	Prefix, RuntimeRoot, KubeletRoot string
	Etcd                             []machine.EtcdDirs

	// DeleteStranded also deletes old kubelets' containers that hold volume data. Otherwise each stays as KeptName.
	DeleteStranded bool
	// These are deleted only if asked for.
	AuditLog, Snapshots bool

	// sandboxes are the IDs of Docker's pods.
	sandboxes []string
}

func (c Cleanup) script(action string) (script, error) {
	paths := []string{
		configDir(c.Prefix),
		cmp.Or(c.RuntimeRoot, machine.DefaultStore),
		cmp.Or(c.KubeletRoot, path.Join("/", c.Prefix, "var/lib/kubelet")),
		machine.RuntimeSocket, machine.LogLinkDir, machine.RestoreDir,
	}
	var etcd []string
	for _, dirs := range c.Etcd {
		etcd = append(etcd, dirs.Data, walDir(dirs))
	}
	args := slices.Concat([]string{action, c.Prefix, machine.ShimCgroup, machine.OwnerFile, source("firewall.awk")},
		paths, []string{strings.Join(c.sandboxes, " ")}, etcd)
	uses := []string{"shims", "pods", "network", "traces"}
	return script{name: "clean", uses: uses, access: everything, args: args}, checkPaths(append(paths, etcd...)...)
}

// clean runs one helper for each action, so that each sees the mounts as the last one left them.
func (e *Engine) clean(ctx context.Context, what string, where Cleanup, actions ...string) error {
	for _, action := range actions {
		s, err := where.script(action)
		if err == nil {
			err = e.runScript(ctx, what, s)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Clean removes a cluster of rke's or RKE1's from the host, all but the lock.
// It can be repeated. The keys go last, so a half-cleaned host still shows whose it is.
// If pods of another Kubernetes run there, what the two would share is left alone.
func (e *Engine) Clean(ctx context.Context, where Cleanup) error {
	if _, err := where.script(""); err != nil {
		return err
	}
	if !where.DeleteStranded {
		if err := e.keepStranded(ctx); err != nil {
			return err
		}
	}
	// Pods go only once no kubelet can bring them back. Components are killed: their data goes
	// too, and an API server whose etcd is gone would use up its whole stop timeout.
	selected := func(summary container.Summary) bool {
		return isComponent(summary) || where.DeleteStranded && isKept(summary)
	}
	if err := e.removeWhere(ctx, selected, e.forceRemove); err != nil {
		return err
	}
	if err := e.removeRKE1Leftovers(ctx, where.Prefix); err != nil {
		return err
	}
	if where.AuditLog {
		if err := e.eraseAuditLog(ctx, where.Prefix); err != nil {
			return err
		}
	}
	if where.Snapshots {
		if err := e.EraseSnapshots(ctx); err != nil {
			return err
		}
	}
	return e.clean(ctx, "cleaning the host", where, "stop-all", "erase-all")
}

// KillOrphanPods ends the pods of a containerd whose store was deleted, and undoes their mounts
// and networks. Call it while containerd and the kubelet are stopped.
func (e *Engine) KillOrphanPods(ctx context.Context, where Cleanup) error {
	return e.clean(ctx, "ending orphaned pods", where, "stop-orphans", "erase-orphans")
}

// RemoveDockerPods removes what RKE1's kubelet ran through Docker, once that kubelet is stopped.
func (e *Engine) RemoveDockerPods(ctx context.Context, prefix string) error {
	if err := e.removeRKE1Leftovers(ctx, prefix); err != nil {
		return err
	}
	return e.clean(ctx, "releasing the addresses of Docker's pods", Cleanup{Prefix: prefix}, "release-addresses")
}

// removeRKE1Leftovers takes the pods' host ports and addresses first: a rerun could not learn a removed pod's ID.
func (e *Engine) removeRKE1Leftovers(ctx context.Context, prefix string) error {
	listed, err := e.list(ctx)
	if err != nil {
		return err
	}
	if pods := (Cleanup{Prefix: prefix, sandboxes: sandboxIDs(listed)}); len(pods.sandboxes) > 0 {
		if err := e.clean(ctx, "releasing the host ports of Docker's pods", pods, "release-sandboxes"); err != nil {
			return err
		}
	}
	return e.removeWhere(ctx, isRKE1Leftover, e.Remove)
}

func sandboxIDs(listed []container.Summary) (ids []string) {
	for _, summary := range listed {
		if isRKE1Leftover(summary) && summary.Labels[dockerPodLabel] == "podsandbox" {
			ids = append(ids, summary.ID)
		}
	}
	return ids
}

func (e *Engine) removeWhere(
	ctx context.Context, selected func(container.Summary) bool, remove func(context.Context, string) error,
) error {
	listed, err := e.list(ctx)
	if err != nil {
		return err
	}
	var group errgroup.Group
	group.SetLimit(parallelRemovals)
	for _, summary := range listed {
		if selected(summary) {
			group.Go(func() error { return remove(ctx, summary.ID) })
		}
	}
	return group.Wait()
}

func isComponent(summary container.Summary) bool {
	name := strings.TrimPrefix(strings.TrimPrefix(nameOf(summary), nextPrefix), rke1OldPrefix)
	return slices.Contains(machine.Components(), name) && isOurs(summary) ||
		summary.Labels[machine.HelperLabel] == "run"
}

func isRKE1Leftover(summary container.Summary) bool {
	name := nameOf(summary)
	switch name {
	case machine.Sidekick, "cert-deployer", "cert-fetcher", "file-deployer",
		"cluster-state-deployer", "rke-bundle-cert",
		"rke-log-linker", "rke-log-cleaner", "rke-selinux-checker", "rke-port-checker", "rke-etcd-port-listener",
		"rke-cp-port-listener", "rke-worker-port-listener", "kube-cleaner", "etcd-fix-perm", "etcd-snapshot-once",
		"etcd-restore", "etcd-download-backup", "etcd-Serve-backup", "etcd-checksum-checker", "etcd-extract-statefile",
		"etcd-remove-snapshot", "extract-statefile-configmap":
		// Docker shows an ID for an image that has lost its name.
		return strings.HasPrefix(name, "rke-") || isOurs(summary) ||
			strings.Contains(summary.Image, "rke-tools") || strings.HasPrefix(summary.Image, "sha256:")
	}
	return strings.HasPrefix(name, "k8s_") && summary.Labels[dockerPodLabel] != ""
}
