package report

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"rke/docker"
	"rke/internal/pure/machine"
)

// HostLogs reads the logs of one host through its Docker alone.
type HostLogs struct {
	Docker *docker.Engine
	// Host is its name, and PodDir is where its kubelet keeps the pods' logs.
	Host, PodDir string
}

// Log is one that can be asked for.
type Log struct {
	// Name is a component, or NAMESPACE/POD/CONTAINER.
	Name     string `json:"name"`
	Restarts int    `json:"restarts"`
	// State is a component's, and Written is when a pod's container last wrote.
	State   string    `json:"state,omitempty"`
	Written time.Time `json:"written,omitzero"`
}

// List gives the components, and then the pods' containers.
func (l HostLogs) List(ctx context.Context) ([]Log, error) {
	instances, err := l.Docker.Instances(ctx)
	if err != nil {
		return nil, err
	}
	list := []Log{}
	for _, name := range machine.Components() {
		instance, exists := instances[name]
		state := "stopped"
		if instance.Running {
			state = "running"
		} else if instance.Restarting {
			state = "restarting"
		}
		if exists {
			list = append(list, Log{Name: name, Restarts: instance.Restarts, State: state})
		}
	}
	runs, err := l.podLogs(ctx)
	for _, name := range slices.Sorted(maps.Keys(runs)) {
		list = append(list, Log{Name: name, Restarts: runs[name][0].Restarts, Written: runs[name][0].Written.UTC()})
	}
	return list, err
}

// podLogs has each container's runs, the latest first.
func (l HostLogs) podLogs(ctx context.Context) (map[string][]docker.PodLog, error) {
	logs, err := l.Docker.PodLogs(ctx, l.PodDir)
	slices.SortFunc(logs, func(a, b docker.PodLog) int {
		return cmp.Or(b.Written.Compare(a.Written), cmp.Compare(b.Restarts, a.Restarts))
	})
	runs := map[string][]docker.PodLog{}
	for _, log := range logs {
		name := log.Namespace + "/" + log.Pod + "/" + log.Container
		runs[name] = append(runs[name], log)
	}
	return runs, err
}

// Print writes one log. previous asks for a container's run before its last.
func (l HostLogs) Print(ctx context.Context, name string, o docker.LogOptions, previous bool, w io.Writer) error {
	if slices.Contains(machine.Components(), name) {
		if previous {
			return errors.New("--previous is for pods: a component's log has its earlier runs too")
		}
		switch _, exists, err := l.Docker.Inspect(ctx, name); {
		case err != nil:
			return err
		case exists:
			return l.Docker.StreamLog(ctx, name, o, w)
		}
	}
	runs, err := l.podLogs(ctx)
	if err != nil {
		return err
	}
	switch found := matchLogs(name, slices.Sorted(maps.Keys(runs))); {
	case len(found) == 0:
		return fmt.Errorf("%s has no component or pod called %q; `rke logs %[1]s` lists them", l.Host, name)
	case len(found) > 1:
		return fmt.Errorf("%q may be any of %s; name one", name, strings.Join(found, ", "))
	case !previous:
		return l.Docker.StreamPodLog(ctx, runs[found[0]][0], o, w)
	case len(runs[found[0]]) < 2:
		return fmt.Errorf("%s has no log of an earlier run of %s", l.Host, found[0])
	default:
		return l.Docker.StreamPodLog(ctx, runs[found[0]][1], o, w)
	}
}

// matchLogs takes a name with or without its namespace and container, and failing that the beginning of a pod's.
func matchLogs(name string, all []string) []string {
	for _, end := range []string{"/", ""} {
		found := slices.DeleteFunc(slices.Clone(all), func(full string) bool {
			_, inNamespace, _ := strings.Cut(full, "/")
			withNamespace := strings.Contains(name, "/") && strings.HasPrefix(full+"/", name+end)
			return !withNamespace && !strings.HasPrefix(inNamespace+"/", name+end)
		})
		if len(found) > 0 {
			return found
		}
	}
	return nil
}
