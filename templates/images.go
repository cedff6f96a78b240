package templates

import "k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

// Images lists the images of an add-on's workloads, in the order in which their pods need them.
func Images(addon Addon) []string {
	var images []string
	for _, object := range addon.Objects {
		for _, list := range []string{"initContainers", "containers"} {
			containers, _, _ := unstructured.NestedSlice(object.Object, "spec", "template", "spec", list)
			for _, container := range containers {
				fields, _ := container.(map[string]any)
				if image, ok := fields["image"].(string); ok {
					images = append(images, image)
				}
			}
		}
	}
	return images
}
