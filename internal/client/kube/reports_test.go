package kube

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rke/internal/pure/machine"
)

func testRKE1State(t *testing.T, c *Client) {
	if _, err := c.RKE1State(t.Context()); !errors.Is(err, ErrNoRKE1State) {
		t.Errorf("got %v", err)
	}
	create(t, c.api.CoreV1().ConfigMaps("kube-system").Create,
		&corev1.ConfigMap{ObjectMeta: named(rke1StateName), Data: map[string]string{rke1StateName: "older"}})
	first := must(c.RKE1State(t.Context()))
	create(t, c.api.CoreV1().Secrets("kube-system").Create,
		&corev1.Secret{ObjectMeta: named(rke1StateName), StringData: map[string]string{rke1StateName: "newer"}})
	wantList(t, []string{string(first), string(must(c.RKE1State(t.Context())))}, "older", "newer")
}

func testPodsStartedBefore(t *testing.T, c *Client) {
	now := time.Now()
	early, late := now.Add(-time.Hour), now.Add(time.Hour)
	for name, started := range map[string]time.Time{"old": early, "tokenless": early, "new": late} {
		addPod(t, c, name, "a", func(p *corev1.Pod) {
			if p.Spec.AutomountServiceAccountToken = new(false); name != "tokenless" {
				ca := &corev1.ConfigMapProjection{LocalObjectReference: corev1.LocalObjectReference{Name: rootCAName}}
				projected := &corev1.ProjectedVolumeSource{Sources: []corev1.VolumeProjection{{ConfigMap: ca}}}
				p.Spec.Volumes = []corev1.Volume{{Name: "api", VolumeSource: corev1.VolumeSource{Projected: projected}}}
			}
			state := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(started)}}
			p.Status.ContainerStatuses = []corev1.ContainerStatus{{Name: "main", State: state}}
		})
	}
	wantList(t, must(c.PodsStartedBefore(t.Context(), now)), "default/old")
}

func testRootCAPublished(t *testing.T, c *Client) {
	cert := func(text string) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: []byte(text)}))
	}
	wantError(t, c.RootCAPublished(t.Context(), cert("old")), "such as default")
	for _, namespace := range must(c.api.CoreV1().Namespaces().List(t.Context(), metav1.ListOptions{})).Items {
		trust := cert("old") + cert("new")
		if namespace.Name == "kube-system" {
			trust = cert("old")
		}
		create(t, c.api.CoreV1().ConfigMaps(namespace.Name).Create,
			&corev1.ConfigMap{ObjectMeta: named(rootCAName), Data: map[string]string{"ca.crt": trust}})
	}
	check(t, c.RootCAPublished(t.Context(), cert("old")))
	wantError(t, c.RootCAPublished(t.Context(), cert("new")+cert("old")), "1 namespace", "kube-system")
}

func testHelmReleases(t *testing.T, c *Client) {
	add := func(name, status, record string) {
		var zipped bytes.Buffer
		w := gzip.NewWriter(&zipped)
		must(w.Write([]byte(record)))
		check(t, w.Close())
		create(t, c.api.CoreV1().Secrets("default").Create, &corev1.Secret{Type: "helm.sh/release.v1",
			ObjectMeta: metav1.ObjectMeta{
				GenerateName: "sh.helm.release.v1." + name,
				Labels:       map[string]string{"owner": "helm", "name": name, "status": status},
			},
			StringData: map[string]string{"release": base64.StdEncoding.EncodeToString(zipped.Bytes())}})
	}
	chart := func(allowed string) string {
		return fmt.Sprintf(`{"chart":{"metadata":{"name":"c","version":"2.9.3","kubeVersion":%q}}}`, allowed)
	}
	add("rancher", "deployed", chart("< 1.32.0-0"))
	add("rancher", "superseded", chart("< 1.20.0-0"))
	add("open", "deployed", chart(">= 1.22.0-0"))
	add("silent", "deployed", chart(""))
	add("broken", "deployed", "{")
	var got []string
	for _, r := range must(c.HelmReleases(t.Context())) {
		got = append(got, fmt.Sprintf("%s|%s|%s|%t", r.Name, r.Chart, r.KubeVersion, r.Unreadable))
	}
	wantList(t, got,
		"default/broken| ||true", "default/open|c 2.9.3|>= 1.22.0-0|false", "default/rancher|c 2.9.3|< 1.32.0-0|false")
}

func testNeeds(t *testing.T, c *Client) {
	ctx := t.Context()
	mount := func(name string, source corev1.VolumeSource) {
		addPod(t, c, name, "a", func(p *corev1.Pod) {
			p.Spec.Volumes = []corev1.Volume{{Name: "v", VolumeSource: source}}
		})
	}
	for name, path := range map[string]string{
		"ci": "/var/run/docker.sock", "run": "/run/", "var-run": "/var/run", "lock": "/run/lock",
		"logs": "/var/lib/docker/containers/", "moved": "/data/docker", "other": "/var/lib/docker-registry",
	} {
		mount(name, corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: path}})
	}
	mount("share", corev1.VolumeSource{FlexVolume: &corev1.FlexVolumeSource{Driver: "fstab/cifs"}})
	anywhere := &corev1.VolumeNodeAffinity{Required: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{
		{MatchExpressions: []corev1.NodeSelectorRequirement{{Key: "disk", Operator: corev1.NodeSelectorOpExists}}},
	}}}
	for name, source := range map[string]corev1.PersistentVolumeSource{
		"disk":   {VsphereVolume: &corev1.VsphereVirtualDiskVolumeSource{VolumePath: "a.vmdk"}},
		"ceph":   {RBD: &corev1.RBDPersistentVolumeSource{CephMonitors: []string{"127.0.0.1"}, RBDImage: "a"}},
		"device": {Local: &corev1.LocalVolumeSource{Path: "/dev/sdb"}},
		"dir":    {Local: &corev1.LocalVolumeSource{Path: "/data"}},
	} {
		create(t, c.api.CoreV1().PersistentVolumes().Create, &corev1.PersistentVolume{
			ObjectMeta: named(name), Spec: corev1.PersistentVolumeSpec{
				Capacity:               corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")},
				AccessModes:            []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				PersistentVolumeSource: source, NodeAffinity: anywhere,
			},
		})
	}
	volumes := func(needs machine.Needs) (found []string) {
		for _, v := range needs.Volumes {
			found = append(found, strings.TrimSpace(v.Name+": "+v.Plugin+" "+v.MissingDriver))
		}
		return found
	}
	needs := must(c.Needs(ctx, "/data/docker"))
	wantList(t, needs.DockerSocket, "default/ci", "default/run", "default/var-run")
	wantList(t, needs.DockerDirectory, "default/logs", "default/moved")
	want := []string{
		"PersistentVolume ceph: rbd", "PersistentVolume device: local device",
		"PersistentVolume disk: vsphereVolume csi.vsphere.vmware.com", "volume v of pod default/share: flexVolume",
	}
	wantList(t, volumes(needs), want...)
	if needs.RancherAgent || !slices.Contains(needs.Images, "docker.io/library/ci:1") {
		t.Errorf("got %+v", needs)
	}

	create(t, c.api.StorageV1().CSIDrivers().Create, &storagev1.CSIDriver{ObjectMeta: named("csi.vsphere.vmware.com")})
	create(t, c.api.CoreV1().Namespaces().Create, &corev1.Namespace{ObjectMeta: named(rancherNamespace)})
	create(t, c.api.AppsV1().DaemonSets(rancherNamespace).Create, &appsv1.DaemonSet{
		ObjectMeta: named(rancherNodeAgent),
		Spec: appsv1.DaemonSetSpec{Selector: selecting("agent"), Template: corev1.PodTemplateSpec{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"app": "agent"}},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Image: "no/pod"}}},
		}},
	})
	needs = must(c.Needs(ctx))
	wantList(t, volumes(needs), slices.Delete(want, 2, 3)...)
	if !needs.RancherAgent || !slices.Contains(needs.Images, "docker.io/no/pod:latest") {
		t.Errorf("got %+v", needs)
	}
}

// addSystemPod adds a pod of an add-on.
func addSystemPod(t *testing.T, c *Client, app, node string, volumes ...corev1.Volume) *corev1.Pod {
	return create(t, c.api.CoreV1().Pods("kube-system").Create, &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Name: app, Labels: map[string]string{"k8s-app": app}},
		Spec: corev1.PodSpec{
			NodeName: node, Volumes: volumes, Containers: []corev1.Container{{Name: "main", Image: app}},
		},
	})
}

func testNetworkMoved(t *testing.T, c *Client) {
	const node = "moving"
	pod := addSystemPod(t, c, "flannel", node)
	report := func(status corev1.ContainerStatus) error {
		status.Name, pod.Status.ContainerStatuses = "main", nil
		pod.Status.ContainerStatuses = append(pod.Status.ContainerStatuses, status)
		pod = must(c.api.CoreV1().Pods("kube-system").UpdateStatus(t.Context(), pod, metav1.UpdateOptions{}))
		return c.NetworkMoved(t.Context(), node)
	}
	wantError(t, report(corev1.ContainerStatus{Ready: true, ContainerID: "docker://1"}), "kube-system/flannel")
	waiting := corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Message: "no such image"}}
	wantError(t, report(corev1.ContainerStatus{State: waiting}), "no such image")
	check(t, report(corev1.ContainerStatus{Ready: true, ContainerID: "containerd://1"}))
}
