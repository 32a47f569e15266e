package server

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"stowage.dev/stowage/test/must"
)

func (i *instance) wantSetting(name, want string) {
	i.t.Helper()
	values, err := i.ask(i.t.Context(), "CONFIG", "GET", name).AsStrMap()
	if err != nil || values[name] != want {
		i.t.Errorf("%s is %q, with the error %v, want %q.", name, values[name], err, want)
	}
}

func wantRefusal(t *testing.T, err error, word string) {
	t.Helper()
	if refusal, ok := errors.AsType[*Refusal](err); !ok || !containsFold(refusal.Text, word) {
		t.Errorf("Got %#v, want a Refusal with %q.", err, word)
	}
}

func TestConfigure(t *testing.T) {
	forEachRelease(t, func(t *testing.T, r release) {
		s, ctx := r.start(t), t.Context()
		fixed, err := s.Configure(ctx, map[string]string{
			"maxmemory": "1gb", "save": "900 1 60 5", "cluster-node-timeout": "7000", "databases": "4", "tcp-backlog": "99", "dbfilename": "x.rdb",
		})
		slices.Sort(fixed)
		if want := []string{"databases", "dbfilename", "tcp-backlog"}; err != nil || !slices.Equal(fixed, want) {
			t.Errorf("%v need a restart, with the error %v, want %v.", fixed, err, want)
		}
		s.wantSetting("maxmemory", "1073741824")
		s.wantSetting("save", "900 1 60 5")
		if timeout, err := s.NodeTimeout(ctx); err != nil || timeout != 7*time.Second {
			t.Errorf("The node timeout is %v, with the error %v.", timeout, err)
		}
		if fixed, err := s.Configure(ctx, map[string]string{"databases": "4"}); err != nil || len(fixed) != 1 {
			t.Errorf("With nothing that is live, got %v and %v.", fixed, err)
		}

		for name, value := range map[string]string{"maxmemory-policy": "never", "no-such-setting": "1", "timeout": "1\r\nCONFIG SET maxmemory 1"} {
			_, err := s.Configure(ctx, map[string]string{"databases": "4", "maxmemory": "2gb", name: value})
			wantRefusal(t, err, name)
			s.wantSetting("maxmemory", "1073741824")
		}

		s.kill()
		if _, err := s.Configure(ctx, map[string]string{"maxmemory": "2gb"}); err == nil || errors.As(err, new(*Refusal)) {
			t.Errorf("A server that is down gives %#v, want an error that is no Refusal.", err)
		}
	})
}

func TestSetUser(t *testing.T) {
	forEachRelease(t, func(t *testing.T, r release) {
		s, ctx := r.start(t), t.Context()
		must.Succeed(t, s.SetUser(ctx, "app", strings.Fields("on +ping +time >old")))
		open, err := s.dial(Login{User: "app", Password: "old"})
		must.Succeed(t, err)

		must.Succeed(t, s.SetUser(ctx, "app", strings.Fields("on +ping >new")))
		wantRefusal(t, s.SetUser(ctx, "app", strings.Fields("on +time +nonsense")), "+nonsense")
		// The client would dial again with the old password, so this is the same connection.
		must.Succeed(t, open.do(ctx, "PING"))
		if err := open.do(ctx, "TIME"); err == nil {
			t.Error("The user keeps a right that its rules no longer give.")
		}
		if _, err := s.dial(Login{User: "app", Password: "old"}); err == nil {
			t.Error("The old password still works.")
		}
		_, err = s.dial(Login{User: "app", Password: "new"})
		must.Succeed(t, err)

		must.Succeed(t, s.DeleteUser(ctx, "app"))
		if err := open.do(ctx, "PING"); err == nil {
			t.Error("A deleted user is still connected.")
		}
	})
}

func TestTryRules(t *testing.T) {
	forEachRelease(t, func(t *testing.T, r release) {
		s, ctx := r.start(t), t.Context()
		for rules, word := range map[string]string{"+nonsense": "+nonsense", "+@nonsense": "+@nonsense", "(~a +get": "parenthesis", "~* ~a": "~a"} {
			wantRefusal(t, s.TryRules(ctx, strings.Fields(rules)), word)
		}
		for _, rules := range []string{"", "~app:* +@read +cluster|slots", "+ping (~a:* +get)", "on nopass +@all"} {
			must.Succeed(t, s.TryRules(ctx, strings.Fields(rules)))
		}
		if users, err := s.ask(ctx, "ACL", "USERS").AsStrSlice(); err != nil || !slices.Equal(users, []string{"default"}) {
			t.Errorf("The users are %v, with the error %v.", users, err)
		}
	})
}
