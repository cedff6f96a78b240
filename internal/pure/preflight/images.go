package preflight

import (
	"fmt"
	"slices"
	"strings"

	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
)

// maxImagesNamed keeps the finding about a whole registry short.
const maxImagesNamed = 3

// Pull is an image to ask a registry about, from a host that will need it.
type Pull struct {
	Host  *plan.Host
	Image string
	// Spare is set if the run would not pull it.
	Spare bool
}

// Pulls lists, once for each architecture, the images that the run brings into use and that are not at hand.
// With AllImages it adds the rest, and has every host ask each of its registries.
// podImages are those of the add-ons that the run would apply.
func (c *Checker) Pulls(podImages []string) (pulls []Pull) {
	needed, asked := c.neededImages(podImages), map[[2]string]bool{}
	// Spare ones go last, so that none stands in for one that the run needs.
	for _, spare := range []bool{false, true} {
		for _, p := range needed {
			registry, _, _ := strings.Cut(p.Image, "/")
			image, path := [2]string{p.Host.Engine.Arch, p.Image}, [2]string{p.Host.Node.Address, registry}
			due := !spare && !asked[image] || c.options.AllImages && (!asked[image] || !asked[path])
			if p.Spare == spare && due {
				asked[image], asked[path], pulls = true, true, append(pulls, p)
			}
		}
	}
	return pulls
}

func (c *Checker) neededImages(podImages []string) (needed []Pull) {
	wanted, before := c.world.Config, c.recordedImages()
	// A manifest of the user's may name others, and the record cannot tell whether those are new.
	podImages = slices.DeleteFunc(wanted.AddonImages(), func(image string) bool {
		return !slices.Contains(podImages, image)
	})
	for _, h := range c.hosts {
		images := c.componentImages(h.Node)
		for _, name := range machine.Components() {
			if image := images[name]; image != "" {
				missing := !h.HasImage(image) && h.Instances[name].Image != image
				needed = append(needed, Pull{h, image, !missing || !c.gainsRole(h) && before[image]})
			}
		}
		for _, image := range podImages {
			needed = append(needed, Pull{h, image, before[image]})
		}
		needed = append(needed, Pull{h, wanted.HelperImage(), true})
	}
	return needed
}

func (c *Checker) recordedImages() map[string]bool {
	images := map[string]bool{}
	if r := c.world.Record; plan.Live(r) && !r.FromRKE1 && r.Config != nil {
		for _, image := range append(r.Config.ImageList(), r.Config.EtcdImage(c.world.EtcdVersion())) {
			images[image] = true
		}
	}
	return images
}

func (c *Checker) componentImages(n config.Node) map[string]string {
	file := c.world.Config
	all := file.Images()
	images := map[string]string{machine.Kubelet: all.Kubelet}
	if file.Services.KubeProxy.Runs() {
		images[machine.KubeProxy] = all.KubeProxy
	}
	if n.IsControlPlane() {
		images[machine.APIServer], images[machine.Scheduler] = all.APIServer, all.Scheduler
		images[machine.ControllerManager] = all.ControllerManager
	} else {
		images[machine.APIProxy] = all.APIProxy
	}
	// A takeover decides later which etcd to run.
	if n.IsEtcd() && !file.ExternalEtcd() && !c.world.Record.FromRKE1 {
		images[machine.Etcd] = file.EtcdImage(c.world.EtcdVersion())
	}
	return images
}

// FailedPull is a registry's answer, explained.
type FailedPull struct {
	Pull
	Cause, Remedy string
	Answer        string
	// Unsure is set if the answer does not show that a pull would fail.
	Unsure bool
}

// AddFailedPulls makes one finding of the images that fail on one host for one cause.
func (r *Report) AddFailedPulls(failures []FailedPull) {
	type kind struct {
		host   *plan.Host
		cause  string
		refuse bool
	}
	var kinds []kind
	groups := map[kind][]FailedPull{}
	for _, f := range failures {
		// Not every Docker asks all of its mirrors for a manifest, as it would in a pull.
		mirrored := len(f.Host.Engine.Mirrors) > 0 && strings.HasPrefix(f.Image, "docker.io/")
		k := kind{f.Host, f.Cause, !f.Unsure && !f.Spare && !mirrored}
		if groups[k] == nil {
			kinds = append(kinds, k)
		}
		groups[k] = append(groups[k], f)
	}
	for _, k := range kinds {
		var images []string
		for _, f := range groups[k] {
			images = append(images, f.Image)
		}
		if len(images) > maxImagesNamed+1 {
			images = append(images[:maxImagesNamed], fmt.Sprintf("and %d more", len(images)-maxImagesNamed))
		}
		example := groups[k][0]
		detail := fmt.Sprintf("%s: %s (%s)", strings.Join(images, ", "), k.cause, example.Answer)
		r.Add(k.host, k.refuse, "image cannot be pulled", detail, example.Remedy)
	}
}
