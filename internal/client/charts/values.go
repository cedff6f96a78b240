package charts

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"helm.sh/helm/v4/pkg/chart/v2/loader"
	utilio "k8s.io/utils/io"

	"rke/internal/pure/config"
	"rke/internal/tools/redact"
)

var (
	secretKey = regexp.MustCompile(`(?i)pass|secret|token|credential|key|pin`)
	// publicKey holds a name, without which an error could not be understood.
	publicKey = regexp.MustCompile(`(?i)^(name(space)?|\w*nameOverride|image|(image)?(repository|registry|tag))$`)
	errorLine = regexp.MustCompile(`line \d+`)
)

func (c *Chart) readValues() error {
	values := map[string]any{}
	for _, name := range c.ValuesFiles {
		more, err := readValuesFile(name)
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		values = loader.MergeMaps(values, more)
	}
	c.values = plain(loader.MergeMaps(values, c.Values))
	c.filter = redact.New(slices.Concat(secretsIn(c.values, "", false), c.Referenced, []string{c.Password}))
	return nil
}

func readValuesFile(name string) (map[string]any, error) {
	file, err := os.Open(name)
	if err != nil {
		return nil, errors.Unwrap(err) // the caller names the file
	}
	defer func() { _ = file.Close() }()
	text, err := utilio.ReadAtMost(file, config.MaxFileSize+1)
	if errors.Is(err, utilio.ErrLimitReached) {
		return nil, fmt.Errorf("it is larger than the limit of %d MiB", config.MaxFileSize>>20)
	}
	if err == nil {
		text, err = config.ToUTF8(text)
	}
	if err != nil {
		return nil, err
	}
	if len(bytes.TrimSpace(text)) == 0 { // as a failed command leaves it, and Helm would then drop every setting
		return nil, errors.New("it is empty; if that is right, write {} in it")
	}
	values, err := loader.LoadValues(bytes.NewReader(text))
	if err != nil { // the parser's words may quote a value
		where := cmp.Or(errorLine.FindString(err.Error()), "it")
		return nil, fmt.Errorf("%s is not valid YAML of `key: value` lines", where)
	}
	if holdsReference(values) {
		return nil, errors.New("from_env and from_file work only in cluster.yml; move that value to `values` there")
	}
	return values, nil
}

func holdsReference(value any) bool {
	switch v := value.(type) {
	case []any:
		return slices.ContainsFunc(v, holdsReference)
	case map[string]any:
		isOne := len(v) == 1 && (v["from_env"] != nil || v["from_file"] != nil)
		return isOne || slices.ContainsFunc(slices.Collect(maps.Values(v)), holdsReference)
	}
	return false
}

// Secrets are the values that other programs' output must not show. A short one would match too much there.
func Secrets(c *config.Cluster) (found []string) {
	const shortest = 8
	for _, listed := range c.Charts {
		found = append(found, secretsIn(plain(listed.Values), "", false)...)
		for _, name := range listed.ValuesFiles {
			values, _ := readValuesFile(name) // whoever needs the file reports that
			found = append(found, secretsIn(plain(values), "", false)...)
		}
	}
	return slices.DeleteFunc(found, func(value string) bool { return len(value) < shortest })
}

// plain copies values into the types that they have in a release's record.
func plain(values map[string]any) map[string]any {
	copied := map[string]any{}
	if text, err := json.Marshal(values); err == nil && values != nil { // they all came from YAML or JSON
		_ = json.Unmarshal(text, &copied)
	}
	return copied
}

// secretsIn takes all text for a secret, but for names: any key may hold one.
func secretsIn(value any, key string, inSecret bool) (found []string) {
	switch v := value.(type) {
	case map[string]any:
		for name, item := range v {
			found = append(found, secretsIn(item, name, inSecret || secretKey.MatchString(name))...)
		}
	case []any:
		for _, item := range v {
			found = append(found, secretsIn(item, key, inSecret)...)
		}
	case float64:
		if inSecret {
			return []string{fmt.Sprint(v), strconv.FormatFloat(v, 'f', -1, 64)}
		}
	case string:
		if !publicKey.MatchString(key) {
			return append(strings.Split(v, "\n"), v)
		}
	}
	return found
}

// valueChanges are paths, such as image.tag. The values themselves may be secrets.
type valueChanges struct{ changed, added, removed []string }

func (v *valueChanges) compare(prefix string, before, after map[string]any) {
	keys := slices.AppendSeq(slices.Collect(maps.Keys(before)), maps.Keys(after))
	slices.Sort(keys)
	for _, key := range slices.Compact(keys) {
		old, had := before[key]
		now, has := after[key]
		oldBlock, _ := old.(map[string]any)
		newBlock, _ := now.(map[string]any)
		switch path := prefix + key; {
		case len(oldBlock)+len(newBlock) > 0 && (oldBlock != nil || !had) && (newBlock != nil || !has):
			v.compare(path+".", oldBlock, newBlock)
		case !had:
			v.added = append(v.added, path)
		case !has:
			v.removed = append(v.removed, path)
		case !reflect.DeepEqual(old, now):
			v.changed = append(v.changed, path)
		}
	}
}

// listed is "" for no paths.
func listed(what string, paths []string) string {
	const most = 20
	if len(paths) == 0 {
		return ""
	} else if len(paths) > most {
		paths = append(paths[:most:most], fmt.Sprintf("and %d more", len(paths)-most))
	}
	return what + ": " + strings.Join(paths, ", ")
}

func sentences(parts ...string) string {
	return strings.Join(slices.DeleteFunc(parts, func(part string) bool { return part == "" }), "; ")
}
