package services

import (
	"slices"
	"strconv"
	"testing"

	"rke/internal/pure/machine"
)

func TestKubeletSeesTheHostButForItsRedirects(t *testing.T) {
	const root, cadvisor = "/var/lib/kubelet", "/run/containerd"
	for name, test := range map[string]struct {
		prefix, binds string
		redirects     []string
		bind          string // one that the container must have
	}{
		"by default":      {redirects: []string{root, cadvisor}},
		"with a prefix":   {prefix: "/opt/rke", redirects: []string{"/etc/kubernetes", "/opt/rke" + root, cadvisor}},
		"the same path":   {binds: "/a:/a:ro", redirects: []string{root, cadvisor}, bind: "/a:/a:ro"},
		"a shared path":   {binds: "/a:/a:rshared", redirects: []string{root, cadvisor, "/a"}, bind: "/a:/a:rshared"},
		"another path":    {binds: "/a:/b", redirects: []string{root, cadvisor, "/b"}, bind: "/a:/b:rslave"},
		"with options":    {binds: "/:/b:ro", redirects: []string{root, cadvisor, "/b"}, bind: "/:/b:ro,rslave"},
		"kept private":    {binds: "/a:/b:private", redirects: []string{root, cadvisor, "/b"}, bind: "/a:/b:private"},
		"a Docker volume": {binds: "v:/b", redirects: []string{root, cadvisor, "/b"}, bind: "v:/b"},
		"inside another":  {binds: "/a:/var/lib/kubelet/seccomp", redirects: []string{root, cadvisor}},
	} {
		t.Run(name, func(t *testing.T) {
			in := inputFor(resolved(t, threeRoles), workerOnly)
			in.Prefix = test.prefix
			if test.binds != "" {
				in.Cluster.Services.Kubelet.ExtraBinds = []string{test.binds}
			}
			c := components(t, in)[machine.Kubelet].Container
			want := append([]string{strconv.Itoa(len(test.redirects))}, test.redirects...)
			got := c.Entrypoint[slices.Index(c.Entrypoint, machine.RuntimeSocket)+1 : len(c.Entrypoint)-1]
			expect(t, "the count and the redirects", got, want)
			expect(t, "read-only", c.ReadOnly, true)
			if test.bind != "" && !slices.Contains(c.Binds, test.bind) {
				t.Errorf("%q lacks %s", c.Binds, test.bind)
			}
		})
	}
}

func TestRootsRegistryLoginsServePodsOnlyIfBound(t *testing.T) {
	in := inputFor(resolved(t, threeRoles), workerOnly)
	expect(t, "HOME", envValue(components(t, in)[machine.Kubelet].Container.Env, "HOME"), kubeletOwnDir)
	in.Cluster.Services.Kubelet.ExtraBinds = []string{"/root/.docker:/root/.docker"}
	expect(t, "HOME with the bind", envValue(components(t, in)[machine.Kubelet].Container.Env, "HOME"), "")
}

func TestFlagsMayStillNameHostEtc(t *testing.T) {
	c := resolved(t, threeRoles+"services: {kubelet: {extra_args: {resolv-conf: /host/etc/resolv.conf}}}")
	script := components(t, inputFor(c, workerOnly))[machine.Kubelet].Container.Entrypoint
	expect(t, "redirected", slices.Contains(script, "/host/etc"), true)
}
