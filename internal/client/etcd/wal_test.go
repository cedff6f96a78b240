package etcd

import (
	"bytes"
	"context"
	"encoding/hex"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"rke/internal/client/etcd/etcdtest"
	"rke/internal/pure/machine"
)

func TestCommitLogKeepsAWriteThatIsOnlyInTheLog(t *testing.T) {
	etcdtest.EachVersion(t, func(t *testing.T, program string) {
		m := etcdtest.Found(t, program, "--election-timeout=4000")
		await(t, open(t, m.ClientURL, m.Keys.TLS), healthy)
		client := m.Client(t)
		// With a second voter that never starts, the leader logs a write and cannot commit it.
		_, err := client.MemberAdd(t.Context(), []string{"http://" + etcdtest.FreeAddress(t)})
		must(t, err)
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go func() { _, _ = client.Put(ctx, "last", "a write in the log") }()
		path := filepath.Join(m.DataDir, "member/wal/0000000000000000-0000000000000000.wal")
		var segment []byte
		etcdtest.Eventually(t, func() (err error) {
			if segment, err = os.ReadFile(path); err == nil && !bytes.Contains(segment, []byte("a write in the log")) {
				return errors.New("the write is not in the log")
			}
			return err
		})
		m.Stop()

		var committed bytes.Buffer
		if changed, err := CommitWAL(bytes.NewReader(segment), &committed); !changed || err != nil {
			t.Fatalf("CommitWAL = %v, %v; want a change", changed, err)
		}
		damaged := bytes.Replace(segment, []byte("a write in"), []byte("a WRITE in"), 1)
		whole := committed.Bytes()
		for name, log := range map[string][]byte{"committed": whole, "damaged": damaged, "cut": whole[:len(whole)-3]} {
			if changed, err := CommitWAL(bytes.NewReader(log), io.Discard); changed || err != nil {
				t.Errorf("on a %s log, CommitWAL = %v, %v; want no change", name, changed, err)
			}
		}
		must(t, os.WriteFile(path, committed.Bytes(), 0o600))
		m.Start(t, "--force-new-cluster")
		etcdtest.Eventually(t, func() error {
			ctx, cancel := context.WithTimeout(t.Context(), time.Second)
			defer cancel()
			reply, err := m.Client(t).Get(ctx, "last")
			if err == nil && reply.Count != 1 {
				t.Error("the write is lost")
			}
			return err
		})
	})
}

// The start of a log that etcd 3.5 wrote.
const realWAL = "04000000000000840804100000000000" + "1f00000000000081080110bc8ded870b" +
	"1a1508f39dccaa9cdd90a7b90110d5ee" + "e1f5e99ffac770000e00000000000082"

func TestParseWAL(t *testing.T) {
	head, err := hex.DecodeString(realWAL)
	if err != nil {
		t.Fatal(err)
	}
	const metadataEnd = 55
	for length := range len(head) + 1 {
		var want machine.WAL
		if length >= metadataEnd {
			want = machine.WAL{ClusterID: 8110957634199779157, MemberID: 13352683517005467379}
		}
		if got := ParseWAL(head[:length]); got != want {
			t.Errorf("from %d bytes: got %v, want %v", length, got, want)
		}
	}
	for _, junk := range [][]byte{make([]byte, 128), []byte("this is not a log of etcd's, whatever its name says")} {
		if got := ParseWAL(junk); got != (machine.WAL{}) {
			t.Errorf("from %q: got %v", junk, got)
		}
	}
}
