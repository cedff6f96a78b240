//go:build soak

package soak

import (
	"context"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"rke/templates"
	"rke/test/harness"
)

// oldIngress stands in for RKE1's ingress-nginx, which the lab cannot build: a plain nginx with its names and ports.
// It reads no Ingress. It proxies to the Service web, and marks its answers.
const oldIngress = `
apiVersion: v1
kind: Namespace
metadata: {name: ingress-nginx, labels: {pod-security.kubernetes.io/enforce: privileged}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: ingress-nginx-controller, namespace: ingress-nginx}
data: {use-gzip: "true"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: nginx-conf, namespace: ingress-nginx}
data:
  nginx.conf: |
    events {}
    http { server { listen 80; location / { add_header Old yes; proxy_pass http://web.%[2]s.svc.cluster.local; } } }
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: nginx-ingress-controller, namespace: ingress-nginx}
spec:
  selector: {matchLabels: {app: ingress-nginx}}
  template:
    metadata: {labels: {app: ingress-nginx}}
    spec:
      containers:
        - name: controller
          image: %[1]s
          ports:
            - {containerPort: 80, hostPort: 80}
            - {containerPort: 443, hostPort: 443}
            - {containerPort: 9000, hostPort: 9000}
          readinessProbe: {tcpSocket: {port: 80}, periodSeconds: 1}
          volumeMounts: [{name: conf, mountPath: /etc/nginx}]
      volumes: [{name: conf, configMap: {name: nginx-conf}}]
`

const streamTables = `
apiVersion: v1
kind: ConfigMap
metadata: {name: tcp-services}
data: {"9000": "%s/web:80"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: udp-services}
data: {"53": "kube-system/kube-dns:dns"}
`

const httpRoute = `
apiVersion: gateway.networking.k8s.io/v1
kind: Gateway
metadata: {name: web}
spec: {gatewayClassName: traefik, listeners: [{name: http, protocol: HTTP, port: 80}]}
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: web}
spec:
  parentRefs: [{name: web}]
  hostnames: [gateway.test]
  rules: [{backendRefs: [{name: web, port: 80}]}]
`

const (
	nginxImage = "docker.io/library/nginx:1.30.4-alpine"
	webIngress = `
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web, annotations: {%s}}
spec:
  ingressClassName: nginx
  tls: [%s]
  rules:
    - host: web.test
      http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}
`
)

type ingressPlay struct {
	*harness.Cluster
	pair harness.PodPair
}

func (p *ingressPlay) configure(t *testing.T, ingress, more string) {
	p.SetExtra(t, "network: {plugin: flannel}\nmonitoring: {provider: none}\ningress: "+ingress+"\n"+more)
}

// get asks one node, and reports whether the old controller answered.
func (p *ingressPlay) get(host int, url string, roots *x509.CertPool) (old bool, _ error) {
	client := http.Client{Timeout: 3 * time.Second, Transport: &http.Transport{
		DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots},
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			_, port, _ := net.SplitHostPort(address)
			return p.Lab.Dial(ctx, network, p.Lab.Host(host).Address()+":"+port)
		},
	}}
	response, err := client.Get(url)
	if err != nil {
		return false, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err == nil && !strings.Contains(string(body), p.pair.Greeting) {
		err = fmt.Errorf("node%d answers %s: %s", host, response.Status, body)
	}
	return response.Header.Get("Old") != "", err
}

func (p *ingressPlay) awaitServed(t *testing.T, url string, byOld bool, hosts ...int) {
	t.Helper()
	for _, host := range hosts {
		harness.Eventually(t, url, func() error {
			old, err := p.get(host, url, nil)
			if err == nil && old != byOld {
				err = fmt.Errorf("on node%d, the old controller answers: %t", host, old)
			}
			return err
		})
	}
}

// watchRequests has a client that tries the next node when one fails.
func (p *ingressPlay) watchRequests(t *testing.T) (check func()) {
	var requests, retried, lost atomic.Int32
	monitor := harness.StartMonitor(t, "a node that serves", func() (err error) {
		first := int(requests.Add(1))
		for try := range 3 {
			if _, err = p.get((first+try)%3+1, "http://web.test/", nil); err == nil {
				return nil
			}
			retried.Add(1)
		}
		lost.Add(1)
		return err
	})
	return func() {
		monitor.Check(t, time.Minute)
		t.Logf("%d requests, %d retries, %d lost", requests.Load(), retried.Load(), lost.Load())
		if lost.Load() > 0 {
			t.Errorf("%d requests failed on every node", lost.Load())
		}
	}
}

func TestIngressSwitchGatewayAndCertManager(t *testing.T) {
	t.Parallel()
	nodes := append(harness.Nodes(harness.AllRoles, 1), harness.Nodes(harness.Worker, 2, 3)...)
	p := &ingressPlay{Cluster: harness.NewLab(t, 3).Cluster(t, harness.Config{Nodes: nodes,
		Extra: harness.PlainFlannel})}
	p.Up(t)
	p.pair = p.StartPodPair(t, harness.Busybox, 1, 2)
	p.pair.Check(t)
	// The cluster is made to look as RKE1 leaves it: its record of the manifest, and no inventory of ours.
	manifest := fmt.Sprintf(oldIngress, nginxImage, p.pair.Namespace)
	p.Apply(t, "ingress-nginx", manifest)
	p.Kubectl(t, "-n", "kube-system", "create", "configmap", "rke-ingress-controller",
		"--from-literal=rke-ingress-controller="+manifest)
	p.Apply(t, "ingress-nginx", fmt.Sprintf(streamTables, p.pair.Namespace))
	p.Apply(t, p.pair.Namespace, fmt.Sprintf(webIngress,
		"nginx.ingress.kubernetes.io/proxy-cookie-path: / /a, nginx.ingress.kubernetes.io/proxy-body-size: 8m", ""))
	p.awaitServed(t, "http://web.test/", true, 1, 2, 3)

	harness.PlayScenes(t,
		harness.Scene{Name: "the switch needs consent", Play: p.consent},
		harness.Scene{Name: "a Traefik that does not start gives its node back", Play: p.giveBack},
		harness.Scene{Name: "no request is lost, through a kill", Play: p.switchOver},
		harness.Scene{Name: "an HTTPRoute carries traffic", Play: p.gateway},
		harness.Scene{Name: "cert-manager issues a certificate for the Ingress", Play: p.certManager},
	)
}

func (p *ingressPlay) consent(t *testing.T) {
	p.configure(t, "{provider: traefik}", "")
	findings := []string{
		"Ingress " + p.pair.Namespace + "/web: proxy-cookie-path", "ingress-nginx-controller: use-gzip",
		"UDP port 53: it is closed on the hosts now",
	}
	planned := p.RKE(t, "plan", "--verbose").Says(t, append(findings, "Switch the ingress controller on node3",
		"--switch-ingress")...)
	if strings.Contains(planned.Output, "proxy-body-size") || strings.Contains(planned.Output, "port 9000") {
		t.Errorf("the plan names what carries over:\n%s", planned.Output)
	}
	p.Try(t, "up").MustFail(t, append(findings, "--switch-ingress", "Nothing was changed")...)
}

func (p *ingressPlay) giveBack(t *testing.T) {
	defer p.watchRequests(t)()
	p.configure(t, "{provider: traefik, extra_args: {no.such.flag: x}}", "")
	p.Try(t, "up", "--switch-ingress").MustFail(t, "node1", "no other node was switched")
	p.awaitServed(t, "http://web.test/", true, 1, 2, 3)
}

func (p *ingressPlay) switchOver(t *testing.T) {
	check := p.watchRequests(t)
	p.configure(t, "{provider: traefik}", "")
	run := p.Start(t, "up")
	run.AwaitOutput(t, "Switch the ingress controller on node2")
	harness.Eventually(t, "node2's ports to close", func() error {
		if old, _ := p.get(2, "http://web.test/", nil); old {
			return errors.New("the old controller answers")
		}
		return nil
	})
	run.Kill()
	p.awaitServed(t, "http://web.test/", true, 3)
	p.Up(t, "--lock-timeout", "1m")
	check()
	p.awaitServed(t, "http://web.test/", false, 1, 2, 3)
	p.awaitServed(t, "http://any.test:9000/", false, 1, 2, 3)
	p.pair.AwaitExec(t, "10.43.0.1", "nslookup", "kubernetes.default.svc.cluster.local", p.Lab.Host(3).Address())
	if left := p.Kubectl(t, "get", "-n", "ingress-nginx", "daemonsets", "-o=name") +
		p.Kubectl(t, "get", "nodes", "-l="+templates.HoldLabel, "-o=name"); left != "" {
		t.Errorf("the switch left %s", left)
	}
	p.RKE(t, "plan", "--detailed-exitcode")
}

const withGateway = "{provider: traefik, gateway_api: true}"

func (p *ingressPlay) gateway(t *testing.T) {
	// The lab cannot reach GitHub, so the cache gets the same files from the Go module.
	definitions, err := filepath.Glob(harness.Prepared("charts/gateway-api/*.yaml"))
	harness.NoError(t, err)
	cache := "home/.cache/rke/manifests"
	harness.NoError(t, os.MkdirAll(p.Path(cache), 0o700))
	for _, file := range definitions {
		text := harness.ReadFile(t, file)
		p.WriteFile(t, fmt.Sprintf("%s/%x.yaml", cache, sha256.Sum256([]byte(text))), text)
	}
	p.configure(t, withGateway, "")
	p.UpAsPlanned(t)
	p.Apply(t, p.pair.Namespace, httpRoute)
	p.awaitServed(t, "http://gateway.test/", false, 1, 2, 3)
	p.RKE(t, "plan", "--detailed-exitcode")
}

func (p *ingressPlay) certManager(t *testing.T) {
	const version = "v1.21.3"
	for _, program := range []string{"controller", "webhook", "cainjector", "startupapicheck"} {
		p.Lab.Publish(t, "quay.io/jetstack/cert-manager-"+program+":"+version)
	}
	p.Helm(t, "package", harness.Prepared("charts/cert-manager"), "--version", version, "--app-version", version, "-d",
		p.Dir)
	registry := "oci://" + harness.Workstation + ":5000/jetstack/charts"
	p.Helm(t, "push", "--plain-http", p.Path("cert-manager-"+version+".tgz"), registry)
	p.configure(t, withGateway, `
charts:
  - name: cert-manager
    namespace: cert-manager
    chart: `+registry+`/cert-manager
    version: `+version+`
    plain_http: true
    values: {crds: {enabled: true}}
addons: |
  {apiVersion: cert-manager.io/v1, kind: ClusterIssuer, metadata: {name: own}, spec: {selfSigned: {}}}
`)
	p.UpAsPlanned(t).Log(t, "up with cert-manager")
	p.Apply(t, p.pair.Namespace, fmt.Sprintf(webIngress, "cert-manager.io/cluster-issuer: own",
		"{hosts: [web.test], secretName: web-tls}"))
	p.AwaitKubectl(t, "True", "-n", p.pair.Namespace, "get", "certificate/web-tls")
	issued, err := base64.StdEncoding.DecodeString(p.Field(t, p.pair.Namespace, "secret/web-tls", `{.data.tls\.crt}`))
	harness.NoError(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(issued)
	harness.Eventually(t, "the Ingress to be served with that certificate", func() error {
		_, err := p.get(3, "https://web.test/", roots)
		return err
	})
	p.RKE(t, "plan", "--detailed-exitcode").Log(t, "plan with cert-manager")
}
