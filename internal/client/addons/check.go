package addons

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	utilyaml "k8s.io/apimachinery/pkg/util/yaml"

	"rke/internal/pure/config"
	"rke/templates"
)

// Check is Load without the network: it passes over what would have to be downloaded.
// Its error joins a config.KeyError for each source that is at fault.
func Check(ctx context.Context, c *config.Cluster, facts Facts) error {
	keep := map[string]bool{}
	maps.Copy(keep, facts.Keep)
	for _, pin := range templates.Pins(c, facts) {
		keep[pin.Addon] = pin.File == ""
	}
	facts.Keep = keep
	isURL := func(source string) bool { return strings.Contains(source, "://") }
	local := *c
	local.AddonsInclude = slices.DeleteFunc(slices.Clone(c.AddonsInclude), isURL)
	_, whole := Load(ctx, &local, facts, nil)
	if whole == nil {
		return nil
	}

	// Load stops at the first fault, so each source is now tried alone.
	var errs []error
	local.Addons, local.AddonsInclude = "", nil
	if _, err := Load(ctx, &local, facts, nil); err != nil {
		errs = append(errs, blameNamedKey(err))
	}
	if _, err := templates.Parse([]byte(c.Addons)); err != nil {
		errs = append(errs, &config.KeyError{Key: "addons", Line: lineOf(c.Addons, err), Err: err})
	}
	for i, source := range c.AddonsInclude {
		if isURL(source) {
			continue
		}
		if _, err := userObjects(ctx, &config.Cluster{AddonsInclude: []string{source}}, nil); err != nil {
			err = errors.New(strings.TrimPrefix(err.Error(), "addons_include: "))
			errs = append(errs, &config.KeyError{Key: fmt.Sprintf("addons_include[%d]", i), Err: err})
		}
	}
	if len(errs) == 0 { // together they pass a limit
		return whole
	}
	return errors.Join(errs...)
}

var faultPosition = regexp.MustCompile(`^document (\d+)(?:.*: line (\d+))?`)

// lineOf turns the document and line that an error of templates.Parse names into a line of the whole text.
func lineOf(text string, err error) int {
	position := faultPosition.FindStringSubmatch(err.Error())
	if position == nil {
		return 0
	}
	document, _ := strconv.Atoi(position[1])
	line, _ := strconv.Atoi(position[2])
	line = max(line, 1)
	reader := utilyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(text)))
	for range document - 1 {
		before, _ := reader.Read() // as Parse has done
		line += bytes.Count(before, []byte("\n")) + 1
	}
	return line
}

// blameNamedKey finds the line for an error that begins with a key, such as network.manifest.
func blameNamedKey(err error) error {
	key, rest, found := strings.Cut(err.Error(), ": ")
	if !found || strings.Contains(key, " ") {
		return err
	}
	return &config.KeyError{Key: key, Err: errors.New(rest)}
}
