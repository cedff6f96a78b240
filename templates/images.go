package templates

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"rke/internal/pure/machine"
)

// Images lists the images of an add-on's workloads, in the order in which their pods need them.
func Images(addon Addon) []string {
	var images []string
	for _, object := range addon.Objects {
		images = append(images, ImagesOf(object)...)
	}
	return images
}

// podSpecOf is nil for an object that makes no pods.
func podSpecOf(o *object) map[string]any {
	path := []string{"spec", "template", "spec"}
	switch o.GetKind() {
	case "Pod":
		path = path[:1]
	case "CronJob":
		path = append([]string{"spec", "jobTemplate"}, path...)
	}
	found, _, _ := unstructured.NestedFieldNoCopy(o.Object, path...)
	spec, _ := found.(map[string]any)
	return spec
}

// ImagesOf lists the images of an object's pods.
func ImagesOf(o *object) (images []string) {
	for _, list := range []string{"initContainers", "containers"} {
		containers, _ := podSpecOf(o)[list].([]any)
		for _, container := range containers {
			fields, _ := container.(map[string]any)
			if image, ok := fields["image"].(string); ok {
				images = append(images, image)
			}
		}
	}
	return images
}

// ReachOf says whether an object's pods tolerate the taints of the hosts that are no workers.
func ReachOf(o *object) machine.Reach {
	tolerations, _ := podSpecOf(o)["tolerations"].([]any)
	for _, toleration := range tolerations {
		fields, _ := toleration.(map[string]any)
		if key, _ := fields["key"].(string); key == "" || strings.HasPrefix(key, "node-role.kubernetes.io/") {
			return machine.OnAllNodes
		}
	}
	return machine.OnWorkers
}
