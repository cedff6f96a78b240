//go:build soak

package soak

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"rke/test/harness"
)

// shopPod gives each directory of /www a random file, unless it has one, and serves them.
const shopPod = `
      containers:
        - name: main
          image: %s
          imagePullPolicy: Never
          command: [sh, -c, 'for dir in /www/*/; do [ -s $dir/id ] || cat /proc/sys/kernel/random/uuid >$dir/id; done;
            trap exit TERM; httpd -f -p 8080 -h /www & wait']
          readinessProbe: {tcpSocket: {port: 8080}, periodSeconds: 1}`

func shopWorkload(kind, name, image, spec, container, pod string) string {
	return fmt.Sprintf(`
---
apiVersion: apps/v1
kind: %s
metadata: {name: %s}
spec:
  selector: {matchLabels: {app: %[2]s}}
  %s
  template:
    metadata: {labels: {app: %[2]s}}
    spec:`+fmt.Sprintf(shopPod, image)+"%[4]s\n      %[5]s", kind, name, spec, container, pod)
}

const cacheBudget = `
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: cache}
spec: {maxUnavailable: 1, selector: {matchLabels: {app: cache}}}`

var shopManifest = cacheBudget +
	shopWorkload("Deployment", "cache", "home-made:1", "replicas: 3", `
          lifecycle: {preStop: {exec: {command: [sh, -c, echo ran >/www/disk/hook]}}}
          volumeMounts:
            - {name: disk, mountPath: /www/disk}
            - {name: disk, mountPath: /www/part, subPath: part}
            - {name: memory, mountPath: /www/memory}
            - {name: memory, mountPath: /www/memory-part, subPath: part}`,
		`volumes: [{name: disk, emptyDir: {}}, {name: memory, emptyDir: {medium: Memory}}]
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: cache}}}`) +
	shopWorkload("StatefulSet", "db", "home-made:1", "serviceName: db", `
          volumeMounts: [{name: local, mountPath: /www/local}, {name: local, mountPath: /www/part, subPath: part}]`,
		`volumes: [{name: local, persistentVolumeClaim: {claimName: local}}]
      nodeSelector: {kubernetes.io/hostname: node2}`) +
	shopWorkload("DaemonSet", "door", harness.Busybox, "", `
          ports: [{containerPort: 8080, hostPort: 8088}]
          volumeMounts: [{name: host, mountPath: /www/host}]`,
		"volumes: [{name: host, hostPath: {path: /var/lib/rancher/door}}]") +
	shopWorkload("Deployment", "web", "home-made:1", "replicas: 2", "", "") +
	shopWorkload("Deployment", "dormant", "dormant:1", "replicas: 0", "", "")

// shop is a set of workloads that a takeover could break. No registry has their images.
type shop struct {
	*harness.Cluster
	namespace string
	files     map[string]string
}

func openShop(t *testing.T, c *harness.Cluster) shop {
	t.Helper()
	s := shop{Cluster: c, namespace: c.Namespace(t)}
	c.Lab.Publish(t, harness.Busybox)
	for _, number := range c.Hosts("") {
		// RKE1's kubelet sees /var/lib/rancher.
		c.Lab.Host(number).Shell(t, `mkdir -p /var/lib/rancher/db
			for image in home-made dormant unused; do
				docker run --name seed --network none `+harness.Busybox+` mkdir -p /www/$image
				docker commit seed $image:1
				docker rm seed
			done`)
	}
	c.ApplyLocalVolume(t, s.namespace, "/var/lib/rancher/db")
	c.Apply(t, s.namespace, shopManifest)
	s.awaitReady(t)
	c.AwaitKubectl(t, "1", "-n", s.namespace, "get", "pdb", "cache", "-o=jsonpath={.status.disruptionsAllowed}")
	s.files = s.read(t)
	return s
}

func (s shop) awaitReady(t *testing.T) {
	t.Helper()
	s.Kubectl(t, "-n", s.namespace, "rollout", "status", "--timeout", harness.Patience.String(),
		"deployments,statefulsets,daemonsets")
}

// addresses has those of the pods of a workload, by a JSONPath that identifies them.
func (s shop) addresses(t *testing.T, app, identity string) map[string]string {
	t.Helper()
	found := map[string]string{}
	listed := s.Kubectl(t, "-n", s.namespace, "get", "pods", "-l=app="+app,
		"-o=jsonpath={range .items[*]}"+identity+"={.status.podIP} {end}")
	for pod := range strings.FieldsSeq(listed) {
		id, address, _ := strings.Cut(pod, "=")
		found[id] = address
	}
	return found
}

func (s shop) fetch(t *testing.T, url string) (page string) {
	t.Helper()
	harness.Eventually(t, url, func() (err error) {
		page, err = s.Lab.Host(1).Try("curl", "-fsS", "--max-time", "3", url)
		return err
	})
	return page
}

// read asks the pods for their files, and the DaemonSet's through their host ports.
func (s shop) read(t *testing.T) map[string]string {
	t.Helper()
	files := map[string]string{}
	for uid, address := range s.addresses(t, "cache", "{.metadata.uid}") {
		for _, dir := range []string{"disk", "part", "memory", "memory-part"} {
			files["cache "+uid+" "+dir] = s.fetch(t, "http://"+address+":8080/"+dir+"/id")
		}
	}
	for name, address := range s.addresses(t, "db", "{.metadata.name}") {
		for _, dir := range []string{"local", "part"} {
			files[name+" "+dir] = s.fetch(t, "http://"+address+":8080/"+dir+"/id")
		}
	}
	for _, number := range s.Hosts("") {
		host := s.Lab.Host(number)
		files["door "+host.Name()] = s.fetch(t, "http://"+host.Address()+":8088/host/id")
	}
	if want := 3*4 + 2 + 3; len(files) != want {
		t.Fatalf("the pods have %d files, want %d: %v", len(files), want, files)
	}
	return files
}

// check shows that every workload is Ready under containerd, with the files that it had.
func (s shop) check(t *testing.T) {
	t.Helper()
	s.Kubectl(t, "-n", s.namespace, "scale", "deployment/dormant", "--replicas=1")
	s.awaitReady(t)
	ids := s.Field(t, s.namespace, "pods", "{.items[*].status.containerStatuses[*].containerID}")
	if strings.Contains(ids, "docker:") {
		t.Errorf("the pods' containers are %s", ids)
	}
	if diff := cmp.Diff(s.files, s.read(t)); diff != "" {
		t.Errorf("the pods' files (-before +after):\n%s", diff)
	}
	for _, address := range s.addresses(t, "cache", "{.metadata.uid}") {
		if got := s.fetch(t, "http://"+address+":8080/disk/hook"); got != "ran" {
			t.Errorf("the preStop hook wrote %q", got)
		}
	}
}
