package cluster

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/distribution/reference"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"rke/docker"
	"rke/internal/client/addons"
	"rke/internal/client/charts"
	"rke/internal/client/downloads"
	"rke/internal/client/images"
	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/templates"
)

// versionsOnTheWay resolves the file for each version that `up` would run, its own last.
func versionsOnTheWay(file *config.Cluster, r record.Record) ([]*config.Cluster, error) {
	target, err := file.Resolve(r.Pinned)
	if err != nil {
		return nil, err
	}
	var steps []*config.Cluster
	running, err := config.ParseVersion(r.Pinned.KubernetesVersion)
	if err == nil && running.Minor < target.Version().Minor {
		versions := config.UpgradePath(running, target.Version())
		if r.Takeover.Converting {
			versions = append(versions, running)
		}
		for _, v := range versions {
			step := *target
			step.KubernetesVersion = v.String()
			steps = append(steps, &step)
		}
	}
	return append(steps, target), nil
}

// NeededImages lists rke's own images, for every step of an upgrade too.
func NeededImages(file *config.Cluster, r record.Record) (names []string, _ error) {
	steps, err := versionsOnTheWay(file, r)
	if err != nil {
		return nil, err
	}
	for _, step := range steps {
		names = append(names, step.ImageList()...)
	}
	target := steps[len(steps)-1]
	if v, err := config.ParseVersion(r.EtcdVersion); err == nil && !target.ExternalEtcd() {
		if !r.FromRKE1 {
			names = append(names, target.EtcdImage(v))
		}
		for v != config.NextEtcd(v, target.EtcdVersion()) {
			v = config.NextEtcd(v, target.EtcdVersion())
			names = append(names, target.EtcdImage(v))
		}
	}
	slices.Sort(names)
	return slices.Compact(names), nil
}

// ArchiveOptions are what `images save` is asked besides cluster.yml.
type ArchiveOptions struct {
	Architectures, Images []string
	// From, if set, stands in for the state file's version.
	From string
}

// ArchiveOrder finds all that an archive for the file has to hold, and downloads its charts and manifests.
func ArchiveOrder(ctx context.Context, file *config.Cluster, r record.Record, o ArchiveOptions) (images.Order, error) {
	if o.From != "" {
		from, err := config.ParseVersion(o.From)
		if err != nil {
			return images.Order{}, fmt.Errorf("--from: %w", err)
		}
		r.Pinned.KubernetesVersion, r.EtcdVersion = from.String(), config.EtcdFor(from).String()
	}
	// The default registry is what the archive is to fill.
	upstream := *file
	upstream.PrivateRegistries = slices.Clone(file.PrivateRegistries)
	for i := range upstream.PrivateRegistries {
		upstream.PrivateRegistries[i].IsDefault = false
	}
	own, err := NeededImages(&upstream, r)
	if err != nil {
		return images.Order{}, err
	}
	l := &imageList{registry: file.DefaultRegistry(), reach: map[string]machine.Reach{}, downloads: map[string][]byte{}}
	l.add("", own...)
	l.add(machine.OnWorkers, o.Images...)
	steps, _ := versionsOnTheWay(&upstream, r) // as NeededImages has done
	err = l.addWorkloads(ctx, steps, r)
	order := images.Order{Architectures: slices.Compact(slices.Sorted(slices.Values(o.Architectures))),
		Downloads: l.downloads}
	for _, name := range slices.Sorted(maps.Keys(l.reach)) {
		order.Images = append(order.Images, images.Wanted{Name: name, From: l.originOf(name), Reach: l.reach[name]})
	}
	return order, errors.Join(append(l.errs, err)...)
}

type imageList struct {
	registry string
	reach    map[string]machine.Reach
	// origins are names outside the default registry, for the images that the user names inside it.
	origins []string
	errs    []error

	mu        sync.Mutex
	downloads map[string][]byte
}

func (l *imageList) add(reach machine.Reach, names ...string) {
	for _, name := range names {
		named, err := reference.ParseDockerRef(name)
		if err != nil {
			l.errs = append(l.errs, fmt.Errorf("image %q: %w", name, err))
		} else if full := named.String(); l.reach[full] != machine.OnAllNodes && (reach != "" || l.reach[full] == "") {
			l.reach[full], l.origins = reach, append(l.origins, full)
		}
	}
}

func (l *imageList) originOf(name string) string {
	for _, origin := range l.origins {
		if origin != name && config.Mirrored(l.registry, origin) == name {
			return origin
		}
	}
	return ""
}

func (l *imageList) keep(name string, content []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.downloads[name] = content
}

func (l *imageList) addObjects(objects []*unstructured.Unstructured) {
	for _, o := range objects {
		l.add(templates.ReachOf(o), templates.ImagesOf(o)...)
	}
}

func (l *imageList) addWorkloads(ctx context.Context, steps []*config.Cluster, r record.Record) error {
	store, target := &downloads.Store{Keep: l.keep}, steps[len(steps)-1]
	for _, step := range steps {
		w := plan.World{Record: r}
		w.SetConfig(step)
		all, err := addons.Load(ctx, step, w.AddonFacts(), store)
		if err != nil {
			return err
		}
		for _, addon := range all {
			if addon.User {
				l.addObjects(addon.Objects)
			}
			l.addObjects(slices.Collect(maps.Values(addon.Overrides)))
		}
	}
	listed, err := charts.Load(target, store)
	if err != nil {
		return err
	}
	for _, chart := range listed {
		objects, err := chart.Render(ctx, target.KubernetesVersion, false)
		if err != nil {
			return fmt.Errorf("chart %s: %w", chart.ID(), err)
		}
		l.addObjects(objects)
		// Where the values name the default registry, the chart's own say where the images are from.
		objects, _ = chart.Render(ctx, target.KubernetesVersion, true)
		for _, o := range objects {
			for _, image := range templates.ImagesOf(o) {
				l.origins = append(l.origins, docker.Normalize(image))
			}
		}
	}
	return nil
}
