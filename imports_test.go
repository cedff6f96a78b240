package main

import (
	"go/parser"
	"go/token"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// deciding are the packages that work on plain values.
var deciding = []string{
	"internal/pure/config", "internal/pure/encryption", "internal/pure/machine", "internal/plan", "internal/pure/preflight", "internal/pure/record",
	"pki", "services", "templates",
}

// acting are the libraries through which a program reaches outside itself.
var acting = []string{
	"os", "syscall", "log", "net/http", "golang.org/x/crypto/ssh", "github.com/sirupsen/logrus", "github.com/docker/docker",
	"github.com/minio", "go.etcd.io", "google.golang.org/grpc", "k8s.io/client-go/rest", "k8s.io/client-go/kubernetes",
}

// readsInput are the files that fetch cluster.yml and the secrets that it names.
var readsInput = []string{"internal/pure/config/load.go", "internal/pure/config/secrets.go"}

// keptIn has the only places that may import a package.
var keptIn = map[string][]string{
	"github.com/docker/docker": {"docker"},
	"golang.org/x/crypto/ssh":  {"hosts"},
	"go.etcd.io/etcd":          {"internal/client/etcd"},
	"github.com/urfave/cli":    {"cmd"},
	"rke/cluster":              {"cmd"},
	"rke/cmd":                  {"main.go"},
	"rke/test":                 {},
}

func TestImportDirections(t *testing.T) {
	for file, imports := range productImports(t) {
		decides := slices.Contains(deciding, path.Dir(file))
		for _, imported := range imports {
			own, isOwn := strings.CutPrefix(imported, "rke/")
			acts := isOwn && !slices.Contains(deciding, own) || within(imported, acting...)
			if decides && acts && (imported != "os" || !slices.Contains(readsInput, file)) {
				t.Errorf("%s must do no I/O, but imports %s", file, imported)
			}
			for library, places := range keptIn {
				if within(imported, library) && !within(file, places...) {
					t.Errorf("%s imports %s, which only %v may", file, imported, places)
				}
			}
		}
	}
}

func within(name string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return name == root || strings.HasPrefix(name, root+"/") })
}

func productImports(t *testing.T) map[string][]string {
	imports := map[string][]string{}
	err := filepath.WalkDir(".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && (name == "test" || name != "." && strings.HasPrefix(entry.Name(), ".")):
			return fs.SkipDir
		case !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go"):
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value) // the parser has checked it
			imports[filepath.ToSlash(name)] = append(imports[filepath.ToSlash(name)], imported)
		}
		return nil
	})
	if err != nil || len(imports) == 0 {
		t.Fatalf("read the imports of %d files: %v", len(imports), err)
	}
	return imports
}
