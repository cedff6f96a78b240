//go:build linux && e2e

package e2e

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/websocket"
	admissionv1 "k8s.io/api/admission/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rke/test/harness"
)

// siteChart has what Rancher's has: Ingresses with TLS and an admission webhook. Its WebSocket server and
// the webhook's logic are the test's own. The API server reaches the webhook by a Service, in Traefik's pods.
const siteChart = `
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata: {name: tls}
data: {tls.crt: {{ b64enc .Values.cert }}, tls.key: {{ b64enc .Values.key }} }
---
apiVersion: v1
kind: Service
metadata: {name: outside}
spec: {ports: [{name: http, port: 80}]}
---
apiVersion: discovery.k8s.io/v1
kind: EndpointSlice
metadata: {name: outside, labels: {kubernetes.io/service-name: outside}}
addressType: IPv4
ports: [{name: http, port: 8082}]
endpoints: [{addresses: [{{ .Values.workstation }}], conditions: {ready: true, serving: true}}]
{{- $classes := dict "nginx.test" "nginx" "plain.test" "" "traefik.test" "traefik" "hook.kube-system.svc" "nginx" }}
{{- range $host, $class := $classes }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: {{ $host }} }
spec:
  {{ if $class }}ingressClassName: {{ $class }}{{ end }}
  tls: [{hosts: [{{ $host }}], secretName: tls}]
  rules:
    - host: {{ $host }}
      http:
        paths:
          - {path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}
          - {path: /outside, pathType: Prefix, backend: {service: {name: outside, port: {number: 80}}}}
{{- end }}
---
apiVersion: v1
kind: Service
metadata: {name: hook, namespace: kube-system}
spec: {selector: {k8s-app: traefik}, ports: [{port: 443}]}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: hook}
webhooks:
  - name: hook.example.test
    admissionReviewVersions: [v1]
    sideEffects: None
    objectSelector: {matchLabels: {ask: hook}}
    rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
    clientConfig:
      service: {name: hook, namespace: kube-system, path: /outside/admit}
      caBundle: {{ b64enc .Values.ca }}
`

func (c *addonsCluster) checkChart(t *testing.T) {
	mux := http.NewServeMux()
	mux.Handle("/outside/echo", websocket.Handler(func(conn *websocket.Conn) { _, _ = io.Copy(conn, conn) }))
	mux.HandleFunc("/outside/admit", refuseAdmission)
	c.Lab.Serve(t, 8082, mux)

	cert := c.Lab.NewCertificate(t, "DNS:nginx.test,DNS:plain.test,DNS:traefik.test,DNS:hook.kube-system.svc")
	c.WriteFile(t, "chart/Chart.yaml", "{apiVersion: v2, name: site, version: 1.0.0}")
	c.WriteFile(t, "chart/templates/all.yaml", siteChart)
	c.Helm(t, "install", "site", c.Path("chart"), "--namespace", c.pair.Namespace,
		"--set", "workstation="+harness.Workstation,
		"--set-file", "cert="+cert.CertFile+",key="+cert.KeyFile+",ca="+cert.CAFile)

	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM([]byte(cert.CA))
	for _, name := range []string{"nginx.test", "plain.test", "traefik.test"} {
		for _, number := range c.Hosts(harness.Worker) {
			site := httpsSite{c.Lab, c.Lab.Host(number).Address(), &tls.Config{RootCAs: roots, ServerName: name}}
			harness.Eventually(t, name+" at "+site.address, func() error {
				ctx, cancel := context.WithTimeout(t.Context(), 10*time.Second)
				defer cancel()
				return errors.Join(site.serves(ctx, c.pair.Greeting), site.echoes(ctx))
			})
		}
		c.AwaitKubectl(t, c.Lab.Host(2).Address(),
			"-n", c.pair.Namespace, "get", "ingress", name, "-o=jsonpath={.status}")
	}

	const asked = `{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "asked", "labels": {"ask": "hook"}}}`
	harness.Eventually(t, "the webhook's refusal", func() error {
		create := c.KubectlCommand("-n", c.pair.Namespace, "create", "--dry-run=server", "-f", "-")
		create.Stdin = strings.NewReader(asked)
		if result := harness.Run(t, create); !strings.Contains(result.Output, "the hook refuses asked") {
			return errors.New(result.Output)
		}
		return nil
	})
}

func (c *addonsCluster) checkAccessRules(t *testing.T) {
	annotate := c.KubectlCommand("-n", c.pair.Namespace, "annotate", "ingress", "nginx.test",
		"nginx.ingress.kubernetes.io/denylist-source-range=192.0.2.0/24")
	harness.Run(t, annotate).MustFail(t, "Traefik would ignore", "provider: nginx")
}

func refuseAdmission(w http.ResponseWriter, r *http.Request) {
	var review admissionv1.AdmissionReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil || review.Request == nil {
		http.Error(w, "not a review", http.StatusBadRequest)
		return
	}
	review.Response = &admissionv1.AdmissionResponse{
		UID: review.Request.UID, Result: &metav1.Status{Message: "the hook refuses " + review.Request.Name},
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(review)
}

// httpsSite is one host name on one node's port 443.
type httpsSite struct {
	lab     *harness.Lab
	address string
	tls     *tls.Config
}

func (s httpsSite) dial(ctx context.Context, _, _ string) (net.Conn, error) {
	return s.lab.Dial(ctx, "tcp", s.address+":443")
}

func (s httpsSite) serves(ctx context.Context, want string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "https://"+s.tls.ServerName+"/", nil)
	if err != nil {
		return err
	}
	transport := &http.Transport{DialContext: s.dial, TLSClientConfig: s.tls, DisableKeepAlives: true}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err == nil && strings.TrimSpace(string(body)) != want {
		return fmt.Errorf("it answers %s: %q", response.Status, body)
	}
	return err
}

func (s httpsSite) echoes(ctx context.Context) error {
	config, err := websocket.NewConfig("wss://"+s.tls.ServerName+"/outside/echo", "https://"+s.tls.ServerName)
	if err != nil {
		return err
	}
	conn, err := s.dial(ctx, "", "")
	if err != nil {
		return err
	}
	defer func() { _ = conn.Close() }()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	socket, err := websocket.NewClient(config, tls.Client(conn, s.tls))
	if err != nil {
		return fmt.Errorf("opening a WebSocket: %w", err)
	}
	var reply string
	err = errors.Join(websocket.Message.Send(socket, "ping"), websocket.Message.Receive(socket, &reply))
	if err != nil || reply != "ping" {
		return fmt.Errorf("the WebSocket answers %q: %v", reply, err)
	}
	return nil
}
