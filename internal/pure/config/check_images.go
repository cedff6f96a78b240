package config

import (
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/distribution/reference"
)

// stockImage matches what RKE1's `rke config` wrote, with or without a mirror's name in front.
var stockImage = regexp.MustCompile(`(^|/)(rancher|rke-extended-life|weaveworks|noiro)/[^/]+$`)

func isStock(key, image string) bool {
	newKeys := []string{
		"kube_apiserver", "kube_controller_manager", "kube_scheduler", "kube_proxy", "kubelet", "helper", "cni_plugins",
		"kube_router", "traefik",
	}
	return stockImage.MatchString(image) && !strings.Contains(image, "/hardened-") && !slices.Contains(newKeys, key)
}

// checkImages leaves only the pins that are honoured.
func (r *reader) checkImages(root place, c *Cluster) {
	r.checkRegistries(root.key("private_registries"), c.PrivateRegistries)
	var stock []place
	check := func(at place, key string, pin *string) {
		*pin = strings.TrimSpace(*pin)
		switch why := whyImageRetired(key); {
		case *pin == "":
		case isStock(key, *pin):
			stock, *pin = append(stock, at), ""
		case why != "":
			r.warn(at, "has no effect: %s", why)
			*pin = ""
		case key == "nginx_proxy" && strings.Contains(*pin, "rke-tools"):
			r.warn(at, "has no effect: rke-tools is not used; pin a plain nginx image instead")
			*pin = ""
		case !isImage(*pin):
			r.fail(at, "%s is not an image name such as registry.example.com/team/image:tag", quote(*pin))
		}
	}
	pins := reflect.ValueOf(&c.SystemImages).Elem()
	for _, f := range fieldsOf(pins.Type()) {
		check(root.key("system_images").key(f.key), f.key, pins.FieldByIndex(f.index).Addr().Interface().(*string))
	}
	check(root.at("services.kubelet.infra_container_image"), "pod_infra_container",
		&c.Services.Kubelet.InfraContainerImage)
	if len(stock) > 0 {
		at := stock[0]
		if len(stock) > 1 {
			at = root.key("system_images")
		}
		r.warn(at, "RKE1's stock pins (%d here) are ignored; "+
			"delete them, and set kubernetes_version to choose a version. `rke images` shows what is used", len(stock))
	}
	r.checkEtcdPin(root.at("system_images.etcd"), c.SystemImages.Etcd)
}

func isImage(text string) bool {
	_, err := reference.ParseNormalizedNamed(text)
	return err == nil
}

func (r *reader) checkEtcdPin(at place, pin string) {
	if !isImage(pin) {
		return
	}
	if v, ok := TagVersion(pin); !ok {
		r.fail(at, "the tag must name etcd's version, such as v3.6.14, because etcd is upgraded one minor at a time")
	} else if !slices.ContainsFunc(etcdReleases, v.sameMinor) {
		r.fail(at, "etcd %d.%d is not supported; pin 3.5, 3.6 or 3.7, or remove the key", v.Major, v.Minor)
	}
}

func (r *reader) checkRegistries(at place, registries []PrivateRegistry) {
	dockerHub := []string{"docker.io", "index.docker.io", "registry-1.docker.io", "registry.hub.docker.com"}
	haveDefault := false
	for i := range registries {
		here, registry := at.item(i), &registries[i]
		address := strings.TrimPrefix(strings.TrimPrefix(strings.TrimSpace(registry.URL), "https://"), "http://")
		registry.URL = strings.TrimRight(address, "/")
		if registry.URL == "" || registry.URL == "index.docker.io/v1" {
			registry.URL = "docker.io"
		}
		if !isImage(registry.URL + "/image") {
			r.fail(here.key("url"), "expected host[:port][/path], with the login in user and password")
		}
		if (registry.User == "") != (registry.Password == "") {
			r.warn(here, "has only one of user and password, so the login will fail")
		}
		// Under RKE1 this changed nothing, since all its images were there.
		if registry.IsDefault && slices.Contains(dockerHub, registry.URL) {
			r.warn(here.key("is_default"), "has no effect: Docker Hub does not hold Kubernetes' images, "+
				"so each comes from its own registry; the login is still used")
			registry.IsDefault = false
		}
		if registry.IsDefault && haveDefault {
			r.warn(here.key("is_default"), "has no effect: an earlier registry is the default")
		}
		haveDefault = haveDefault || registry.IsDefault
	}
}
