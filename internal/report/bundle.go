package report

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"rke/internal/client/kube"
	"rke/internal/fleet"
	"rke/internal/plan"
	"rke/internal/tools/parallel"
	"rke/internal/tools/redact"
)

// The bounds of a support bundle.
const (
	bundleHosts    = 50
	bundleLogLines = 2000
)

// bundle is an archive that takes nothing unfiltered. It is safe for concurrent use.
type bundle struct {
	filter redact.Filter

	mu      sync.Mutex
	archive *tar.Writer
	missing []string
	err     error
}

// SupportBundle writes a tar.gz of what helps to find a fault, and returns what it could not
// collect. It reads the logs of the chosen hosts, or else of those that matter most.
// Without allPods, the only pods whose logs and arguments it takes are the system add-ons'.
func (r *Reporter) SupportBundle(
	ctx context.Context, out io.Writer, chosen []string, allPods bool,
) (missing []string, err error) {
	w := r.World
	only, err := r.World.Addresses("--node", chosen)
	if err != nil {
		return nil, err
	}
	zipped := gzip.NewWriter(out)
	b := &bundle{filter: r.Fleet.Filter(), archive: tar.NewWriter(zipped)}
	status := r.Status(ctx)
	b.addText("version.txt", "rke version "+r.Version, nil)
	b.addJSON("status.json", status)
	settings, err := w.Config.Redacted().YAML()
	b.addText("cluster.yml", string(settings), err)

	hosts := b.pickHosts(w, status.Hosts, only)
	parallel.Do(r.Fleet.Concurrency, hosts, func(h *plan.Host) {
		task := r.Progress.Begin("bundle", h.Name(), "Collect logs on "+h.Name())
		b.addHost(ctx, h, r.Fleet.Get(h.Node.Address))
		task.End(nil)
	})
	if w.API.Known {
		task := r.Progress.Begin("bundle", "", "Collect nodes, pods and events")
		b.addKubernetes(ctx, r.Fleet.Clients(), allPods)
		task.End(nil)
	} else {
		b.addText("kubernetes", "", errors.New("the API does not answer"))
	}
	if slices.Sort(b.missing); len(b.missing) > 0 {
		b.addText("missing.txt", strings.Join(b.missing, "\n"), nil)
	}
	return b.missing, errors.Join(b.err, b.archive.Close(), zipped.Close(), context.Cause(ctx))
}

func (b *bundle) addKubernetes(ctx context.Context, clients *fleet.Clients, allPods bool) {
	listing, cancel := context.WithTimeout(ctx, fleet.APITimeout)
	defer cancel()
	own, err := clients.Addons.SystemWorkloads(listing)
	if err != nil {
		b.addText("kubernetes/logs", "", err)
	}
	options := kube.DumpOptions{LogLines: bundleLogLines, Workloads: own, AllPods: allPods}
	clients.Kube.Dump(ctx, options, func(name string, content any, err error) {
		if text, isText := content.(string); isText || err != nil {
			b.addText("kubernetes/"+name, text, err)
		} else {
			b.addJSON("kubernetes/"+name, content)
		}
	})
}

// pickHosts puts the unhealthy first, then those with etcd or the control plane.
func (b *bundle) pickHosts(w *plan.World, health []plan.HostHealth, only map[string]bool) []*plan.Host {
	var ranks [3][]*plan.Host
	for _, seen := range health {
		switch h := w.Host(seen.Address); {
		case len(only) > 0 && !only[seen.Address]:
		case !h.Seen():
			b.addText("hosts/"+h.Name(), "", errors.New(h.Unreachable))
		case !seen.Healthy:
			ranks[0] = append(ranks[0], h)
		case plan.EtcdOrControlPlane(h.Node):
			ranks[1] = append(ranks[1], h)
		default:
			ranks[2] = append(ranks[2], h)
		}
	}
	hosts := slices.Concat(ranks[:]...)
	if len(only) == 0 && len(hosts) > bundleHosts {
		b.addText("hosts", "", fmt.Errorf("%d more were left out; --node chooses hosts", len(hosts)-bundleHosts))
		return hosts[:bundleHosts]
	}
	return hosts
}

func (b *bundle) addHost(ctx context.Context, h *plan.Host, remote *fleet.Remote) {
	ctx, cancel := context.WithTimeout(ctx, fleet.StepTimeout)
	defer cancel()
	dir, files := "hosts/"+h.Name()+"/", slices.Sorted(maps.Keys(h.Disk.Files))
	b.addJSON(dir+"host.json", map[string]any{"docker": h.Engine, "system": h.Disk.System, "files": files})
	for name, instance := range h.Instances {
		b.addJSON(dir+name+".json", instance)
		log, err := remote.Docker.Logs(ctx, name, bundleLogLines)
		b.addText(dir+name+".log", log, err)
	}
}

func (b *bundle) addText(name, text string, err error) {
	b.add(name, []byte(b.filter.Text(strings.TrimSuffix(text, "\n"))+"\n"), err)
}

func (b *bundle) addJSON(name string, value any) {
	content, err := b.filter.JSON(value)
	b.add(name, content, err)
}

func (b *bundle) add(name string, content []byte, uncollected error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if uncollected != nil {
		b.missing = append(b.missing, b.filter.Text(name+": "+uncollected.Error()))
		return
	}
	if b.err == nil {
		b.err = b.archive.WriteHeader(&tar.Header{
			Name: "rke-support/" + name, Mode: 0o600, Size: int64(len(content)),
			ModTime: time.Now().Truncate(time.Second),
		})
	}
	if b.err == nil {
		_, b.err = b.archive.Write(content)
	}
}
