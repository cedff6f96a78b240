package cluster

import (
	"bytes"
	"errors"
	"os"

	"k8s.io/client-go/tools/clientcmd"

	"rke/internal/record"
	"rke/internal/state"
)

// kubeconfig returns the admin's kubeconfig, and whether the file differs. It keeps its server
// for as long as that is healthy.
func (s *Session) kubeconfig() (content []byte, changed bool) {
	w := s.world
	old, _ := os.ReadFile(s.Paths.Kubeconfig)
	current, server := currentServer(old), ""
	for _, h := range w.APIHosts() {
		if url := record.ServerURL(h.Node); server == "" || url == current && !h.Departed && h.Node.IsControlPlane() {
			server = url
		}
	}
	content = record.Kubeconfig(w.Config, w.Record.Keys, server)
	return content, !bytes.Equal(content, old)
}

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
	if w.Record.Keys, _, err = w.Record.Keys.WithAdmin(w.Now); err != nil {
		return err
	}
	content, changed := s.kubeconfig()
	if changed {
		if err := s.keepCopy(s.Paths.Kubeconfig, "replaced"); err != nil {
			return err
		}
	}
	if err := s.writeKubeconfig(content); err != nil {
		return err
	}
	if len(w.APIHosts()) == 0 {
		return errors.New("the kubeconfig was written, but no API server is ready. `rke status` shows why")
	}
	return nil
}

func (s *Session) keepCopy(path, why string) error {
	kept, err := state.KeepCopy(path, why)
	if kept != "" && err == nil {
		s.Log.Infof("[state] The old %s is kept at [%s]", path, kept)
	}
	return err
}
