package plan

import (
	"bytes"
	"fmt"

	"rke/internal/pure/config"
	"rke/internal/pure/encryption"
	"rke/internal/pure/machine"
	"rke/internal/pure/record"
	"rke/services"
)

// revertedHosts refuses to overwrite the only keys that open etcd's data, as on machines that went back to a disk
// image from before a key was dropped. A minority that is behind does no harm: the other members' data wins.
func (p *planner) revertedHosts() error {
	e := p.Record.Etcd
	if e.Stage != record.Formed || e.Restore != nil || p.Record.FromRKE1 {
		return nil
	}
	members := only(p.Wanted(EtcdOrControlPlane), p.holdsOurData)
	behind, current := p.byEncryptionKey(members)
	if len(members) > 0 && len(behind)+len(current) == 0 {
		// An image from RKE1's time has the keys only beside the API servers.
		behind, current = p.byEncryptionKey(only(p.Wanted(config.Node.IsControlPlane), (*Host).Usable))
	}
	if len(behind) <= len(current) {
		return nil
	}
	stored, _ := p.encryptionOn(behind[0])
	return fmt.Errorf("etcd's data on %s is stored %s, which the state file can no longer read. Were these machines "+
		"reverted to an older disk image? To go on from that image, revert any other etcd and "+
		"control plane hosts too, then run `rke util get-state-file`. To return to newer data, run "+
		"`rke etcd snapshot-restore --name NAME`",
		Labels(behind), encryption.Unreadable(stored, p.Record.Encryption.Config))
}

// byEncryptionKey sorts hosts by whether the record reads what the cluster wrote when they last heard of it.
func (w *World) byEncryptionKey(hosts []*Host) (behind, current []*Host) {
	for _, h := range hosts {
		switch stored, known := w.encryptionOn(h); {
		case !known:
		case encryption.Unreadable(stored, w.Record.Encryption.Config) != "":
			behind = append(behind, h)
		default:
			current = append(current, h)
		}
	}
	return behind, current
}

// encryptionOn gives the encryption config in a host's copy of the state, or else its API server's.
func (w *World) encryptionOn(h *Host) (stored string, known bool) {
	content := h.Disk.Files[machine.StateCopyFile].Content
	if len(content) > 0 && bytes.Equal(content, w.StateFile) {
		return w.Record.Encryption.Config, true
	}
	if copied, err := w.stateOn(h); err == nil && len(content) > 0 {
		return copied.Encryption.Config, true
	}
	file, exists := h.Disk.Files[services.EncryptionFile]
	inUse := h.Flag(machine.APIServer, "encryption-provider-config") == machine.ConfigDir+"/"+services.EncryptionFile
	return string(file.Content), exists && inUse
}
