package config

import (
	"fmt"
	"slices"
	"strings"
)

// uses gives the removed names that a service sets.
func (rm removal) uses(s *Service) []string {
	used := append(sortedKeys(s.ExtraArgs), sortedKeys(s.ExtraArgsArray)...)
	if rm.within != "" {
		isSeparator := func(c rune) bool { return strings.ContainsRune(",= ", c) }
		used = strings.FieldsFunc(strings.Join(s.FlagValues(rm.within), ","), isSeparator)
	}
	removed := strings.Fields(rm.names)
	return slices.DeleteFunc(used, func(name string) bool {
		return !slices.ContainsFunc(removed, func(pattern string) bool {
			start, open := strings.CutSuffix(pattern, "*")
			return name == pattern || open && strings.HasPrefix(name, start)
		})
	})
}

// checkFlags finds what the chosen version has removed. Until that is known it can only warn.
func (r *reader) checkFlags(at place, c *Cluster) {
	_, _, known := parseLoosely(c.KubernetesVersion)
	services := c.Services.byKey()
	for _, rm := range removals() {
		minor, release := c.Version().Minor, fmt.Sprintf("Kubernetes 1.%d", rm.minor)
		if rm.service == "etcd" {
			minor, release = c.EtcdVersion().Minor, fmt.Sprintf("etcd 3.%d", rm.minor)
		} else if rm.minor == 0 {
			release = "before Kubernetes 1.28"
		}
		if minor < rm.minor || rm.service == "etcd" && c.ExternalEtcd() {
			continue
		}
		report := r.warn
		if known || rm.minor == 0 {
			report = r.fail
		}
		for _, key := range sortedKeys(services) {
			if key != rm.service && (rm.service != "" || key == "etcd") {
				continue
			}
			for _, name := range rm.uses(services[key]) {
				report(rm.place(at.key(key), services[key], name), "%s is gone since %s, "+
					"and the component refuses to start with it; delete it", printable(name), release)
			}
		}
	}
}

func (rm removal) place(service place, s *Service, name string) place {
	if rm.within != "" {
		name = rm.within
	}
	if _, ok := s.ExtraArgs[name]; ok {
		return service.key("extra_args").key(name)
	}
	return service.key("extra_args_array").key(name)
}
