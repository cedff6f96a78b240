package kube

import (
	"cmp"
	"context"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/distribution/reference"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"rke/internal/pure/machine"
)

const (
	rancherNamespace = "cattle-system"
	rancherNodeAgent = "cattle-node-agent"
	unfinishedPods   = "status.phase!=Succeeded,status.phase!=Failed"
)

// Needs changes nothing. dockerRoots names Docker's data directory on hosts where it is not /var/lib/docker.
func (c *Client) Needs(ctx context.Context, dockerRoots ...string) (machine.Needs, error) {
	drivers, err := c.api.StorageV1().CSIDrivers().List(ctx, metav1.ListOptions{})
	if err != nil {
		return machine.Needs{}, fmt.Errorf("listing CSI drivers: %w", err)
	}
	s := needsSurvey{dockerRoots: append([]string{"/var/lib/docker"}, dockerRoots...)}
	for _, driver := range drivers.Items {
		s.drivers = append(s.drivers, driver.Name)
	}
	if err := c.eachPod(ctx, unfinishedPods, s.addPod); err != nil {
		return machine.Needs{}, err
	}
	if err := c.surveyTemplates(ctx, &s); err != nil {
		return machine.Needs{}, fmt.Errorf("listing workloads: %w", err)
	}
	if err := c.eachVolume(ctx, s.addPersistentVolume); err != nil {
		return machine.Needs{}, err
	}
	for _, list := range []*[]string{&s.Images, &s.DockerSocket, &s.DockerDirectory} {
		slices.Sort(*list)
		*list = slices.Compact(*list)
	}
	slices.SortFunc(s.Volumes, func(a, b machine.Volume) int { return cmp.Compare(a.Name, b.Name) })
	return s.Needs, nil
}

type needsSurvey struct {
	machine.Needs
	dockerRoots, drivers []string
}

// surveyTemplates covers the pods that do not exist at the moment.
func (c *Client) surveyTemplates(ctx context.Context, s *needsSurvey) error {
	apps, batch, all := c.api.AppsV1(), c.api.BatchV1(), metav1.ListOptions{}
	return cmp.Or(
		eachPage(ctx, apps.Deployments("").List, all, func(page *appsv1.DeploymentList) error {
			for i := range page.Items {
				s.addImages(&page.Items[i].Spec.Template.Spec)
			}
			return nil
		}),
		eachPage(ctx, apps.StatefulSets("").List, all, func(page *appsv1.StatefulSetList) error {
			for i := range page.Items {
				s.addImages(&page.Items[i].Spec.Template.Spec)
			}
			return nil
		}),
		eachPage(ctx, apps.DaemonSets("").List, all, func(page *appsv1.DaemonSetList) error {
			for i := range page.Items {
				set := &page.Items[i]
				s.addImages(&set.Spec.Template.Spec)
				s.RancherAgent = s.RancherAgent || set.Namespace == rancherNamespace && set.Name == rancherNodeAgent
			}
			return nil
		}),
		eachPage(ctx, batch.Jobs("").List, all, func(page *batchv1.JobList) error {
			for i := range page.Items {
				if job := &page.Items[i]; job.Status.CompletionTime == nil {
					s.addImages(&job.Spec.Template.Spec)
				}
			}
			return nil
		}),
		eachPage(ctx, batch.CronJobs("").List, all, func(page *batchv1.CronJobList) error {
			for i := range page.Items {
				job := &page.Items[i]
				s.addSpec("CronJob "+job.Namespace+"/"+job.Name, &job.Spec.JobTemplate.Spec.Template.Spec)
			}
			return nil
		}))
}

func (s *needsSurvey) addPod(pod *corev1.Pod) {
	s.addSpec("pod "+nameOf(pod), &pod.Spec)
	// The agent's pods may outlive their DaemonSet.
	if pod.Namespace == rancherNamespace && strings.HasPrefix(pod.Name, rancherNodeAgent+"-") {
		s.RancherAgent = true
	}
	for _, v := range pod.Spec.Volumes {
		if v.HostPath != nil && !isNetworkPod(pod) {
			s.addHostPath(nameOf(pod), path.Clean(v.HostPath.Path))
		}
	}
}

func (s *needsSurvey) addSpec(owner string, spec *corev1.PodSpec) {
	s.addImages(spec)
	for _, v := range spec.Volumes {
		s.addVolume("volume "+v.Name+" of "+owner, inlinePlugin(v.VolumeSource))
	}
}

func (s *needsSurvey) addImages(spec *corev1.PodSpec) {
	for _, container := range slices.Concat(spec.InitContainers, spec.Containers) {
		if named, err := reference.ParseDockerRef(container.Image); err == nil {
			s.Images = append(s.Images, named.String())
		}
	}
}

func (s *needsSurvey) addHostPath(pod, hostPath string) {
	within := func(root string) bool { return strings.HasPrefix(hostPath+"/", path.Clean(root)+"/") }
	switch {
	case hostPath == "/run", hostPath == "/var/run",
		slices.Contains([]string{"docker.sock", "dockershim.sock", "cri-dockerd.sock"}, path.Base(hostPath)):
		s.DockerSocket = append(s.DockerSocket, pod)
	case slices.ContainsFunc(s.dockerRoots, within):
		s.DockerDirectory = append(s.DockerDirectory, pod)
	}
}

func (s *needsSurvey) addPersistentVolume(pv *corev1.PersistentVolume) {
	plugin := persistentPlugin(pv.Spec.PersistentVolumeSource)
	isRaw := pv.Spec.VolumeMode != nil && *pv.Spec.VolumeMode == corev1.PersistentVolumeBlock
	needsNoTools := isRaw && (plugin == machine.PluginDevice || plugin == machine.PluginFC)
	if pv.Status.Phase != corev1.VolumeReleased && pv.Status.Phase != corev1.VolumeFailed && !needsNoTools {
		s.addVolume("PersistentVolume "+nameWithClaim(pv), plugin)
	}
}

// addVolume lets a cloud volume pass if its CSI driver is there: the kubelet hands the volume over to it.
func (s *needsSurvey) addVolume(name, plugin string) {
	driver := map[string]string{
		"awsElasticBlockStore": "ebs.csi.aws.com",
		"azureDisk":            "disk.csi.azure.com",
		"azureFile":            "file.csi.azure.com",
		"cinder":               "cinder.csi.openstack.org",
		"gcePersistentDisk":    "pd.csi.storage.gke.io",
		"vsphereVolume":        "csi.vsphere.vmware.com",
	}[plugin]
	if plugin != "" && !slices.Contains(s.drivers, driver) {
		s.Volumes = append(s.Volumes, machine.Volume{Name: name, Plugin: plugin, MissingDriver: driver})
	}
}

func inlinePlugin(v corev1.VolumeSource) string {
	return pluginInUse(map[string]bool{
		"awsElasticBlockStore": v.AWSElasticBlockStore != nil,
		"azureDisk":            v.AzureDisk != nil,
		"azureFile":            v.AzureFile != nil,
		"cinder":               v.Cinder != nil,
		"gcePersistentDisk":    v.GCEPersistentDisk != nil,
		"vsphereVolume":        v.VsphereVolume != nil,
		machine.PluginCephFS:   v.CephFS != nil,
		machine.PluginFC:       v.FC != nil,
		machine.PluginFlex:     v.FlexVolume != nil,
		machine.PluginISCSI:    v.ISCSI != nil,
		machine.PluginRBD:      v.RBD != nil,
	})
}

func persistentPlugin(v corev1.PersistentVolumeSource) string {
	return pluginInUse(map[string]bool{
		"awsElasticBlockStore": v.AWSElasticBlockStore != nil,
		"azureDisk":            v.AzureDisk != nil,
		"azureFile":            v.AzureFile != nil,
		"cinder":               v.Cinder != nil,
		"gcePersistentDisk":    v.GCEPersistentDisk != nil,
		"vsphereVolume":        v.VsphereVolume != nil,
		machine.PluginCephFS:   v.CephFS != nil,
		machine.PluginDevice:   v.Local != nil && strings.HasPrefix(v.Local.Path, "/dev/"),
		machine.PluginFC:       v.FC != nil,
		machine.PluginFlex:     v.FlexVolume != nil,
		machine.PluginISCSI:    v.ISCSI != nil,
		machine.PluginRBD:      v.RBD != nil,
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
