package record

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"

	"rke/internal/pure/config"
	"rke/pki"
	"rke/templates"
)

// The versions of the files that Encode writes. RKE1's have none.
const (
	Format = 2
	// LatestFormat is written only for a record that an rke of Format would damage, by dropping what it does not know.
	LatestFormat = 3
)

func (r Record) format() int {
	hasVirtualIP := r.Config != nil && r.Config.APIVirtualIP != ""
	hasNewSetting := hasVirtualIP || r.Config.OpensHealthChecks() || len(r.Config.EncryptTo()) > 0
	if c := r.Config; c != nil {
		hasNewSetting = hasNewSetting || len(c.Charts) > 0 || c.Ingress.GatewayAPI || !c.Services.KubeProxy.Runs()
	}
	if r.Keys.Tokens.Step > 0 || r.Maintenance != nil || hasNewSetting {
		return LatestFormat
	}
	return Format
}

// MaxSize is the most that is written, and that is read back from a host.
const MaxSize = 16 << 20

// ErrNewerFormat means that a later rke wrote the file.
var ErrNewerFormat = errors.New("a newer rke wrote it")

// file has RKE1's shape where scripts read it, and our record beside that.
type file struct {
	Format  int     `json:"formatVersion,omitempty"`
	Desired section `json:"desiredState"`
	Current section `json:"currentState"`
	Record  *Record `json:"record,omitempty"`
}

type section struct {
	Config     *config.Cluster  `json:"rkeConfig,omitempty"`
	Bundle     map[string]entry `json:"certificatesBundle,omitempty"`
	Encryption string           `json:"encryptionConfig,omitempty"`
}

type entry struct {
	Cert    string `json:"certificatePEM"`
	Key     string `json:"keyPEM"`
	Config  string `json:"config"`
	Name    string `json:"name"`
	Path    string `json:"path"`
	KeyPath string `json:"keyPath"`
}

// Encode gives the file's content. Equal records give equal bytes. It refuses what could not be read again.
func Encode(r Record) ([]byte, error) {
	bundle := map[string]entry{}
	for name, pair := range r.Keys.Pairs() {
		stem := "/etc/kubernetes/ssl/" + name
		e := entry{Cert: pair.Cert, Key: pair.Key, Name: name, Path: stem + ".pem", KeyPath: stem + "-key.pem"}
		if name == pki.AdminName && r.Config != nil {
			e.Config = string(Kubeconfig(r.Config, r.Keys, ""))
		}
		bundle[name] = e
	}
	guard, err := rke1Guard(bundle[pki.KubeCAName].Cert)
	if err != nil {
		return nil, err
	}
	data, err := json.MarshalIndent(file{
		Format:  r.format(),
		Desired: section{Bundle: guard},
		Current: section{Config: r.Config, Bundle: bundle, Encryption: r.Encryption.Config},
		Record:  &r,
	}, "", "  ")
	if err != nil {
		return nil, err
	}
	if data = append(data, '\n'); len(data) > MaxSize {
		return nil, fmt.Errorf("the state would take %.1f MiB, and the limit is %d MiB. It holds cluster.yml with "+
			"its aliases expanded: shorten that, and move large manifests to addons_include",
			float64(len(data))/(1<<20), MaxSize>>20)
	}
	if _, err := Decode(data); err != nil {
		return nil, fmt.Errorf("the new state was not saved, since it could not be read again: %w", err)
	}
	return data, nil
}

// Decode reads a file of ours or of RKE1's.
func Decode(data []byte) (Record, error) {
	if len(bytes.TrimSpace(data)) == 0 {
		return Record{}, errors.New("it is empty")
	}
	var version struct {
		Format int `json:"formatVersion"`
	}
	if err := json.Unmarshal(data, &version); err != nil {
		return Record{}, fmt.Errorf("it is cut short or is not a state file: %w", err)
	}
	if version.Format > LatestFormat {
		return Record{}, fmt.Errorf("%w (format %d; this one reads up to %d)",
			ErrNewerFormat, version.Format, LatestFormat)
	}
	var f file
	if err := json.Unmarshal(data, &f); err != nil {
		return Record{}, fmt.Errorf("it is damaged: %w", err)
	}
	if f.Format < 0 || f.Format == 0 && f.Record != nil {
		return Record{}, errors.New("it is damaged: its formatVersion is missing, or is below 1")
	}
	if f.Format < Format {
		f.dropStrayKeys()
	}
	if f.Format == 0 {
		return fromRKE1(f)
	}
	if f.Record == nil || !f.Record.Exists() || f.Current.Config == nil {
		return Record{}, errors.New("it lacks the cluster's keys or nodes")
	}
	f.Record.Config = f.Current.Config
	if err := f.Record.check(); err != nil {
		return Record{}, fmt.Errorf("it is damaged: %w", err)
	}
	if f.Format == 1 {
		f.Record.deriveLineage()
		// The rke of that format ended no change of encryption with a purge.
		f.Record.PurgeDue = f.Record.Encryption.Config != "" && !f.Record.Config.ExternalEtcd()
		f.Record.Takeover.Kept = templates.MigrateSettings(f.Record.Config, f.Record.Takeover.Kept)
	} else if f.Record.Lineage == "" {
		return Record{}, errors.New("it lacks the cluster's lineage")
	}
	return *f.Record, nil
}

// dropStrayKeys forgets a private key that was pasted in place of a path, which earlier releases recorded.
func (f *file) dropStrayKeys() {
	for _, s := range []*section{&f.Desired, &f.Current} {
		if s.Config != nil {
			s.Config = s.Config.WithoutStrayKeys()
		}
	}
	if f.Record != nil {
		f.Record.Departed = (&config.Cluster{Nodes: f.Record.Departed}).WithoutStrayKeys().Nodes
	}
}

func fromRKE1(f file) (Record, error) {
	// RKE1 leaves currentState empty after --init, an early failure or a restore.
	s := f.Current
	if s.Config == nil || len(s.Bundle) == 0 {
		s = f.Desired
	}
	if s.Config == nil || len(s.Bundle) == 0 {
		return Record{}, errors.New("it lacks the cluster's keys or nodes")
	}
	pairs := map[string]pki.Pair{}
	for name, e := range s.Bundle {
		pairs[name] = pki.Pair{Cert: e.Cert, Key: e.Key}
	}
	keys, err := pki.FromPairs(pairs)
	if err != nil {
		return Record{}, fmt.Errorf("its certificates are unusable: %w", err)
	}
	r := Record{
		FromRKE1:   true,
		Pinned:     s.Config.Pinned(),
		Keys:       keys,
		Issuer:     cmp.Or(s.Config.Services.KubeAPI.ExtraArgs["service-account-issuer"], DefaultIssuer),
		Audiences:  cmp.Or(s.Config.Services.KubeAPI.ExtraArgs["api-audiences"], DefaultAudiences),
		Encryption: Encryption{Config: cmp.Or(f.Current.Encryption, f.Desired.Encryption)},
		Takeover:   Takeover{Converting: true},
		Config:     s.Config,
	}
	if f.Current.Config != nil {
		r.Etcd.Stage = Formed
	}
	if v, err := config.ParseVersion(r.Pinned.KubernetesVersion); err == nil {
		r.Pinned.KubernetesVersion = v.String()
	}
	// Image pins decided what RKE1 ran, whatever its version key says.
	if v, ok := config.TagVersion(s.Config.SystemImages.Kubernetes); ok {
		r.Pinned.KubernetesVersion = v.String()
	}
	if v, ok := config.TagVersion(s.Config.SystemImages.Etcd); ok {
		r.EtcdVersion = v.String()
	}
	r.deriveLineage()
	return r, nil
}

// RKE1's issuer and audience. New clusters accept them too, since users' files and charts name them.
const (
	DefaultIssuer    = "rke"
	DefaultAudiences = "unknown"
)
