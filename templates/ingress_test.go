package templates

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

// nginxManifest has those parts of upstream's that rendering touches.
const nginxManifest = `
{apiVersion: v1, kind: Namespace, metadata: {name: ingress-nginx}}
---
{apiVersion: v1, kind: Service, metadata: {name: ingress-nginx-controller}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: ingress-nginx-controller}}
---
{apiVersion: networking.k8s.io/v1, kind: IngressClass, metadata: {name: nginx}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: ingress-nginx-admission-create},
  spec: {template: {spec: {containers: [{name: create}]}}}}
---
{apiVersion: batch/v1, kind: Job, metadata: {name: ingress-nginx-admission-patch},
  spec: {template: {spec: {containers: [{name: patch}]}}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: ingress-nginx-controller}
spec:
  template:
    spec:
      containers:
        - name: controller
          args: [/controller, "--validating-webhook=:8443"]
          ports:
            - {name: http, containerPort: 80}
            - {name: https, containerPort: 443}
            - {name: webhook, containerPort: 8443}
          livenessProbe: {httpGet: {path: /healthz, port: 10254}}
          readinessProbe: {httpGet: {path: /healthz, port: 10254}}
`

// checkIngress renders a block. Its JSON must hold each part, and none that begins with "no ".
func checkIngress(t *testing.T, block string, stored []*object, parts ...string) {
	t.Helper()
	addons := must(Render(Input{
		Cluster: resolved(t, "ingress: {"+block+"}"), Downloads: map[string][]byte{Ingress: []byte(nginxManifest)},
	}))
	var text string
	for _, o := range addons[slices.Index(Names(), Ingress)].Objects {
		text += string(toJSON(must(WithRKE1Defaults(o, stored))))
	}
	for _, part := range parts {
		if part, unwanted := strings.CutPrefix(part, "no "); strings.Contains(text, part) == unwanted {
			t.Errorf("%s: should hold %s: %t", block, part, !unwanted)
		}
	}
}

func TestHostPortsAndProbesFollowTheControllersPorts(t *testing.T) {
	const nginxFlags = "extra_args: {http-port: 8080, https-port: 8443, healthz-port: 9000"
	moved := []string{
		`"containerPort":8080,"hostPort":80,`, `"containerPort":8443,"hostPort":443,`, `"port":9000`, "no 10254",
	}
	checkIngress(t, "provider: nginx, "+nginxFlags+", health-check-path: /well}", nil,
		append(moved, "--validating-webhook=:8444", `"containerPort":8444,"name":"webhook"`, `no "/healthz"`)...)
	checkIngress(t, nginxFlags+"}", nil, append(moved, "web.address=:8080", "websecure.address=:8443")...)
	checkIngress(t, "extra_args: {entryPoints.web.address: ':8080', entrypoints.websecure.address: ':8443', "+
		"entrypoints.traefik.address: ':9000'}", nil, moved...)
}

func TestNginxGoesOnServingWhatRKE1sDid(t *testing.T) {
	rke1 := func(tag string) []*object {
		return must(Parse(fmt.Appendf(nil, `{apiVersion: apps/v1, kind: DaemonSet, `+
			`metadata: {name: nginx-ingress-controller}, `+
			`spec: {template: {spec: {containers: [{image: "rancher/nginx-ingress-controller:%s"}]}}}}`, tag)))
	}
	const critical = `"annotations-risk-level":"Critical"`
	checkIngress(t, "provider: nginx", rke1("nginx-1.11.5-rancher1"), critical, `"strict-validate-path-type":"false"`,
		`"allow-cross-namespace-resources":"true"`, "--enable-annotation-validation=false", "--enable-metrics=true")
	checkIngress(t, "provider: nginx, options: {annotations-risk-level: High}, extra_args: {enable-metrics: false}",
		rke1("custom"), "no Critical", "no --enable-metrics=true", "--enable-annotation-validation=false")
	for _, stored := range [][]*object{nil, rke1("nginx-1.12.1-rancher4")} {
		checkIngress(t, "provider: nginx", stored, "no Critical", "no validation", "no cross-namespace")
		checkIngress(t, "provider: nginx, options: {allow-snippet-annotations: true}", stored, critical)
	}
}

func TestAllowlistsSeeTheClientBehindAProxy(t *testing.T) {
	const forwarded = "options: {use-forwarded-headers: true"
	checkIngress(t, forwarded+"}", nil, "ipallowliststrategy.depth=1")
	checkIngress(t, forwarded+", proxy-real-ip-cidr: 10.0.0.0/24}", nil, "ipallowliststrategy.excludedips=10.0.0.0/24")
	checkIngress(t, forwarded+", use-proxy-protocol: true}", nil, "no ipallowliststrategy")
}

func TestNoPolicyWhereKubernetesLacksTheKind(t *testing.T) {
	for version, want := range map[string]bool{"v1.29.15": false, "v1.30.14": true} {
		c := resolved(t, "")
		c.KubernetesVersion = version
		addon := must(Render(Input{Cluster: c}))[slices.Index(Names(), Ingress)]
		if strings.Contains(string(toJSON(addon.Objects)), "ValidatingAdmissionPolicy") != want || addon.Guard == nil {
			t.Errorf("%s should have a guard, and a policy: %t", version, want)
		}
	}
}
