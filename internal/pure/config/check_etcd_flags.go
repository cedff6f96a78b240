package config

import (
	"slices"
	"strconv"
	"strings"
)

// EtcdMembershipFlags are the flags with which a member could found, or join, a cluster behind rke's back.
func EtcdMembershipFlags() []string {
	return []string{
		"name", "initial-cluster", "initial-cluster-state", "initial-cluster-token", "initial-advertise-peer-urls",
		"force-new-cluster", "config-file",
	}
}

// EtcdFlagOf gives the flag that a variable stands for, if it is one of etcd's.
func EtcdFlagOf(variable string) (string, bool) {
	setting, ok := strings.CutPrefix(variable, "ETCD_")
	return strings.ToLower(strings.ReplaceAll(setting, "_", "-")), ok
}

// checkEtcdFlags catches what would change etcd's membership, a variable that shadows a flag, and settings that clash.
func (r *reader) checkEtcdFlags(at place, etcd Service, flags flagUses) {
	const reserved = "rke manages etcd's members itself; delete this"
	membership := EtcdMembershipFlags()
	for _, use := range flags.named(membership...) {
		if use.value != "" && use.value != "false" {
			r.fail(use.at, reserved)
		}
	}
	for i, variable := range etcd.ExtraEnv {
		name, value, _ := strings.Cut(variable, "=")
		switch flag, ok := EtcdFlagOf(name); {
		case !ok:
		case etcd.FlagValues(flag) != nil:
			r.fail(at.key("extra_env").item(i), "%s repeats the flag %s in extra_args, "+
				"and etcd refuses to start with both; keep one", quote(name), quote(flag))
		case slices.Contains(membership, flag):
			r.fail(at.key("extra_env").item(i), reserved)
		case !isReference(value):
			flags = append(flags, flagUse{flag, value, at.key("extra_env").item(i)})
		}
	}
	if ciphers := flags.last("cipher-suites"); ciphers.value != "" && flags.last("tls-min-version").value == "TLS1.3" {
		r.fail(ciphers.at, "etcd refuses a choice of ciphers beside tls-min-version TLS1.3; delete this")
	}
	r.checkEtcdTiming(flags.last("heartbeat-interval"), flags.last("election-timeout"))
}

// etcd's own settings and limits, in milliseconds.
const (
	etcdHeartbeat, etcdElection, etcdLongestElection = 100, 1000, 50_000
	etcdBeatsInAnElection                            = 5
)

// EtcdElectionFor gives the election-timeout for a heartbeat-interval that is set alone, or "" if etcd's own will do.
// RKE1 set 5000, so its users' files may rely on that.
func EtcdElectionFor(heartbeat string) string {
	beat, _ := strconv.ParseUint(heartbeat, 0, 32)
	if beat*etcdBeatsInAnElection <= etcdElection {
		return ""
	}
	return strconv.FormatUint(min(max(5000, 10*beat), etcdLongestElection), 10)
}

func (r *reader) checkEtcdTiming(heartbeat, election flagUse) {
	number := func(text string, fallback uint64) uint64 {
		if n, err := strconv.ParseUint(text, 0, 32); err == nil {
			return n
		}
		return fallback
	}
	beat := number(heartbeat.value, etcdHeartbeat)
	timeout, at := number(election.value, number(EtcdElectionFor(heartbeat.value), etcdElection)), election.at
	if election.value == "" || beat == 0 {
		at = heartbeat.at
	}
	if beat == 0 || timeout < beat*etcdBeatsInAnElection || timeout > etcdLongestElection {
		r.fail(at, "etcd refuses a heartbeat-interval of %d with an election-timeout of %d: the first must be "+
			"above 0, and the second from five times the first to %d", beat, timeout, etcdLongestElection)
	}
}
