package grant

import (
	"errors"
	"strings"
	"testing"

	"accelgate/internal/grant/lease"
	"accelgate/internal/testrig"
)

// joins has a holder, whose token is its name, present another's.
func (h *host) joins(name, token, request string) string {
	holder := h.holder(name)
	holder.Token, holder.Joins = name, token
	return outcome(Take(h.cfg, h.inv, h.request(request), holder))
}

func TestAChainOfMembersIsBoundedAndEndsWithItsLease(t *testing.T) {
	h := newHost(t, 1, 0)
	for _, link := range [][3]string{
		{"a", "", "gpu=0"}, {"b", "a", "gpu=0"}, {"c", "b", "gpu=0"}, {"d", "c", "gpu=0"}, {"e", "d", "gpu=0"}, {"f", "e", "4 joins deep"},
	} {
		if got := h.joins(link[0], link[1], "gpu=0"); !strings.Contains(got, link[2]) {
			t.Errorf("%s got %q, want %q", link[0], got, link[2])
		}
	}
	h.end("a")
	if got := h.joins("late", "b", "gpu=0"); !strings.Contains(got, "a member whose lease has ended") {
		t.Error(got)
	}
}

func TestAMembersShareCannotBeJoinedAgain(t *testing.T) {
	testrig.Isolated(t, testrig.V2, func(t *testing.T) {
		h := mixedHost(t)
		if got := h.joins("a", "", "gpu=2+share=10G") + " " + h.joins("b", "a", "gpu=2+share=10G"); got != "gpu=2 gpu=2" {
			t.Fatal(got)
		}
		if got := h.joins("c", "b", "gpu=2+share=10G"); !strings.Contains(got, "a member that has a share") {
			t.Error(got)
		}
	})
}

func TestNobodyJoinsALeaseWhoseTimeIsUp(t *testing.T) {
	h := newHost(t, 1, 0)
	h.joins("a", "", "gpu:1")
	testrig.Check(t, lease.StopMembers(h.cfg, "a", "its time is up"))
	if got := h.joins("late", "a", "gpu=0"); !strings.Contains(got, "not the token of a live lease") {
		t.Error(got)
	}
}

func TestALateCancelLeavesAnotherUsersHoldOfTheSameName(t *testing.T) {
	h := newHost(t, 1, 0)
	hold := func(owner string) {
		_, err := Take(h.cfg, h.inv, h.request("gpu:1"), lease.Holder{Key: "hold:demo", Owner: owner, Lasting: true, Token: owner})
		testrig.Check(t, err)
	}
	hold("bob")
	stale, err := lease.Read(h.cfg)
	testrig.Check(t, errors.Join(err, lease.Drop(h.cfg, "hold:demo", nil)))
	hold("alice")
	h.joins("member", "alice", "gpu=0")
	testrig.Check(t, stale.Stop(h.cfg, stale.Live(), "cancelled"))
	if now, err := lease.Read(h.cfg); err != nil || len(now.Live()) != 2 {
		t.Errorf("want alice's hold and its member: %v, %v", now.Live(), err)
	}
}

func TestNobodyTakesAWaitersPlaceByItsName(t *testing.T) {
	h := newHost(t, 2, 0)
	h.gets("first", "gpu:1", "gpu=1")
	h.queues("big", "gpu:2", "1 of 2 free")
	thief := h.holder("thief")
	thief.Key = "big"
	if got := outcome(Take(h.cfg, h.inv, h.request("gpu:1"), thief)); !strings.Contains(got, "in use by a command that waits") {
		t.Error(got)
	}
}

func FuzzOnlyTheTokenJoins(f *testing.F) {
	for _, seed := range []string{"secret", " secret\r\n", "SECRET", " ", "secret\x00"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, token string) {
		h := newHost(t, 1, 0)
		h.joins("secret", "", "gpu:1")
		if joined := h.joins("member", token, "gpu=0") == "gpu=0"; joined != (strings.TrimSpace(token) == "secret") {
			t.Errorf("%q joined: %v", token, joined)
		}
	})
}
