package fleet

import (
	"slices"
	"sync"

	"rke/internal/client/charts"
	"rke/internal/pure/config"
	"rke/internal/pure/record"
	"rke/internal/tools/redact"
)

// Filter knows the secrets of cluster.yml and of the record. It is safe for concurrent use.
func (f *Fleet) Filter() redact.Filter { return (*f.filter.Load())() }

// Redact takes secrets out of what a program has logged.
func (f *Fleet) Redact(text string) string { return f.Filter().Text(text) }

// learnSecrets leaves the work until a filter is needed, which most runs never do.
func (f *Fleet) learnSecrets(r record.Record) {
	f.filter.Store(new(sync.OnceValue(func() redact.Filter {
		secrets := slices.Concat(f.file.Secrets(), charts.Secrets(f.file), config.SecretsIn(r.Encryption.Config))
		for _, stage := range r.Encryption.Pending {
			secrets = append(secrets, config.SecretsIn(stage.Config)...)
		}
		if r.Config != nil {
			secrets = append(secrets, r.Config.Secrets()...) // RKE1 recorded them
		}
		return redact.New(secrets)
	})))
}
