package config

import (
	"strings"
	"testing"
)

const threeNodes = `nodes:
- {address: 192.0.2.1, user: u, role: [etcd, controlplane, worker]}
- {address: 192.0.2.2, user: u, role: [worker]}
- {address: 192.0.2.3, user: u, role: [worker]}
`

// refusals resolves a file that must be readable, as a new cluster and as one that already runs with it.
func refusals(t *testing.T, text string) (asNew, asRunning string) {
	t.Helper()
	c, report := Parse([]byte(text))
	running, err := c.WithPinned(Pinned{})
	if report.Errors != nil || err != nil {
		t.Fatalf("%s\n%v %v", text, report.Errors, err)
	}
	if _, err := c.Resolve(Pinned{}); err != nil {
		asNew = err.Error()
	}
	if _, err := c.Resolve(running.Pinned()); err != nil {
		asRunning = err.Error()
	}
	return asNew, asRunning
}

func TestWhatCannotChangeIsRefusedOnlyForANewCluster(t *testing.T) {
	for text, want := range map[string]string{
		"services: {kube-controller: {cluster_cidr: 10.40.0.0/14}}":                   "overlaps",
		"services: {kube-controller: {cluster_cidr: 192.0.0.0/16}}":                   "inside the pod range",
		"services: {kube-api: {service_cluster_ip_range: 192.0.2.0/24}}":              "inside the service range",
		"- {address: 192.0.2.4, internal_address: 10.42.7.1, user: u, role: worker}":  "inside the pod range",
		"services: {kubelet: {cluster_dns_server: 10.96.0.10}}":                       "outside the service range",
		"services: {kubelet: {cluster_dns_server: 10.43.0.1}}":                        "API's own",
		"prefix_path: /opt/my rke":                                                    "has a space",
		`services: {kubelet: {extra_args_array: {root-dir: ['/data/kube\let/dir']}}}`: "backslash",
	} {
		if asNew, asRunning := refusals(t, threeNodes+text); !strings.Contains(asNew, want) || asRunning != "" {
			t.Errorf("%s\nwant %q only when new, got %q and %q", text, want, asNew, asRunning)
		}
	}
}

func TestWhatCanBeMendedIsAlwaysRefused(t *testing.T) {
	pods := func(cidr, flags string) string {
		return threeNodes + "services: {kube-controller: {cluster_cidr: '" + cidr + "', extra_args: {" + flags + "}}}\n"
	}
	const twin = "- {address: b, internal_address: 192.0.2.3, user: u, role: worker}"
	for _, test := range [][2]string{
		{pods("10.42.0.0/23", ""), "room for 2 node(s) with a /24 each, so 3 nodes do not fit"},
		{pods("10.42.0.0/16", "node-cidr-mask-size: 17"), "room for 2"},
		{pods("10.42.0.0/25", "") + "network: {plugin: calico}", "cannot be cut into a /24"},
		{pods("10.42.0.0/16,fd00::/63", ""), "room for 2 node(s) with a /64"},
		{pods("10.42.0.0/16,fd00::/32", ""), "65,536"},
		{pods("10.42.0.0/16,fd00::/56", "node-cidr-mask-size: 24"), "in dual stack"},
		{strings.Replace(threeNodes, "controlplane, ", "", 1), "no node has the controlplane role"},
		{threeNodes + twin, "also the internal address"},

		{pods("10.42.0.0/22", ""), ""},
		{pods("10.42.0.0/24", "node-cidr-mask-size: 26"), ""},
		{pods("10.42.0.0/25", "allocate-node-cidrs: false"), ""},
		{pods("10.42.0.0/24", "") + "network: {plugin: calico}", ""},
		{pods("192.0.0.0/16", "") + "network: {plugin: none}", ""},
		{threeNodes + "- {address: 10.42.0.9, internal_address: 192.0.2.9, user: u, role: worker}", ""},
		{threeNodes + "dns: {provider: none}\nservices: {kubelet: {cluster_dns_server: 10.96.0.10}}", ""},
	} {
		text, want := test[0], test[1]
		asNew, asRunning := refusals(t, text)
		if !strings.Contains(asNew, want) || asNew != asRunning || want == "" && asNew != "" {
			t.Errorf("%s\nwant %q, got %q and %q", text, want, asNew, asRunning)
		}
	}
}
