package config

import (
	"path/filepath"
	"strings"
)

// Paths names the local files of one cluster.
type Paths struct{ Config, State, Kubeconfig, CertDir string }

// PathsFor gives the files that go with a config file, spelt as RKE1 printed them.
func PathsFor(config string) Paths {
	dir, name := filepath.Split(config)
	if dir == "" {
		dir = "." + string(filepath.Separator)
	}
	stem := strings.TrimSuffix(name, filepath.Ext(name))
	return Paths{
		Config:     config,
		State:      dir + stem + ".rkestate",
		Kubeconfig: dir + "kube_config_" + name,
		CertDir:    dir + stem + "_certs",
	}
}
