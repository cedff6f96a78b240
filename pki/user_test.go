package pki

import (
	"testing"
	"time"
)

func TestAUsersLoginEndsAndIsNotOfTheSystem(t *testing.T) {
	now := time.Now()
	b, err := New(false, now)
	if err != nil {
		t.Fatal(err)
	}
	login, err := b.IssueUser(User{"alice", []string{"dev"}, time.Hour}, now)
	if err != nil || !login.AcceptedBy(b.Kube.Trust(), now) || login.AcceptedBy(b.Kube.Trust(),
		now.Add(61*time.Minute)) {
		t.Errorf("it should work for an hour: %v", err)
	}
	for _, u := range []User{
		{"alice", []string{"system:masters"}, time.Hour}, {"system:kube-scheduler", nil, time.Hour},
		{APIServerName, nil, time.Hour}, {"", nil, time.Hour}, {"alice", []string{""}, time.Hour},
		{"alice", nil, 0}, {"alice", nil, MaxUserTTL + 1},
	} {
		if _, err := b.IssueUser(u, now); err == nil {
			t.Errorf("%+v got a login", u)
		}
	}
}

func TestNothingBringsARetiredTokenKeyBack(t *testing.T) {
	first, err := New(false, time.Now())
	other, otherErr := New(false, time.Now())
	rotated := first
	for i := 0; i < 4 && err == nil; i++ {
		rotated, err = rotated.AdvanceTokenKeys(time.Now())
	}
	if err != nil || otherErr != nil {
		t.Fatal(err, otherErr)
	}
	if rotated.ServiceAccount == first.ServiceAccount || rotated.Tokens.Stage() != Stable {
		t.Fatal("four stages should end a rotation")
	}
	if first.WithNewerTokenKeys(rotated).ServiceAccount != rotated.ServiceAccount ||
		rotated.WithNewerTokenKeys(first).ServiceAccount != rotated.ServiceAccount ||
		rotated.WithCustom(first).ServiceAccount != rotated.ServiceAccount {
		t.Error("the old key is back")
	}
	if other.WithNewerTokenKeys(rotated).ServiceAccount != other.ServiceAccount {
		t.Error("another cluster got the key")
	}
}
