package snapshot

import (
	"archive/zip"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"rke/internal/client/etcd"
	"rke/internal/client/etcd/etcdtest"
)

func manyWrites(n int) []write {
	writes := make([]write, n)
	for i := range writes {
		writes[i] = write{fmt.Sprint("/registry/pods/", i), strings.Repeat("pod ", 250)}
	}
	return writes
}

func TestUnpackTakesEveryForm(t *testing.T) {
	db, state := database(t, manyWrites(3000)...), []byte(`{"state":1}`)
	var saved bytes.Buffer
	must(t, Save(t.Context(), streamOf(withChecksum(db)), "a b;$(c)", state, &saved))
	layout, err := zip.NewReader(bytes.NewReader(saved.Bytes()), int64(saved.Len()))
	must(t, err)
	got := layout.File[0].Name + " " + layout.File[1].Name
	if got != "/backup/a b;$(c) /etc/kubernetes/a b;$(c).rkestate" {
		t.Errorf("entries: %s", got)
	}
	for name, form := range map[string]struct{ file, db, state []byte }{
		"zip":           {saved.Bytes(), withChecksum(db), state},
		"without state": {packed(t, withChecksum(db), nil), withChecksum(db), nil},
		"bare":          {withChecksum(db), withChecksum(db), nil},
		"a member's db": {db, db, nil},
	} {
		path := writeFile(t, form.file)
		s := unpacked(t, path)
		if !bytes.Equal(readFile(t, s.DB), form.db) || !bytes.Equal(s.State, form.state) ||
			s.Size != int64(len(form.db)) || s.Revision != 3001 ||
			s.HasChecksum != (len(form.db) > len(db)) || s.Digest != fmt.Sprintf("%x", sha256.Sum256(db)) {
			t.Errorf("%s: %+v", name, s)
		}
		visits := 0
		must(t, walk(t.Context(), s.DB, func(keyValue) { visits++ }))
		must(t, s.Close())
		if _, err := os.Stat(s.DB); err == nil || visits != 3000 || !bytes.Equal(readFile(t, path), form.file) {
			t.Errorf("%s: %d records, the copy stayed, or the original changed", name, visits)
		}
	}
}

func claiming(t *testing.T, content []byte, size uint64, names ...string) []byte {
	t.Helper()
	var zipped bytes.Buffer
	archive := zip.NewWriter(&zipped)
	for _, name := range names {
		entry, err := archive.CreateRaw(&zip.FileHeader{
			Name: name, CRC32: crc32.ChecksumIEEE(content),
			CompressedSize64: uint64(len(content)), UncompressedSize64: size,
		})
		must(t, err)
		_, err = entry.Write(content)
		must(t, err)
	}
	must(t, archive.Close())
	return zipped.Bytes()
}

func flipped(content []byte, at int) []byte {
	content = bytes.Clone(content)
	content[at] ^= 0xff
	return content
}

func TestUnpackRefuses(t *testing.T) {
	db := database(t, manyWrites(100)...)
	good, size := withChecksum(db), uint64(len(db)+sha256.Size)
	zipped := packed(t, good, []byte("{}"))
	for name, bad := range map[string]struct {
		file []byte
		want string
	}{
		"empty file":      {nil, "no etcd database"},
		"text":            {[]byte("<Error>AccessDenied</Error>"), "no etcd database"},
		"zip of zeros":    {packed(t, make([]byte, 1<<20), nil), "no etcd database"},
		"cut zip":         {zipped[:len(zipped)/2], "truncated or corrupt"},
		"damaged zip":     {flipped(zipped, len(zipped)/2), "corrupt"},
		"damaged db":      {packed(t, flipped(good, len(db)/2), nil), "SHA-256 does not match"},
		"cut in a page":   {good[:len(good)-100], "truncated"},
		"cut at a page":   {good[:len(db)/2&^4095], "the database"},
		"last page gone":  {good[:len(db)-4096], "truncated"},
		"zeroed pages":    {slices.Concat(db[:40960], make([]byte, 8192), db[49152:]), "corrupt"},
		"never written":   {withChecksum(database(t)), "empty"},
		"absurd size":     {claiming(t, good, 1<<50, "/backup/x"), "the limit is 65536 MiB"},
		"impossible size": {claiming(t, good, 1<<30, "/backup/x"), "more than the file could hold"},
		"understated":     {claiming(t, good, size/2, "/backup/x"), "size that it claims"},
		"overstated":      {claiming(t, good, size*2, "/backup/x"), "size that it claims"},
		"huge state": {
			claiming(t, good, MaxStateSize+1, "/backup/x", "/etc/kubernetes/x.rkestate"), "the limit is 64 MiB",
		},
		"two databases":   {claiming(t, good, size, "/backup/x", "/backup/y"), "one database"},
		"endless entries": {claiming(t, nil, 0, slices.Repeat([]string{"x"}, 40_000)...), "far more files"},
	} {
		t.Run(name, func(t *testing.T) {
			temp := t.TempDir()
			_, err := Unpack(t.Context(), writeFile(t, bad.file), temp)
			wantError(t, err, bad.want)
			if left, _ := os.ReadDir(temp); len(left) > 0 {
				t.Errorf("left behind: %v", left)
			}
		})
	}
	if _, err := Unpack(t.Context(), filepath.Join(t.TempDir(), "absent"), ""); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("a missing file: %v", err)
	}
	wantError(t, CheckTempSpace(t.TempDir(), 1<<60), "MiB free")
}

// Without a checksum damage inside a value cannot be seen, but no damage may crash or hang rke.
func TestUnpackSurvivesDamagedPages(t *testing.T) {
	db, random, refused := database(t, manyWrites(30)...), rand.New(rand.NewPCG(1, 2)), 0
	path, temp := writeFile(t, nil), t.TempDir()
	for range 300 {
		must(t, os.WriteFile(path, flipped(db, random.IntN(len(db)/4096)*4096+random.IntN(64)), 0o600))
		if s, err := Unpack(t.Context(), path, temp); err != nil {
			refused++
		} else {
			must(t, s.Close())
		}
	}
	if refused < 100 {
		t.Errorf("only %d of 300 were refused", refused)
	}
}

func TestUnpackRefusesPagesInALoop(t *testing.T) {
	const branchFlag, flagsAt, countAt, headerSize, elementSize = 1, 8, 10, 16, 16
	db := database(t, manyWrites(30)...)
	for page := range slices.Chunk(db, os.Getpagesize()) {
		if page[flagsAt] == branchFlag {
			last := headerSize + elementSize*(int(page[countAt])-1)
			copy(page[last+8:], page[:8]) // its last child is now the page itself
		}
	}
	_, err := Unpack(t.Context(), writeFile(t, db), t.TempDir())
	wantError(t, err, "corrupt")
}

func TestSaveLeavesNoReadableZipOnFailure(t *testing.T) {
	db := database(t, manyWrites(10)...)
	ended, end := context.WithCancel(t.Context())
	end()
	for want, save := range map[string]func(io.Writer) error{
		"never came": func(w io.Writer) error { return Save(t.Context(), streamOf(db), "n", nil, w) },
		"does not match": func(w io.Writer) error {
			return Save(t.Context(), streamOf(flipped(withChecksum(db), 9000)), "n", nil, w)
		},
		"slash":    func(w io.Writer) error { return Save(t.Context(), streamOf(withChecksum(db)), "../n", nil, w) },
		"canceled": func(w io.Writer) error { return Save(ended, streamOf(withChecksum(db)), "n", nil, w) },
	} {
		var out bytes.Buffer
		wantError(t, save(&out), want)
		if _, err := zip.NewReader(bytes.NewReader(out.Bytes()), int64(out.Len())); err == nil {
			t.Errorf("%s: the zip opens", want)
		}
	}
}

func TestRealEtcdRoundTrip(t *testing.T) {
	t.Parallel()
	etcdtest.EachVersion(t, func(t *testing.T, program string) {
		ctx, member := t.Context(), etcdtest.Found(t, program)
		writer := member.Client(t)
		_, err := writer.Put(ctx, "key", "value")
		must(t, err)
		deleted, err := writer.Delete(ctx, "key")
		must(t, err)
		client, err := etcd.Open(nil, member.ClientURL, member.Keys.TLS)
		must(t, err)
		defer func() { _ = client.Close() }()
		must(t, client.Compact(ctx, deleted.Header.Revision))

		var s *Snapshot
		etcdtest.Eventually(t, func() error { // a new cluster takes a moment to record its version
			var zipped bytes.Buffer
			stream := func(w io.Writer) (int64, error) { return client.Snapshot(ctx, w) }
			must(t, Save(ctx, stream, "real", nil, &zipped))
			if s = unpacked(t, writeFile(t, zipped.Bytes())); s.StorageVersion != filepath.Base(t.Name())+".0" {
				return fmt.Errorf("storage version %q", s.StorageVersion)
			}
			return nil
		})
		if s.Revision != deleted.Header.Revision || !s.HasChecksum {
			t.Errorf("want revision %d: %+v", deleted.Header.Revision, s)
		}
		restore := exec.Command(program+"utl", "snapshot", "restore", s.DB,
			"--data-dir", filepath.Join(t.TempDir(), "restored"))
		if output, err := restore.CombinedOutput(); err != nil {
			t.Errorf("etcdutl: %v\n%s", err, output)
		}
		member.Stop()
		own := unpacked(t, filepath.Join(member.DataDir, "member/snap/db"))
		if own.HasChecksum || own.Revision != s.Revision {
			t.Errorf("the member's own file: %+v", own)
		}
	})
}

func TestNames(t *testing.T) {
	at := time.Date(2027, 1, 2, 4, 4, 5, 0, time.FixedZone("", 3600))
	ours := scheduledName(at, "cluster", "node_1")
	for _, name := range []string{ManualName(at), ours, "a b;$(c) 'é'", "-rf"} {
		must(t, CheckName(name))
	}
	for _, name := range []string{"", "..", "a/b", `a\b`, ".hidden", "a\nb", "\xff", strings.Repeat("x", 201)} {
		wantError(t, CheckName(name), "snapshot name")
	}
	parsed, ok := scheduledTime(ours, "cluster")
	if !ok || !parsed.Equal(at) || !strings.HasPrefix(ours, "2027-01-02T03:04:05Z_etcd") {
		t.Errorf("%s: %v, %v", ours, parsed, ok)
	}
	for _, name := range []string{
		ScheduledName(at), ManualName(at), scheduledName(at, "other", "node"), "keep-" + ours,
	} {
		if IsScheduled(name, "cluster") {
			t.Errorf("%s could be pruned", name)
		}
	}
	for file, want := range map[string]bool{
		"a.zip": true, "bare": true, AgentStatusFile: false, "pki.bundle.tar.gz": false, "a.rkestate": false,
	} {
		if _, got := NameOf(file); got != want {
			t.Errorf("NameOf(%q) is %v", file, got)
		}
	}
}
