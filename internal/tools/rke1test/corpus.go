package rke1test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"rke/internal/tools/shareddir"
)

// File is a cluster.yml as RKE1's users write them.
type File struct {
	Name, Path string
	Counts     string // of nodes and of the roles etcd, controlplane and worker, with tabs between
}

// Corpora runs test on each collection of files. The real ones hold other people's addresses: contact none.
func Corpora(t *testing.T, test func(*testing.T, []File)) {
	t.Run("own", func(t *testing.T) { test(t, listCorpus(writeDir(t, ownCorpus()))) })
	t.Run("real", func(t *testing.T) { test(t, listCorpus(shareddir.Path(t, "corpus"))) })
}

func ownCorpus() map[string][]byte {
	files := map[string][]byte{}
	for _, entry := range must(testdata.ReadDir("testdata/corpus")) {
		files[entry.Name()] = read("corpus/" + entry.Name())
	}
	// Git and editors would undo these line ends.
	files["windows.yml"] = bytes.ReplaceAll(bytes.TrimSpace(files["windows.yml"]), []byte("\n"), []byte("\r\n"))
	return files
}

func listCorpus(dir string) (files []File) {
	table := strings.TrimSpace(string(must(os.ReadFile(filepath.Join(dir, "expected.tsv")))))
	for _, row := range strings.Split(table, "\n")[1:] {
		name, counts, _ := strings.Cut(row, "\t")
		files = append(files, File{Name: name, Path: filepath.Join(dir, name), Counts: counts})
	}
	if len(files) != len(must(filepath.Glob(filepath.Join(dir, "*.yml")))) {
		panic("expected.tsv does not list every file in " + dir)
	}
	return files
}
