package hosts

import (
	"bytes"
	"crypto/ed25519"
	"errors"
	"io/fs"
	"net"
	"os"

	"golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// knownHostsFile adds to the library what it does not tell: which of a host's lines are authorities.
type knownHostsFile struct {
	check       ssh.HostKeyCallback
	authorities map[int]bool // by line
	revoked     []ssh.PublicKey
}

// knownHost is what the known_hosts files say of one host.
type knownHost struct {
	keys        []knownhosts.KnownKey
	authorities []ssh.HostKeyCallback
	revoked     []ssh.PublicKey
}

func readKnownHosts(path string) (*knownHostsFile, error) {
	text, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return &knownHostsFile{}, nil
	} else if err != nil {
		return nil, err
	}
	file := &knownHostsFile{authorities: map[int]bool{}}
	usable := false
	for i, line := range bytes.Split(text, []byte("\n")) {
		marker, _, key, _, _, err := ssh.ParseKnownHosts(line)
		usable = usable || err == nil
		switch marker {
		case "cert-authority":
			file.authorities[i+1] = true
		case "revoked":
			file.revoked = append(file.revoked, key)
		}
	}
	if file.check, err = knownhosts.New(path); err != nil && usable {
		return nil, err
	}
	return file, nil
}

// addTo lists a host's lines by asking about a key that no host has.
func (f *knownHostsFile) addTo(known *knownHost, hostPort string) error {
	if f.check == nil {
		return nil
	}
	nobody, err := ssh.NewPublicKey(make(ed25519.PublicKey, ed25519.PublicKeySize))
	if err != nil {
		return err
	}
	known.revoked = append(known.revoked, f.revoked...)
	err = f.check(hostPort, &net.TCPAddr{}, nobody)
	mismatch, ok := errors.AsType[*knownhosts.KeyError](err)
	if !ok {
		return err
	}
	for _, line := range mismatch.Want {
		if f.authorities[line.Line] {
			known.authorities = append(known.authorities, f.check)
		} else {
			known.keys = append(known.keys, line)
		}
	}
	return nil
}
