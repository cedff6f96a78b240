package addons

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	utilio "k8s.io/utils/io"

	"rke/internal/client/downloads"
	"rke/internal/pure/config"
	"rke/templates"
)

const (
	maxManifest     = 32 << 20
	maxUserObjects  = 5000 // so that their names fit in one ConfigMap
	downloadTimeout = time.Minute
)

var errTooLarge = fmt.Errorf("it is larger than %d MiB", maxManifest>>20)

// Facts are what the add-ons depend on besides cluster.yml.
type Facts = templates.Facts

// Load returns the add-ons of a resolved Cluster, in order. It reads files and URLs, but contacts no cluster.
func Load(ctx context.Context, c *config.Cluster, facts Facts, store *downloads.Store) ([]templates.Addon, error) {
	in := templates.Input{Cluster: c, Facts: facts, Downloads: map[string][]byte{}}
	for _, pin := range templates.Pins(c, facts) {
		text, err := readPinned(ctx, pin, store)
		if err != nil {
			return nil, err
		}
		if earlier := in.Downloads[pin.Addon]; earlier != nil {
			text = slices.Concat(earlier, []byte("\n---\n"), text)
		}
		in.Downloads[pin.Addon] = text
	}
	addons, err := templates.Render(in)
	if err != nil {
		return nil, err
	}
	objects, err := userObjects(ctx, c, store)
	if err == nil {
		err = checkUserIngresses(addons, objects)
	}
	if err != nil {
		return nil, err
	}
	return withUserObjects(addons, objects)
}

func userObjects(ctx context.Context, c *config.Cluster, store *downloads.Store) ([]*object, error) {
	var budget templates.Budget
	inline, err := budget.Parse([]byte(c.Addons))
	if err != nil {
		return nil, fmt.Errorf("addons: %w", err)
	}
	included := make([][]*object, len(c.AddonsInclude))
	err = each(c.AddonsInclude, func(i int, source string) error {
		var text []byte
		var err error
		if strings.HasPrefix(source, "http://") || strings.HasPrefix(source, "https://") {
			// A query may hold a token, and may also be all that tells two URLs apart.
			name := withoutCredentials(source) + "#" + templates.Digest(source)
			text, err = store.Get(ctx, name, func(ctx context.Context) ([]byte, error) { return download(ctx, source) })
			source = withoutCredentials(source)
		} else {
			text, err = readFile(source)
		}
		if err == nil {
			included[i], err = budget.Parse(text)
		}
		if err != nil {
			return fmt.Errorf("addons_include: %s: %w", source, err)
		}
		return nil
	})
	objects := append(inline, slices.Concat(included...)...)
	if len(objects) > maxUserObjects {
		return nil, fmt.Errorf("addons and addons_include hold %d objects, and the limit is %d: "+
			"apply the rest with kubectl or Helm", len(objects), maxUserObjects)
	}
	return objects, err
}

// readPinned returns the user's copy, the cached one or a download, and only ever the pinned content.
func readPinned(ctx context.Context, pin templates.Pin, store *downloads.Store) ([]byte, error) {
	if pin.File != "" {
		text, err := readFile(pin.File)
		if err == nil {
			err = verify(text, pin)
		}
		if err != nil {
			return nil, fmt.Errorf("%s.manifest: %s: %w; it must be an unchanged copy of %s",
				pin.Addon, pin.File, err, pin.URL)
		}
		return text, nil
	}
	cache, noCache := os.UserCacheDir()
	cache = filepath.Join(cache, "rke", "manifests", pin.SHA256+".yaml")
	cached := false
	text, err := store.GetPinned(ctx, pin.URL, func(ctx context.Context) ([]byte, error) {
		text, err := readFile(cache)
		if cached = noCache == nil && err == nil && verify(text, pin) == nil; cached {
			return text, nil
		}
		return download(ctx, pin.URL)
	})
	if err == nil {
		err = verify(text, pin)
	}
	if err != nil {
		cure := "bring it in an archive of `rke images save`"
		if pin.Addon != templates.GatewayAPI {
			cure = "fetch it elsewhere and name the file in " + pin.Addon + ".manifest, or " + cure
		}
		return nil, fmt.Errorf("downloading %s: %w; %s", pin.URL, err, cure)
	}
	// The cache is checked on every read, so a failed or torn write costs only another download.
	if !cached && noCache == nil && os.MkdirAll(filepath.Dir(cache), 0o700) == nil {
		_ = os.WriteFile(cache, text, 0o600)
	}
	return text, nil
}

func verify(text []byte, pin templates.Pin) error {
	if sum := sha256.Sum256(text); hex.EncodeToString(sum[:]) != pin.SHA256 {
		return fmt.Errorf("its SHA-256 is %x, not %s", sum, pin.SHA256)
	}
	return nil
}

func readFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, errors.Unwrap(err) // callers name the file
	}
	defer func() { _ = file.Close() }()
	return readLimited(file)
}

func download(ctx context.Context, address string) ([]byte, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, errors.New("it is not a valid URL")
	}
	response, err := (&http.Client{Timeout: downloadTimeout}).Do(request)
	if err != nil {
		return nil, errors.Unwrap(err) // the outer error quotes the URL, which may hold a token
	}
	defer func() { _ = response.Body.Close() }()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("the server answered %s", response.Status)
	}
	return readLimited(response.Body)
}

func readLimited(r io.Reader) ([]byte, error) {
	text, err := utilio.ReadAtMost(r, maxManifest+1)
	if errors.Is(err, utilio.ErrLimitReached) {
		return nil, errTooLarge
	}
	return text, err
}

func withoutCredentials(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return "an entry"
	}
	return u.Scheme + "://" + u.Host + u.Path
}
