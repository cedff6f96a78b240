package machine

import (
	"encoding/hex"
	"testing"
)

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
		var want WAL
		if length >= metadataEnd {
			want = WAL{ClusterID: 8110957634199779157, MemberID: 13352683517005467379}
		}
		if got := ParseWAL(head[:length]); got != want {
			t.Errorf("from %d bytes: got %v, want %v", length, got, want)
		}
	}
	for _, junk := range [][]byte{make([]byte, 128), []byte("this is not a log of etcd's, whatever its name says")} {
		if got := ParseWAL(junk); got != (WAL{}) {
			t.Errorf("from %q: got %v", junk, got)
		}
	}
}
