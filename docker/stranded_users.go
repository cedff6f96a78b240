package docker

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/containerd/errdefs"

	"rke/internal/pure/machine"
)

var (
	// layerPrefix is what storage drivers other than overlay put before a path in a container.
	layerPrefix = regexp.MustCompile(`^.*/[0-9a-f]{64}`)
	// subPathBind is where a kubelet keeps a subPath ready for a pod, whose UID it holds.
	subPathBind = regexp.MustCompile(`/pods/([^/]+)/volume-subpaths/`)
	// mountEscapes undoes the kernel's spelling of paths in mountinfo.
	mountEscapes = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)
)

// Stranded finds the volume data in a kubelet's container, and who uses it. It asks the host and
// not the API, which may be down, or may have forgotten a pod that still runs.
func (e *Engine) Stranded(ctx context.Context, containerID string) (machine.Stranded, error) {
	dirs, err := e.StrandedData(ctx, containerID)
	if len(dirs) == 0 {
		return machine.Stranded{}, err
	}
	users := mountUsers{Stranded: machine.Stranded{Container: containerID, Dirs: dirs}}
	mounts := script{name: "mounts", access: readSystem, onLine: users.onLine}
	err = e.runScript(ctx, "looking for the pods that use "+dirs[0], mounts)
	return users.Stranded, err
}

// mountUsers reads the answer of mounts.sh, in which the mounts come first.
type mountUsers struct {
	machine.Stranded
	uids []string
}

func (u *mountUsers) onLine(key, value string, _ *bufio.Reader) error {
	if key == "pod" {
		if parts := strings.Split(value, "_"); len(parts) == 3 && slices.Contains(u.uids, parts[2]) {
			u.Pods = append(u.Pods, parts[0]+"/"+parts[1])
		}
		return nil
	}
	source, target, _ := strings.Cut(value, " ")
	source = mountEscapes.Replace(layerPrefix.ReplaceAllString(source, ""))
	if !slices.ContainsFunc(u.Dirs, func(dir string) bool { return within(source, dir) }) {
		return nil
	}
	if bind := subPathBind.FindStringSubmatch(target); bind != nil {
		u.uids = append(u.uids, bind[1])
	} else {
		u.InUse = true
	}
	return nil
}

// MoveKubeletData copies a kubelet's volume data to the host, and keeps its container under another
// name. Unless that succeeds, the kubelet runs on.
func (e *Engine) MoveKubeletData(ctx context.Context, kubelet machine.Instance) error {
	if _, err := e.requireUnusedData(ctx, kubelet.ID); err != nil {
		return err
	}
	// Only a kubelet that is stopped starts no pod in the middle of the copy.
	err := e.Stop(ctx, kubelet.ID)
	var dirs []string
	if err == nil {
		dirs, err = e.requireUnusedData(ctx, kubelet.ID)
	}
	if err == nil {
		err = e.MoveStranded(ctx, kubelet.ID, dirs)
	}
	if err == nil {
		return e.Keep(ctx, kubelet.ID, KeptName(kubelet.ID))
	}
	if kubelet.Running {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
		defer cancel()
		if notStarted := e.Start(ctx, kubelet.ID); notStarted != nil {
			return fmt.Errorf("%w; and %w", err, notStarted)
		}
	}
	return err
}

func (e *Engine) requireUnusedData(ctx context.Context, containerID string) ([]string, error) {
	found, err := e.Stranded(ctx, containerID)
	if err == nil && found.InUse {
		err = fmt.Errorf("nothing was moved, because %s is in use. "+
			"Stop the pods that mount it (%s), and run the command again",
			strings.Join(found.Dirs, ", "), strings.Join(found.Pods, ", "))
	}
	return found.Dirs, err
}

// RemoveComponent is Remove for the container of a component. Volume data in a kubelet's stops it.
func (e *Engine) RemoveComponent(ctx context.Context, name, id string) error {
	if name != machine.Kubelet || id == "" {
		return e.Remove(ctx, id)
	}
	dirs, err := e.StrandedData(ctx, id)
	switch {
	case errdefs.IsNotFound(err):
		return nil
	case err != nil:
		return err
	case len(dirs) == 0:
		return e.removeIfStillEmpty(ctx, id)
	}
	// What an interrupted RKE1 left under another name is in nobody's way.
	if current, _, err := e.Inspect(ctx, name); err == nil && current.ID != id {
		return e.Keep(ctx, id, KeptName(id))
	}
	return fmt.Errorf("its container holds volume data in %s, so it was left alone. `rke plan` says how to move that",
		strings.Join(dirs, ", "))
}

// removeIfStillEmpty looks again once the kubelet has stopped, since a pod may have begun to write meanwhile.
func (e *Engine) removeIfStillEmpty(ctx context.Context, id string) error {
	if err := e.Stop(ctx, id); err != nil {
		return err
	}
	dirs, err := e.StrandedData(ctx, id)
	if err == nil && len(dirs) > 0 {
		err = fmt.Errorf("a pod has just written to %s in its container, which is kept. "+
			"`rke plan` says how to move that", strings.Join(dirs, ", "))
		err = errors.Join(err, e.Start(ctx, id))
	}
	if err != nil {
		return err
	}
	return e.forceRemove(ctx, id)
}
