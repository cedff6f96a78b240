package plan

import (
	"maps"
	"slices"

	"github.com/distribution/reference"

	"rke/internal/pure/machine"
)

// archivedPodImages has, by name, the digest of each image of the archive that the host's pods may need.
func (w *World) archivedPodImages(h *Host) map[string]string {
	c, digests := w.Config, map[string]string{}
	names := c.AddonImages()
	if !h.Node.IsWorker() {
		names = slices.AppendSeq([]string{c.Images().Pause}, maps.Values(c.NetworkImages()))
		if c.DNS.RunsCache() {
			names = append(names, c.Images().NodeLocalDNS)
		}
	}
	for name, image := range w.Archive.Images {
		if image.Reach == machine.OnAllNodes || image.Reach == machine.OnWorkers && h.Node.IsWorker() {
			names = append(names, name)
		}
	}
	for _, name := range names {
		if digest := w.Archive.Images[fullName(name)].Digests[h.Engine.Arch]; digest != "" {
			digests[fullName(name)] = digest
		}
	}
	return digests
}

// lackingPodImages counts one that is not pinned as lacking: the kubelet may delete it.
func (w *World) lackingPodImages(h *Host) (names []string) {
	if w.Archive.Path == "" {
		return nil
	}
	for name, digest := range w.archivedPodImages(h) {
		if h.PodImages[name] != digest {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func sendTo(h *Host) Action { return Action{Kind: SendImages, Host: h.Node.Address} }

// ensureImagesSent needs the host's containerd to be serving.
func (p *planner) ensureImagesSent(h *Host) bool {
	lacking := p.lackingPodImages(h)
	if len(lacking) > 0 {
		p.add(PhaseImages, sendTo(h), "it lacks "+abridge(lacking, ", "))
	}
	return len(lacking) == 0
}

// awaitsImages holds back new pods, which would try a registry.
func (w *World) awaitsImages() bool {
	return w.Archive.Path != "" && slices.ContainsFunc(w.Hosts, func(h *Host) bool {
		return h.changeable() && !h.Departed && h.Healthy(machine.Containerd) && len(w.lackingPodImages(h)) > 0
	})
}

// sendDetails unpins only what the archive has another version of: it may be no more than a supplement.
func sendDetails(w *World, s *Step, h *Host) {
	repository := func(image string) string {
		if named, err := reference.ParseNormalizedNamed(image); err == nil {
			return named.Name()
		}
		return image
	}
	wanted, renewed := w.archivedPodImages(h), map[string]bool{}
	s.Images = w.lackingPodImages(h)
	for _, name := range s.Images {
		renewed[repository(name)] = true
	}
	for _, name := range slices.Sorted(maps.Keys(h.PodImages)) {
		if wanted[name] == "" && renewed[repository(name)] && name != fullName(w.Config.Images().Pause) {
			s.Unpin = append(s.Unpin, name)
		}
	}
}

func predictSent(w *World, s Step, h *Host) error {
	pinned := w.archivedPodImages(h)
	for name, digest := range h.PodImages {
		if pinned[name] == "" && !slices.Contains(s.Unpin, name) {
			pinned[name] = digest
		}
	}
	h.PodImages = pinned
	return nil
}

func pullDetails(w *World, s *Step, h *Host) {
	s.FromArchive = w.Archive.Path != "" && w.Archive.Images[fullName(s.Name)].Digests[h.Engine.Arch] != ""
}

func pullSentence(s Step, _ *Host) string {
	if s.FromArchive {
		return "Send {name} to {host}"
	}
	return ""
}
