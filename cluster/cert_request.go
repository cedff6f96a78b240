package cluster

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"rke/internal/client/state"
	"rke/internal/pure/config"
	"rke/pki"
	"rke/services"
)

// WriteSigningRequests puts a key and a request into dir for each certificate that a resolved file needs.
// It returns the names of the requests that are new. A key is never replaced.
func WriteSigningRequests(c *config.Cluster, keys pki.Bundle, dir string) (written []string, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	_, noEtcdCA := os.Stat(filepath.Join(dir, pki.EtcdCAName+".pem"))
	for _, leaf := range services.CustomLeaves(c, !keys.IssuesForEtcd() || noEtcdCA == nil) {
		stem := filepath.Join(dir, leaf.CustomName())
		keyPath, requestPath := stem+"-key.pem", stem+"-csr.pem"
		oldKey, keyErr := readIfPresent(keyPath)
		oldRequest, requestErr := readIfPresent(requestPath)
		if err := errors.Join(keyErr, requestErr); err != nil {
			return written, err
		}
		request, key, err := pki.CSR(leaf, oldKey, oldRequest)
		if err == nil && key != oldKey {
			err = state.Write(keyPath, []byte(key))
		}
		if err == nil && request != oldRequest {
			written = append(written, filepath.Base(requestPath))
			err = state.Write(requestPath, []byte(request))
		}
		if err != nil {
			return written, fmt.Errorf("%s: %w", dir, err)
		}
	}
	return written, nil
}

func readIfPresent(path string) (string, error) {
	content, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return "", nil
	}
	return string(content), err
}
