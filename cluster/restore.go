package cluster

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"rke/internal/client/state"
	"rke/internal/plan"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
)

// Rescue is a session for the commands that must work when little else does.
type Rescue struct {
	*Session
	// gone are the hosts of cluster.yml that the operator says will stay off.
	gone []config.Node
	// local is the state file as it was found, readable or not.
	local []byte
}

// OpenRescue is Open for a cluster whose state file may be missing or damaged, and whose cluster.yml
// is yet to be judged by a snapshot. Hosts named as gone count as deleted from cluster.yml.
func OpenRescue(file *config.Cluster, o Options, gone []string) (*Rescue, error) {
	r, kept := &Rescue{}, *file
	kept.Nodes = slices.Clone(file.Nodes)
	for _, name := range gone {
		isIt := func(n config.Node) bool { return n.Address == name || n.Name() == strings.ToLower(name) }
		i := slices.IndexFunc(file.Nodes, isIt)
		if i < 0 {
			return nil, fmt.Errorf("--gone: %s has no node with the name or address %q", o.Paths.Config, name)
		}
		r.gone, kept.Nodes = append(r.gone, file.Nodes[i]), slices.DeleteFunc(kept.Nodes, isIt)
	}
	o.Lenient = true
	r.Session = newSession(&kept, o)
	current, content, err := state.Load(o.Paths.State)
	if errors.Is(err, record.ErrNewerFormat) {
		return nil, err
	} else if err != nil {
		o.Log.Warnf("[state] Going on without %s: %v", o.Paths.State, errors.Unwrap(err))
	}
	r.local = r.localState()
	r.world.SetRecord(current, content)
	return r, r.resolve()
}

func (s *Rescue) localState() []byte {
	if info, err := os.Stat(s.Paths.State); err != nil || info.Size() > state.MaxSize {
		return nil
	}
	content, _ := os.ReadFile(s.Paths.State) // setting it aside reports what cannot be read
	return content
}

// Restore verifies a snapshot, and only then replaces the cluster's data by it. Observe comes first.
func (s *Rescue) Restore(ctx context.Context, source Source, o UpOptions) error {
	if err := s.checkHosts(); err != nil {
		return err
	}
	agreed := false
	err := inTempDir(func(dir string) error {
		f, err := s.fetchAndFit(ctx, source, dir)
		if err != nil {
			return err
		}
		s.Log.Infof("[etcd] Verified %s: revision %d, and the keys in %s fit", f.Where, f.Revision, f.Keys)
		s.takeRequest(o)
		if err := s.world.UntakenHosts(f.record); err != nil {
			return err
		}
		if len(o.TakeHosts) > 0 {
			if err := s.recallRecord(ctx, f.record.ID()); err != nil {
				return err
			}
		}
		if err := s.world.RestoreOwnership(f.record); err != nil {
			return err
		}
		if agreed, err = s.agreeToRestore(ctx, source.Name, o); !agreed {
			return err
		}
		return s.begin(ctx, source.Name, f, o)
	})
	if err != nil || !agreed {
		return err
	}
	return s.finish(ctx, o)
}

func (s *Rescue) takeRequest(o UpOptions) {
	r := &s.world.Request
	r.CleanHosts, r.TakeHosts, r.Gone = o.CleanHosts, o.TakeHosts, nil
	for _, n := range s.gone {
		if plan.Keeper(n) {
			r.Gone = append(r.Gone, n.Address)
		}
	}
}

// agreeToRestore asks only if there is something to lose.
func (s *Rescue) agreeToRestore(ctx context.Context, name string, o UpOptions) (bool, error) {
	inUse := slices.DeleteFunc(s.world.Wanted(plan.AnyNode), func(h *plan.Host) bool { return !h.Seen() || h.Blank() })
	if o.Ask == nil || len(inUse) == 0 {
		return true, nil
	}
	return o.Ask(ctx, fmt.Sprintf("This stops cluster %q on %s, and replaces its data by snapshot [%s].\nRestore the snapshot",
		s.world.Config.ClusterName, hostList(inUse), name))
}

// Restored reports whether the cluster came to run on the snapshot, even if some host was left out.
func (s *Rescue) Restored() bool { return s.world.Restored() }

func (s *Rescue) checkHosts() error {
	for _, n := range s.gone {
		if h := s.world.Host(n.Address); h != nil && h.Seen() {
			return fmt.Errorf("--gone names %s, which answers. Nothing was changed; leave it out of --gone", h.Label())
		}
	}
	return s.world.MissingKeepers()
}

// recallRecord stands in for a lost state file with the hosts' copy, if that is of this cluster, or
// of any if id is empty.
func (s *Rescue) recallRecord(ctx context.Context, id string) error {
	if s.world.Record.Exists() {
		return nil
	}
	c, found, err := s.world.OnlyState()
	if !found || id != "" && c.ID() != id {
		return err
	}
	if err := s.goBy(ctx, c); err != nil {
		return err
	}
	return s.checkHosts()
}

func (s *Rescue) checkAdoption(o UpOptions) error {
	w := s.world
	if !o.Adopt && (w.Record.FromRKE1 || !w.Record.Exists()) && slices.ContainsFunc(w.Wanted(plan.AnyNode), (*plan.Host).RunByRKE1) {
		return errors.New("RKE1 runs these hosts, and this would take them over, with no way back. Nothing was changed; add --adopt to go ahead")
	}
	if names := s.onDockerRuntime(); len(names) > 0 && !o.Adopt {
		return fmt.Errorf("the takeover has yet to reach %s, and this would restart their pods without a drain. "+
			"Nothing was changed; add --adopt to go ahead", strings.Join(names, ", "))
	}
	return nil
}

func (s *Rescue) onDockerRuntime() (names []string) {
	for _, h := range s.world.Wanted(plan.AnyNode) {
		if h.FromRKE1(machine.Kubelet) {
			names = append(names, h.Name())
		}
	}
	return names
}

// checkVolumes stops a restore for what stops a takeover. An API that cannot tell does not: it may be the reason to restore.
func (s *Rescue) checkVolumes(ctx context.Context) error {
	var report takeoverReport
	if w := s.world; !w.Record.FromRKE1 || !w.API.Known {
		return nil
	}
	if err := s.reportWorkloads(ctx, &report, nil); err != nil {
		s.Log.Warnf("[takeover] Cannot tell whether the new kubelet can mount every volume: %v", err)
	}
	if len(report.blockers) > 0 {
		return append(Problems(report.blockers), "Nothing was changed")
	}
	return nil
}

// begin does all that can fail without harm, and then saves the record that commits to the restore.
func (s *Rescue) begin(ctx context.Context, name string, f fitted, o UpOptions) error {
	s.takeRequest(o)
	if err := cmp.Or(s.checkAdoption(o), s.world.RestoreOwnership(f.record)); err != nil {
		return err
	}
	if err := s.checkVolumes(ctx); err != nil {
		return err
	}
	before, stateBefore, live := s.world.Record, s.world.StateFile, s.world.Etcd().Quorum()
	if err := s.assume(ctx, name, f); err != nil {
		return err
	}
	if err := s.lockAsSeen(ctx); err != nil {
		return err
	}
	ctx, cancel := s.whileLocked(ctx)
	defer cancel()
	if err := s.world.RestoreRefusal(); err != nil {
		return err
	}
	if err := s.Preflight(ctx, o.Preflight); err != nil {
		return err
	}
	if err := errors.Join(s.pullAll(ctx), context.Cause(ctx)); err != nil {
		return Problems{err.Error(), "The cluster was not changed"}
	}
	if err := s.stage(ctx, f.db.DB, before.Etcd.Restore); err != nil {
		return Problems{err.Error(), "The cluster was not changed"}
	}
	if live {
		if err := s.saveReplacedData(ctx, before, stateBefore); err != nil {
			s.Log.Warnf("[etcd] Going on without a snapshot of the present data, which is set aside on each host: %v", err)
		}
	}
	r, err := s.world.CommitRestore()
	if err != nil {
		return err
	}
	for _, warning := range s.world.RestoreWarnings(before, f.record, r, s.file.KubernetesVersion) {
		s.Log.Warn("[etcd] " + warning)
	}
	if names := s.onDockerRuntime(); len(names) > 0 {
		s.Log.Warn("[takeover] Pods restart without a drain, as these nodes move from cri-dockerd to containerd: " + strings.Join(names, ", "))
	}
	if err := context.Cause(ctx); err != nil {
		return Problems{err.Error(), "The cluster was not changed"}
	}
	if err := s.keepOldState(stateBefore); err != nil {
		return err
	}
	content, err := s.writeRecord(r)
	s.world.SetRecord(r, content)
	return err
}

// keepOldState also keeps the hosts' state if that was the one in use: only its keys may open the data that is set aside.
func (s *Rescue) keepOldState(inUse []byte) error {
	if err := s.keepCopy(s.Paths.State, "before-restore"); err != nil || len(inUse) == 0 || bytes.Equal(inUse, s.local) {
		return err
	}
	if err := state.Write(s.Paths.State, inUse); err != nil {
		return err
	}
	return s.keepCopy(s.Paths.State, "hosts-before-restore")
}

// assume makes the restore's record the current one, in memory only, so that hosts are judged by it.
func (s *Rescue) assume(ctx context.Context, name string, f fitted) (err error) {
	w := s.world
	highest, err := s.highestSerial()
	if err != nil {
		return err
	}
	r := w.RestoreRecord(f.record, plan.Database{Name: name, Digest: f.db.Digest, Revision: f.db.Revision, HasChecksum: f.db.HasChecksum}, highest)
	if r.Config == nil && s.file.PrefixPath != "" && s.file.PrefixPath != "/" {
		r.Pinned.PrefixPath = s.file.PrefixPath // new hosts may be laid out differently
	}
	if r.Keys, _, err = r.Keys.WithAdmin(w.Now); err != nil {
		return err
	}
	s.Lenient = false
	w.SetRecord(r, nil)
	if err := s.resolve(); err != nil {
		return Problems{err.Error(), s.Paths.Config + " does not fit the cluster in the snapshot. Nothing was changed"}
	}
	w.API = plan.API{}
	if err := w.RestoreRefusal(); err != nil {
		return err
	}
	return s.loadAddons(ctx)
}

func (s *Rescue) highestSerial() (uint64, error) {
	copies, err := s.world.StateCopies()
	if len(copies) == 0 {
		return 0, err
	}
	return copies[0].Serial, nil
}

// lockAsSeen locks the hosts that answer and reads them again. What was decided stands only if no other
// run has saved a state meanwhile.
func (s *Rescue) lockAsSeen(ctx context.Context) error {
	if s.lock != nil {
		return nil
	}
	before, err := s.highestSerial()
	if err != nil {
		return err
	}
	task := s.Progress.Begin("state", "", "Locking the cluster")
	if err = s.waitForLock(ctx, false); err == nil {
		s.observeHosts(ctx, s.world.Hosts, noRetry)
	}
	task.End(err)
	after, unreadable := s.highestSerial()
	if err := errors.Join(err, unreadable, context.Cause(ctx)); err != nil {
		return err
	}
	if after > before || !bytes.Equal(s.localState(), s.local) {
		return errors.New("another run has just changed the cluster. Nothing was changed by this one; run it again")
	}
	return nil
}

// finish is what a plain `rke up` does for a restore that was cut short.
func (s *Rescue) finish(ctx context.Context, o UpOptions) error {
	s.Lenient = false
	if err := s.resolve(); err != nil {
		return err
	}
	err := s.Up(ctx, UpOptions{Preflight: o.Preflight})
	for _, n := range s.gone {
		s.Log.Warnf("%s is still in %s: delete it there, or bring the host back and run `rke up` at once", n.Name(), s.Paths.Config)
	}
	if err != nil && s.fleet.lease.check() != nil {
		return Problems{errLockLost.Error(), "Do not repeat the restore, which would undo later writes: `rke up` finishes whatever is left"}
	}
	if err != nil && s.world.Record.Etcd.Restore != nil {
		return Problems{err.Error(), "The restore is not finished. Put this right, then run `rke up`"}
	}
	return err
}
