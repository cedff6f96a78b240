package snapshot

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/runtime"

	"rke/internal/client/etcd/etcdtest"
	"rke/internal/pure/config"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/pki"
)

// clusterKeys are made once, since that is slow.
var clusterKeys = sync.OnceValues(func() (pki.Bundle, error) { return pki.New(false, time.Now()) })

func stateFile(t *testing.T, serial uint64) []byte {
	keys, err := clusterKeys()
	must(t, err)
	file, err := config.Local(nil).Resolve(config.Pinned{})
	must(t, err)
	r := record.Record{Lineage: "cluster", Serial: serial, Keys: keys, Config: file, Pinned: file.Pinned()}
	state, err := record.Encode(r)
	must(t, err)
	return state
}

// clusterCA is the write by which stateFile's keys fit a database.
func clusterCA(t *testing.T) write {
	keys, err := clusterKeys()
	must(t, err)
	return rootCA(t, runtime.ContentTypeProtobuf, keys.Kube.Trust())
}

func schedule(t *testing.T, every, keep time.Duration) machine.Schedule {
	return machine.Schedule{
		Lineage: "cluster", Node: "node1", Every: every, Keep: keep,
		Dir: t.TempDir(), StateFile: writeFile(t, stateFile(t, 1)),
	}
}

// background runs an agent until the returned function is called.
func background(t *testing.T, run func(context.Context) error) (stop func()) {
	ctx, cancel := context.WithCancel(t.Context())
	done := make(chan error)
	go func() { done <- run(ctx) }()
	stop = sync.OnceFunc(func() { cancel(); must(t, <-done) })
	t.Cleanup(stop)
	return stop
}

// agentOf returns an agent whose etcd yields db.
func agentOf(t *testing.T, settings machine.Schedule, db []byte) *agent {
	a := newAgent(settings, t.Logf)
	a.capture = func(ctx context.Context, name string, state []byte, file *os.File) error {
		return Save(ctx, streamOf(withChecksum(db)), name, state, file)
	}
	return a
}

// runFor lets time pass for an agent, under synctest.
func runFor(t *testing.T, a *agent, d time.Duration) {
	stop := background(t, a.run)
	time.Sleep(d)
	synctest.Wait()
	stop()
}

func statusIn(dir string) (AgentStatus, error) {
	data, err := os.ReadFile(filepath.Join(dir, AgentStatusFile))
	if err != nil {
		return AgentStatus{}, err
	}
	return ReadAgentStatus(data)
}

func awaitStatus(t *testing.T, dir string, wanted func(AgentStatus) bool) (status AgentStatus) {
	t.Helper()
	etcdtest.Eventually(t, func() (err error) {
		if status, err = statusIn(dir); err == nil && !wanted(status) {
			err = fmt.Errorf("status is %+v", status)
		}
		return err
	})
	return status
}

func wantTimes(t *testing.T, settings machine.Schedule, want string) {
	t.Helper()
	all, err := store{settings.Dir, settings.Lineage}.list()
	must(t, err)
	var times []string
	for _, file := range slices.Backward(all) {
		times = append(times, file.at.Format("15:04"))
	}
	if got := strings.Join(times, " "); got != want {
		t.Errorf("snapshots at %q, want %q", got, want)
	}
}

func TestRestartsKeepTheClock(t *testing.T) {
	db := database(t, clusterCA(t))
	synctest.Test(t, func(t *testing.T) {
		settings := schedule(t, time.Hour, 24*time.Hour)
		for range 8 {
			runFor(t, agentOf(t, settings, db), 20*time.Minute)
		}
		wantTimes(t, settings, "00:02 01:02 02:02")
	})
}

func TestBadFilesDoNotPutOffTheNextSnapshot(t *testing.T) {
	db := database(t, clusterCA(t))
	synctest.Test(t, func(t *testing.T) {
		a := agentOf(t, schedule(t, time.Hour, 24*time.Hour), db)
		zipped, leftover := packed(t, withChecksum(db), nil), filepath.Join(a.Dir, tempPrefix+"1.zip")
		must(t, os.WriteFile(a.store.path(scheduledName(time.Now(), "cluster", "node1")), zipped[:100], 0o600))
		future := scheduledName(time.Now().Add(9*time.Hour), "cluster", "node1")
		must(t, os.WriteFile(a.store.path(future), zipped, 0o600))
		must(t, os.WriteFile(leftover, nil, 0o600))
		runFor(t, a, 5*time.Minute)
		wantTimes(t, a.Schedule, "00:00 00:02 09:00")
		if _, err := os.Stat(leftover); err == nil {
			t.Error("an unfinished file stayed")
		}
	})
}

func TestPruningFollowsOnlySuccess(t *testing.T) {
	db := database(t, clusterCA(t))
	unusable := slices.Concat(db[:8192], make([]byte, len(db)-8192))
	synctest.Test(t, func(t *testing.T) {
		settings, old := schedule(t, 10*time.Minute, 15*time.Minute), time.Now().Add(-time.Hour)
		others := []string{ManualName(old), ScheduledName(old), scheduledName(old, "other", "node1")}
		for _, name := range others {
			must(t, os.WriteFile(filepath.Join(settings.Dir, name+Extension), nil, 0o600))
		}
		runFor(t, agentOf(t, settings, db), 35*time.Minute)
		wantTimes(t, settings, "00:12 00:22 00:32")

		runFor(t, agentOf(t, settings, unusable), 25*time.Minute)
		wantTimes(t, settings, "00:12 00:22 00:32")
		status, err := statusIn(settings.Dir)
		if err != nil || !strings.Contains(status.LastError, "corrupt") ||
			status.LastSuccess.Minute() != 32 || time.Until(status.Next) > longestRetry {
			t.Errorf("while failing: %+v, %v", status, err)
		}

		must(t, os.Remove(settings.StateFile))
		runFor(t, agentOf(t, settings, db), 5*time.Minute)
		wantTimes(t, settings, "00:12 00:22 00:32 01:00")
		if status, _ := statusIn(settings.Dir); !strings.Contains(status.LastError, "lacks the state file") {
			t.Errorf("without state: %+v", status)
		}

		must(t, os.WriteFile(settings.StateFile, stateFile(t, 1), 0o600))
		settings.Keep = time.Nanosecond
		runFor(t, agentOf(t, settings, db), 10*time.Minute)
		wantTimes(t, settings, "00:22 00:32 01:00 01:10")
		files, err := os.ReadDir(settings.Dir)
		if status, _ := statusIn(settings.Dir); err != nil || len(files) != len(others)+5 || status.LastError != "" {
			t.Errorf("in the end: %v, %+v", files, status)
		}
	})
}

func TestAgentNeedsQuorumAndHoldsCurrentState(t *testing.T) {
	t.Parallel()
	program, keys := etcdtest.AnyVersion(t), etcdtest.NewKeys(t)
	local, peer := etcdtest.NewMember(t, program, "a", keys), etcdtest.NewMember(t, program, "b", keys)
	peers := "--initial-cluster=a=" + local.PeerURL + ",b=" + peer.PeerURL
	local.Start(t, peers)
	peer.Start(t, peers)
	writer := local.Client(t)
	etcdtest.Eventually(t, func() error {
		ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
		defer cancel()
		_, err := writer.Put(ctx, clusterCA(t).key, clusterCA(t).value)
		return err
	})
	settings := schedule(t, time.Second, time.Hour)
	settings.Endpoint = local.ClientURL
	settings.CAFile, settings.CertFile, settings.KeyFile = keys.CertFile, keys.CertFile, keys.KeyFile
	encoded, err := json.Marshal(settings)
	must(t, err)
	path := writeFile(t, encoded)
	background(t, func(ctx context.Context) error { return RunAgent(ctx, path, t.Logf) })
	awaitStatus(t, settings.Dir, func(s AgentStatus) bool { return s.LastName != "" })

	peer.Stop()
	awaitStatus(t, settings.Dir, func(s AgentStatus) bool { return strings.Contains(s.LastError, "quorum") })
	must(t, os.WriteFile(settings.StateFile, stateFile(t, 2), 0o600))
	changed := time.Now()
	peer.Start(t, peers)
	status := awaitStatus(t, settings.Dir, func(s AgentStatus) bool {
		return s.LastError == "" && s.LastSuccess.After(changed)
	})
	s := unpacked(t, filepath.Join(settings.Dir, status.LastName+Extension))
	if !bytes.Equal(s.State, stateFile(t, 2)) || s.Revision < 2 {
		t.Errorf("state %s, revision %d", s.State, s.Revision)
	}
}

func testAgentThroughAnOutage(t *testing.T, place machine.S3) {
	place.Folder = "scheduled"
	bucket, old := openBucket(t, place, BucketOptions{}), time.Now().Add(-2*time.Hour)
	want := []string{
		ManualName(old), ScheduledName(old),
		scheduledName(old, "other", "node1"), scheduledName(time.Now(), "cluster", "node2"),
	}
	departed := scheduledName(old, "cluster", "departed")
	for _, name := range append([]string{departed}, want...) {
		must(t, put(t, bucket, name, []byte("zip")))
	}
	server := place.Endpoint
	place.Endpoint = etcdtest.FreeAddress(t)
	a := agentOf(t, schedule(t, time.Second, time.Hour), database(t, clusterCA(t)))
	a.S3 = &place
	stop := background(t, a.run)
	awaitStatus(t, a.Dir, func(s AgentStatus) bool {
		return s.LastName != "" && strings.Contains(s.UploadError, "refused")
	})

	stuck, err := net.Listen("tcp", place.Endpoint)
	must(t, err)
	defer func() { _ = stuck.Close() }()
	since := time.Now()
	awaitStatus(t, a.Dir, func(s AgentStatus) bool { return s.LastSuccess.After(since.Add(time.Second)) })
	local, err := a.store.list()
	must(t, err)
	for _, file := range local {
		want = append(want, file.name)
	}

	go relay(stuck, server)
	awaitStatus(t, a.Dir, func(s AgentStatus) bool { return s.UploadError == "" && s.LastUpload.After(since) })
	etcdtest.Eventually(t, func() error {
		if slices.Contains(namesIn(t, bucket), departed) {
			return errors.New("the departed host's snapshot is not pruned")
		}
		return nil
	})
	stop()
	got := slices.DeleteFunc(namesIn(t, bucket), func(name string) bool {
		at, ours := scheduledTime(name, "cluster")
		return ours && at.After(local[0].at)
	})
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), got); diff != "" {
		t.Error(diff)
	}
}

func TestAgentRefusesBadSettings(t *testing.T) {
	for want, settings := range map[string]string{
		"invalid character": "every: 1h",
		"must be set":       `{"clusterId":"c","dir":"d"}`,
		"slash":             `{"clusterId":"c","dir":"d","every":1,"node":"../x"}`,
	} {
		wantError(t, RunAgent(t.Context(), writeFile(t, []byte(settings)), t.Logf), want)
	}
	if err := RunAgent(t.Context(), filepath.Join(t.TempDir(), "absent"), t.Logf); !errors.Is(err, os.ErrNotExist) {
		t.Error(err)
	}
}
