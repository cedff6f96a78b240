package snapshot

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"encoding/pem"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"filippo.io/age"
	"golang.org/x/crypto/ssh"

	"rke/internal/pure/machine"
)

func ageKey(t testing.TB) *age.X25519Identity {
	key, err := age.GenerateX25519Identity()
	must(t, err)
	return key
}

func TestOnlyARecipientsKeyOpensASnapshot(t *testing.T) {
	key, dir, file := ageKey(t), t.TempDir(), filepath.Join(t.TempDir(), "a.zip")
	_, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	public, err := ssh.NewPublicKey(private.Public())
	must(t, err)
	locked, err := ssh.MarshalPrivateKeyWithPassphrase(private, "", []byte("word"))
	must(t, err)
	db := withChecksum(database(t, write{"/registry/secrets/a", "hunter2"}))
	recipients := []string{key.Recipient().String(), strings.TrimSpace(string(ssh.MarshalAuthorizedKey(public)))}
	must(t, Encrypt(t.Context(), writeFile(t, packed(t, db, []byte("{}"))), file, "a", recipients))
	must(t, AddLabel(file, "cluster"))

	for _, text := range []string{"\ufeff# a comment\r\n" + key.String() + "\r\n", string(pem.EncodeToMemory(locked))} {
		identities, err := ParseIdentities([]byte(text), func() ([]byte, error) { return []byte("word"), nil })
		must(t, err)
		s, err := Unpack(t.Context(), file, dir, identities...)
		if must(t, err); !bytes.Equal(readFile(t, s.DB), db) || string(s.State) != "{}" {
			t.Error("the content differs")
		}
		must(t, s.Close())
	}
	_, err = Unpack(t.Context(), file, dir)
	wantError(t, err, recipients[0])
	_, err = Unpack(t.Context(), file, dir, ageKey(t))
	wantError(t, err, "no key of --identity")
	_, err = ParseIdentities([]byte(recipients[1]), nil)
	wantError(t, err, "not its .pub")
	_, err = ParseIdentities(pem.EncodeToMemory(locked), nil)
	wantError(t, err, "passphrase")

	damaged := readFile(t, file)
	damaged[len(damaged)/2]++
	wantError(t, CheckEncrypted(t.Context(), writeFile(t, damaged)), "corrupt")
	_, err = Unpack(t.Context(), writeFile(t, damaged), dir, key)
	wantError(t, err, "decrypted")
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}

func TestAnAgentThatEncryptsNamesNoClearFile(t *testing.T) {
	db, key, settings := database(t, clusterCA(t)), ageKey(t), schedule(t, time.Hour, 24*time.Hour)
	synctest.Test(t, func(t *testing.T) {
		runFor(t, agentOf(t, settings, db), 5*time.Minute)
		settings.EncryptTo = []string{key.Recipient().String()}
		a := agentOf(t, settings, db)
		capture := a.capture
		a.capture = func(ctx context.Context, name string, state []byte, file *os.File) error {
			if named, _ := filepath.Glob(filepath.Join(a.Dir, tempPrefix+"*")); len(named) > 0 &&
				runtime.GOOS == "linux" {
				t.Errorf("a kill would leave %v", named)
			}
			return capture(ctx, name, state, file)
		}
		runFor(t, a, 5*time.Minute)
		all, err := a.store.list()
		must(t, err)
		if len(all) != 2 || !a.mayLeaveHost(all[0]) || a.mayLeaveHost(all[1]) || !a.store.isRestorable(all[0]) {
			t.Fatalf("of %v, only the newer should be fit for the bucket", all)
		}
		_, err = Unpack(t.Context(), a.store.path(all[0].name), t.TempDir(), key)
		must(t, err)
	})
}

func TestDescribe(t *testing.T) {
	whole, labelled := endRecordMagic+strings.Repeat("\x00", 18), "\x00"+Label("a")
	for _, c := range []struct {
		name, tail    string
		named, marked bool
	}{
		{"mine", labelled, true, true}, {"rke1s", whole, true, false}, {"half-copied", "\x01\x02", false, false},
		{scheduledName(time.Now(), "b", "n"), labelled, false, true}, {ScheduledName(time.Now()), whole, false, false},
		{SafetyName(time.Now(), "a"), labelled, false, true},
	} {
		if got := Describe(c.name+Extension, []byte(c.tail)); got.Named != c.named ||
			(got.Mark == machine.LineageMark("a")) != c.marked {
			t.Errorf("got %+v", got)
		}
	}
}
