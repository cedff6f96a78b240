package state

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func link(t *testing.T, name, target string) {
	t.Helper()
	if err := os.Symlink(target, name); err != nil {
		t.Skipf("no symbolic links here: %v", err)
	}
}

func TestBrokenLinkIsNotAMissingFile(t *testing.T) {
	for name, c := range map[string]struct{ link, target, path string }{
		"an empty mount point": {"cluster.rkestate", "vault/state", "cluster.rkestate"},
		"a missing directory":  {"cluster.rkestate", "vault/prod/state", "cluster.rkestate"},
		"a linked directory":   {"prod", "vault/prod", "prod/eu/cluster.rkestate"},
		"a loop":               {"cluster.rkestate", "cluster.rkestate", "cluster.rkestate"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Chdir(t.TempDir())
			if err := os.Mkdir("vault", 0o700); err != nil {
				t.Fatal(err)
			}
			link(t, c.link, c.target)
			if _, _, err := Load(c.path); err == nil {
				t.Error("it was loaded as a new cluster's")
			}
			_, lockErr := TryLock(c.path, "me")
			for _, err := range []error{lockErr, Write(c.path, []byte("new keys"))} {
				if err == nil || !strings.Contains(err.Error(), c.link+" is a link to "+c.target) {
					t.Errorf("got %v", err)
				}
			}
			inVault, _ := os.ReadDir("vault")
			if target, err := os.Readlink(c.link); target != c.target || len(inVault) > 0 {
				t.Errorf("the link leads to %q (%v), and the mount point holds %v", target, err, inVault)
			}
		})
	}
}

func TestLinkedFileAndItsCopiesStayInTheVault(t *testing.T) {
	vault, _ := filepath.EvalSymlinks(t.TempDir())
	t.Chdir(t.TempDir())
	target := filepath.Join(vault, "state")
	if err := Write(target, []byte("old")); err != nil {
		t.Fatal(err)
	}
	link(t, "cluster.rkestate", target)
	kept, err := KeepCopy("cluster.rkestate", "replaced")
	if err != nil || filepath.Dir(kept) != vault {
		t.Errorf("the copy is at %q (%v)", kept, err)
	}
	if err := Write("cluster.rkestate", []byte("new")); err != nil {
		t.Fatal(err)
	}
	content, _ := os.ReadFile(target)
	if now, err := os.Readlink("cluster.rkestate"); now != target || string(content) != "new" {
		t.Errorf("the link leads to %q (%v), and the vault holds %q", now, err, content)
	}
}
