package plan

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"rke/internal/pure/config"
	"rke/internal/pure/record"
	"rke/pki"
	"rke/templates"
)

// Task is what a round of maintenance does to each host.
type Task struct {
	Command string
	Reboot  bool
	// IfRequired leaves out the hosts that ask for no reboot.
	IfRequired bool
	// Restart forgets the round that the record has.
	Restart bool
}

const underMaintenance = "it is to be maintained"

func (t Task) isEmpty() bool { return t.Command == "" && !t.Reboot }

func (w *World) taskDigest() string {
	task := w.Request.Task
	limit, _ := w.Addresses("--limit", w.Scope.Limit) // ApplyScope has checked them
	return templates.Digest([]any{task.Command, task.Reboot, task.IfRequired, slices.Sorted(maps.Keys(limit))})
}

// Round is the one that this run goes on with, or nil if it has to begin one or has ended it.
func (w *World) Round() *record.Round {
	if w.Request.Task.Restart && !w.Run.Did(Save, "", amendBeginRound) {
		return nil
	}
	return w.Record.Maintenance
}

// HostsOfRound are those that are left, in their order: etcd and control plane hosts, and then the workers.
func (w *World) HostsOfRound() []*Host {
	round, task := w.Round(), w.Request.Task
	if task.isEmpty() || w.roundHasEnded() {
		return nil
	}
	isLeft := func(h *Host) bool {
		if round != nil {
			return slices.Contains(round.Left, h.Node.Address)
		}
		asks, answered := w.AsksForReboot[h.Node.Address]
		return !h.Frozen && (asks || !answered)
	}
	workerOnly := func(n config.Node) bool { return !EtcdOrControlPlane(n) }
	return only(slices.Concat(w.Wanted(EtcdOrControlPlane), w.Wanted(workerOnly)), isLeft)
}

func (w *World) roundHasEnded() bool {
	if w.Record.Maintenance != nil {
		return false
	}
	return w.Run.Did(Save, "", amendForgetRound) ||
		slices.ContainsFunc(w.Hosts, func(h *Host) bool { return w.Run.Did(Save, h.Node.Address, amendHostDone) })
}

// roundAfter is the record's round after a Save step.
func (w *World) roundAfter(s Step) *record.Round {
	if s.Name == amendForgetRound {
		return nil
	}
	round := *cmp.Or(w.Round(), &record.Round{Began: w.ClusterTime().UTC(), Task: w.taskDigest()})
	round.Left, round.Boots = nil, maps.Collect(maps.All(round.Boots))
	for _, h := range w.HostsOfRound() {
		round.Left = append(round.Left, h.Node.Address)
	}
	switch s.Name {
	case amendWorkDone:
		round.Boots[s.Host] = w.Host(s.Host).Boot()
	case amendHostDone:
		delete(round.Boots, s.Host)
		round.Left, round.Done = without(round.Left, s.Host), round.Done+1
	}
	if len(round.Left) == 0 {
		return nil
	}
	return &round
}

// maintain takes the hosts in turn. After a failure, only those that have their turn go on.
func (p *planner) maintain() {
	if p.Refusal = p.maintenanceRefusal(); p.Refusal != nil {
		return
	}
	defer p.explainStop()
	defer p.writeDueFiles()
	hosts := p.HostsOfRound()
	switch {
	case len(hosts) == 0 && p.Record.Maintenance != nil:
		p.save(amendForgetRound, "", "no host is left to take")
		return
	case len(hosts) > 0 && p.Round() == nil:
		if p.ensureDrainsJudged() && p.requireQuorum() {
			p.save(amendBeginRound, "", "its progress has to outlast this run")
		}
		return
	case !p.Journal.Empty() || len(hosts) > 0:
		p.replicateState()
	}
	inTurn := only(hosts, p.hasTurn)
	if len(inTurn) == 0 && !p.ensureDrainsJudged() {
		return
	}
	for _, h := range inTurn {
		p.takeTurn(h)
	}
	// The state is saved to etcd and control plane hosts, so nothing else happens while one is away.
	// The first host goes alone too, since it shows whether the task does harm.
	alone := func(h *Host) bool { return EtcdOrControlPlane(h.Node) || p.Round().Done == 0 }
	for _, h := range hosts {
		if p.hasTurn(h) {
			continue
		}
		if p.Run.Halted() || len(inTurn) > 0 && (alone(h) || slices.ContainsFunc(inTurn, alone)) {
			return
		}
		before := len(p.Steps)
		if p.takeTurn(h); len(p.Steps) == before {
			return
		}
		inTurn = append(inTurn, h)
	}
}

func (p *planner) requireQuorum() bool {
	serves := p.API.Known && (p.Config.ExternalEtcd() || p.etcd.Quorum())
	if !serves {
		p.block("the Kubernetes API does not answer, so no node can be drained. `rke status` shows why")
	}
	return serves
}

func (p *planner) explainStop() {
	left := p.HostsOfRound()
	if !p.idle() || len(left) == 0 && !p.Run.Halted() {
		return
	}
	if p.withheld != "" && !p.Run.Halted() {
		p.block("%s", p.withheld)
	}
	if p.Round() != nil {
		p.block("The round stopped with %d host(s) left: %s. Mend the cause, and run the same command to go on",
			len(left), someOf(strings.Split(Names(left), ", ")))
	} else if len(p.Blocked) == 0 {
		p.block("Mend the cause, and run the same command again")
	}
}

// maintenanceRefusal keeps a round to a cluster that no other change is under way in.
func (p *planner) maintenanceRefusal() error {
	if err := p.Ownership(); err != nil {
		return err
	}
	if newer, found, err := p.NewerState(); found || err != nil {
		return cmp.Or(err, fmt.Errorf("another run changed the cluster while %s was away; run this one again",
			newer.Host.Label()))
	}
	round := p.Round()
	switch {
	case p.Record.FromRKE1:
		return ErrNotAdopted
	case p.Request.Task.isEmpty():
		return nil
	case round != nil && round.Task != p.taskDigest():
		return fmt.Errorf("a round with other flags began on %s, and has %d host(s) left. Repeat its command to "+
			"finish it, or add --restart to forget it", round.Began.Format(time.DateOnly), len(round.Left))
	case !p.Journal.Empty():
		return nil // the rest holds as long as the lock does
	case p.ChangeUnderWay() && p.Record.Keys.Stage() != pki.Overlap || p.Record.Unmigrated || p.fileIsAhead():
		return errors.New("cluster.yml has edits that the cluster lacks, or a change is unfinished. Run `rke up` first")
	}
	var lines []string
	for _, h := range p.HostsOfRound() {
		switch reason := p.drainIsAhead(h); {
		case !h.Usable() && !p.workIsDone(h):
			lines = append(lines, fmt.Sprintf("%s cannot be reached: %s. Bring it back, or leave it out with --limit",
				h.Label(), strings.TrimSuffix(h.Unreachable, ".")))
		case reason != "" && p.knowsOccupants(h.runningName()):
			lines = append(lines, p.drainObstacles(h, reason, false)...)
		}
	}
	if len(lines) > 0 {
		return errors.New(strings.Join(slices.Compact(lines), "\n"))
	}
	return nil
}

// fileIsAhead passes over upgrade_strategy, which says how this very command drains.
func (w *World) fileIsAhead() bool {
	file := w.recordedConfig()
	file.UpgradeStrategy = w.Record.Config.UpgradeStrategy
	return !sameJSON(file, w.Record.Config)
}
