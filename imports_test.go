package main

import (
	"bytes"
	"go/parser"
	"go/token"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// deciding are the packages that work on plain values.
var deciding = []string{"internal/pure", "internal/plan", "internal/run", "pki", "services", "templates"}

// rooms has, for each part of the shell, the other rooms that it may import.
var rooms = map[string][]string{
	"internal/plan":    {},
	"internal/run":     {"internal/plan"},
	"internal/fleet":   {"internal/plan"},
	"internal/observe": {"internal/plan", "internal/fleet"},
	"internal/rke1":    {"internal/plan", "internal/fleet"},
	"internal/apply":   {"internal/plan", "internal/fleet", "internal/observe"},
	"internal/backup":  {"internal/plan", "internal/fleet", "internal/observe", "internal/rke1"},
	"internal/report":  {"internal/plan", "internal/fleet", "internal/observe", "internal/rke1", "internal/backup"},
}

// aboveRooms are the only other packages that may import one. The checks of preflight read the planner's world.
var aboveRooms = map[string][]string{
	"cluster":                 slices.Collect(maps.Keys(rooms)),
	"cmd":                     {"internal/plan", "internal/fleet", "internal/backup", "internal/report"},
	"internal/pure/preflight": {"internal/plan"},
	"internal/tools/plantest": {"internal/plan", "internal/run"},
}

// acting are the libraries through which a program reaches outside itself.
var acting = []string{
	"os", "syscall", "log", "net/http", "golang.org/x/crypto/ssh", "github.com/sirupsen/logrus",
	"github.com/docker/docker",
	"github.com/minio", "go.etcd.io", "google.golang.org/grpc", "k8s.io/client-go/rest", "k8s.io/client-go/kubernetes",
}

// readsInput are the files that fetch cluster.yml and the secrets that it names.
var readsInput = []string{"internal/pure/config/load.go", "internal/pure/config/secrets.go"}

// keptIn has the only places that may import a package.
var keptIn = map[string][]string{
	"github.com/docker/docker": {"docker"},
	"golang.org/x/crypto/ssh":  {"hosts", "internal/client/snapshot/identity.go"},
	"go.etcd.io/etcd":          {"internal/client/etcd"},
	"github.com/urfave/cli":    {"cmd"},
	"rke/cluster":              {"cmd"},
	"rke/cmd":                  {"main.go"},
	"rke/test":                 {},
}

func TestImportDirections(t *testing.T) {
	for file, imports := range productImports(t) {
		decides := within(file, deciding...)
		for _, imported := range imports {
			own, isOwn := strings.CutPrefix(imported, "rke/")
			acts := isOwn && !within(own, deciding...) || within(imported, acting...)
			if decides && acts && (imported != "os" || !slices.Contains(readsInput, file)) {
				t.Errorf("%s must do no I/O, but imports %s", file, imported)
			}
			dir := path.Dir(file)
			if _, isRoom := rooms[own]; isRoom && !slices.Contains(slices.Concat(rooms[dir], aboveRooms[dir]), own) {
				t.Errorf("%s may not import %s", file, imported)
			}
			for library, places := range keptIn {
				if within(imported, library) && !within(file, places...) {
					t.Errorf("%s imports %s, which only %v may", file, imported, places)
				}
			}
		}
	}
}

func TestOnlyTheLoopAsksThePlanner(t *testing.T) {
	callsNext := regexp.MustCompile(`(?m)^\t.*[^.\w]Next\(`)
	var callers []string
	for file := range productImports(t) {
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		if bytes.Contains(source, []byte("plan.Next")) || within(file, "internal/plan") && callsNext.Match(source) {
			callers = append(callers, file)
		}
	}
	if !slices.Equal(callers, []string{"internal/run/loop.go"}) {
		t.Errorf("plan.Next is called by %q", callers)
	}
}

func within(name string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return strings.HasPrefix(name+"/", root+"/") })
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
