package plan

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"unicode"
)

// Conclude lists the items of a cause, and ends with a line that has the cause, the first item and the cure:
// the last line is the one that CI shows.
func Conclude(cause string, items []string, cure string) Problems {
	items = slices.Clone(items)
	for i := range items {
		items[i] = strings.TrimRight(strings.TrimSpace(items[i]), ".")
	}
	switch len(items) {
	case 0:
		return Problems{strings.TrimRight(cause, ". ") + ". " + cure}
	case 1:
		return Problems{cause + ": " + items[0] + ". " + cure}
	}
	lines := Problems{cause + ":"}
	for _, item := range items {
		lines = append(lines, "  "+item)
	}
	return append(lines, fmt.Sprintf("%s: %s; and %d more, as above. %s", cause, items[0], len(items)-1, cure))
}

// UsualCure is for a failure that names none.
const UsualCure = "Mend that, or undo the last edit, and run the command again"

var logIntroduction = regexp.MustCompile(`\. From the log of \S+:$`)

// concludeFailure takes the text of one failure. Its first line is the cause. Of the others, one that begins with
// a capital is the cure, and the rest are evidence, of which the last tells the most.
func concludeFailure(text string) []string {
	lines := strings.Split(text, "\n")
	evidence, cure := []string(nil), UsualCure
	for _, line := range lines[1:] {
		if line != "" && unicode.IsUpper(rune(line[0])) {
			cure = line
		} else {
			evidence = append(evidence, line)
		}
	}
	cause := strings.TrimSuffix(logIntroduction.ReplaceAllString(lines[0], ""), ".")
	if len(evidence) == 0 {
		return []string{cause + ". " + cure}
	}
	last := fmt.Sprintf("%s (%s). %s", cause, strings.TrimSpace(evidence[len(evidence)-1]), cure)
	return slices.Concat(lines[:1], evidence, []string{last})
}

var (
	word = regexp.MustCompile(`[\w.-]*\w`)
	// incidental is what differs between two reports of one fault: ports and IDs.
	incidental = regexp.MustCompile(`:\d{5}\b|\b[0-9a-f]{12,}\b`)
)

// MergeAlike makes one text of those that differ only in their host, in the place of the first.
func (w *World) MergeAlike(texts []string) (merged []string) {
	byWord := map[string]*Host{}
	for _, h := range w.Hosts {
		byWord[h.Name()], byWord[h.Node.Address] = h, h
	}
	place, others := map[string]int{}, map[int][]string{}
	for _, text := range texts {
		first, _, _ := strings.Cut(text, "\n")
		var subject *Host
		shape := word.ReplaceAllStringFunc(first, func(word string) string {
			if subject = cmp.Or(subject, byWord[word]); subject != nil && byWord[word] == subject {
				return ""
			}
			return word
		})
		shape = incidental.ReplaceAllString(shape, "")
		if i, seen := place[shape]; !seen || subject == nil && merged[i] != text {
			place[shape], merged = len(merged), append(merged, text)
		} else if subject != nil && merged[i] != text {
			others[i] = append(others[i], subject.Name())
		}
	}
	for i, names := range others {
		first, rest, more := strings.Cut(merged[i], "\n")
		// After the cause, and before a cure or the log that the line introduces.
		cause, cure, _ := strings.Cut(first, ". ")
		merged[i] = strings.TrimSuffix(fmt.Sprintf("%s (the same on %s). %s", cause, abridge(names, ", "), cure), ". ")
		if more {
			merged[i] += "\n" + rest
		}
	}
	return merged
}
