package plan

import (
	"errors"
	"strings"
	"testing"

	"rke/internal/pure/machine"
)

func TestASickAPIServerIsTheCauseOfWhatFailedForLackOfIt(t *testing.T) {
	for first, want := range map[Kind]string{
		AwaitRegistered: "TLS failed", AwaitAddon: "TLS failed", ReadAPI: "TLS failed", Pull: "came first",
	} {
		w := &World{}
		w.Run.failures = []Failure{
			{Step{Action: Action{Kind: first}}, errors.New("came first")},
			{Step{Action: Action{Kind: AwaitComponent, Name: machine.APIServer}}, errors.New("TLS failed")},
		}
		texts := w.failureTexts()
		if len(texts) != 2 || !strings.Contains(texts[0], want) {
			t.Errorf("after a failed %s, got %q, want %q first", first, texts, want)
		}
	}
}
