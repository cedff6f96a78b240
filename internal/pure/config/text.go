package config

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"gopkg.in/yaml.v3"
)

// parseYAML gives the file's first document, which is nil if the file is empty. It is false after an error.
func (r *reader) parseYAML(data []byte) (*yaml.Node, bool) {
	if len(data) > MaxFileSize {
		r.errors.add(0,
			"the file is larger than the limit of %d MiB; move long manifests into addons_include", MaxFileSize>>20)
		return nil, false
	}
	data, err := ToUTF8(data)
	if err != nil {
		r.errors.add(0, "the file %v", err)
		return nil, false
	}
	if !r.checkCharacters(data) {
		return nil, false
	}
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	var first, second yaml.Node
	if err := decoder.Decode(&first); errors.Is(err, io.EOF) {
		return nil, true
	} else if err != nil {
		r.syntaxError(data, err)
		return nil, false
	}
	err = decoder.Decode(&second)
	if !errors.Is(err, io.EOF) && (err != nil || second.Content[0].ShortTag() != "!!null") {
		r.warnings.add(second.Line, "only the first YAML document is read, and what follows it is ignored; "+
			"remove the `---` line if the rest belongs to it")
	}
	return first.Content[0], true
}

// ToUTF8 undoes what Windows tools do: a byte order mark, UTF-16 and CRLF. Bytes that are not valid UTF-8 stay as
// they are, since they may be a secret's. An error is a predicate, such as "is damaged".
func ToUTF8(data []byte) ([]byte, error) {
	if len(data) >= 2 && (data[0] == 0) != (data[1] == 0) {
		return nil, errors.New("is UTF-16 without a byte order mark; save it as UTF-8")
	}
	data, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return nil, fmt.Errorf("is damaged UTF-16 (%w); save it as UTF-8", err)
	}
	data = bytes.TrimLeft(data, "\uFEFF") // some tools add a second mark
	data = bytes.TrimSuffix(data, []byte("\x1a"))
	data = bytes.ReplaceAll(data, []byte("\r\n"), []byte("\n"))
	return bytes.ReplaceAll(data, []byte("\r"), []byte("\n")), nil
}

// checkCharacters names the line of a character that the YAML library would refuse without one.
func (r *reader) checkCharacters(data []byte) bool {
	number := 0
	for line := range bytes.Lines(data) {
		number++
		if !utf8.Valid(line) {
			r.errors.add(number, "this line is not UTF-8 text; save the file as UTF-8")
			return false
		}
		if i := bytes.IndexFunc(line, isControl); i >= 0 {
			r.errors.add(number, "this line holds the control character %U; delete it", bytes.Runes(line[i:])[0])
			return false
		}
	}
	return true
}

func isControl(c rune) bool { return c < ' ' && c != '\t' && c != '\n' || c >= 0x7F && c < 0xA0 }

var (
	yamlError     = regexp.MustCompile(`(?s)^yaml: (?:line (\d+): )?(.*)$`)
	unknownAnchor = regexp.MustCompile(`^unknown anchor '(.*)' referenced$`)
)

func (r *reader) syntaxError(data []byte, err error) {
	line, cause := 0, err.Error()
	if m := yamlError.FindStringSubmatch(cause); m != nil {
		line, _ = strconv.Atoi(m[1]) // 0 if the library gave none
		cause = m[2]
	}
	lines := bytes.SplitAfter(data, []byte("\n"))
	if m := unknownAnchor.FindStringSubmatch(cause); m != nil {
		// The name is left out: it may be a password that begins with a star.
		before, _, _ := bytes.Cut(data, []byte("*"+m[1]))
		r.errors.add(bytes.Count(before, []byte("\n"))+1,
			"a value that begins with * is an alias, and no anchor above has this name; put it in quotes if it is text")
		return
	}
	if strings.Contains(cause, "exceeded max depth") {
		r.errors.add(max(line, 1), tooDeep, MaxDepth)
		return
	}
	const largestSearched = 256 << 10 // the search parses the file many times
	if line = max(line, 1); len(data) <= largestSearched {
		line = faultyLine(lines, line, cause)
	}
	r.errors.add(line, "not valid YAML: %s; %s", cause, syntaxAdvice(lines, line))
}

// faultyLine improves on the library's line, which for a bad indent is where the enclosing block began.
// It looks for the shortest beginning of the file that fails in the same way.
func faultyLine(lines [][]byte, reported int, cause string) int {
	if !strings.HasPrefix(cause, "did not find expected") || strings.Contains(cause, "','") {
		return reported
	}
	low, high := min(reported, len(lines)), len(lines)
	for low < high {
		middle := (low + high) / 2
		err := yaml.Unmarshal(bytes.Join(lines[:middle], nil), new(yaml.Node))
		if err != nil && strings.HasSuffix(err.Error(), cause) {
			high = middle
		} else {
			low = middle + 1
		}
	}
	return low
}

func syntaxAdvice(lines [][]byte, line int) string {
	for _, near := range lines[min(max(line-2, 0), len(lines)):min(line+1, len(lines))] {
		switch text := strings.TrimLeft(string(near), " "); {
		case strings.HasPrefix(text, "\t"):
			return "indent with spaces, not tabs"
		case strings.Contains(text, "\u00A0"):
			return "replace the no-break spaces here with plain ones"
		case strings.HasPrefix(text, "```"):
			return "delete the ``` lines, which belong to Markdown"
		case strings.HasPrefix(text, "<<<<<<<"), strings.HasPrefix(text, "======="):
			return "finish the merge that left a conflict marker here"
		case strings.Contains(text, "{{"), strings.Contains(text, "{%"), strings.Contains(text, "%{"):
			return "rke expands no templates, so render this one first"
		}
	}
	return "check the indentation, colons and quotes around this line"
}
