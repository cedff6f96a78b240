package config

import (
	"crypto/x509"
	"encoding/base64"
	"regexp"
	"strings"
)

var privateKeyMark = regexp.MustCompile(`PRIVATE KEY( BLOCK)? ?----|PuTTY-User-Key-File|openssh-key-v1\x00|` +
	`b3BlbnNzaC1rZXktdjE|AGE-SECRET-KEY-`)

// HoldsPrivateKey recognises a key's text, also in base64 or without its first and last line.
func HoldsPrivateKey(text string) bool {
	const shortest = 30
	if len(text) < shortest {
		return false
	}
	if privateKeyMark.MatchString(text) {
		return true
	}
	decoded, err := base64.StdEncoding.DecodeString(strings.Join(strings.Fields(text), ""))
	if err != nil {
		return false
	}
	_, errPKCS1 := x509.ParsePKCS1PrivateKey(decoded)
	_, errPKCS8 := x509.ParsePKCS8PrivateKey(decoded)
	_, errEC := x509.ParseECPrivateKey(decoded)
	return errPKCS1 == nil || errPKCS8 == nil || errEC == nil || privateKeyMark.Match(decoded)
}

// rejectsPrivateKey guards a value that is not treated as a secret, and so is logged and saved in the state.
func (d *decoder) rejectsPrivateKey(at place) bool {
	if !HoldsPrivateKey(at.value.text) {
		return false
	}
	advice := "save it in a file, and give that file's path"
	if strings.HasSuffix(at.path, "ssh_key_path") {
		advice += ", or move the text to the ssh_key of a node or of bastion_host"
	}
	d.reject(at, "holds the text of a private key, which would be logged and saved; %s", advice)
	return true
}

func blankIfPrivateKey(text string) string {
	if HoldsPrivateKey(text) {
		return ""
	}
	return text
}

// WithoutStrayKeys gives a copy in which a private key is left only where a secret belongs.
func (c *Cluster) WithoutStrayKeys() *Cluster {
	return rewriter{text: blankIfPrivateKey, keepSecrets: true}.cluster(c)
}
