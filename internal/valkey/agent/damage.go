package agent

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"time"

	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/valkey/server"
)

// damage is what is wrong with a server's own files. Its cause is empty if nothing is known to be.
type damage struct {
	cause string
	// unreadable means that the server cannot start on them.
	unreadable bool
	// aofWhole means that it has lost only its nodes.conf.
	aofWhole bool
}

func (d damage) wait() decision {
	return decision{damaged: true, wait: fmt.Sprintf("Its files are damaged, and no other server has replaced them: %s. They are left as they are. "+
		"Bring back a server that has a copy, or repair %s/db/appendonlydir, or delete the pod and its PVCs to give the data up.", d.cause, contract.DataMount)}
}

// leaveToUser leaves it to the user which of two copies to go on with, as either may have writes that the other lacks.
func (d damage) leaveToUser(replica peer) decision {
	own := "delete the pod and PVCs of " + replica.name
	if d.unreadable {
		own = fmt.Sprintf("repair %s/db/appendonlydir, and %s", contract.DataMount, own)
	}
	return decision{damaged: true, wait: fmt.Sprintf("Its files are damaged: %s. Its replica %s has %d keys, but is not known to have been in sync, "+
		"so both copies are left as they are. To use this server's copy, %s. To use the replica's, delete the pod and PVCs of the waiting server.",
		d.cause, replica.name, replica.facts.Keys, own)}
}

// aofLength is how far the append-only file has been seen to reach. A server starts on one that is shorter without a word.
type aofLength struct {
	File string `json:"file"`
	Size int64  `json:"size"`
	// Alone means that the server knew no other.
	Alone bool `json:"alone,omitempty"`
	// Epoch is the server's, if it had slots.
	Epoch uint64 `json:"epoch,omitempty"`
}

func (v volumes) aofDir() string        { return v.dataDir() + "/appendonlydir" }
func (v volumes) aofManifest() string   { return v.aofDir() + "/appendonly.aof.manifest" }
func (v volumes) aofLengthFile() string { return v.dataDir() + "/aof.extent" }

// notedAOFLength is empty if there is none that can be read.
func (v volumes) notedAOFLength() aofLength {
	var noted aofLength
	if text, err := os.ReadFile(v.aofLengthFile()); err != nil || json.Unmarshal(text, &noted) != nil {
		return aofLength{}
	}
	return noted
}

// aofFiles are those that the manifest lists. The server appends to the last.
func (v volumes) aofFiles() []string {
	text, _ := os.ReadFile(v.aofManifest()) // Without one, none is listed.
	var files []string
	for line := range strings.Lines(string(text)) {
		if fields := strings.Fields(line); len(fields) > 1 && fields[0] == "file" {
			files = append(files, fields[1])
		}
	}
	return files
}

// noteAOFLength writes in place and does not flush, so that it costs little and works on a full disk.
func (v volumes) noteAOFLength(view server.View) error {
	files := v.aofFiles()
	if !v.Durable || len(files) == 0 {
		return nil
	}
	info, err := os.Stat(v.aofDir() + "/" + files[len(files)-1])
	if err != nil {
		return err
	}
	now, noted := aofLength{File: info.Name(), Size: info.Size(), Alone: len(view) == 1}, v.notedAOFLength()
	if me := view.Me(); me.Serves() {
		now.Epoch = me.Epoch
	}
	if now == noted || (now.File == noted.File && now.Size < noted.Size) {
		return nil
	}
	text, _ := json.Marshal(now) // It holds only plain values.
	file, err := os.OpenFile(v.aofLengthFile(), os.O_WRONLY|os.O_CREATE, 0o660)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(file, "%-255s\n", text)
	return errors.Join(err, file.Close())
}

// lastWrite is a time up to which the append-only file has the writes. Its own date also changes when it is cut.
func (v volumes) lastWrite() time.Time {
	if info, err := os.Stat(v.aofLengthFile()); err == nil && v.notedAOFLength().File != "" {
		return info.ModTime()
	}
	return v.lastChange()
}

// lastChange is zero if there is no append-only file.
func (v volumes) lastChange() time.Time {
	var last time.Time
	entries, _ := os.ReadDir(v.aofDir())
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && info.ModTime().After(last) {
			last = info.ModTime()
		}
	}
	return last
}

// unwritten reports whether there is no more than a first start leaves: a manifest, an empty log, and a snapshot of no keys.
func (v volumes) unwritten() bool {
	const emptySnapshot = 128
	entries, err := os.ReadDir(v.aofDir())
	return err == nil && v.notedAOFLength().Size == 0 && !slices.ContainsFunc(entries, func(entry os.DirEntry) bool {
		info, err := entry.Info()
		if err != nil || strings.Contains(entry.Name(), ".1.base.") {
			return err != nil || info.Size() > emptySnapshot
		}
		return info.Size() > 0 && !strings.HasSuffix(entry.Name(), ".manifest")
	})
}

// inspect finds the damage that a server would not complain of, and would write over.
func (v volumes) inspect() damage {
	noted, listed := v.notedAOFLength(), v.aofFiles()
	info, err := os.Stat(v.aofDir() + "/" + noted.File)
	switch {
	case !v.Durable || v.lastChange().IsZero():
		return damage{}
	case len(listed) == 0:
		return damage{cause: "the manifest of its append-only file is missing or empty", unreadable: true}
	case noted.File == "" || err != nil:
		return damage{}
	case !slices.Contains(listed, noted.File):
		return damage{cause: "the manifest of its append-only file does not list " + noted.File, unreadable: true}
	case info.Size() < noted.Size:
		return damage{cause: fmt.Sprintf("%s lacks its last %d bytes", noted.File, noted.Size-info.Size())}
	}
	return damage{}
}

// finding is damage that the files do not show, as they were at the time of their last change.
type finding struct {
	damage
	changed time.Time
}

func (a *agent) noteDamage(d damage) {
	a.log.Error("The server's files are damaged", "cause", d.cause)
	a.set(func() { a.finding = finding{d, a.volumes.lastChange()} })
}

// damage forgets a finding once someone has changed the files, so that a repair is tried.
func (a *agent) damage() damage {
	var found finding
	a.set(func() { found = a.finding })
	if !found.changed.Equal(a.volumes.lastChange()) {
		found = finding{}
	}
	seen := a.volumes.inspect()
	if found.unreadable {
		return found.damage
	}
	return cmp.Or(seen, found.damage)
}

// diagnose reports whether a server has stopped for its files. The next start then deals with them.
func (a *agent) diagnose(said logFindings) (bool, error) {
	switch {
	case said.identity:
		return true, errors.Join(a.volumes.setIdentityAside(), a.volumes.forgetIdentity())
	case said.log != "" && !said.unsuited && !said.loaded && a.Durable:
		a.noteDamage(damage{cause: said.log, unreadable: true})
		return true, nil
	}
	return false, nil
}

// clearDamage ends the damage, as the server is about to start: on what is left, or on nothing.
func (a *agent) clearDamage(setAside bool) error {
	if a.damage().cause == "" {
		return nil
	}
	err := os.RemoveAll(a.volumes.aofLengthFile())
	if setAside && err == nil {
		a.log.Info("Another server has the data, so the damaged files are set aside", "in", a.volumes.damagedDir())
		err = errors.Join(a.volumes.keep(a.volumes.damagedDir(), time.Now()), os.MkdirAll(a.volumes.dataDir(), 0o770))
	}
	if err == nil {
		a.set(func() { a.finding = finding{} })
	}
	return err
}

// recoverNodesConf gets the identity of a server that has data and no nodes.conf back from the others. Under a new one it would
// claim the slots of its keys, and then give its replicas a copy, or lose the keys to its former self.
func (a *agent) recoverNodesConf(ctx context.Context) error {
	mounted, err := a.readFiles()
	if err != nil {
		return err
	}
	others, _, err := a.findPeers(ctx, mounted, slices.Sorted(slices.Values(slices.Concat(slices.Collect(maps.Values(mounted.Shards))...))), nil)
	if err != nil {
		return err
	}
	conf := nodesConfFromPeers(a.Member, others)
	silent := slices.IndexFunc(others, func(m peer) bool { return m.facts == nil && (m.state == nil || !m.state.Empty) })
	inShard := func(m peer) bool { return slices.Contains(mounted.Shards[a.Shard], m.name) }
	replaced, noted := slices.ContainsFunc(others, func(m peer) bool { return m.serves() && inShard(m) }), a.volumes.notedAOFLength()
	// A primary that has missed this server's takeover would have it back as a replica.
	for _, m := range others {
		if inShard(m) && m.facts != nil && m.facts.Me().Serves() && m.facts.Me().Epoch < noted.Epoch {
			return &waitError{contract.Wait{Cause: contract.CauseDamage, Message: fmt.Sprintf("Its nodes.conf is missing or damaged, and it would lose its data to "+
				"the older copy that %s serves. Both are left as they are. Restore the file, or copy out what is needed. "+
				"To go on with the older copy, delete the pod and PVCs of the waiting server.", m.name)}}
		}
	}
	if conf == "" && silent >= 0 && !replaced && !noted.Alone {
		return &waitError{contract.Wait{Cause: contract.CauseDamage, Message: fmt.Sprintf("Its nodes.conf is missing or damaged, and it waits for %s, "+
			"which may know its identity. Its data is left as it is. Bring that server back, or restore the file.", others[silent].name)}}
	}
	if !a.damage().unreadable {
		// Where the log is seen to be short, that comes first.
		a.noteDamage(damage{cause: "its nodes.conf was missing or damaged", aofWhole: noted.File != "" && !a.volumes.isBehind()})
	}
	if conf == "" {
		return nil
	}
	return replaceFile(a.volumes.nodeConf(), []byte(conf))
}

// nodesConfFromPeers is the nodes.conf of a member as the best informed of the others has it, or empty if none knows it.
func nodesConfFromPeers(member string, others []peer) string {
	var best server.Node
	var view server.View
	var witnesses []server.Node
	for _, m := range others {
		if m.facts == nil {
			continue
		}
		witnesses = append(witnesses, m.facts.Me())
		for _, node := range m.facts.View {
			// Of two identities, the one with slots may be that of an earlier volume, whose keys this one never had.
			better := (node.ID == best.ID && node.Epoch > best.Epoch) || (node.ID != best.ID && best.Serves() && !node.Serves())
			if contract.MemberOf(node.Hostname) == member && !node.Handshake && (view == nil || better) {
				best, view = node, m.facts.View
			}
		}
	}
	if view == nil {
		return ""
	}
	return server.Recall(best.ID, view, witnesses)
}
