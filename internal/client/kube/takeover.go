package kube

import (
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Takeover lists, by name, what a move from Docker to containerd affects.
type Takeover struct {
	DockerSocket    []string // pods that mount Docker's socket, where they will no longer find pods
	DockerDirectory []string // pods that read Docker's directory, as log shippers do
	LocalImages     []string // images that containerd cannot pull
	CloudVolumes    []string // in-tree cloud volumes whose CSI driver is not installed
	ISCSIVolumes    []string // in-tree iSCSI volumes, which need iscsiadm
	LocalData       []string // pods whose emptyDir volumes a drain empties
	Unmanaged       []string // pods that nothing would make again after a drain
}

// Blockers lists the volumes that the new kubelet could not mount.
func (t Takeover) Blockers(mountsISCSI bool) []string {
	if mountsISCSI {
		return t.CloudVolumes
	}
	return slices.Concat(t.CloudVolumes, t.ISCSIVolumes)
}

// TakeoverReport changes nothing. dockerRoots names Docker's data directory on hosts where it is not /var/lib/docker.
func (c *Client) TakeoverReport(ctx context.Context, dockerRoots ...string) (Takeover, error) {
	drivers, err := c.api.StorageV1().CSIDrivers().List(ctx, metav1.ListOptions{})
	if err != nil {
		return Takeover{}, fmt.Errorf("listing CSI drivers: %w", err)
	}
	s := takeoverSurvey{dockerRoots: append([]string{"/var/lib/docker"}, dockerRoots...)}
	for _, driver := range drivers.Items {
		s.drivers = append(s.drivers, driver.Name)
	}
	if err := c.eachPod(ctx, "status.phase!=Succeeded,status.phase!=Failed", s.addPod); err != nil {
		return Takeover{}, err
	}
	if err := c.eachVolume(ctx, s.addPersistentVolume); err != nil {
		return Takeover{}, err
	}
	for _, list := range []*[]string{
		&s.DockerSocket, &s.DockerDirectory, &s.LocalImages,
		&s.CloudVolumes, &s.ISCSIVolumes, &s.LocalData, &s.Unmanaged,
	} {
		slices.Sort(*list)
		*list = slices.Compact(*list)
	}
	return s.Takeover, nil
}

type takeoverSurvey struct {
	Takeover
	dockerRoots, drivers []string
}

func (s *takeoverSurvey) addPod(pod *corev1.Pod) {
	for _, v := range pod.Spec.Volumes {
		if v.HostPath != nil {
			s.addHostPath(nameOf(pod), path.Clean(v.HostPath.Path))
		}
		s.addVolume(fmt.Sprintf("volume %s of pod %s", v.Name, nameOf(pod)), inlinePlugin(v.VolumeSource))
	}
	switch owner := metav1.GetControllerOf(pod); {
	case owner == nil:
		s.Unmanaged = append(s.Unmanaged, nameOf(pod))
	case owner.Kind != "DaemonSet" && hasLocalData(pod):
		s.LocalData = append(s.LocalData, nameOf(pod))
	}
	withoutDigest := map[string]bool{}
	for _, status := range containerStatuses(pod) {
		// With a registry's digest, cri-dockerd reports docker-pullable:// instead.
		withoutDigest[status.Name] = strings.HasPrefix(status.ImageID, "docker://")
	}
	for _, container := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if container.ImagePullPolicy == corev1.PullNever || withoutDigest[container.Name] {
			s.LocalImages = append(s.LocalImages, fmt.Sprintf("%s (pod %s)", container.Image, nameOf(pod)))
		}
	}
}

func (s *takeoverSurvey) addHostPath(pod, hostPath string) {
	within := func(root string) bool { return strings.HasPrefix(hostPath+"/", path.Clean(root)+"/") }
	switch {
	case slices.Contains([]string{"docker.sock", "dockershim.sock", "cri-dockerd.sock"}, path.Base(hostPath)):
		s.DockerSocket = append(s.DockerSocket, pod)
	case slices.ContainsFunc(s.dockerRoots, within):
		s.DockerDirectory = append(s.DockerDirectory, pod)
	}
}

func (s *takeoverSurvey) addPersistentVolume(pv *corev1.PersistentVolume) {
	if pv.Status.Phase != corev1.VolumeReleased && pv.Status.Phase != corev1.VolumeFailed {
		s.addVolume("PersistentVolume "+nameWithClaim(pv), persistentPlugin(pv.Spec.PersistentVolumeSource))
	}
}

// addVolume lets a cloud volume pass if its CSI driver is there: the kubelet hands the volume over to it.
func (s *takeoverSurvey) addVolume(name, plugin string) {
	driver := map[string]string{
		"awsElasticBlockStore": "ebs.csi.aws.com",
		"azureDisk":            "disk.csi.azure.com",
		"azureFile":            "file.csi.azure.com",
		"cinder":               "cinder.csi.openstack.org",
		"gcePersistentDisk":    "pd.csi.storage.gke.io",
		"vsphereVolume":        "csi.vsphere.vmware.com",
	}[plugin]
	switch {
	case plugin == "iscsi":
		s.ISCSIVolumes = append(s.ISCSIVolumes, name+" (iscsi)")
	case driver != "" && !slices.Contains(s.drivers, driver):
		s.CloudVolumes = append(s.CloudVolumes, fmt.Sprintf("%s (%s, needs the CSI driver %s)", name, plugin, driver))
	}
}

func inlinePlugin(v corev1.VolumeSource) string {
	return pluginInUse(map[string]bool{
		"awsElasticBlockStore": v.AWSElasticBlockStore != nil,
		"azureDisk":            v.AzureDisk != nil,
		"azureFile":            v.AzureFile != nil,
		"cinder":               v.Cinder != nil,
		"gcePersistentDisk":    v.GCEPersistentDisk != nil,
		"iscsi":                v.ISCSI != nil,
		"vsphereVolume":        v.VsphereVolume != nil,
	})
}

func persistentPlugin(v corev1.PersistentVolumeSource) string {
	return pluginInUse(map[string]bool{
		"awsElasticBlockStore": v.AWSElasticBlockStore != nil,
		"azureDisk":            v.AzureDisk != nil,
		"azureFile":            v.AzureFile != nil,
		"cinder":               v.Cinder != nil,
		"gcePersistentDisk":    v.GCEPersistentDisk != nil,
		"iscsi":                v.ISCSI != nil,
		"vsphereVolume":        v.VsphereVolume != nil,
	})
}

func pluginInUse(plugins map[string]bool) string {
	for name, set := range plugins {
		if set {
			return name
		}
	}
	return ""
}
