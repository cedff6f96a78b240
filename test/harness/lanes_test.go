//go:build linux

package harness

import (
	"slices"
	"testing"
	"testing/synctest"
)

func TestAFreeLaneGoesToTheLongestTest(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		l := newLanes(2, []string{"Longest", "Long"})
		started := make(chan string, 5)
		for _, test := range []string{"First", "Second", "FirstOfMany", "Long/scene", "Longest"} {
			go func() { l.take(test); started <- test }()
			synctest.Wait()
		}
		if len(started) != 2 {
			t.Fatalf("%d tests run in two lanes", len(started))
		}
		if l.take("First") || l.take("First/scene") {
			t.Error("a test took a second lane")
		}
		var order []string
		for range cap(started) {
			order = append(order, <-started)
			l.release(order[len(order)-1])
			synctest.Wait()
		}
		if want := []string{"First", "Second", "Longest", "Long/scene", "FirstOfMany"}; !slices.Equal(order, want) {
			t.Errorf("they started as %q, want %q", order, want)
		}
	})
}
