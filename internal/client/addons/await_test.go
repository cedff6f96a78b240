package addons

import (
	"fmt"
	"time"

	"rke/templates"
)

// testAwait plays the controller and the kubelets.
func testAwait(c cluster) {
	addon := c.load(templates.Network, "network: {plugin: flannel}", Facts{})
	daemonSet := apps("DaemonSet", "kube-flannel")
	c.settle(addon)
	wantError(c.t, c.Await(c.within(time.Second), addon),
		"DaemonSet kube-system/kube-flannel", "kube-controller-manager")

	available := func(count int) {
		c.patch(daemonSet, "controller", fmt.Sprintf(`{"status":{"observedGeneration":%d,`+
			`"desiredNumberScheduled":2,"updatedNumberScheduled":2,"numberAvailable":%d}}`,
			c.read(daemonSet).GetGeneration(), count), "status")
	}
	available(1)
	for node, status := range map[string]string{
		"up": `{"conditions":[{"type":"Ready","status":"True"}]}`,
		"down": `{"containerStatuses":[{"name":"c",` +
			`"state":{"waiting":{"reason":"ImagePullBackOff","message":"no such tag"}}}]}`,
	} {
		c.create(fmt.Sprintf(`{apiVersion: v1, kind: Pod, metadata: {name: on-%s, labels: {k8s-app: flannel}}, `+
			`spec: {nodeName: %[1]s, containers: [{name: c, image: i}]}}`, node))
		c.patch(core("Pod", "on-"+node), "kubelet", `{"status":`+status+`}`, "status")
	}
	c.create(`{apiVersion: v1, kind: Event, metadata: {name: e}, type: Warning, reason: Failed, ` +
		`message: cannot pull, involvedObject: {name: on-down, namespace: kube-system}}`)
	if c.look(addon).NotReady == "" {
		c.t.Error("ready with a pod that cannot start")
	}
	c.grace = time.Second
	ctx := c.within(time.Minute)
	wantError(c.t, c.Await(ctx, addon), "1 of 2", "pod kube-system/on-down", "cannot pull", "no such tag")
	if ctx.Err() != nil {
		c.t.Error("waited for a hopeless pod until the deadline")
	}

	c.Ignore = func(node string) bool { return node == "down" }
	if err := c.Await(ctx, addon); err != nil || c.look(addon).NotReady != "" {
		c.t.Errorf("waited for a host that is down: %v", err)
	}
	c.Ignore = nil
	available(2)
	if err := c.Await(ctx, addon); err != nil {
		c.t.Error(err)
	}
}
