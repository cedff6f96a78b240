//go:build linux

package harness

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"testing"
)

// EtcdCluster is an etcd cluster's identity.
type EtcdCluster struct {
	ID      uint64
	Members map[int]uint64 // member IDs by host
}

type etcdHeader struct {
	ClusterID uint64 `json:"cluster_id"`
	MemberID  uint64 `json:"member_id"`
	Revision  int64
}

// Etcdctl runs etcdctl in the host's etcd container.
func (h Host) Etcdctl(args ...string) (string, error) {
	return h.Try(append([]string{"docker", "exec", "etcd", "etcdctl"}, args...)...)
}

func (h Host) etcdJSON(into any, args ...string) error {
	out, err := h.Etcdctl(append(args, "--write-out=json")...)
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(out), into)
}

// CheckEtcd waits until these hosts, and no others, are the members of one etcd cluster,
// all of them voters, with the same hash at one revision.
func (l *Lab) CheckEtcd(t testing.TB, hosts ...int) EtcdCluster {
	t.Helper()
	var cluster EtcdCluster
	Eventually(t, "etcd's members to agree", func() (err error) {
		cluster, err = l.agreedEtcd(hosts)
		return err
	})
	return cluster
}

func (l *Lab) agreedEtcd(hosts []int) (EtcdCluster, error) {
	cluster := EtcdCluster{Members: map[int]uint64{}}
	var ids []uint64
	var revision int64
	for _, host := range hosts {
		// A linearizable read: a member answers it only as part of a quorum.
		var reply struct{ Header etcdHeader }
		if err := l.Host(host).etcdJSON(&reply, "get", "health"); err != nil {
			return cluster, err
		}
		if cluster.ID == 0 {
			cluster.ID, revision = reply.Header.ClusterID, reply.Header.Revision
		}
		if reply.Header.ClusterID != cluster.ID {
			return cluster, fmt.Errorf("host %d is in cluster %x, not %x", host, reply.Header.ClusterID, cluster.ID)
		}
		cluster.Members[host], ids = reply.Header.MemberID, append(ids, reply.Header.MemberID)
	}
	slices.Sort(ids)
	var hashes []uint32
	for _, host := range hosts {
		if err := l.Host(host).listsVoters(ids); err != nil {
			return cluster, err
		}
		hash, err := l.Host(host).etcdHash(revision)
		if err != nil {
			return cluster, err
		}
		hashes = append(hashes, hash)
	}
	if slices.Min(hashes) != slices.Max(hashes) {
		return cluster, fmt.Errorf("at revision %d hosts %v have the hashes %v", revision, hosts, hashes)
	}
	return cluster, nil
}

func (h Host) listsVoters(want []uint64) error {
	var list struct {
		Members []struct {
			ID        uint64
			IsLearner bool
		}
	}
	if err := h.etcdJSON(&list, "member", "list"); err != nil {
		return err
	}
	var got []uint64
	for _, member := range list.Members {
		if member.IsLearner {
			return fmt.Errorf("%s lists %x as a learner", h.Name(), member.ID)
		}
		got = append(got, member.ID)
	}
	if slices.Sort(got); !slices.Equal(got, want) {
		return fmt.Errorf("%s lists the members %x, but the hosts are %x", h.Name(), got, want)
	}
	return nil
}

func (h Host) etcdHash(revision int64) (uint32, error) {
	var replies []struct{ HashKV struct{ Hash uint32 } }
	if err := h.etcdJSON(&replies, "endpoint", "hashkv", "--rev="+strconv.FormatInt(revision, 10)); err != nil {
		return 0, err
	}
	if len(replies) != 1 || replies[0].HashKV.Hash == 0 {
		return 0, fmt.Errorf("etcdctl on %s gives %+v, not one member's hash", h.Name(), replies)
	}
	return replies[0].HashKV.Hash, nil
}
