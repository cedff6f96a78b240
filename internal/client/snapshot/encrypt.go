package snapshot

import (
	"archive/zip"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"filippo.io/age"

	"rke/internal/pure/config"
)

// An encrypted snapshot is a zip too, so it is named, labelled, pruned and uploaded like any other. Its only entry
// is the clear zip in age's format, and that entry's comment lists the recipients.
const encryptedSuffix = Extension + ".age"

// KeyError means that a snapshot is encrypted, and that no identity at hand opens it.
type KeyError struct {
	Recipients string
	// Tried is set if there was an identity.
	Tried bool
}

func (e *KeyError) Error() string {
	if e.Tried {
		return "no key of --identity opens it; give the private key of " + e.Recipients
	}
	return "it is encrypted; give --identity FILE, with the private key of " + e.Recipients
}

// Encrypt writes the snapshot at from to a new file, which only the private key of one of these keys opens.
func Encrypt(ctx context.Context, from, to, name string, keys []string) error {
	recipients, err := config.Recipients(keys)
	if err != nil {
		return fmt.Errorf("an entry of encrypt_to: %w", err)
	}
	source, err := os.Open(from)
	if err != nil {
		return err
	}
	defer func() { _ = source.Close() }()
	file, err := os.OpenFile(to, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	header := &zip.FileHeader{Name: name + encryptedSuffix, Comment: abridgeKeys(keys), Modified: time.Now()}
	header.SetMode(0o600)
	err = errors.Join(writeEncrypted(ctx, file, header, source, recipients), file.Sync(), file.Close())
	if err != nil {
		return fmt.Errorf("encrypting snapshot %q: %w", name, errors.Join(err, os.Remove(to)))
	}
	return nil
}

func writeEncrypted(
	ctx context.Context, w io.Writer, header *zip.FileHeader, source io.Reader, to []age.Recipient,
) error {
	archive := zip.NewWriter(w)
	entry, err := archive.CreateHeader(header)
	if err != nil {
		return err
	}
	cipher, err := age.Encrypt(entry, to...)
	if err != nil {
		return err
	}
	if _, err := io.Copy(io.MultiWriter(contextWriter{ctx}, cipher), source); err != nil {
		return err
	}
	if err := cipher.Close(); err != nil {
		return err
	}
	return archive.Close()
}

// abridgeKeys keeps enough of each to recognise it: an RSA or a post-quantum key fills a screen.
func abridgeKeys(keys []string) string {
	const longest, most = 120, 20
	var short []string
	for _, key := range keys[:min(len(keys), most)] {
		if len(key) > longest {
			key = strings.ToValidUTF8(key[:40]+"…"+key[len(key)-40:], "")
		}
		short = append(short, key)
	}
	return strings.Join(short, " or ")
}

// withEncrypted calls read with the only entry of an encrypted snapshot. It fails for any other file.
func withEncrypted(path string, read func(*zip.File) error) error {
	info, err := os.Stat(path)
	if err != nil || !info.Mode().IsRegular() {
		return cmp.Or(err, fs.ErrInvalid)
	}
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer func() { _ = file.Close() }()
	zipped, err := openArchive(file, info.Size())
	if err != nil {
		return err
	}
	if entry := zipped.database; zipped.state == nil && strings.HasSuffix(entry.Name, encryptedSuffix) &&
		!strings.HasPrefix(entry.Name, databaseDir) {
		return read(entry)
	}
	return errors.New("it is not encrypted")
}

// IsEncrypted reports whether Encrypt could have written the file.
func IsEncrypted(path string) bool {
	return withEncrypted(path, func(*zip.File) error { return nil }) == nil
}

// CheckEncrypted finds what can be found without a key: a file that was cut short or damaged.
func CheckEncrypted(ctx context.Context, path string) error {
	return withEncrypted(path, func(entry *zip.File) error {
		content, err := entry.Open()
		if err != nil {
			return err
		}
		defer func() { _ = content.Close() }()
		_, err = io.Copy(contextWriter{ctx}, entryReader{content})
		return err
	})
}

func decrypt(ctx context.Context, path string, into workDir, identities []Identity) (opened tempFile, err error) {
	err = withEncrypted(path, func(entry *zip.File) error {
		content, err := entry.Open()
		if err != nil {
			return err
		}
		defer func() { _ = content.Close() }()
		noKey := &KeyError{Recipients: fmt.Sprintf("%.3000q", entry.Comment), Tried: len(identities) > 0}
		if !noKey.Tried {
			return noKey
		}
		plain, err := age.Decrypt(content, identities...)
		if _, noMatch := errors.AsType[*age.NoIdentityMatchError](err); noMatch {
			return noKey
		} else if err != nil {
			return fmt.Errorf("it cannot be decrypted: %w", err)
		}
		if err := into.checkSpace(into.dir, int64(entry.UncompressedSize64)); err != nil {
			return err
		}
		if opened, err = into.create(Extension); err != nil {
			return err
		}
		if _, err := io.Copy(io.MultiWriter(contextWriter{ctx}, opened), plain); err != nil {
			return fmt.Errorf("it cannot be decrypted: %w", errors.Join(err, opened.discard()))
		}
		return nil
	})
	return opened, err
}
