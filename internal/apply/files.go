package apply

import (
	"bytes"
	"context"
	"os"

	"github.com/sirupsen/logrus"
	"k8s.io/client-go/tools/clientcmd"

	"rke/internal/client/state"
	"rke/internal/plan"
	"rke/internal/pure/record"
)

// Files are the operator's: the state file and the kubeconfig.
type Files struct {
	World *plan.World
	Log   *logrus.Logger
	// CheckLease says whether the run may still write.
	CheckLease func() error

	announced bool
}

func save(c call) job {
	return job{do: func(context.Context) error {
		if err := c.Files.Save(c.Step); err != nil {
			return err
		}
		if !c.World.API.Known {
			c.Observer.ForgetAddons()
		}
		return c.Fleet.UseKeys(c.World.Record)
	}}
}

func writeLocal(c call) job {
	return job{do: func(context.Context) error { return c.Files.WriteState(c.World.StateFile) }}
}

func deleteLocal(c call) job {
	return job{do: func(context.Context) error { return c.Files.delete(c.Name) }}
}

// Save performs a Save step. The hosts get their copies by the steps that follow.
func (f *Files) Save(step plan.Step) error {
	r, err := f.World.Amend(step)
	if err != nil {
		return err
	}
	content, err := record.Encode(r)
	if err != nil {
		return err
	}
	switch {
	case step.Adopts():
		err = f.keepRKE1State()
	case step.BeginsRestore():
		err = f.keepReplacedState(f.World.ReplacedState())
	}
	if err == nil {
		err = f.WriteState(content)
	}
	if err == nil {
		f.World.Saved(step, r, content)
	}
	return err
}

func (f *Files) keepRKE1State() error {
	kept, err := state.KeepCopy(f.World.Paths.State, "rke1")
	if err == nil {
		f.Log.Infof("[state] RKE1's state file is kept at [%s]", kept)
	}
	return err
}

// keepReplacedState also keeps the hosts' state if that was the one in use: only its keys may open the data
// that is set aside.
func (f *Files) keepReplacedState(inUse []byte) error {
	path := f.World.Paths.State
	if err := f.Keep(path, "before-restore"); err != nil || len(inUse) == 0 || bytes.Equal(inUse, f.ReadState()) {
		return err
	}
	if err := state.Write(path, inUse); err != nil {
		return err
	}
	return f.Keep(path, "hosts-before-restore")
}

// ReadState returns the state file as it is, readable or not.
func (f *Files) ReadState() []byte {
	if info, err := os.Stat(f.World.Paths.State); err != nil || info.Size() > state.MaxSize {
		return nil
	}
	content, _ := os.ReadFile(f.World.Paths.State) // setting it aside reports what cannot be read
	return content
}

// WriteState replaces the state file.
func (f *Files) WriteState(content []byte) error {
	if err := f.CheckLease(); err != nil {
		return err
	}
	if err := state.Write(f.World.Paths.State, content); err != nil {
		return err
	}
	if f.World.StateFileLags = false; !f.announced {
		f.announced = true
		f.Log.Infof("Successfully Deployed state file at [%s]", f.World.Paths.State)
	}
	return nil
}

func (f *Files) delete(path string) error {
	if err := f.CheckLease(); err != nil {
		return err
	}
	return state.Delete(path)
}

// Kubeconfig returns the admin's kubeconfig, and whether it should replace the file.
func (f *Files) Kubeconfig() (content []byte, due bool) {
	w := f.World
	old, _ := os.ReadFile(w.Paths.Kubeconfig)
	server, sure := w.KubeconfigServer(currentServer(old))
	content = record.Kubeconfig(w.Config, w.Record.Keys, server)
	if !sure || bytes.Equal(content, old) {
		return content, false
	}
	// A cluster.yml that is refused may name the wrong server too.
	return content, len(old) == 0 || !w.Journal.Empty() || w.Refused() == nil
}

func currentServer(kubeconfig []byte) string {
	c, err := clientcmd.Load(kubeconfig)
	if err != nil || c.Contexts[c.CurrentContext] == nil || c.Clusters[c.Contexts[c.CurrentContext].Cluster] == nil {
		return ""
	}
	return c.Clusters[c.Contexts[c.CurrentContext].Cluster].Server
}

// WriteKubeconfig replaces the kubeconfig.
func (f *Files) WriteKubeconfig(content []byte) error {
	if err := state.Write(f.World.Paths.Kubeconfig, content); err != nil {
		return err
	}
	f.Log.Infof("Successfully Deployed local admin kubeconfig at [%s]", f.World.Paths.Kubeconfig)
	return nil
}

// KeepUnless keeps a copy of a file that is about to be replaced, unless it has this content.
func (f *Files) KeepUnless(path string, content []byte) error {
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, content) {
		return nil
	}
	return f.Keep(path, "replaced")
}

// Keep copies a file, if it exists, to a name that says why.
func (f *Files) Keep(path, why string) error {
	kept, err := state.KeepCopy(path, why)
	if kept != "" && err == nil {
		f.Log.Infof("[state] The old %s is kept at [%s]", path, kept)
	}
	return err
}
