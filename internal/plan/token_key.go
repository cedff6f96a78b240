package plan

import (
	"cmp"

	"rke/internal/pure/config"
	"rke/pki"
)

// newTokens names the restart of the add-ons that gives them tokens of the new key.
const newTokens = "tokens"

// RenewsTokens tells that restart from the one for a new CA.
func (s Step) RenewsTokens() bool { return s.Kind == RestartAddons && s.Name == newTokens }

// tokenKeyIsSwitching holds until every API server has been seen to sign with the new key. Any `up` gets that far.
func (w *World) tokenKeyIsSwitching() bool {
	tokens := w.Record.Keys.Tokens
	return tokens.Stage() != pki.Stable && tokens.SignsSince.IsZero()
}

// advanceTokenKey reports whether the rotation of the service-account key has anything left to do in this run.
// No server signs with a key that another does not accept yet.
func (p *planner) advanceTokenKey() bool {
	asked, stage := *cmp.Or(p.Request.Rotation, &Rotation{}), p.Record.Keys.Tokens.Stage()
	begins := asked.TokenKey && !asked.Finish && stage == pki.Stable
	ends := asked.Finish && stage != pki.Stable
	restarts := (ends || asked.TokenKey) && stage == pki.Overlap && !p.Run.Did(RestartAddons, "", newTokens)
	if !begins && !ends && !restarts && !p.tokenKeyIsSwitching() || p.limited() {
		return false
	}
	if !p.requireHosts(config.Node.IsControlPlane, "the rotation of the service-account key cannot go on") ||
		!p.keysAreInPlace() {
		return true
	}
	switch {
	case begins:
		p.save(amendNewTokenKey, "", "a rotation of the service-account key was asked for")
	case stage == pki.Trusting:
		p.save(amendSignTokens, "", "every API server accepts the new key")
	case p.tokenKeyIsSwitching():
		p.save(amendTokensSigned, "", "every API server signs with the new key")
	case restarts:
		p.add(PhaseAddons, Action{Kind: RestartAddons, Name: newTokens}, "they get tokens of the new key")
	case !asked.Force && !p.Run.Did(ReadTokenHolders, "", ""):
		p.add(PhaseAddons, Action{Kind: ReadTokenHolders}, "")
	case !asked.Force && len(p.TokenHolders) > 0:
		p.block("the old service-account key was not dropped, because these have tokens of it and would lose the API: "+
			"%s. A pod gets a new one when it is replaced, or by itself, as a rule within an hour. "+
			"Make such a Secret anew, and hand its token to whoever uses it. Or add --force", someOf(p.TokenHolders))
	default:
		p.save(amendDropTokenKey, "", "--finish")
	}
	if p.Run.failedAt(RestartAddons, "", newTokens) || p.Run.failedAt(ReadTokenHolders, "", "") {
		p.block("the rotation of the service-account key is unfinished: mend this and run the same command again")
	}
	return true
}
