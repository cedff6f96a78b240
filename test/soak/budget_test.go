//go:build soak

package soak

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"rke/test/harness"
)

// What the tests in budget_*_test.go share. Their scenes report a wrong outcome with Errorf and go on to mend
// the cluster, so that one run shows every fault.

// clientGap allows for a few requests that time out on a busy machine.
const clientGap = 15 * time.Second

// echoAddon serves, on every worker, the name of its pod.
const echoAddon = `addons: |
  apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: echo, namespace: default}
  spec:
    selector: {matchLabels: {app: echo}}
    template:
      metadata: {labels: {app: echo}}
      spec:
        terminationGracePeriodSeconds: 1
        containers: [{name: echo, image: "` + harness.Busybox + `", command: [httpd, -f, -p, "8080", -h, /etc]}]
`

// awaitEcho waits until each worker has an echo pod, and the first host gets the right answer from each.
func awaitEcho(t *testing.T, c *harness.Cluster) {
	t.Helper()
	harness.Within(t, 3*time.Minute, "every echo pod to answer", func() error {
		out, err := c.TryKubectl("get", "pods", "-l", "app=echo", "--field-selector=status.phase=Running",
			"-o=jsonpath={range .items[*]}{.metadata.name}={.status.podIP} {end}")
		if err != nil {
			return err
		}
		pods := strings.Fields(out)
		if len(pods) != len(c.Hosts(harness.Worker)) {
			return fmt.Errorf("those that run are %q", pods)
		}
		for _, pod := range pods {
			name, ip, _ := strings.Cut(pod, "=")
			if ip == "" {
				return fmt.Errorf("%s has no address", name)
			}
			answer, err := c.Lab.Host(1).Try("timeout", "3", "busybox", "wget", "-qO-", "http://"+ip+":8080/hostname")
			if answer != name {
				return errors.Join(fmt.Errorf("%s answers %q", pod, answer), err)
			}
		}
		return nil
	})
}

// checkSettled shows that the cluster is fit for the next scene.
func checkSettled(t *testing.T, c *harness.Cluster) {
	t.Helper()
	awaitEcho(t, c)
	if cordoned := c.Cordoned(t); cordoned != "" {
		t.Errorf("still cordoned: %s", cordoned)
	}
	if nodes := listNodes(t, c.Kube); len(nodes) != len(c.Config.Nodes) {
		t.Errorf("%d hosts have %d Nodes", len(c.Config.Nodes), len(nodes))
	}
	c.RKE(t, "plan", "--detailed-exitcode")
	harness.Eventually(t, "a healthy status", func() error { return harness.Run(t, c.Command("status")).Err() })
}

// checkFails reports a run that succeeded, or did not print each of the texts. It returns whether the run failed.
func checkFails(t *testing.T, result harness.Result, texts ...string) bool {
	t.Helper()
	if result.Code == 0 {
		t.Errorf("it succeeded, but should have failed with %q", texts)
		return false
	}
	checkSays(t, result, texts...)
	return true
}

func checkSays(t *testing.T, result harness.Result, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if !strings.Contains(result.Output, text) {
			t.Errorf("it did not print %q", text)
		}
	}
}

func listNodes(t *testing.T, k harness.Kube) []corev1.Node {
	t.Helper()
	var list corev1.NodeList
	harness.NoError(t, json.Unmarshal([]byte(k.Kubectl(t, "get", "nodes", "-o=json")), &list))
	return list.Items
}

func internalIP(node corev1.Node) string {
	for _, address := range node.Status.Addresses {
		if address.Type == corev1.NodeInternalIP {
			return address.Address
		}
	}
	return ""
}

// flannelIP is where the other hosts send the traffic for a Node's pods.
const flannelIP = "flannel.alpha.coreos.com/public-ip"

// awaitAddresses waits until there is one Node for each address, and flannel uses that address too.
func awaitAddresses(t *testing.T, k harness.Kube, sorted ...string) {
	t.Helper()
	harness.Within(t, time.Minute, "the Nodes' addresses", func() error {
		var got []string
		for _, node := range listNodes(t, k) {
			if own, overlay := internalIP(node), node.Annotations[flannelIP]; own != overlay {
				return fmt.Errorf("%s is at %s, but flannel has it at %s", node.Name, own, overlay)
			}
			got = append(got, internalIP(node))
		}
		if slices.Sort(got); !slices.Equal(got, sorted) {
			return fmt.Errorf("they are %q, want %q", got, sorted)
		}
		return nil
	})
}
