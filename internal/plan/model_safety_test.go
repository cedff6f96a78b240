package plan_test

import (
	"maps"
	"slices"
	"strings"

	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/pki"
)

// guarded lets a step take effect, and fails the test if that did harm.
func (r *run) guarded(j *job, effect func()) {
	checks := []func(){r.watchOutage(j)}
	if j.Erases() {
		effect()
		r.react()
		checks[0]()
		return
	}
	checks = append(checks, r.watchVoterData(j))
	if r.world.Record.Etcd.Stage == record.Formed && !j.blind && !r.world.Config.ExternalEtcd() {
		checks = append(checks, r.watchQuorum(j), r.watchStorage(j))
	}
	if r.DownAt == 0 && r.world.Record.Etcd.Restore == nil {
		checks = append(checks, r.watchLastAPIServer(j), func() { r.checkSkew(j) })
	}
	if r.world.Record.Etcd.Stage == record.Formed && r.world.Record.Etcd.Restore == nil {
		checks = append(checks, r.watchBudgets(j), r.watchRoomForPods(j), r.watchPods(j))
	}
	effect()
	r.react()
	for _, check := range checks {
		check()
	}
	r.checkFounding(j)
	r.checkOneCluster(j)
	r.checkSecrets()
	r.afterStep()
}

// watchOutage holds a step to what its kind says that it takes down.
func (r *run) watchOutage(j *job) func() {
	h := r.server(j.Host)
	if h == nil {
		return func() {}
	}
	before := maps.Clone(h.containers)
	return func() {
		for name, outage := range map[string]plan.Outage{
			machine.Etcd: plan.EtcdVote, machine.APIServer: plan.APIServer,
		} {
			if before[name] != nil && h.containers[name] != before[name] && j.TakesDown()&outage == 0 {
				r.fail("%s took %s down without saying so", r.name(j.Step), name)
			}
		}
	}
}

// announcedOutage is a restart that the plan warns of.
func (r *run) announcedOutage(j *job) bool {
	return j.Kind == plan.Start && j.Name == machine.Etcd && strings.Contains(j.Reason, "outage")
}

func (r *run) watchQuorum(j *job) func() {
	cluster := r.recordedCluster()
	had := r.hasQuorum(cluster)
	return func() {
		if had && !r.hasQuorum(cluster) && (!r.announcedOutage(j) || len(cluster.voters()) > 2) {
			r.fail("%s took etcd's quorum", r.name(j.Step))
		}
		if j.Kind == plan.AddLearner && j.err != nil {
			r.fail("etcd refused %s: %v", r.name(j.Step), j.err)
		}
		if len(cluster.voters()) > max(7, len(r.file.with('e'))) && j.Kind == plan.Promote {
			r.fail("etcd has %d voters", len(cluster.voters()))
		}
	}
}

func (r *run) watchVoterData(j *job) func() {
	h := r.server(j.Host)
	if h == nil || h.wal == nil || r.world.Record.Etcd.Stage != record.Formed {
		return func() {}
	}
	wal, cluster := *h.wal, r.recordedCluster()
	return func() {
		m := cluster.member(wal.member)
		// A clone's copy is no loss while the member runs elsewhere.
		if h.wal == nil && wal.cluster == cluster.id && m != nil && !m.Learner && !r.isLive(cluster, *m) {
			r.fail("%s took a voter's data", r.name(j.Step))
		}
	}
}

func (r *run) watchStorage(j *job) func() {
	before := r.serving(machine.APIServer)
	return func() {
		for _, h := range before {
			c := h.process(machine.APIServer)
			if slices.Contains(r.world.Record.Etcd.Fenced, h.address) {
				continue // it serves the data from before a restore
			}
			if c != nil && !r.listsHealthyVoter(c) && !r.announcedOutage(j) && r.world.Host(h.address) != nil {
				r.fail("after %s the API server on %s lists no healthy voter", r.name(j.Step), h.name)
			}
		}
	}
}

// watchLastAPIServer allows an outage only where no other host could have served.
func (r *run) watchLastAPIServer(j *job) func() {
	had := r.apiAnswers() && len(r.world.APIHosts()) > 0
	return func() {
		if !had || r.apiAnswers() || j.Name != machine.APIServer {
			return
		}
		if j.Kind == plan.RemoveContainer || len(r.file.with('c')) > 1 {
			r.fail("%s stopped the last API server", r.name(j.Step))
		}
	}
}

// checkControllersAreUp holds that no API server is taken from a controller manager that is being started.
func (r *run) checkControllersAreUp(step plan.Step) {
	if step.Kind != plan.Start || step.Name != machine.APIServer || r.DownAt != 0 || len(r.Slow) > 0 ||
		r.server(step.Host).process(step.Name) == nil {
		return
	}
	if slices.ContainsFunc(r.jobs, func(j *job) bool {
		return j.Host == step.Host && j.Name == machine.ControllerManager && j.Kind != plan.WriteFiles
	}) {
		r.fail("%s makes the controller manager exit", r.name(step))
	}
}

// checkSkew holds that no client is of a newer minor version than an API server that it may talk to.
func (r *run) checkSkew(j *job) {
	clients := []string{machine.Kubelet, machine.KubeProxy, machine.ControllerManager, machine.Scheduler}
	if j.Kind != plan.Start || !slices.Contains(clients, j.Name) {
		return
	}
	h := r.at(j.Host)
	client := h.containers[j.Name]
	for _, other := range r.serving(machine.APIServer) {
		talks := other == h || h.containers[machine.APIServer] == nil && r.file.has(other.name, 'c')
		if client != nil && talks && minor(client) > minor(other.containers[machine.APIServer]) {
			r.fail("%s is newer than the API server on %s", r.name(j.Step), other.name)
		}
	}
}

func minor(c *container) int {
	v, _ := config.TagVersion(c.Image)
	return v.Minor
}

func (r *run) checkFounding(j *job) {
	if j.Kind != plan.Start || r.at(j.Host).containers[j.Name] == nil {
		return
	}
	c, stage := r.server(j.Host).containers[j.Name], r.world.Record.Etcd.Stage
	if c.flag("initial-cluster-state") == "new" && (stage != record.Founding || !c.RunOnce) {
		r.fail("%s can found a second cluster", r.name(j.Step))
	}
	if j.Name == machine.APIServer && stage != record.Formed {
		r.fail("%s could write to an etcd that may yet be abandoned", r.name(j.Step))
	}
}

// checkOneCluster takes it that a host which is down may only be cut off, unless the operator said that it is gone.
func (r *run) checkOneCluster(j *job) {
	etcd := r.world.Record.Etcd
	isRetired := func(h *server) bool { return h.wal != nil && slices.Contains(etcd.Retired, record.ID(h.wal.cluster)) }
	if j.Kind == plan.Restore {
		for _, h := range r.servers {
			if r.world.Host(h.address) != nil && isRetired(h) && !slices.Contains(etcd.Fenced, h.address) {
				r.fail("%s founded a cluster while the old one may run on %s", r.name(j.Step), h.name)
			}
		}
	}
	if j.Kind != plan.Start || j.Name != machine.APIServer || r.at(j.Host).containers[j.Name] == nil {
		return
	}
	for url := range strings.SplitSeq(r.server(j.Host).containers[j.Name].flag("etcd-servers"), ",") {
		if isRetired(r.at(url)) {
			r.fail("after %s an API server can reach the retired member at %s", r.name(j.Step), url)
		}
	}
}

func (r *run) checkSave(before, after record.Record) {
	trusted := []pki.Pair{before.Keys.ServiceAccount, before.Keys.Tokens.Next}
	if before.Exists() && (before.Keys.ID() != after.Keys.ID() || !slices.Contains(trusted,
		after.Keys.ServiceAccount)) {
		r.fail("the cluster got new keys")
	}
	inUse := func(h *plan.Host) bool { return len(r.at(h.Node.Address).files) > 0 && h.Seen() }
	if !before.Exists() && slices.ContainsFunc(r.world.Hosts, inUse) {
		r.fail("a second CA was made for a live cluster")
	}
	sameEtcd := after.Etcd.Stage == record.Formed && after.Etcd.ClusterID == before.Etcd.ClusterID
	if before.Etcd.Stage == record.Formed && !sameEtcd {
		r.fail("the record went from formed to %q", after.Etcd.Stage)
	}
	if after.Etcd.Stage == record.Formed && r.cluster(uint64(after.Etcd.ClusterID)) == nil &&
		!after.Config.ExternalEtcd() {
		r.fail("the record names an etcd cluster that never existed")
	}
	for _, h := range r.servers {
		known := slices.ContainsFunc(after.Known(), func(n config.Node) bool { return r.server(n.Address) == h })
		mark := strings.Fields(string(h.files[machine.OwnerFile].Content))
		anothers := len(mark) == 2 && mark[1] != after.Lineage
		if !known && !anothers && len(h.files)+len(h.containers) > 0 {
			r.fail("%s was forgotten, and not cleaned", h.name)
		}
	}
}

// checkSecrets takes it that every API server stores a Secret at every moment.
func (r *run) checkSecrets() {
	servers := slices.DeleteFunc(r.serving(machine.APIServer), func(h *server) bool {
		return !r.file.has(h.name, 'c') || r.returned[h.name]
	})
	for _, h := range servers {
		r.api.secretKeys[h.containers[machine.APIServer].encryptionKeys()[0]] = true
	}
	for _, h := range servers {
		keys := h.containers[machine.APIServer].encryptionKeys()
		for key := range r.api.secretKeys {
			if !slices.Contains(keys, key) {
				r.fail("the API server on %s cannot read every Secret", h.name)
			}
		}
	}
}

// checkDone compares the site with the file after a run that exited 0.
func (o *operator) checkDone() {
	saved := o.record()
	cluster := o.cluster(uint64(saved.Etcd.ClusterID))
	if len(o.api.alarms) > 0 {
		o.fail("done, but etcd has the alarms %v", o.api.alarms)
	}
	want := o.file.with('e')
	if len(want) > 0 && (len(cluster.members) != len(want) || len(o.liveVoters(cluster)) != len(want)) {
		o.fail("done, but etcd has %d live voters among %v, and should be on %v",
			len(o.liveVoters(cluster)), cluster.members, want)
	}
	if len(o.api.nodes) != len(o.file.nodes) {
		o.fail("done, but the Nodes are %v", slices.Sorted(maps.Keys(o.api.nodes)))
	}
	for _, h := range o.servers {
		switch {
		case o.file.has(h.name, 0):
			o.checkHostDone(h, saved)
		case !h.down && (len(h.containers)+len(h.files) > 0 || h.wal != nil):
			o.fail("done, but %s was not cleaned", h.name)
		}
	}
	if len(want) > 0 && saved.Keys.Etcd == nil && o.file.settings["certificates.single_ca"] != "true" {
		o.fail("done, but the workers' CA is etcd's too")
	}
}

func (o *operator) checkHostDone(h *server, saved record.Record) {
	isEtcd, isControlPlane := o.file.has(h.name, 'e'), o.file.has(h.name, 'c')
	for name, wanted := range map[string]bool{
		machine.Etcd: isEtcd, machine.APIServer: isControlPlane, machine.APIProxy: !isControlPlane,
		machine.ControllerManager: isControlPlane, machine.Scheduler: isControlPlane,
		machine.Containerd: true, machine.Kubelet: true,
		machine.KubeProxy: o.file.settings["services.kubeproxy.enabled"] != "false",
	} {
		c := h.containers[name]
		if wanted && (!o.healthy(h, name) || c.RunOnce) || !wanted && c != nil {
			o.fail("done, but %s on %s is %+v", name, h.name, c)
		}
	}
	if v, _ := config.TagVersion(h.containers[machine.Kubelet].Image); v.String() != saved.Pinned.KubernetesVersion {
		o.fail("done, but the kubelet on %s is %s", h.name, v)
	}
	n := o.api.nodes[o.file.nodeName(h.name)]
	routed := o.flannelIsEdited || n.Annotations[flannelAddress] == o.file.internalAddress(h.name)
	if h.nodeName() != n.Name || n.Trial != nil || n.Pressure != "" || !routed {
		o.fail("done, but %s runs as %s, and its Node is %+v", h.name, h.nodeName(), n)
	}
	url := peerURLAt(o.file.internalAddress(h.name))
	if isEtcd && h.wal != nil && o.cluster(h.wal.cluster).member(h.wal.member).PeerURL != url {
		o.fail("done, but etcd does not know %s as %s", h.name, url)
	}
	if !n.Ready || n.CordonedByUs || h.orphanPods || (h.wal != nil) != isEtcd {
		o.fail("done, but %s has orphans (%t), the log %v and the Node %+v", h.name, h.orphanPods, h.wal, n)
	}
	hasState := string(h.files[machine.StateCopyFile].Content) == string(o.state)
	if hasState != (isEtcd || isControlPlane) {
		o.fail("done, but the state on %s is wrong", h.name)
	}
}
