package services

import (
	"encoding/pem"
	"strconv"
	"strings"

	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/pki"
)

// leaderFlags are the flags that the controller manager and the scheduler share.
func (n node) leaderFlags(files fileSet, leaf pki.Leaf) flags {
	kubeconfig := files.kubeconfig(n.Keys, leaf)
	return flags{
		"kubeconfig": kubeconfig, "authentication-kubeconfig": kubeconfig, "authorization-kubeconfig": kubeconfig,
		"leader-elect": "true", "profiling": "false", "v": "2",
	}
}

func (n node) scheduler() (Component, error) {
	extra := n.Cluster.Services.Scheduler.Service
	files, leaf := fileSet{}, systemLeaf(machine.Scheduler)
	return Component{
		Container: n.kubernetesContainer(machine.Scheduler, n.images.Scheduler, n.leaderFlags(files, leaf), extra),
		Files:     files, Leaves: []pki.Leaf{leaf},
	}, nil
}

func (n node) controllerManager() (Component, error) {
	settings := n.Cluster.Services.KubeController
	files, leaf := fileSet{}, systemLeaf(machine.ControllerManager)
	f := n.leaderFlags(files, leaf)
	f["root-ca-file"] = files.trust(n.Keys, pki.KubeCA)
	f["service-account-private-key-file"] = files.private(tokenKeyFile, n.Keys.ServiceAccount.Key)
	f["use-service-account-credentials"] = strconv.FormatBool(n.authorizes())
	f["cluster-cidr"] = settings.ClusterCIDR
	f["service-cluster-ip-range"] = n.Cluster.Services.KubeAPI.ServiceClusterIPRange
	f["allocate-node-cidrs"] = "true"
	f["configure-cloud-routes"] = "false"
	f["enable-hostpath-provisioner"] = "false"
	f["node-monitor-grace-period"] = "40s"
	f["terminated-pod-gc-threshold"] = "1000"
	if err := n.addCloud(f, files); err != nil {
		return Component{}, err
	}
	extra := n.withLeaseRelease(n.addSigning(f, files, settings.Service))
	return Component{
		Container: n.kubernetesContainer(machine.ControllerManager, n.images.ControllerManager, f, extra),
		Files:     files, Leaves: []pki.Leaf{leaf},
	}, nil
}

// addSigning lets the controller manager sign certificate requests. It accepts one certificate only, while
// kube-ca.pem holds two during a rotation; so the flag that RKE1's users point there is pointed at the signer.
func (n node) addSigning(f flags, files fileSet, extra config.Service) config.Service {
	const certFlag, keyFlag = "cluster-signing-cert-file", "cluster-signing-key-file"
	signer := n.Keys.Authority(pki.KubeCA).Signer
	first, _ := pem.Decode([]byte(signer.Cert))
	if signer.Key == "" || first == nil {
		return extra
	}
	f[certFlag] = files.public(signerFile, string(pem.EncodeToMemory(first)))
	f[keyFlag] = files.private(caKeyFile, signer.Key)
	for _, kind := range []string{"kubelet-serving", "kubelet-client", "kube-apiserver-client", "legacy-unknown"} {
		f.dropIfSet(extra, "cluster-signing-"+kind+"-cert-file", certFlag, keyFlag)
	}
	if extra.Flag(certFlag) == inContainer(caFile) {
		return withFlag(extra, certFlag, inContainer(signerFile))
	}
	return extra
}

// withLeaseRelease spares a successor the 15 s that a lease takes to expire. The scheduler always releases its own.
func (n node) withLeaseRelease(extra config.Service) config.Service {
	const flag, gate = "feature-gates", "ControllerManagerReleaseLeaderElectionLockOnExit"
	given := extra.ExtraArgs[flag]
	if n.version.Minor < 36 || strings.Contains(strings.Join(extra.FlagValues(flag), ","), gate) {
		return extra
	}
	extra.ExtraArgs = with(extra.ExtraArgs, flag, strings.TrimPrefix(given+","+gate+"=true", ","))
	return extra
}
