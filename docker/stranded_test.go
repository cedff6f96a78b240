package docker

import (
	"archive/tar"
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/containerd/errdefs"
	"github.com/docker/docker/api/types/container"
	"github.com/google/go-cmp/cmp"
)

func TestStrandedDataIsToldFromNoise(t *testing.T) {
	// As `docker diff` prints them, marked as by `ls -F`. 0 ends an empty file, and ? one that has gone since.
	const noise = `C/etc/ A/etc/cni/ A/etc/machine-id C/etc/alternatives/ C/etc/alternatives/iptables@ A/etc/blkid.tab
		A/opt/ A/opt/cni/ A/host/ A/host/etc/ C/usr/ C/usr/local/ A/usr/local/sbin/ A/usr/local/sbin/iptables@
		C/usr/sbin/ A/usr/sbin/iscsiadm C/tmp/ A/tmp/cri-dockerd.INFO C/var/ A/var/log/ A/var/log/alternatives.log
		A/var/lib/ A/var/lib/kubelet/ A/var/lib/kubelet/pki/ A/var/lib/kubelet/pki/kubelet.key `
	mounts := []string{"/etc/cni", "/etc/machine-id", "/opt/cni", "/host/etc", "/sbin/iscsiadm"}
	for name, test := range map[string]struct{ diff, want string }{
		"nothing else":         {},
		"empty directories":    {diff: "A/data/ A/data/one/ A/data/two/"},
		"a socket":             {diff: "A/data/ A/data/plugin.sock="},
		"a FileOrCreate":       {diff: "A/opt/lock0"},
		"beside a mount point": {"A/opt/v/ A/opt/v/empty/ A/opt/v/pg/ A/opt/v/pg/a A/opt/v/pg/b", "/opt/v"},
		"a similar name":       {"A/opt/cni2/ A/opt/cni2/a", "/opt/cni2"},
		"in /tmp":              {"A/tmp/pv/ A/tmp/pv/a", "/tmp/pv"},
		"an empty file":        {"A/var/lib/pg/ A/var/lib/pg/ready0", "/var/lib/pg"},
		"a busy directory":     {"A/data/ A/data/a?", "/data"},
		"several":              {"C/srv/ A/srv/db A/data/ A/data/current@", "/data /srv/db"},
	} {
		t.Run(name, func(t *testing.T) {
			var changes []container.FilesystemChange
			stats := map[string]container.PathStat{}
			for _, entry := range strings.Fields(noise + test.diff) {
				file, mark := strings.TrimRight(entry[1:], "/@=0?"), entry[len(entry)-1]
				kind := map[byte]container.ChangeType{'A': container.ChangeAdd, 'C': container.ChangeModify}[entry[0]]
				changes = append(changes, container.FilesystemChange{Kind: kind, Path: file})
				modes := map[byte]fs.FileMode{'/': fs.ModeDir, '@': fs.ModeSymlink, '=': fs.ModeSocket}
				stat := container.PathStat{Mode: modes[mark]}
				if mark != '0' {
					stat.Size = 1
				}
				if mark != '?' {
					stats[file] = stat
				}
			}
			got, err := findStranded(changes, mounts, func(file string) (container.PathStat, error) {
				if stat, ok := stats[file]; ok {
					return stat, nil
				}
				return container.PathStat{}, errdefs.ErrNotFound
			})
			if err != nil || strings.Join(got, " ") != test.want {
				t.Errorf("got %q, %v; want %q", got, err, test.want)
			}
		})
	}
}

// strandedVolume is a script that moves /opt/v, which holds a database and an empty directory.
func strandedVolume(h fakeHost) script {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, entry := range []tar.Header{
		{Name: "v/", Mode: 0o755}, {Name: "v/other/", Mode: 0o755}, {Name: "v/pg/", Mode: 0o700},
		{Name: "v/pg/.a $(b)", Mode: 0o640, Size: 4}, {Name: "v/pg/table", Mode: 0o600, Size: 4},
		{Name: "v/pg/hard", Typeflag: tar.TypeLink, Linkname: "v/pg/table", Mode: 0o600},
		{Name: "v/pg/soft", Typeflag: tar.TypeSymlink, Linkname: "/elsewhere"},
	} {
		entry.Uid, entry.Gid = myUID, myGID
		h.must(w.WriteHeader(&entry))
		_, err := w.Write([]byte("rows")[:entry.Size])
		h.must(err)
	}
	h.must(w.Close())
	return moveScript("/opt/v", &archive)
}

func TestMoveMergesAndCanBeRepeated(t *testing.T) {
	h := newHost(t, map[string]string{"opt/v": "-> /disk", "disk/other/file": "theirs"})
	h.must(os.Mkdir(filepath.Join(h.root, "disk/pg"), 0o755))
	for _, withheld := range []int{1, 2000} {
		if h.runCut(strandedVolume(h), withheld) == nil {
			t.Fatalf("succeeded without the last %d bytes", withheld)
		}
		h.expect(map[string]string{"disk/other/file": "theirs"})
	}
	for range 2 {
		h.must(h.run(strandedVolume(h)))
		h.expect(map[string]string{
			"disk/other/file": "theirs", "disk/pg/.a $(b)": "rows", "disk/pg/table": "rows", "disk/pg/hard": "rows",
		})
	}
	got := map[string]fs.FileMode{}
	want := map[string]fs.FileMode{"": fs.ModeDir | 0o700, ".a $(b)": 0o640, "soft": fs.ModeSymlink | 0o777}
	for name := range want {
		info, err := os.Lstat(filepath.Join(h.root, "disk/pg", name))
		h.must(err)
		got[name] = info.Mode()
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("modes (-want +got):\n%s", diff)
	}
}

func TestMoveReplacesNoFile(t *testing.T) {
	before := map[string]string{"opt/v/pg/table": "theirs"}
	h := newHost(t, before)
	if err := h.run(strandedVolume(h)); err == nil || !strings.Contains(err.Error(), "different /opt/v/pg/table") {
		t.Errorf("got %v, want a refusal that names the file", err)
	}
	h.expect(before)
}
