package config

import (
	"regexp"
	"strings"
	"testing"
)

const runningFile = `nodes:
- address: 192.0.2.2
  user: u
  role: [worker]
  hostname_override: b
  labels: {zone: west}
  taints: [{key: gpu, value: big, effect: NoSchedule}]
- address: 192.0.2.1
  user: u
  role: [etcd, controlplane]
  internal_address: 198.51.100.1
upgrade_strategy: {drain: true, max_unavailable_worker: 3}
network: {plugin: flannel, options: {flannel_backend_type: host-gw}}
services:
  kube-api:
    always_pull_images: true
    secrets_encryption_config: {enabled: true}
    audit_log: {enabled: false}
    extra_args: {api-audiences: rke}
  kubelet:
    extra_binds: ["/data:/data"]
`

func typosIn(t *testing.T, text string, sameValue bool) string {
	t.Helper()
	resolve := func(text string, running Pinned) *Cluster {
		file, report := Parse([]byte(text))
		resolved, err := file.Resolve(running)
		if err != nil || len(report.Errors) > 0 {
			t.Fatalf("%v, %v in\n%s", err, report.Errors, text)
		}
		return resolved
	}
	running := resolve(runningFile, Pinned{}).Redacted()
	var found []string
	for _, typo := range resolve(text, running.Pinned()).Typos(running, sameValue) {
		found = append(found, typo.Name+": "+strings.Join(typo.Lost, " "))
	}
	return strings.Join(found, "\n")
}

func TestTyposAreToldFromStrayKeys(t *testing.T) {
	const binds, flag = "services.kubelet.extra_binds", "services.kube-api.extra_args.api-audiences"
	const all = "services.kube-api.always_pull_images services.kube-api.audit_log.enabled " + flag + " " + binds
	for name, c := range map[string]struct {
		edits []string
		want  string
	}{
		"a block":           {[]string{"services:", "servics:"}, "servics: " + all},
		"like no other key": {[]string{"services:", "dienste:"}, "dienste: " + all},
		"nested":            {[]string{"extra_args:", "extra-args:"}, "extra-args: " + flag},
		"with a new value": {
			[]string{"worker: 3", "workr: 4"},
			"max_unavailable_workr: upgrade_strategy.max_unavailable_worker",
		},
		"outdented": {[]string{"  kubelet:", "kubelet:"}, "kubelet: " + binds},
		"an option": {
			[]string{"backend_type", "backend_typ"},
			"flannel_backend_typ: network.options.flannel_backend_type",
		},
		"under a node": {[]string{"labels", "lables"}, "lables: nodes[192.0.2.2].labels.zone"},
		"a node's value": {
			[]string{"internal_address", "private_ip"},
			"private_ip: nodes[192.0.2.1].internal_address",
		},
		"in a node's list": {[]string{"value: big", "valeu: big"}, "valeu: nodes[192.0.2.2].taints[0].value"},
		"a node in another list": {
			[]string{"nodes:", "workers:", "- address: 192.0.2.1", "nodes:\n- address: 192.0.2.1"},
			"workers: nodes[192.0.2.2].address",
		},

		"stray":                        {[]string{"nodes:", "owner: me\nnodes:"}, ""},
		"stray, and a setting deleted": {[]string{"always_pull_images: true", "reviewed: true"}, ""},
		"stray, with the old value":    {[]string{"worker: 3", "worker: 4, was: 3"}, ""},
		"never in force": {
			[]string{"  kubelet:", "  schedular: {extra_args: {v: 2}}\n  kubelet:"},
			"",
		},
		"beside the right key": {
			[]string{"{api-audiences: rke}", "{api-audiences: new}\n    extra_arg: {api-audiences: rke}"},
			"",
		},
		"what stays when left out": {
			[]string{"secrets_encryption_config", "secret_encryption_config"},
			"",
		},
		"a pinned setting": {[]string{"plugin:", "plugn:"}, ""},
		"another node's label, deleted": {
			[]string{"  labels: {zone: west}\n", "", "  internal_", "  lables: {zone: west}\n  internal_"},
			"",
		},
	} {
		if got := typosIn(t, strings.NewReplacer(c.edits...).Replace(runningFile), false); got != c.want {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestEveryKeyInForceIsMissedWhenMistyped(t *testing.T) {
	exempt := regexp.MustCompile(`^(nodes|address|user|role|key|effect|plugin|zone|api-audiences|` +
		`secrets_encryption_config|enabled)$`) // errors, free names, and what stays when left out
	tried := 0
	for _, at := range regexp.MustCompile(`([a-z][a-z_-]+):[ \n]`).FindAllStringSubmatchIndex(runningFile, -1) {
		if name := runningFile[at[2]:at[3]]; !exempt.MatchString(name) {
			tried++
			got := typosIn(t, runningFile[:at[3]]+"x"+runningFile[at[3]:], false)
			if !strings.HasPrefix(got, name+"x: ") {
				t.Errorf("%sx: got %q", name, got)
			}
		}
	}
	if tried < 15 {
		t.Errorf("only %d keys were tried", tried)
	}
}

func TestAKeyThatRKE1IgnoredTooIsStray(t *testing.T) {
	if got := typosIn(t, strings.Replace(runningFile, "worker: 3", "workr: 4", 1), true); got != "" {
		t.Errorf("got %q", got)
	}
}
