package config

import (
	"errors"
	"io"
	"strings"

	"filippo.io/age"
	"filippo.io/age/agessh"
)

// Recipients reads the entries of encrypt_to.
func Recipients(keys []string) (recipients []age.Recipient, err error) {
	for _, key := range keys {
		recipient, err := parseRecipient(key)
		if err != nil {
			return nil, err
		}
		recipients = append(recipients, recipient)
	}
	return recipients, nil
}

// parseRecipient never quotes the text, which may be a private key.
func parseRecipient(key string) (age.Recipient, error) {
	if strings.Contains(key, "\n") {
		return nil, errors.New("has several lines; give each public key an entry of its own")
	}
	if recipient, err := agessh.ParseRecipient(key); err == nil {
		return recipient, nil
	}
	if recipients, err := age.ParseRecipients(strings.NewReader(key)); err == nil {
		return recipients[0], nil
	}
	return nil, errors.New("expected the text of a public key: age1…, ssh-ed25519 … or ssh-rsa …. " +
		"Keys that need an age plugin, and other kinds of SSH key, cannot be used")
}

func (r *reader) checkEncryptTo(at place, keys []string) {
	if len(keys) == 0 && at.value != nil {
		r.fail(at, "is empty, so snapshots would be in the clear; list a public key, or delete it")
	}
	for i := range keys {
		keys[i] = strings.TrimSpace(keys[i])
		if _, err := parseRecipient(keys[i]); err != nil {
			r.fail(at.item(i), "%v", err)
		}
	}
	if recipients, err := Recipients(keys); err == nil && len(keys) > 0 {
		if _, err := age.Encrypt(io.Discard, recipients...); err != nil {
			r.fail(at, "these keys cannot be used together: %v", err)
		}
	}
}
