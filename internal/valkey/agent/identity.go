package agent

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"regexp"

	"stowage.dev/stowage/internal/valkey/server"
)

// identity is nil if there is no whole nodes.conf.
func (v volumes) identity() (server.View, error) { return readIdentity(v.nodeConf()) }

func readIdentity(path string) (server.View, error) {
	text, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	return wholeIdentity(text), nil
}

// lastLine tells a whole nodes.conf from one that was cut between two lines.
var lastLine = regexp.MustCompile(`\nvars .*\n\s*$`)

func wholeIdentity(text []byte) server.View {
	if view, err := server.ParseView(string(text)); err == nil && lastLine.Match(text) {
		return view
	}
	return nil
}

func (v volumes) setIdentityAside() error {
	if err := os.Rename(v.nodeConf(), v.nodeConf()+".damaged"); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (v volumes) forgetIdentity() error {
	return errors.Join(os.RemoveAll(v.nodeConfCopy()), os.RemoveAll(v.nodeConf()))
}

// demote has the server start as a replica.
func (v volumes) demote(successor server.Node) error {
	text, err := os.ReadFile(v.nodeConf())
	if err != nil {
		return err
	}
	edited, err := server.Demote(string(text), successor)
	if err != nil {
		return err
	}
	return replaceFile(v.nodeConf(), []byte(edited))
}

// restoreIdentity also replaces one that was made while the data volume was away. That would give up the data's keys.
func (v volumes) restoreIdentity() error {
	view, err := v.identity()
	if err == nil && view == nil {
		err = v.setIdentityAside()
	}
	if err != nil {
		return err
	}
	if spare, _ := readIdentity(v.nodeConfCopy()); view != nil && (spare == nil || spare.Me().ID == view.Me().ID) {
		return nil
	}
	return copyIdentity(v.nodeConfCopy(), v.nodeConf())
}

func (v volumes) backUpIdentity() error {
	if !v.Durable || !v.NodeConfApart {
		return nil
	}
	return copyIdentity(v.nodeConf(), v.nodeConfCopy())
}

func copyIdentity(from, to string) error {
	text, err := os.ReadFile(from)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if present, _ := os.ReadFile(to); err != nil || bytes.Equal(text, present) || wholeIdentity(text) == nil {
		return err
	}
	return replaceFile(to, text)
}
