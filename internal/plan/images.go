package plan

import "rke/internal/pure/machine"

// pullsAtOnce keeps a host's later images from slowing the ones that others wait for.
const pullsAtOnce = 2

func (p *planner) pullImages() {
	inOrderOfNeed := []string{
		machine.Etcd, machine.APIServer, machine.Containerd, machine.APIProxy, machine.ControllerManager,
		machine.Scheduler, machine.Kubelet, machine.KubeProxy, machine.Snapshots, machine.VirtualIP,
	}
	for _, h := range p.Wanted(AnyNode) {
		if !h.changeable() {
			continue
		}
		for _, name := range inOrderOfNeed {
			if h.Wants(name) && !p.ensureImage(h, name) {
				p.pulling = true
			}
		}
	}
}

// ensureImage reports whether the component's image is on the host, and fetches it if not.
func (p *planner) ensureImage(h *Host, name string) bool {
	image := h.Want.Components[name].Container.Image
	if h.HasImage(image) {
		return true
	}
	// A settled component needs no image, even if someone has removed its tag.
	if h.running(name) && h.outdated(name) == "" {
		return true
	}
	p.fetchImage(h, name)
	return false
}

func (p *planner) fetchImage(h *Host, name string) {
	image := h.Want.Components[name].Container.Image
	underWay := map[Lane]bool{}
	for _, c := range h.Want.Components {
		pull := Action{Kind: Pull, Host: h.Node.Address, Name: c.Container.Image}
		if lane := pull.Lane(); p.laneTaken(lane) {
			underWay[lane] = true
		}
	}
	if len(underWay) < pullsAtOnce {
		p.add(PhaseImages, Action{Kind: Pull, Host: h.Node.Address, Name: image}, name+" needs it")
	}
}
