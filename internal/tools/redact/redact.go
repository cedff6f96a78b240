// Package redact takes secrets out of text that is to be shared.
package redact

import (
	"cmp"
	"encoding/base64"
	"encoding/json"
	"net/url"
	"regexp"
	"slices"
	"strings"
)

// Mark stands where a secret was.
const Mark = "[redacted]"

// minSecretLength is the length below which a value would match by chance.
const minSecretLength = 4

const (
	secretWord = `(?:password|passwd|passphrase|secret|token|credentials?|(?:secret|access|account|api|private)[-_]?key)`
	// assigned is what comes before a secret's value, without the value's opening quote.
	assigned = `(?:` + secretWord + `|"auth)\\?["']?[ \t]*(?:=>|:=|=|:)[ \t]*`
)

var (
	privateKey = regexp.MustCompile(`(?s)-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(-----END [A-Z ]*PRIVATE KEY-----|\z)`)
	encodedPEM = regexp.MustCompile(`LS0tLS1CRUdJTi[A-Za-z0-9+/=]*`) // as in a kubeconfig
	webToken   = regexp.MustCompile(`eyJ[\w-]{8,}\.[\w-]{8,}\.[\w-]*`)
	// The first group of these is kept.
	assignments = []*regexp.Regexp{
		regexp.MustCompile(`(?i)(` + assigned + `\\")(?:\\\\\\"|\\[^"\n]|[^\\\n])+`), // in a quoted message
		regexp.MustCompile(`(?i)(` + assigned + `")(?:\\.|[^"\\\n])+`),
		regexp.MustCompile(`(?i)(` + assigned + `')(?:''|[^'\n])+`),
		regexp.MustCompile(`(?im)^([ \t-]*[\w.-]*` + assigned + `)[^\s"'\\{].*`), // a line of a file, or one argument
		regexp.MustCompile(`(?i)(` + assigned + `)[^\s"'\\{\[=>][^\s"'\\]*`),
		regexp.MustCompile(`(?i)((?:^|\s)--[\w-]*` + secretWord + ` +)(?:"[^"\n]*"|'[^'\n]*'|[^\s-]\S*)`),
	}
	bearer     = regexp.MustCompile(`(\b(?:Bearer|Basic) )[\w.~+/=-]{12,}`)
	urlLogin   = regexp.MustCompile(`(://)[^/\s"']+@`)
	urlQuery   = regexp.MustCompile(`(?i)([?&](?:[\w-]*signature|sig|key)=)[^\s"'\\&]+`)
	secretFlag = regexp.MustCompile(`(?i)^-.*` + secretWord + `$`)
	// keyword is a word by which the patterns above find a secret.
	keyword = regexp.MustCompile(`(?i)^([\w.-]*` + secretWord + `|-+BEGIN)$`)
)

// Filter removes the secrets that it was told of, and what looks like one.
type Filter struct {
	known *strings.Replacer
	// keywords are known too, as in `key: password`, but go last: the patterns need them.
	keywords *strings.Replacer
}

// New also finds the secrets where they are quoted, escaped or in base64.
func New(secrets []string) Filter {
	var forms []string
	for _, secret := range slices.Compact(slices.Sorted(slices.Values(secrets))) {
		if secret = strings.TrimSpace(secret); len(secret) < minSecretLength {
			continue
		}
		quoted, _ := json.Marshal(secret) // a string always can be
		forms = append(forms, secret,
			string(quoted[1:len(quoted)-1]),
			strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(secret),
			strings.ReplaceAll(secret, "'", "''"),
			url.QueryEscape(secret),
			base64.StdEncoding.EncodeToString([]byte(secret)))
	}
	// Longest first, or a secret that begins with another would keep its end.
	slices.SortFunc(forms, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	var first, last []string
	for _, form := range slices.Compact(forms) {
		if keyword.MatchString(form) {
			last = append(last, form, Mark)
		} else {
			first = append(first, form, Mark)
		}
	}
	return Filter{strings.NewReplacer(first...), strings.NewReplacer(last...)}
}

// Text gives the text without secrets.
func (f Filter) Text(text string) string {
	text = privateKey.ReplaceAllString(f.known.Replace(text), Mark)
	text = webToken.ReplaceAllString(encodedPEM.ReplaceAllString(text, Mark), Mark)
	text = urlLogin.ReplaceAllString(text, "${1}"+Mark+"@")
	for _, pattern := range append([]*regexp.Regexp{bearer, urlQuery}, assignments...) {
		text = pattern.ReplaceAllString(text, "${1}"+Mark)
	}
	return f.keywords.Replace(text)
}

// JSON gives a value as indented JSON, with every string filtered and every environment variable emptied.
func (f Filter) JSON(value any) ([]byte, error) {
	data, err := json.Marshal(value)
	if err != nil {
		return nil, err
	}
	var tree any
	if err := json.Unmarshal(data, &tree); err != nil {
		return nil, err
	}
	data, err = json.MarshalIndent(f.walk(tree, ""), "", "  ")
	return append(data, '\n'), err
}

// walk filters a value that lies under the key parent.
func (f Filter) walk(value any, parent string) any {
	switch v := value.(type) {
	case string:
		if name, _, assigns := strings.Cut(v, "="); parent == "env" && assigns {
			return name + "=" + Mark
		}
		return f.Text(v)
	case []any:
		for i := len(v) - 1; i >= 0; i-- {
			v[i] = f.walk(v[i], parent)
			if flag, ok := v[max(i-1, 0)].(string); ok && i > 0 && secretFlag.MatchString(flag) {
				v[i] = Mark
			}
		}
	case map[string]any:
		for key, item := range v {
			v[key] = f.walk(item, strings.ToLower(key))
			if key == "value" && (parent == "env" || parent == "httpheaders") {
				v[key] = Mark
			}
		}
	}
	return value
}
