package report

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"rke/internal/client/doctor"
	"rke/internal/fleet"
	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/tools/parallel"
)

// DoctorOptions say what `doctor` tests.
type DoctorOptions struct {
	Resolve  []string
	Nodes    []string // names or addresses; empty for all
	MaxNodes int
	Wait     time.Duration
}

// Check refuses names that cannot be looked up.
func (o DoctorOptions) Check() error {
	if len(o.Resolve) > doctor.MaxNames {
		return fmt.Errorf("--resolve is given %d names; the limit is %d", len(o.Resolve), doctor.MaxNames)
	}
	for _, name := range o.Resolve {
		if !isDNSName(plainName(name)) {
			return fmt.Errorf("--resolve: %q is not a host name such as rancher.example.com", name)
		}
	}
	return nil
}

func plainName(name string) string { return strings.TrimSuffix(strings.ToLower(name), ".") }

func isDNSName(name string) bool {
	return net.ParseIP(name) == nil && len(validation.IsDNS1123Subdomain(name)) == 0
}

// Doctor tests the network from inside pods.
func (r *Reporter) Doctor(ctx context.Context, o DoctorOptions) (doctor.Report, error) {
	c := r.World.Config
	ready, notReady, err := r.doctorNodes(ctx, o.Nodes)
	if err != nil {
		return doctor.Report{}, err
	}
	required, names := namesToResolve(c, o.Resolve)
	run := doctor.Options{Image: c.HelperImage(), Nodes: doctor.Sample(ready, o.MaxNodes), Names: names, Wait: o.Wait}
	if c.DNS.Provider != config.ProviderNone {
		run.Domain = c.Services.Kubelet.ClusterDomain
	}
	task := r.Progress.Begin("doctor", "", fmt.Sprintf("Testing from pods on %d node(s)", len(run.Nodes)))
	checks, err := doctor.Run(ctx, r.Fleet.Clients().Kube.API(), run)
	if task.End(err); err != nil {
		return doctor.Report{}, err
	}
	for _, name := range notReady {
		const detail = "the Node is not Ready, and `rke status` shows why"
		checks = append(checks, doctor.Check{Kind: doctor.Pods, Node: name, Detail: detail})
	}
	var hostsFile map[string]string
	var unread []string
	if len(names) > 0 {
		hostsFile, unread = r.hostsFiles(ctx, run.Nodes)
	}
	report := doctor.Diagnose(checks, required, hostsFile)
	report.Warnings = append(report.Warnings, unread...)
	if len(run.Nodes) < len(ready) {
		report.Warnings = append(report.Warnings, fmt.Sprintf(
			"%d of %d nodes were tested; --max-nodes and --node choose others", len(run.Nodes), len(ready)))
	}
	return report, nil
}

func (r *Reporter) doctorNodes(ctx context.Context, chosen []string) (ready, notReady []string, err error) {
	w := r.World
	only, err := r.World.Addresses("--node", chosen)
	if err != nil {
		return nil, nil, err
	}
	if err := r.insistOnAPI(ctx); !w.API.Known {
		const noAPI = "no pod can be started, since no API server is ready; `rke status` shows why"
		return nil, nil, errors.Join(err, errors.New(noAPI))
	}
	for _, h := range w.Wanted(func(n config.Node) bool { return len(only) == 0 || only[n.Address] }) {
		if w.API.Nodes[h.Name()].Ready {
			ready = append(ready, h.Name())
		} else {
			notReady = append(notReady, h.Name())
		}
	}
	return ready, notReady, nil
}

// namesToResolve gives the names that pods must know, and those with the API's other names.
func namesToResolve(c *config.Cluster, asked []string) (required, all []string) {
	add := func(names ...string) {
		for _, name := range names {
			name = plainName(name)
			if isDNSName(name) && name != "localhost" && !slices.Contains(all, name) && len(all) < doctor.MaxNames {
				all = append(all, name)
			}
		}
	}
	add(asked...)
	required = slices.Clone(all)
	endpoint, _, _ := strings.Cut(c.APIEndpoint, ":")
	add(endpoint)
	add(c.Authentication.SANs...)
	for _, n := range c.Nodes {
		if n.IsControlPlane() {
			add(n.Host(), n.InternalAddress)
		}
	}
	return required, all
}

// hostsFiles merges the /etc/hosts of a few of these nodes.
func (r *Reporter) hostsFiles(ctx context.Context, nodes []string) (entries map[string]string, warnings []string) {
	const most = 10
	nodes = doctor.Sample(nodes, most)
	hosts := r.World.Wanted(func(n config.Node) bool { return slices.Contains(nodes, n.Name()) })
	type answer struct {
		text string
		err  error
	}
	entries = map[string]string{}
	for i, a := range parallel.Each(r.Fleet.Concurrency, hosts, func(h *plan.Host) answer {
		ctx, cancel := context.WithTimeout(ctx, fleet.InspectTimeout)
		defer cancel()
		var text strings.Builder
		remote, err := r.Fleet.Connect(ctx, h.Node, 0)
		if err == nil {
			err = remote.Docker.Download(ctx, "/etc/hosts", &text)
		}
		return answer{text.String(), err}
	}) {
		if maps.Copy(entries, doctor.ParseHostsFile(a.text)); a.err != nil {
			warnings = append(warnings, fmt.Sprintf("The /etc/hosts of %s cannot be read: %v", hosts[i].Label(), a.err))
		}
	}
	return entries, warnings
}
