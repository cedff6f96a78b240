package machine

import (
	"slices"
	"strings"
)

// Needs is what a cluster's workloads rely on that depends on the kubelet or on the runtime. Each list is sorted.
type Needs struct {
	// Images are those that pods and their templates name, spelt in full.
	Images  []string
	Volumes []Volume
	// DockerSocket and DockerDirectory are the pods that mount these.
	DockerSocket, DockerDirectory []string
	// RancherAgent is set while a Rancher server looks after the hosts' containers.
	RancherAgent bool
}

// Volume is one that the kubelet mounts with an in-tree plugin.
type Volume struct {
	Name, Plugin string
	// MissingDriver is the CSI driver that has replaced the plugin, if the cluster lacks it.
	MissingDriver string
}

// The plugins that need more than the kubelet itself.
const (
	PluginRBD    = "rbd"
	PluginCephFS = "cephfs"
	PluginFlex   = "flexVolume"
	PluginISCSI  = "iscsi"
	PluginFC     = "fc"
	PluginDevice = "local device"
)

// Stock is what a host has for the move of its pods from Docker to containerd.
type Stock struct {
	Images []Image
	// ImageBytes counts shared layers once. It is 0 if Docker could not tell.
	ImageBytes int64
	// Ctr, Docker and ISCSIAdm are the paths of those programs, or "".
	Ctr, Docker, ISCSIAdm string
}

// Image is one name of an image that Docker has.
type Image struct {
	Name, ID string
	Bytes    int64
	// OnlyHere is set if Docker has neither pulled it under that name nor pushed it.
	OnlyHere bool
}

// ByDigest reports whether the name is a registry's digest, which an image loses when Docker exports it.
func (i Image) ByDigest() bool { return strings.Contains(i.Name, "@") }

// CanCopy reports whether the host has the programs that copy an image.
func (s Stock) CanCopy() bool { return s.Ctr != "" && s.Docker != "" }

// Named returns the images that have one of these sorted names.
func (s Stock) Named(names []string) []Image {
	return slices.DeleteFunc(slices.Clone(s.Images), func(image Image) bool {
		_, found := slices.BinarySearch(names, image.Name)
		return !found
	})
}

// ToCopy are those of Named that containerd is to get from Docker. It pulls the others.
func (s Stock) ToCopy(names []string) []Image {
	return slices.DeleteFunc(s.Named(names), func(image Image) bool {
		return image.ByDigest() || !s.CanCopy() && !image.OnlyHere
	})
}
