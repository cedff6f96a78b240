package plan

import (
	"rke/internal/pure/record"
	"rke/pki"
)

func revivesCA(present, snapshot record.Record) bool {
	return present.Exists() && present.ID() == snapshot.ID() && snapshot.Keys.Revives(present.Keys)
}

// rotationAfterRestore is the command that retires the CA of these keys once more.
func rotationAfterRestore(keys pki.Bundle) string {
	const finish = "`rke cert rotate --finish`"
	switch {
	case keys.Custom():
		return "`rke up --custom-certs` with certificates from the newer CA"
	case keys.Stage() == pki.Overlap:
		return finish
	}
	return "`rke cert rotate --rotate-ca`, then " + finish
}

// RetiredCAWarning is what to say before anything else if the snapshot is from before a CA rotation, or "".
// Ask it under the record that the restore would replace.
func (w *World) RetiredCAWarning(snapshot record.Record) string {
	if !revivesCA(w.Record, snapshot) {
		return ""
	}
	return "The snapshot is from before the end of a CA rotation. With it the retired CA is trusted again, " +
		"and so is every kubeconfig and key that it signed. After the restore, run " +
		rotationAfterRestore(snapshot.Keys)
}
