// Package doctor tests a cluster's network from inside short-lived pods.
package doctor

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/client-go/kubernetes"
)

const (
	// MaxNames keeps a pod's report within a termination message.
	MaxNames = 24
	// peers is how many other nodes each one calls, so that work grows only with the node count.
	peers = 3
)

// Kind is what a check tests.
type Kind string

// The kinds, in the order of a report.
const (
	Pods    Kind = "pods"    // a pod starts on the node
	Traffic Kind = "traffic" // it reaches a pod on another node
	Service Kind = "service"
	API     Kind = "api" // the Service of the Kubernetes API
	DNS     Kind = "dns" // a Service's name
	Name    Kind = "name"
)

// Check is one test, made from a pod on Node.
type Check struct {
	Kind   Kind   `json:"kind"`
	Node   string `json:"node"`
	Target string `json:"target,omitempty"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail,omitempty"` // why it failed, or a name's addresses

	probe [2]string // the arguments of probe.sh
}

// Options say what to test.
type Options struct {
	Image  string
	Nodes  []string
	Domain string // the cluster's; empty if it has no DNS
	Names  []string
	// Wait is how long a pod may take to start.
	Wait time.Duration
}

// Sample picks at most so many of the nodes, evenly over their sorted names.
func Sample(nodes []string, most int) []string {
	nodes = slices.Sorted(slices.Values(nodes))
	if len(nodes) <= most {
		return nodes
	}
	picked := make([]string, most)
	for i := range picked {
		picked[i] = nodes[i*len(nodes)/most]
	}
	return picked
}

// Run makes the checks, and deletes its pods even if ctx ends.
func Run(ctx context.Context, api kubernetes.Interface, o Options) (checks []Check, err error) {
	r := newTestRun(api, o)
	defer func() { err = errors.Join(err, r.cleanUp(ctx)) }()
	if err := r.createService(ctx); err != nil {
		return nil, err
	}
	addresses, failures, err := r.startServers(ctx)
	if err != nil {
		return nil, err
	}
	planned := o.plan(addresses, r.service.Spec.ClusterIP, r.name)
	reports, probeFailures, err := r.runProbes(ctx, planned)
	if err != nil {
		return nil, err
	}
	maps.Copy(failures, probeFailures)
	for _, node := range o.Nodes {
		checks = append(checks, Check{Kind: Pods, Node: node, OK: failures[node] == "", Detail: failures[node]})
		if failures[node] == "" {
			checks = append(checks, read(planned[node], reports[node])...)
		}
	}
	return checks, nil
}

// plan gives the checks of each node whose server runs. The nodes form a ring, so each calls and is called.
func (o Options) plan(addresses map[string]string, serviceIP, serviceName string) map[string][]Check {
	planned := map[string][]Check{}
	ring := slices.Sorted(maps.Keys(addresses))
	for i, node := range ring {
		add := func(kind Kind, target, how, argument string) {
			check := Check{Kind: kind, Node: node, Target: target, probe: [2]string{how, argument}}
			planned[node] = append(planned[node], check)
		}
		for step := 1; step <= min(peers, len(ring)-1); step++ {
			peer := ring[(i+step)%len(ring)]
			add(Traffic, peer, "http", net.JoinHostPort(addresses[peer], strconv.Itoa(port)))
		}
		add(Service, serviceIP, "http", net.JoinHostPort(serviceIP, strconv.Itoa(port)))
		add(API, "kubernetes.default", "tcp", "$(KUBERNETES_SERVICE_HOST)")
		if o.Domain != "" {
			name := serviceName + "." + namespace + ".svc." + o.Domain
			add(DNS, name, "dns", name)
		}
		for _, name := range o.Names {
			add(Name, name, "name", name)
		}
	}
	return planned
}

// read fills in the checks from a pod's report. One that the report lacks has failed.
func read(checks []Check, report string) []Check {
	for i := range checks {
		checks[i].Detail = "the pod did not report on it"
		for line := range strings.Lines(report) {
			if rest, ok := strings.CutPrefix(line, fmt.Sprint(i, " ")); ok {
				verdict, detail, _ := strings.Cut(strings.TrimSpace(rest), " ")
				checks[i].OK, checks[i].Detail = verdict == "ok", detail
			}
		}
		if checks[i].Detail == "large" && checks[i].Kind == Service { // each request may go to another pod
			checks[i].Detail = "only some requests are answered"
		} else if checks[i].Detail == "large" {
			checks[i].Detail = "small packets pass and large ones do not, so network.mtu is probably too high"
		}
	}
	return checks
}
