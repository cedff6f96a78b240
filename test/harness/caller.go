//go:build linux

package harness

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

const (
	callInterval = 100 * time.Millisecond
	callTimeout  = time.Second
)

// The pause before the stop lets kube-proxy take a pod out of the Service first.
const replicatedService = `
apiVersion: v1
kind: Service
metadata: {name: web}
spec: {type: NodePort, selector: {app: web}, ports: [{port: 80, targetPort: 8080}]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: web}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: %d
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec:
      terminationGracePeriodSeconds: 2
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway,
          labelSelector: {matchLabels: {app: web}}}
      containers:
        - name: web
          image: %s
          command: [sh, -c, "echo served >/tmp/index.html && exec httpd -f -p 8080 -h /tmp"]
          readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1, timeoutSeconds: 5}
`

// Caller calls a replicated Service in the background, as a client behind a load balancer would:
// each call is a new connection to a node port, and after a failure it turns to the next host.
// The Deployment, the Service and a disruption budget of one pod are all named "web".
type Caller struct {
	Namespace string
	client    *http.Client
	urls      []string
	stop      context.CancelFunc
	done      chan struct{}
	report    CallReport
}

// CallReport is what a Caller saw.
type CallReport struct {
	Answered, Failures int
	LastError          error
	LongestGap         time.Duration // without an answer; never less than the pace of 100 ms
}

// StartCaller deploys the Service with a replica for each of these hosts, and calls it once they all answer.
func (k Kube) StartCaller(t testing.TB, hosts ...int) *Caller {
	t.Helper()
	k.lab.Publish(t, Busybox)
	ctx, stop := context.WithCancel(t.Context())
	transport := &http.Transport{DialContext: k.lab.Dial, DisableKeepAlives: true}
	c := &Caller{
		Namespace: k.Namespace(t), stop: stop, done: make(chan struct{}),
		client: &http.Client{Timeout: callTimeout, Transport: transport},
	}
	k.Apply(t, c.Namespace, fmt.Sprintf(replicatedService, len(hosts), Busybox))
	k.Kubectl(t, "-n", c.Namespace, "rollout", "status", "--timeout", Patience.String(), "deployment/web")
	port := k.Kubectl(t, "-n", c.Namespace, "get", "service", "web", "-o=jsonpath={.spec.ports[0].nodePort}")
	for _, host := range hosts {
		url := "http://" + k.lab.Host(host).Address() + ":" + port
		Eventually(t, "an answer from "+url, func() error { return c.call(url) })
		c.urls = append(c.urls, url)
	}
	go c.run(ctx)
	return c
}

func (c *Caller) run(ctx context.Context) {
	defer close(c.done)
	pace := time.NewTicker(callInterval)
	defer pace.Stop()
	for last := time.Now(); ctx.Err() == nil; <-pace.C {
		err := c.call(c.urls[c.report.Failures%len(c.urls)])
		c.report.LongestGap = max(c.report.LongestGap, time.Since(last))
		if err == nil {
			c.report.Answered, last = c.report.Answered+1, time.Now()
		} else {
			c.report.Failures, c.report.LastError = c.report.Failures+1, err
		}
	}
}

func (c *Caller) call(url string) error {
	response, err := c.client.Get(url)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	page, err := io.ReadAll(response.Body)
	if err == nil && strings.TrimSpace(string(page)) != "served" {
		return fmt.Errorf("%s answers %q", url, page)
	}
	return err
}

// Check ends the calling, and fails the test if the Service was ever away for longer than limit,
// or does not answer through every host now.
func (c *Caller) Check(t testing.TB, limit time.Duration) CallReport {
	t.Helper()
	c.stop()
	<-c.done
	r := c.report
	t.Logf("%d calls answered, %d failed; the longest gap was %s",
		r.Answered, r.Failures, r.LongestGap.Round(time.Millisecond))
	if r.Answered == 0 || r.LongestGap > limit {
		t.Errorf("the Service was away for more than %s: %v", limit, r.LastError)
	}
	for _, url := range c.urls {
		Eventually(t, "an answer from "+url, func() error { return c.call(url) })
	}
	return r
}
