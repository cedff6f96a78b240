package templates

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"rke/internal/pure/config"
)

func TestWhatTraefikWillNotHonourIsNamed(t *testing.T) {
	expect := func(got []string, want string) {
		t.Helper()
		if strings.Join(got, "; ") != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
	var ingress networkingv1.Ingress
	ingress.Annotations = map[string]string{
		nginxPrefix + "rewrite-target": "/", nginxPrefix + "backend-protocol": "FCGI",
		nginxPrefix + "mirror-target":  "a",
		nginxPrefix + "server-snippet": "a", "cert-manager.io/issuer": "a",
	}
	guard := IngressGuard{Classless: true}
	expect(guard.Unhonoured(&ingress, nil),
		"backend-protocol: fcgi; mirror-target; server-snippet (only a few directives)")
	ingress.Spec.IngressClassName = new("haproxy")
	expect(guard.Unhonoured(&ingress, nil), "")

	traefik := TraefikSettings{Ingress: config.Ingress{
		Options:   map[string]string{"proxy-body-size": "8m"},
		ExtraArgs: map[string]string{"default-ssl-certificate": "a/b"},
	}}
	expect(traefik.UnhonouredOptions(map[string]string{"proxy-body-size": "8m", "proxy-read-timeout": "9",
		"hsts": "true"}),
		"hsts; proxy-read-timeout (unless ingress.options has it too)")
	usual := nginxArgs([]string{"/nginx-ingress-controller", "--election-id=a", "--ingress-class=nginx"}, nil)
	expect(traefik.UnhonouredFlags(append(usual, "--default-ssl-certificate=a/b",
		"--tcp-services-configmap=other/tcp")),
		"--default-ssl-certificate; --tcp-services-configmap")
}

func TestStreamsBecomePortsAndRoutes(t *testing.T) {
	file, _ := config.Parse([]byte("nodes: [{address: a.test, user: u, role: [etcd, controlplane, worker]}]"))
	resolved, err := file.Resolve(config.Pinned{})
	if err != nil {
		t.Fatal(err)
	}
	var m manifest
	traefik(&m, resolved)
	streams := ParseStreams(corev1.ProtocolTCP, map[string]string{
		"22": "git/ssh:2222:PROXY:PROXY", "443": "a/taken:1", "5000": "a/unnamed:port",
		"x": "a/b:1", "6000": "{{ a }}/b:1",
	})
	daemonSet, err := m.traefik.WithStreams(m.find("DaemonSet", "traefik"), streams)
	if err != nil {
		t.Fatal(err)
	}
	text := string(toJSON(daemonSet.Object))
	for _, want := range []string{
		`"hostPort":22`, "ssh.git.svc.cluster.local:2222", "tcp-22.proxyprotocol.trustedips", "proxyProtocol",
		`ip_unprivileged_port_start","value":"22"`,
	} {
		if !strings.Contains(text, want) {
			t.Errorf("%s is not in %s", want, text)
		}
	}
	if len(streams) != 3 || strings.Contains(text, "taken") || strings.Contains(text, "unnamed") {
		t.Errorf("%v became %s", streams, text)
	}
}
