package services

import (
	"maps"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"rke/internal/pure/machine"
)

func TestAComponentReadsTheFilesThatItNames(t *testing.T) {
	c := resolved(t, threeRoles+`
prefix_path: /opt/p
files:
- {path: /etc/kubernetes/login.yml, content: "anonymous: {enabled: false}\nca: /srv/ca.pem"}
- {path: /srv/ca.pem, content: a}
- {path: /srv/ca.pem.old, content: a}
- {path: /data/scheduler/s.yml, content: a}
- {path: /etc/kubelet.d/10.conf, content: a}
- {path: /etc/worker-only, content: a, roles: worker}
services:
  kube-api: {extra_args: {authentication-config: /etc/kubernetes/login.yml}}
  scheduler: {extra_args: {config: /s/s.yml}, extra_binds: ["/data/scheduler:/s"]}
  kubelet: {extra_args: {config-dir: /etc/kubelet.d}, extra_env: [A=/etc/worker-only]}
`)
	all, got := components(t, inputFor(c, mainNode)), map[string][]string{}
	for name, component := range all {
		for _, file := range slices.Sorted(maps.Keys(component.Files)) {
			if path.IsAbs(file) {
				got[name] = append(got[name], file)
			}
		}
	}
	want := map[string][]string{
		machine.APIServer: {"/opt/p/etc/kubernetes/login.yml", "/srv/ca.pem"},
		machine.Scheduler: {"/data/scheduler/s.yml"}, machine.Kubelet: {"/etc/kubelet.d/10.conf"},
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
	api := all[machine.APIServer].Container
	if _, set := Flag(api, "anonymous-auth"); set || !slices.Contains(api.Binds, "/srv/ca.pem:/srv/ca.pem:ro") {
		t.Errorf("the API server has %q and %q", api.Args, api.Binds)
	}
}

func TestAFileCannotReplaceOneThatRKEWrites(t *testing.T) {
	err := Check(resolved(t, threeRoles+"files: [{path: /etc/kubernetes/audit-policy.yaml, content: a}]"))
	if err == nil || !strings.Contains(err.Error(), "choose another path") {
		t.Errorf("got %v", err)
	}
}

func TestNoIssuerIsListedTwice(t *testing.T) {
	for extra, want := range map[string][]string{
		"{}": {"https://k", "rke"},
		"{extra_args_array: {service-account-issuer: ['https://k', b]}}": {"https://k", "rke", "b"},
		"{extra_args: {service-account-issuer: b}}":                      {"b"},
	} {
		in := inputFor(resolved(t, threeRoles+"services: {kube-api: "+extra+"}"), mainNode)
		in.Issuer, in.SecondIssuer = "https://k", "rke"
		got := FlagValues(components(t, in)[machine.APIServer].Container, "service-account-issuer")
		if !slices.Equal(got, want) {
			t.Errorf("%s gives %q, want %q", extra, got, want)
		}
	}
}
