package config

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"

	"rke/internal/pure/machine"
)

// Name is the node's name in Kubernetes.
func (n Node) Name() string { return strings.ToLower(cmp.Or(n.HostnameOverride, n.Address)) }

// IsEtcd reports whether the node has the etcd role.
func (n Node) IsEtcd() bool { return slices.Contains(n.Role, RoleEtcd) }

// IsControlPlane reports whether the node has the controlplane role.
func (n Node) IsControlPlane() bool { return slices.Contains(n.Role, RoleControlPlane) }

// IsWorker reports whether the node has the worker role.
func (n Node) IsWorker() bool { return slices.Contains(n.Role, RoleWorker) }

// Host is the registry's host and port, without the path of a mirror.
func (r PrivateRegistry) Host() string {
	host, _, _ := strings.Cut(r.URL, "/")
	return host
}

// ExternalEtcd reports whether someone else runs etcd.
func (c *Cluster) ExternalEtcd() bool { return len(c.Services.Etcd.ExternalURLs) > 0 }

// Schedule says how often snapshots are taken and how long they are kept.
func (c *Cluster) Schedule() (every, keep time.Duration, on bool) {
	etcd := c.Services.Etcd
	on = !c.ExternalEtcd() && (etcd.Snapshot == nil || *etcd.Snapshot)
	backup := etcd.BackupConfig
	if backup == nil {
		return durationOr(etcd.Creation, 12*time.Hour), durationOr(etcd.Retention, 72*time.Hour), on
	}
	// RKE1 went on taking snapshots in spite of `enabled: false` if both numbers were set. Clusters may rely on them.
	if backup.Enabled != nil && !*backup.Enabled && (backup.IntervalHours == 0 || backup.Retention == 0) {
		on = false
	}
	every = time.Duration(cmp.Or(backup.IntervalHours, 12)) * time.Hour
	return every, every * time.Duration(cmp.Or(backup.Retention, 6)), on
}

func durationOr(text string, fallback time.Duration) time.Duration {
	if d, err := time.ParseDuration(text); err == nil && d > 0 {
		return d
	}
	return fallback
}

// SnapshotTimeout is how long saving or restoring a snapshot may take.
func (c *Cluster) SnapshotTimeout() time.Duration {
	if backup := c.Services.Etcd.BackupConfig; backup != nil && backup.Timeout > 0 {
		return time.Duration(backup.Timeout) * time.Second
	}
	return 5 * time.Minute
}

// EncryptTo are the recipients of every snapshot. Without any, snapshots are in the clear. c may be nil.
func (c *Cluster) EncryptTo() []string {
	if c == nil || c.Services.Etcd.BackupConfig == nil {
		return nil
	}
	return c.Services.Etcd.BackupConfig.EncryptTo
}

// OpensHealthChecks is false of no cluster, too.
func (c *Cluster) OpensHealthChecks() bool { return c != nil && c.Services.KubeAPI.OpenHealthChecks }

// S3 is the bucket for snapshots, or nil if there is none.
func (c *Cluster) S3() *machine.S3 {
	backup := c.Services.Etcd.BackupConfig
	if backup == nil || backup.S3BackupConfig == nil || backup.S3BackupConfig.BucketName == "" {
		return nil
	}
	s := backup.S3BackupConfig
	return &machine.S3{
		Endpoint: s.Endpoint, Bucket: s.BucketName, Folder: s.Folder, Region: s.Region,
		AccessKey: s.AccessKey, SecretKey: s.SecretKey, CustomCA: s.CustomCA,
	}
}

// MaxUnavailable says how many of so many workers and control plane hosts may restart at once.
func (c *Cluster) MaxUnavailable(workers, controlPlane int) (int, int) {
	s := c.UpgradeStrategy
	workers = countOrPercent(cmp.Or(s.MaxUnavailableWorker, "10%"), workers)
	return workers, countOrPercent(s.MaxUnavailableControlPlane, controlPlane)
}

// Soak is how long each node must stay healthy after its kubelet or runtime restarted, before the next one's turn.
func (s UpgradeStrategy) Soak() time.Duration { return durationOr(s.SoakTime, 0) }

func countOrPercent(limit string, hosts int) int {
	digits, percent := strings.CutSuffix(limit, "%")
	n, err := strconv.Atoi(digits)
	if err != nil {
		return 1
	}
	if percent {
		n = hosts * min(n, 100) / 100
	}
	return max(n, 1)
}
