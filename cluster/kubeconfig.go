package cluster

import (
	"bytes"
	"errors"
	"os"
	"slices"

	"k8s.io/client-go/tools/clientcmd"

	"rke/internal/client/state"
	"rke/internal/plan"
	"rke/internal/pure/record"
)

// kubeconfig returns the admin's kubeconfig, and whether it should replace the file. It keeps its
// server for as long as that is healthy. While no control plane host of cluster.yml serves, the
// file is the better guess: cluster.yml or the state may be the wrong one.
func (s *Session) kubeconfig() (content []byte, due bool) {
	w := s.world
	old, _ := os.ReadFile(s.Paths.Kubeconfig)
	current, server := currentServer(old), ""
	for _, h := range w.APIHosts() {
		if url := record.ServerURL(h.Node); server == "" || url == current && staysControlPlane(h) {
			server = url
		}
	}
	content = record.Kubeconfig(w.Config, w.Record.Keys, server)
	return content, !bytes.Equal(content, old) && slices.ContainsFunc(w.APIHosts(), staysControlPlane)
}

func staysControlPlane(h *plan.Host) bool { return !h.Departed && h.Node.IsControlPlane() }

func currentServer(kubeconfig []byte) string {
	c, err := clientcmd.Load(kubeconfig)
	if err != nil || c.Contexts[c.CurrentContext] == nil || c.Clusters[c.Contexts[c.CurrentContext].Cluster] == nil {
		return ""
	}
	return c.Clusters[c.Contexts[c.CurrentContext].Cluster].Server
}

func (s *Session) writeKubeconfig(content []byte) error {
	if err := state.Write(s.Paths.Kubeconfig, content); err != nil {
		return err
	}
	s.Log.Infof("Successfully Deployed local admin kubeconfig at [%s]", s.Paths.Kubeconfig)
	return nil
}

// GetKubeconfig rebuilds the kubeconfig and points it at a live server. Observe comes first.
func (s *Session) GetKubeconfig() (err error) {
	w := s.world
	if err := w.LostState(); err != nil {
		return err
	}
	if w.Record.Keys, _, err = w.Record.Keys.WithAdmin(w.Now); err != nil {
		return err
	}
	content, _ := s.kubeconfig()
	if err := s.keepUnless(s.Paths.Kubeconfig, content); err != nil {
		return err
	}
	if err := s.writeKubeconfig(content); err != nil {
		return err
	}
	if len(w.APIHosts()) == 0 {
		return errors.New("the kubeconfig was written, but no API server is ready. `rke status` shows why")
	}
	return nil
}

// keepUnless keeps a copy of a file that is about to be replaced, unless it has this content.
func (s *Session) keepUnless(path string, content []byte) error {
	if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, content) {
		return nil
	}
	return s.keepCopy(path, "replaced")
}

func (s *Session) keepCopy(path, why string) error {
	kept, err := state.KeepCopy(path, why)
	if kept != "" && err == nil {
		s.Log.Infof("[state] The old %s is kept at [%s]", path, kept)
	}
	return err
}
