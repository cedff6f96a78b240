package plan

import (
	"crypto/rand"
	"errors"
	"maps"

	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/services"
)

// Predict changes the world as a step that succeeds would. A second chance is taken to fail, so that
// the plan shows what would then be replaced.
func (w *World) Predict(s Step) error {
	if s.Waits() && s.Optional() {
		return errors.New("nothing says that it will recover")
	}
	return kinds[s.Kind].predict(w, s, w.Host(s.Host))
}

// noEffect is the prediction for a step whose only trace is that the run did it.
func noEffect(*World, Step, *Host) error { return nil }

func predictSave(w *World, s Step, _ *Host) error {
	r, err := w.Amend(s)
	if err != nil {
		return err
	}
	file, err := record.Encode(r)
	w.Saved(s, r, file)
	return err
}

func predictFreshStateFile(w *World, _ Step, _ *Host) error {
	w.StateFileLags = false
	return nil
}

func predictWrite(w *World, s Step, h *Host) error {
	write, remove, err := w.Files(s)
	w.Wrote(h, write, remove)
	return err
}

func predictPull(_ *World, s Step, h *Host) error {
	h.AddImage(s.Name)
	return nil
}

func predictStart(w *World, s Step, h *Host) error {
	c, started := w.Container(s), w.Now.Add(h.Engine.ClockOffset)
	logPath := ""
	if len(h.LogLinks()) == len(h.Instances) {
		logPath = "a log"
	}
	h.Instances[s.Name] = machine.Instance{
		Container: c, ID: rand.Text(), Running: true, StartedAt: started, LogPath: logPath,
	}
	h.Problems[s.Name] = "it is starting"
	switch {
	case s.Name == machine.Kubelet:
		if n, ok := w.API.Nodes[h.Name()]; ok {
			n.Heartbeat, n.Runtime = started.AddDate(0, 0, -1), ""
			w.API.Nodes[h.Name()] = n
		}
	case s.Form == services.FormFounder:
		h.predictLog(newID(), newID())
	case s.Form == services.FormJoiner:
		h.predictLog(uint64(w.Record.Etcd.ClusterID), s.Member)
	}
	if s.Name == machine.Etcd {
		h.Etcd.Answers = false
		// With one or two voters etcd pauses, and is back when the wait is over.
		h.Etcd.Healthy = h.Etcd.Healthy && w.Etcd().voters() <= 2
		if h.Etcd.Healthy {
			delete(h.Problems, s.Name)
		}
	}
	w.Render(h)
	return nil
}

func predictHealth(w *World, s Step, h *Host) error {
	if delete(h.Problems, s.Name); s.Name == machine.Etcd {
		w.predictVoter(h)
	}
	return nil
}

func predictRemoval(w *World, s Step, h *Host) error {
	delete(h.Instances, s.Name)
	w.Render(h)
	return nil
}

func predictNoDockerPods(w *World, _ Step, h *Host) error {
	delete(h.Instances, machine.Sidekick)
	w.Render(h)
	return nil
}

func predictStoppedPods(_ *World, _ Step, h *Host) error {
	for _, name := range []string{machine.Kubelet, machine.Containerd} {
		if instance, ok := h.Instances[name]; ok {
			instance.Running = false
			h.Instances[name] = instance
		}
	}
	return nil
}

func predictLinks(_ *World, _ Step, h *Host) error {
	h.Disk.LogLinks = h.LogLinks()
	return nil
}

func predictClean(w *World, s Step, h *Host) error {
	if !s.Erases() { // a removal goes by what it saw when it began
		h.Instances, h.Etcd = map[string]machine.Instance{}, machine.EtcdStatus{}
		left := machine.Remains{
			Snapshots: h.Disk.Remains.Snapshots && !s.EraseSnapshots,
			SetAside:  h.Disk.Remains.SetAside && len(s.EtcdDirs) == 0,
		}
		h.Disk = machine.Disk{System: h.Disk.System, Remains: left}
		w.Render(h)
	}
	return nil
}

func onNode(change func(*machine.Node, *Host)) func(*World, Step, *Host) error {
	return func(w *World, s Step, h *Host) error {
		n := w.API.Nodes[s.Name]
		n.Name = s.Name
		change(&n, h)
		w.API.SetNode(n)
		return nil
	}
}

func predictRegistered(n *machine.Node, h *Host) {
	kubelet := h.Instances[machine.Kubelet]
	n.Heartbeat, n.KubeletVersion = kubelet.StartedAt, kubelet.Labels[machine.VersionLabel]
	n.Pressure = ""
}

func predictReady(n *machine.Node, _ *Host) { n.Ready = true }
func predictMeta(n *machine.Node, h *Host)  { n.NodeMeta = n.With(h.Want.Meta) }
func predictCordon(n *machine.Node, _ *Host) {
	n.Cordoned, n.CordonedByUs = true, n.CordonedByUs || !n.Cordoned
}
func predictUncordon(n *machine.Node, _ *Host) { n.Cordoned, n.CordonedByUs = false, false }

func predictRouted(n *machine.Node, _ *Host) {
	n.Annotations = maps.Clone(n.Annotations)
	delete(n.Annotations, FlannelAddress)
}

func predictTrial(w *World, s Step, _ *Host) error {
	n := w.API.Nodes[s.Name]
	if n.Name, n.Trial = s.Name, nil; s.Kind == BeginTrial {
		n.Trial = &s.Trial
	}
	w.API.SetNode(n)
	return nil
}

func predictRename(w *World, s Step, h *Host) error {
	n := w.API.Nodes[s.Name]
	delete(w.API.Nodes, s.Name)
	if _, exists := w.API.Nodes[h.Name()]; !exists {
		n.Name, n.Ready = h.Name(), false
		predictRouted(&n, h)
		w.API.SetNode(n)
	}
	return nil
}

func predictNoNode(w *World, s Step, _ *Host) error {
	delete(w.API.Nodes, s.Name)
	return nil
}

func onAddon(change func(*World, string, *machine.Addon)) func(*World, Step, *Host) error {
	return func(w *World, s Step, _ *Host) error {
		a := w.API.Addons[s.Name]
		change(w, s.Name, &a)
		w.API.Addons[s.Name] = a
		return nil
	}
}

func predictApply(w *World, s Step, _ *Host) error {
	a := w.API.Addons[s.Name]
	a.Missing, a.Changed, a.NotReady, a.Switch.Unhonoured = nil, nil, "it was just applied", nil
	if s.Name != UserAddon && !s.KeepDropped {
		a.Dropped, a.Switch.Nodes = nil, nil
	}
	if w.Request.Overwrite {
		a.Edited, a.Conflicts = nil, nil
	}
	if s.Form != beforeCharts {
		w.API.Addons[s.Name] = a
	}
	return nil
}

func predictPrune(_ *World, _ string, a *machine.Addon)      { a.Dropped = nil }
func predictAddonReady(_ *World, _ string, a *machine.Addon) { a.NotReady = "" }

func predictKnownAPI(w *World, _ Step, _ *Host) error {
	w.API.Known = true
	return nil
}

func predictEmptyNodes(w *World, _ Step, _ *Host) error {
	nodes := map[string]machine.Occupants{}
	for _, name := range w.NodesToEmpty() {
		nodes[name] = w.Occupancy.Nodes[name]
	}
	w.Occupancy.Nodes, w.Needs.Read = nodes, true
	return nil
}

func predictNoLeftovers(w *World, _ Step, _ *Host) error {
	w.API.Leftovers = nil
	return nil
}
