package plan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/pki"
	"rke/services"
)

// UserKubeconfig issues a login that opens the API and nothing else. server is where the admin's kubeconfig points.
func (w *World) UserKubeconfig(u pki.User, server string) ([]byte, error) {
	if cmp.Or(w.Record.Config, w.Config).Authorization.Mode == config.AuthorizationNone {
		return nil, errors.New("with `authorization.mode: none` any login may do anything; set rbac and run `rke up`")
	}
	now := w.ClusterTime()
	login, err := w.Record.Keys.IssueUser(u, now)
	if err != nil {
		return nil, err
	}
	trusted, err := w.trustedByEtcd()
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(trusted, func(cas string) bool { return login.AcceptedBy(cas, now) }) {
		return nil, errors.New("etcd trusts the CA that signs logins, so this one could read every Secret there, " +
			"and none was made. `rke up` gives etcd a CA of its own, unless cluster.yml sets " +
			"certificates.single_ca or chooses etcd's certificates itself")
	}
	return pki.UserKubeconfig(w.Config.ClusterName, record.Server(w.Config, server), u.Name, login, w.Record.Keys)
}

// trustedByEtcd has the lists of CAs that the record gives etcd, and those that its members run with.
func (w *World) trustedByEtcd() ([]string, error) {
	if w.Config.ExternalEtcd() {
		return []string{w.Config.Services.Etcd.CACert}, nil
	}
	trusted := []string{w.Record.Keys.Authority(pki.EtcdCA).Trust()}
	for _, h := range only(w.Hosts, func(h *Host) bool { return h.Usable() && h.Has(machine.Etcd) }) {
		for _, flag := range []string{"trusted-ca-file", "peer-trusted-ca-file"} {
			path := services.EtcdSettingOf(h.Instances[machine.Etcd].Container, flag)
			file, known := h.Disk.Files[strings.TrimPrefix(path, machine.ConfigDir+"/")]
			if !known {
				return nil, fmt.Errorf("cannot tell whether the login would open etcd on %s, whose --%s is %q, "+
					"so none was made", h.Label(), flag, path)
			}
			trusted = append(trusted, string(file.Content))
		}
	}
	return trusted, nil
}
