package docker

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"rke/internal/pure/machine"
)

// fakeHost is a directory that stands for a host's root. Scripts run on it under this machine's shell.
type fakeHost struct {
	*testing.T
	root string
}

// newHost makes files. Content that starts with "-> " makes a link.
func newHost(t *testing.T, files map[string]string) fakeHost {
	if runtime.GOOS != "linux" {
		t.Skip("the scripts need Linux")
	}
	h := fakeHost{t, t.TempDir()}
	for name, content := range files {
		file := filepath.Join(h.root, name)
		h.must(os.MkdirAll(filepath.Dir(file), 0o755))
		if target, isLink := strings.CutPrefix(content, "-> "); isLink {
			h.must(os.Symlink(target, file))
		} else {
			h.must(os.WriteFile(file, []byte(content), 0o600))
		}
	}
	return h
}

func (h fakeHost) must(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func (h fakeHost) run(s script) error { return h.runCut(s, 0) }

// runCut withholds the last bytes of the script's input.
func (h fakeHost) runCut(s script, withheld int) error {
	var input, complaints bytes.Buffer
	var sendErr error
	if s.send != nil {
		sendErr = s.send(&input)
	}
	input.Truncate(input.Len() - withheld)
	shell := exec.CommandContext(h.Context(), "sh", s.shellArgs(h.root)...)
	shell.Stdin, shell.Stderr = &input, &complaints
	answer, _ := shell.Output() // as over an attach, only the answer counts
	if err := s.readOutput(bufio.NewReader(bytes.NewReader(answer))); err != nil {
		return errors.Join(sendErr, err, errors.New(complaints.String()))
	}
	return sendErr
}

// expect compares all regular files. Any time in a set-aside name reads as T.
func (h fakeHost) expect(want map[string]string) {
	h.Helper()
	got := map[string]string{}
	h.must(fs.WalkDir(os.DirFS(h.root), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		content, err := os.ReadFile(filepath.Join(h.root, name))
		if before, after, found := strings.Cut(name, "set-aside-"); found {
			name = before + "set-aside-T" + after[strings.Index(after, "/"):]
		}
		got[name] = string(content)
		return err
	}))
	if diff := cmp.Diff(want, got); diff != "" {
		h.Fatalf("files (-want +got):\n%s", diff)
	}
}

var myUID, myGID = os.Getuid(), os.Getgid()

func TestWriteChangesAllOrNothing(t *testing.T) {
	before := map[string]string{"k/ssl/a": "old", "k/gone": "old"}
	h := newHost(t, map[string]string{"k/ssl/a": "old", "k/gone": "old", "etc/kubernetes": "-> /k"})
	s := func() script {
		s, err := writeScript("/", map[string]machine.File{
			"ssl/a":        {Content: []byte("commit\n"), Mode: 0o640, UID: myUID, GID: myGID},
			"rke/$(b) * c": {Content: []byte("new"), UID: myUID, GID: myGID},
		}, []string{"gone", "never/there"})
		h.must(err)
		return s
	}
	for _, withheld := range []int{1, len(commitLine), len(commitLine) + 2} {
		if h.runCut(s(), withheld) == nil {
			t.Fatalf("succeeded without the last %d bytes", withheld)
		}
		h.expect(before)
	}
	h.must(h.run(s()))
	h.expect(map[string]string{"k/ssl/a": "commit\n", "k/rke/$(b) * c": "new"})
	info, err := os.Stat(filepath.Join(h.root, "k/ssl/a"))
	if h.must(err); info.Mode() != 0o640 {
		t.Errorf("mode is %v", info.Mode())
	}
}

func TestBadPathsAreRefused(t *testing.T) {
	for _, name := range []string{"", ".", "../passwd", "/", "/etc/../passwd", "a\nb"} {
		if _, err := writeScript("/", nil, []string{name}); err == nil {
			t.Errorf("would remove %q", name)
		}
	}
	for _, hostPath := range []string{"", "/", "//.", "relative", "/a/..", "/a\nb"} {
		if checkPaths(hostPath) == nil {
			t.Errorf("accepted %q", hostPath)
		}
	}
}

func TestUploadListDownload(t *testing.T) {
	h := newHost(t, nil)
	taken := time.Date(2020, 2, 3, 4, 5, 6, 0, time.UTC)
	upload := func(content string, size int64, overwrite bool) error {
		to := Destination{Path: "/s/a b.zip", Overwrite: overwrite, Modified: taken}
		return h.run(uploadScript(to, strings.NewReader(content), size))
	}
	h.must(upload("first", 5, false))
	if err := upload("other", 5, false); !errors.Is(err, fs.ErrExist) {
		t.Errorf("a second upload gave %v", err)
	}
	if upload("short", 6, true) == nil || upload("too long", 6, true) == nil {
		t.Error("a wrong size was accepted")
	}
	h.expect(map[string]string{"s/a b.zip": "first"})
	h.must(upload("second", 6, true))

	var entries []Entry
	h.must(h.run(listScript("/s", &entries)))
	h.must(h.run(listScript("/absent", &entries)))
	if len(entries) != 1 || entries[0].Name != "a b.zip" || entries[0].Size != 6 || entries[0].ModTime != taken {
		t.Errorf("listed %v", entries)
	}
	var digest string
	h.must(h.run(digestScript("/s/a b.zip", &digest)))
	if h.must(h.run(digestScript("/s/absent", &digest))); digest != fmt.Sprintf("%x", sha256.Sum256([]byte("second"))) {
		t.Errorf("the digest is %q", digest)
	}
	var content strings.Builder
	if h.must(h.run(downloadScript("/s/a b.zip", &content))); content.String() != "second" {
		t.Errorf("downloaded %q", content.String())
	}
	if err := h.run(downloadScript("/s/absent", &content)); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("an absent file gave %v", err)
	}
}

func TestEtcdDataIsMovedAndNeverLost(t *testing.T) {
	const restored = "d/restore.tmp/member/"
	for _, test := range []struct {
		name, action, wal string
		before, after     map[string]string
		refusal           string
	}{
		{
			name: "a member stays", action: "prepare",
			before: map[string]string{"d/member/wal/0.wal": "log", "d/member/snap/db": "db"},
		}, {
			name: "a member stays although its log is wanted elsewhere", action: "prepare", wal: "/w",
			before: map[string]string{"d/member/wal/0.wal": "log", "d/member/snap/db": "db"},
		}, {
			name: "a failed start makes way", action: "prepare",
			before: map[string]string{"d/member/snap/db": "db"},
			after:  map[string]string{"d/set-aside-T/snap/db": "db"},
		}, {
			name: "a separate log is set aside too", action: "set-aside", wal: "/w",
			before: map[string]string{"w/0.wal": "log", "d/member/snap/db": "db"},
			after:  map[string]string{"w.set-aside-T/0.wal": "log", "d/set-aside-T/snap/db": "db"},
		}, {
			name: "a restore moves in", action: "adopt",
			before: map[string]string{restored + "wal/0.wal": "log", restored + "snap/db": "db"},
			after:  map[string]string{"d/member/wal/0.wal": "log", "d/member/snap/db": "db"},
		}, {
			name: "half a restore is finished", action: "adopt", wal: "/w",
			before: map[string]string{restored + "wal/0.wal": "log", "d/member/snap/db": "db"},
			after:  map[string]string{"w/0.wal": "log", "d/member/snap/db": "db"},
		}, {
			name: "a restore replaces no member", action: "adopt", refusal: "set aside first",
			before: map[string]string{
				restored + "wal/0.wal": "new", restored + "snap/db": "new", "d/member/wal/0.wal": "log",
			},
		},
	} {
		t.Run(test.name, func(t *testing.T) {
			h := newHost(t, test.before)
			h.must(os.Symlink("/d", filepath.Join(h.root, "etcd")))
			if test.after == nil {
				test.after = test.before
			}
			for range 2 {
				dirs := machine.EtcdDirs{Data: "/etcd", WAL: test.wal}
				err := h.run(etcdScript(dirs, test.action, owner(myUID, myGID)))
				if test.refusal == "" {
					h.must(err)
				} else if err == nil || !strings.Contains(err.Error(), test.refusal) {
					t.Fatalf("got %v, want a refusal", err)
				}
				h.expect(test.after)
			}
		})
	}
}

func TestDeadLinkIsNotAnEmptyDirectory(t *testing.T) {
	h := newHost(t, map[string]string{"var/lib/etcd": "-> ../../disk/etcd", "loop": "-> /loop"})
	for dir, want := range map[string]string{
		"/var/lib/etcd/member/wal": "/disk/etcd, which does not exist",
		"/loop":                    "loop of links",
	} {
		if err := h.run(listScript(dir, new([]Entry))); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v", dir, err)
		}
	}
}

func TestFirewallFilter(t *testing.T) {
	h := newHost(t, nil)
	for _, scope := range []string{"all", "pods"} {
		got, err := exec.CommandContext(t.Context(), "awk", "-v", "scope="+scope, "-v", "networks=cbr0 k8s-pod-network",
			source("firewall.awk"), "testdata/firewall.saved").Output()
		h.must(err)
		want, err := os.ReadFile("testdata/firewall." + scope)
		h.must(err)
		if diff := cmp.Diff(string(want), string(got)); diff != "" {
			t.Errorf("scope %s (-want +got):\n%s", scope, diff)
		}
	}
}
