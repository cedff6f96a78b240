package services

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"rke/internal/pure/config"
)

// addCloud hands the node over to an external cloud controller. No component of ours reads the
// config file: it is on every host for the pods of that controller and of storage drivers.
func (n node) addCloud(f flags, files fileSet) error {
	provider := n.Cluster.CloudProvider
	text, err := cloudConfig(provider)
	if err != nil {
		return blame("cloud_provider", err)
	}
	if text != "" {
		files.private(cloudConfigFile, text)
	}
	if text != "" || provider.Name != "" && provider.Name != "none" {
		f["cloud-provider"] = "external"
	}
	return nil
}

// iniSection maps a block of cluster.yml to a section of a provider's file.
type iniSection struct {
	block, title string
	named        bool // the block holds one section for each name
	joinWords    bool // the provider spells subnet-id as subnetid
}

func cloudConfig(p config.CloudProvider) (string, error) {
	global := iniSection{block: "global", title: "Global"}
	switch {
	case p.Custom != "":
		return p.Custom, nil
	case len(p.Harvester) > 0:
		text, _ := p.Harvester["cloud_config"].(string)
		return text, nil
	case len(p.Azure) > 0:
		text, err := json.MarshalIndent(p.Azure, "", "  ")
		return string(text) + "\n", err
	case len(p.VSphere) > 0:
		return renderINI(p.VSphere, global, iniSection{block: "virtual_center", title: "VirtualCenter", named: true})
	case len(p.OpenStack) > 0:
		return renderINI(p.OpenStack, global,
			iniSection{block: "load_balancer", title: "LoadBalancer"},
			iniSection{block: "block_storage", title: "BlockStorage"},
			iniSection{block: "route", title: "Route"}, iniSection{block: "metadata", title: "Metadata"})
	}
	global.joinWords = true
	return renderINI(p.AWS, global, iniSection{
		block: "service_override", title: "ServiceOverride", named: true, joinWords: true,
	})
}

func renderINI(blocks object, sections ...iniSection) (string, error) {
	var out strings.Builder
	for _, section := range sections {
		block, _ := blocks[section.block].(object)
		if !section.named {
			if err := section.write(&out, section.title, block); err != nil {
				return "", err
			}
			continue
		}
		for _, name := range slices.Sorted(maps.Keys(block)) {
			values, _ := block[name].(object)
			if err := section.write(&out, section.title+" "+iniQuote(name), values); err != nil {
				return "", err
			}
		}
	}
	return out.String(), nil
}

var iniKey = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]*$`)

func (s iniSection) write(out *strings.Builder, header string, values object) error {
	if len(values) == 0 && !s.named {
		return nil
	}
	out.WriteString("[" + header + "]\n")
	for _, key := range slices.Sorted(maps.Keys(values)) {
		name := strings.ReplaceAll(key, "_", "-")
		if !iniKey.MatchString(name) {
			return fmt.Errorf("%s has the key %q, but a key holds only letters, digits and hyphens", s.block, key)
		}
		if s.joinWords {
			name = strings.ReplaceAll(name, "-", "")
		}
		var text string
		switch value := values[key].(type) {
		case nil:
		case object, []any:
			return fmt.Errorf("%s.%s must be a single value; use customCloudProvider for anything more", s.block, key)
		case float64:
			text = strconv.FormatFloat(value, 'f', -1, 64)
		default:
			text = fmt.Sprint(value)
		}
		if text != "" {
			out.WriteString(name + " = " + iniQuote(text) + "\n")
		}
	}
	out.WriteString("\n")
	return nil
}

// iniQuote uses just the escapes that the providers' parser, gcfg, knows.
func iniQuote(text string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`, "\t", `\t`).Replace(text) + `"`
}
