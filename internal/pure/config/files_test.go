package config

import (
	"os"
	"path/filepath"
	"testing"
)

func TestFilesAreKeptByteForByteAndOutOfTheRecord(t *testing.T) {
	for _, content := range []string{"one line\r\n", "\xef\xbb\xbfmarked", "\xff\xfe\x00a\x00b\x00"} {
		source := filepath.Join(t.TempDir(), "source")
		if err := os.WriteFile(source, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		c, report := Parse([]byte(oneNode + "files: [{path: /a, mode: 644, content: {from_file: '" + source + "'}}]"))
		if err := report.Err("cluster.yml"); err != nil {
			t.Fatal(err)
		}
		if err := c.ReadSecrets(); err != nil {
			t.Fatal(err)
		}
		if f := c.Files[0]; f.Content != content || f.Permissions() != 0o644 {
			t.Errorf("%q became %q, with mode %v", content, f.Content, f.Permissions())
		}
		if kept := c.Redacted().Files[0]; kept.Content != "" || kept.Path != "/a" {
			t.Errorf("the record would have %+v", kept)
		}
	}
}
