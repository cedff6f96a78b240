package hosts

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/kevinburke/ssh_config"
)

const maxIncludeDepth = 5

var (
	settingLine = regexp.MustCompile(`^\s*([A-Za-z]+)(?:\s*=\s*|\s+)(.*)`)
	settingWord = regexp.MustCompile(`"[^"]*"|'[^']*'|\S+`)
)

// sshConfig is ~/.ssh/config with its includes, in order.
// It is read line by line because the library gives up on a whole file at the first Match that it does not know.
type sshConfig []block

type block struct {
	when        []*ssh_config.Host // all must match: the block's own patterns, and those around its Include
	unsupported bool               // under a Match that only ssh can evaluate
	settings    map[string][]string
}

func readSSHConfig(home, path string, outer block, depth int) sshConfig {
	text, err := os.ReadFile(path)
	if err != nil || depth > maxIncludeDepth {
		return nil // the file is optional: cluster.yml can say everything
	}
	blocks, current := sshConfig{}, outer.continued()
	for line := range strings.Lines(string(text)) {
		key, words := splitSetting(line)
		switch {
		case len(words) == 0:
		case key == "host" || key == "match":
			blocks, current = append(blocks, current), outer.nested(key, words)
		case key == "include":
			blocks = append(blocks, current)
			for _, included := range includedFiles(home, words) {
				blocks = append(blocks, readSSHConfig(home, included, current, depth+1)...)
			}
			current = current.continued()
		case accumulates(key) || current.settings[key] == nil:
			current.settings[key] = append(current.settings[key], words...)
		}
	}
	return append(blocks, current)
}

func splitSetting(line string) (key string, words []string) {
	parts := settingLine.FindStringSubmatch(line)
	if parts == nil {
		return "", nil
	}
	for _, word := range settingWord.FindAllString(parts[2], -1) {
		if strings.HasPrefix(word, "#") {
			break
		}
		words = append(words, strings.Trim(word, `"'`))
	}
	return strings.ToLower(parts[1]), words
}

func includedFiles(home string, patterns []string) (files []string) {
	for _, pattern := range patterns {
		if pattern = expandHome(home, pattern); !filepath.IsAbs(pattern) {
			pattern = filepath.Join(home, ".ssh", pattern)
		}
		matches, _ := filepath.Glob(pattern) // a malformed pattern matches nothing, as in ssh
		files = append(files, matches...)
	}
	return files
}

func accumulates(key string) bool { return key == "identityfile" || key == "certificatefile" }

func (b block) continued() block {
	return block{when: slices.Clone(b.when), unsupported: b.unsupported, settings: map[string][]string{}}
}

// nested opens the block that a Host or Match line starts inside b.
func (b block) nested(key string, words []string) block {
	inner := b.continued()
	if key == "match" {
		switch criterion := strings.ToLower(words[0]); {
		case criterion == "all":
			return inner
		case len(words) >= 2 && (criterion == "host" || criterion == "originalhost"):
			inner.unsupported = inner.unsupported || len(words) > 2
			words = strings.Split(words[1], ",")
		default:
			inner.unsupported = true
			return inner
		}
	}
	condition := &ssh_config.Host{}
	for _, word := range words {
		if pattern, err := ssh_config.NewPattern(word); err == nil {
			condition.Patterns = append(condition.Patterns, pattern)
		}
	}
	inner.when = append(inner.when, condition)
	return inner
}

// hostSettings holds what applies to one host, by lower-case keyword.
type hostSettings map[string][]string

func (s hostSettings) get(key string) string {
	if len(s[key]) == 0 {
		return ""
	}
	return s[key][0]
}

// lookup also gives the settings that hold if the Match blocks which only ssh can evaluate apply,
// and names what ssh might act on for this host but rke does not.
func (c sshConfig) lookup(alias string) (settings, possible hostSettings, ignored string) {
	settings, possible = hostSettings{}, hostSettings{}
	for _, b := range c {
		if slices.ContainsFunc(b.when, func(h *ssh_config.Host) bool { return !h.Matches(alias) }) {
			continue
		}
		if possible.add(b); b.unsupported {
			ignored = "a Match block"
		} else {
			settings.add(b)
		}
	}
	if settings.names("proxycommand") {
		ignored = "ProxyCommand"
	}
	return settings, possible, ignored
}

func (s hostSettings) add(b block) {
	for key, words := range b.settings {
		if accumulates(key) || s[key] == nil {
			s[key] = append(s[key], words...)
		}
	}
}

// names reports whether a keyword is set, and not to none.
func (s hostSettings) names(key string) bool {
	return s.get(key) != "" && !strings.EqualFold(s.get(key), "none")
}

func (s hostSettings) proxied() bool { return s.names("proxycommand") || s.names("proxyjump") }

func (s hostSettings) strict() bool {
	return slices.Contains([]string{"yes", "true"}, strings.ToLower(s.get("stricthostkeychecking")))
}

func expandHome(home, path string) string {
	if rest, ok := strings.CutPrefix(path, "~/"); ok {
		return filepath.Join(home, rest)
	}
	return path
}
