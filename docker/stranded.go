package docker

import (
	"context"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"

	"rke/internal/pure/machine"
)

const keptPrefix = machine.Kubelet + "-kept-"

var (
	// kubeletOwnPaths is what a kubelet, its start script and its mount helpers write for themselves.
	kubeletOwnPaths = []string{
		"/dev", "/proc", "/sys", "/run", "/var/run", "/host",
		"/etc/alternatives", "/var/lib/dpkg", "/var/cache/ldconfig", "/usr/local/sbin", "/usr/lib/os-release",
		"/etc/lvm", "/etc/iscsi", "/var/lib/iscsi", "/var/lib/nfs", "/var/log/ceph", "/var/log/glusterfs",
		"/.docker", "/root/.azure", "/root/.cache", "/root/.kube", "/var/lib/dockershim", "/var/lib/cri-dockerd",
		// A kubelet uses these whatever its root directory.
		"/var/lib/kubelet/pki", "/var/lib/kubelet/device-plugins",
	}
	// scratchDirs collect logs and the like. A volume would be a directory in one of them.
	scratchDirs = []string{"/tmp", "/var/tmp", "/var/log", "/etc", "/root"}
)

// KeptName is the name under which an old kubelet's container is kept.
func KeptName(containerID string) string { return keptPrefix + containerID[:min(12, len(containerID))] }

// StrandedData returns the topmost directories of volume data in the own layer of a kubelet's container, running
// or not. A file that lies directly in one of the image's directories is listed by itself.
func (e *Engine) StrandedData(ctx context.Context, containerID string) ([]string, error) {
	found, err := e.strandedData(ctx, containerID)
	if err != nil {
		return nil, fmt.Errorf("looking for volume data in the kubelet's container: %w", err)
	}
	return found, nil
}

func (e *Engine) strandedData(ctx context.Context, id string) ([]string, error) {
	seen, err := e.api.ContainerInspect(ctx, id)
	if err != nil || seen.ContainerJSONBase != nil && seen.HostConfig != nil && seen.HostConfig.ReadonlyRootfs {
		return nil, err
	}
	changes, err := e.api.ContainerDiff(ctx, id)
	if err != nil {
		return nil, err
	}
	var mounts []string
	for _, mount := range seen.Mounts {
		mounts = append(mounts, mount.Destination)
	}
	return findStranded(changes, mounts, func(file string) (container.PathStat, error) {
		return e.api.ContainerStatPath(ctx, id, file)
	})
}

// findStranded needs stat because Docker's list of changes does not tell a file from an empty directory.
func findStranded(
	changes []container.FilesystemChange, mounts []string, stat func(string) (container.PathStat, error),
) ([]string, error) {
	ignored := slices.Clone(kubeletOwnPaths)
	for _, mount := range mounts {
		ignored = append(ignored, path.Clean(mount))
		if top, _, _ := strings.Cut(strings.TrimPrefix(mount, "/"), "/"); isLinkIntoUsr(top) {
			ignored = append(ignored, path.Join("/usr", mount))
		}
	}
	added, parents := map[string]bool{}, map[string]bool{}
	for _, change := range changes {
		file := change.Path
		parents[path.Dir(file)] = true
		// What lies above a mount point or the kubelet's own paths was made for that, and is no volume as a whole.
		added[file] = change.Kind == container.ChangeAdd && !strings.Contains(file+"/", "/__pycache__/") &&
			!slices.Contains(scratchDirs, file) &&
			!slices.ContainsFunc(ignored, func(other string) bool { return within(file, other) || within(other, file) })
	}
	var found []string
	for _, change := range changes {
		file, top := change.Path, change.Path
		for added[path.Dir(top)] {
			top = path.Dir(top)
		}
		if !added[file] || parents[file] || slices.Contains(found, top) {
			continue
		}
		info, err := stat(file)
		if err != nil && !errdefs.IsNotFound(err) {
			return nil, err
		}
		// Only a pod deletes files from such a directory while we look.
		vanished := err != nil && file != top
		if vanished || err == nil && isData(file, top, info) {
			found = append(found, top)
		}
	}
	slices.Sort(found)
	return found, nil
}

func isData(file, top string, info container.PathStat) bool {
	if file != top {
		return info.Mode.IsRegular() || info.Mode&fs.ModeSymlink != 0
	}
	// A lone empty file is a hostPath of the type FileOrCreate.
	return info.Mode.IsRegular() && info.Size > 0 && !slices.Contains(scratchDirs, path.Dir(file))
}

func isLinkIntoUsr(name string) bool {
	return name == "bin" || name == "sbin" || name == "lib" || name == "lib64"
}

func within(file, dir string) bool {
	rest, ok := strings.CutPrefix(file, dir)
	return ok && (rest == "" || rest[0] == '/')
}

// Keep stops a container for good and renames it. It can be repeated.
func (e *Engine) Keep(ctx context.Context, containerID, newName string) error {
	seen, err := e.api.ContainerInspect(ctx, containerID)
	if err == nil {
		never := container.UpdateConfig{RestartPolicy: container.RestartPolicy{Name: container.RestartPolicyDisabled}}
		_, err = e.api.ContainerUpdate(ctx, containerID, never)
	}
	if err == nil {
		err = e.api.ContainerStop(ctx, containerID, container.StopOptions{})
	}
	if err == nil && strings.TrimPrefix(seen.Name, "/") != newName {
		err = e.api.ContainerRename(ctx, containerID, newName)
	}
	if err != nil {
		return fmt.Errorf("keeping the old container as %s: %w", newName, err)
	}
	return nil
}

// keepStranded puts each kubelet that holds volume data out of the way of a cleaning.
func (e *Engine) keepStranded(ctx context.Context) error {
	listed, err := e.list(ctx)
	if err != nil {
		return err
	}
	for _, summary := range listed {
		if !isComponent(summary) || strings.TrimPrefix(nameOf(summary), rke1OldPrefix) != machine.Kubelet {
			continue
		}
		dirs, err := e.StrandedData(ctx, summary.ID)
		if err == nil && len(dirs) > 0 {
			err = e.Keep(ctx, summary.ID, KeptName(summary.ID))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func isKept(summary container.Summary) bool { return nameOf(summary) == KeptName(summary.ID) }
