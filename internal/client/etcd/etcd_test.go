package etcd

import (
	"bytes"
	"context"
	"crypto/sha256"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"path"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/status"

	"rke/internal/client/etcd/etcdtest"
	"rke/internal/pure/machine"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, url string, config *tls.Config) *Client {
	t.Helper()
	c, err := Open(nil, url, config)
	must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func await(t *testing.T, c *Client, wanted func(machine.EtcdStatus) bool) (seen machine.EtcdStatus) {
	t.Helper()
	etcdtest.Eventually(t, func() error {
		if seen = c.Status(t.Context()); !wanted(seen) {
			return fmt.Errorf("status is %+v", seen)
		}
		return nil
	})
	return seen
}

func healthy(s machine.EtcdStatus) bool { return s.Healthy }

func TestMembership(t *testing.T) {
	t.Parallel()
	etcdtest.EachVersion(t, func(t *testing.T, program string) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		founder := etcdtest.Found(t, program)
		joiner := etcdtest.NewMember(t, program, "joiner", founder.Keys)
		a, b := open(t, founder.ClientURL, founder.Keys.TLS), open(t, joiner.ClientURL, founder.Keys.TLS)
		first := await(t, a, healthy)

		// Every change is sent twice, as after a lost reply.
		twice := func(change func() error) { t.Helper(); must(t, change()); must(t, change()) }
		twice(func() error { return a.AddLearner(ctx, joiner.PeerURL) })
		err := a.AddLearner(ctx, "http://127.0.0.1:1")
		if err == nil || !strings.Contains(err.Error(), "too many learner") {
			t.Fatalf("a second learner: %v", err)
		}
		var id uint64
		for _, m := range await(t, a, healthy).Members {
			if m.Learner && m.PeerURL == joiner.PeerURL && m.Name == "" {
				id = m.ID
			}
		}
		soon, stop := context.WithTimeout(ctx, 500*time.Millisecond)
		defer stop()
		if err := a.Promote(soon, id); err == nil || soon.Err() == nil {
			t.Fatalf("promoting a learner that does not run should wait out the deadline: %v", err)
		}

		joiner.Start(t, "--initial-cluster-state=existing",
			"--initial-cluster=founder="+founder.PeerURL+",joiner="+joiner.PeerURL)
		learner := await(t, b, func(s machine.EtcdStatus) bool { return s.Answers })
		if !learner.Learner || learner.Healthy || learner.MemberID != id ||
			learner.ClusterID != first.ClusterID || learner.Members != nil {
			t.Fatalf("the learner says %+v", learner)
		}
		twice(func() error { return a.Promote(ctx, id) })
		await(t, b, healthy)
		twice(func() error { return a.MoveLeader(ctx, id) })
		twice(func() error { return b.Remove(ctx, first.MemberID) })
		want := []machine.EtcdMember{{ID: id, Name: "joiner", PeerURL: joiner.PeerURL}}
		if diff := cmp.Diff(want, await(t, b, healthy).Members); diff != "" {
			t.Error(diff)
		}
		if err := b.Promote(ctx, first.MemberID); err == nil || ctx.Err() != nil {
			t.Errorf("promoting a removed member should fail at once: %v", err)
		}
	})
}

func TestSurvivorWithoutQuorum(t *testing.T) {
	t.Parallel()
	etcdtest.EachVersion(t, func(t *testing.T, program string) {
		keys := etcdtest.NewKeys(t)
		survivor, other := etcdtest.NewMember(t, program, "a", keys), etcdtest.NewMember(t, program, "b", keys)
		peers := "--initial-cluster=a=" + survivor.PeerURL + ",b=" + other.PeerURL
		survivor.Start(t, peers)
		other.Start(t, peers)
		c := open(t, survivor.ClientURL, keys.TLS)
		before := await(t, c, healthy)

		other.Stop()
		seen := c.Status(t.Context())
		sameCluster := seen.ClusterID == before.ClusterID
		if !seen.Answers || seen.Healthy || seen.Members != nil || !sameCluster || seen.Problem == "" {
			t.Errorf("the survivor says %+v", seen)
		}
		await(t, c, func(s machine.EtcdStatus) bool { return strings.Contains(s.Problem, "no leader") })
		var data bytes.Buffer
		size, err := c.Snapshot(t.Context(), &data)
		must(t, err)
		if sum := sha256.Sum256(data.Bytes()[:size-sha256.Size]); !bytes.HasSuffix(data.Bytes(), sum[:]) {
			t.Error("the snapshot does not end in its checksum")
		}

		survivor.Stop()
		if seen := c.Status(t.Context()); seen.Answers || !strings.Contains(seen.Problem, "refused") {
			t.Errorf("a stopped member: %+v", seen)
		}
		survivor.Start(t)
		other.Start(t)
		await(t, c, healthy)
	})
}

func TestSpaceAlarm(t *testing.T) {
	t.Parallel()
	etcdtest.EachVersion(t, func(t *testing.T, program string) {
		ctx := t.Context()
		member := etcdtest.Found(t, program, "--quota-backend-bytes=2000000", "--backend-batch-limit=1")
		c, writer := open(t, member.ClientURL, member.Keys.TLS), member.Client(t)
		first, second := await(t, c, healthy), await(t, c, healthy)
		if second.Index > first.Index+1 { // a new cluster records its version once
			t.Errorf("asking moved the raft log from %d to %d", first.Index, second.Index)
		}
		emptyHash, err := c.Hash(ctx, 0)
		must(t, err)
		for err == nil {
			_, err = writer.Put(ctx, "key", strings.Repeat("x", 100_000))
		}
		full := await(t, c, func(s machine.EtcdStatus) bool { return s.Healthy && len(s.Alarms) > 0 })
		if diff := cmp.Diff([]machine.EtcdAlarm{{MemberID: full.MemberID, Kind: "NOSPACE"}}, full.Alarms); diff != "" {
			t.Fatal(diff)
		}
		if hash, err := c.Hash(ctx, full.Revision); err != nil || hash == emptyHash {
			t.Errorf("hash after writes: %d, %v", hash, err)
		}
		must(t, c.Compact(ctx, full.Revision))
		must(t, c.Compact(ctx, full.Revision))
		must(t, c.Defragment(ctx))
		must(t, c.Disarm(ctx, full.Alarms[0]))
		if after := await(t, c, healthy); after.Alarms != nil || after.Size >= full.Size {
			t.Errorf("after clearing: %+v", after)
		}
		_, err = writer.Put(ctx, "key", "fits again")
		must(t, err)
	})
}

func TestOldValueLeavesSnapshotsOnlyByCompactionAndDefragmentation(t *testing.T) {
	t.Parallel()
	etcdtest.EachVersion(t, func(t *testing.T, program string) {
		member := etcdtest.Found(t, program)
		c, data := open(t, member.ClientURL, member.Keys.TLS), member.Client(t)
		await(t, c, healthy)
		for _, value := range []string{"in clear", "encrypted"} {
			for i := range 50 {
				_, err := data.Put(t.Context(), fmt.Sprint("secret", i), strings.Repeat(value, 200))
				must(t, err)
			}
		}
		check := func(when string, want bool) {
			t.Helper()
			etcdtest.Eventually(t, func() error { // etcd commits to its file in batches
				var snapshot bytes.Buffer
				_, err := c.Snapshot(t.Context(), &snapshot)
				if err == nil && bytes.Contains(snapshot.Bytes(), []byte("in clear")) != want {
					return fmt.Errorf("%s, a snapshot should hold the old value: %t", when, want)
				}
				return err
			})
		}
		check("after the rewrite", true)
		must(t, c.Compact(t.Context(), await(t, c, healthy).Revision))
		check("after the compaction", true)
		must(t, c.Defragment(t.Context()))
		check("after the defragmentation", false)
	})
}

func TestProblemNamesTheCause(t *testing.T) {
	t.Parallel()
	member, strangers := etcdtest.Found(t, etcdtest.AnyVersion(t)), etcdtest.NewKeys(t)
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	t.Cleanup(func() { _ = silent.Close() })
	byName := strings.Replace(member.ClientURL, "127.0.0.1", "localhost", 1)
	foreignClient := &tls.Config{RootCAs: member.Keys.TLS.RootCAs, Certificates: strangers.TLS.Certificates}

	for want, c := range map[string]*Client{
		"connection refused":          open(t, "https://"+etcdtest.FreeAddress(t), member.Keys.TLS),
		"unknown authority":           open(t, member.ClientURL, strangers.TLS),
		"refused our TLS certificate": open(t, member.ClientURL, foreignClient),
		"localhost":                   open(t, byName, member.Keys.TLS),
		"handshake timed out":         open(t, "https://"+silent.Addr().String(), member.Keys.TLS),
	} {
		if seen := c.Status(t.Context()); seen.Answers || !strings.Contains(seen.Problem, want) {
			t.Errorf("want %q, got %+v", want, seen)
		}
	}
}

func TestAFailedCallIsSentOnceAndNamesItsCause(t *testing.T) {
	t.Parallel()
	var calls atomic.Int32
	var server *grpc.Server
	server = grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
		calls.Add(1)
		switch method, _ := grpc.MethodFromServerStream(stream); path.Base(method) {
		case "Snapshot":
			go server.Stop()
		case "HashKV":
			return rpctypes.ErrGRPCNoLeader // which the stock client would retry
		}
		<-stream.Context().Done()
		return status.FromContextError(stream.Context().Err()).Err()
	}))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	c := open(t, "http://"+listener.Addr().String(), nil)

	if _, err := c.Hash(t.Context(), 0); !isServerError(err, rpctypes.ErrNoLeader) || calls.Load() != 1 {
		t.Errorf("after %d calls: %v", calls.Load(), err)
	}
	soon, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if err := c.Defragment(soon); !errors.Is(err, errNoAnswer) {
		t.Errorf("a call that is never answered: %v", err)
	}
	if _, err := c.Snapshot(t.Context(), io.Discard); !errors.Is(err, errConnectionLost) {
		t.Errorf("a stream that breaks: %v", err)
	}
}

func TestConnectionIsReusedAndReplaced(t *testing.T) {
	t.Parallel()
	member := etcdtest.Found(t, etcdtest.AnyVersion(t))
	var conns []net.Conn
	c, err := Open(func(_ context.Context, network, address string) (net.Conn, error) {
		conn, err := net.Dial(network, address)
		conns = append(conns, conn)
		return conn, err
	}, member.ClientURL, member.Keys.TLS)
	must(t, err)
	await(t, c, healthy)
	dials := len(conns)
	c.Status(t.Context())
	must(t, conns[dials-1].Close())
	if seen := c.Status(t.Context()); !seen.Healthy || len(conns) != dials+1 {
		t.Errorf("after %d more dials: %+v", len(conns)-dials, seen)
	}

	reader, closedPipe := io.Pipe()
	must(t, reader.Close())
	if _, err := c.Snapshot(t.Context(), closedPipe); !errors.Is(err, io.ErrClosedPipe) {
		t.Errorf("a snapshot that cannot be written: %v", err)
	}
	must(t, c.Close())
	if seen := c.Status(t.Context()); seen.Answers {
		t.Error("a closed client still connects")
	}
}

func TestPeerURLAndClusterVersion(t *testing.T) {
	etcdtest.EachVersion(t, func(t *testing.T, program string) {
		m := etcdtest.Found(t, program)
		c := open(t, m.ClientURL, m.Keys.TLS)
		status, moved := await(t, c, healthy), "http://"+etcdtest.FreeAddress(t)
		for range 2 {
			must(t, c.SetPeerURL(t.Context(), status.MemberID, moved))
		}
		if got := await(t, c, healthy).Members[0].PeerURL; got != moved {
			t.Errorf("the member is at %s, want %s", got, moved)
		}
		etcdtest.Eventually(t, func() error {
			agreed, err := c.ClusterVersion(t.Context())
			if minor := status.Version[:len("3.5.")]; err == nil && agreed != minor+"0" {
				return errors.New("the cluster version is " + agreed)
			}
			return err
		})
	})
}
