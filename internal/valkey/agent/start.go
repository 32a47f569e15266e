package agent

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/valkey/server"
)

const (
	// forcedElectionTimeout is how long a forced election gets, before the replica takes over without one.
	forcedElectionTimeout = 2 * time.Second
	// silenceSlack allows for the whole seconds in which a replica counts.
	silenceSlack = 2 * time.Second
)

// restart is what a server knows as it is about to start again.
type restart struct {
	// view is its nodes.conf.
	view server.View
	// intact means that it has its whole append-only file, which was last written idle ago. Empty means that it has none.
	intact, empty bool
	idle          time.Duration
	// unwritten means that no key has ever reached that file.
	unwritten bool
	damage    damage
	peers     []peer
	// asked is the time since a replica was first asked to take over, or 0.
	asked time.Duration
}

// decision is to start, unless it has a wait. It may also ask a replica to take over.
type decision struct {
	wait string
	// damaged means that it waits for a repair of its files, or for a server that can replace them.
	damaged bool
	promote *peer
	way     server.Failover
	// noCopy means that no other server has the shard's data.
	noCopy bool
	// follow has taken over from a server that has lost data. Until it heard of that, it would serve its slots empty, and
	// wipe the replicas that have not heard either.
	follow *peer
	// replaced means that a healthy server has the data, so that damaged files can be set aside.
	replaced bool
	// yield means that only a peer which missed a failover has a copy. The operator gives that one the slots, once this
	// server has given up its identity.
	yield bool
}

// mayHaveReplicas reports whether replicas may have keys that the server has to give them. A new shard gets its first keys
// before it has a slot, and a replica that took over then may not have those slots open.
func (r restart) mayHaveReplicas() bool {
	me := r.view.Me()
	return me.Serves() || (!me.Replica && len(r.view) > 1 && !r.intact)
}

// successor is the peer, if any, that has taken the server's place.
func (r restart) successor() *peer {
	me := r.view.Me()
	successors := slices.DeleteFunc(slices.Clone(r.peers), func(m peer) bool {
		if m.facts == nil || m.facts.Me().Replica {
			return true
		}
		if me.Serves() {
			return !m.facts.Me().Serves() || m.facts.Me().Epoch < me.Epoch
		}
		return !m.facts.Me().Serves() && m.facts.Keys == 0
	})
	if len(successors) == 0 {
		return nil
	}
	return new(slices.MaxFunc(successors, func(a, b peer) int { return cmp.Compare(a.facts.Me().Epoch, b.facts.Me().Epoch) }))
}

// decide decides whether a server may start.
func (r restart) decide() decision {
	me, next := r.view.Me(), decision{}
	if r.mayHaveReplicas() {
		next = r.decideForPrimary()
	} else {
		blank := len(r.view) == 1 && !me.Replica
		next.replaced = (blank && r.damage.unreadable && r.unwritten) || slices.ContainsFunc(r.peers, func(m peer) bool {
			return m.serves() || (m.facts != nil && m.facts.Me().ID == me.PrimaryID && !m.facts.Me().Replica)
		})
	}
	if r.damage.unreadable && next.wait == "" && !next.replaced {
		return r.damage.wait()
	}
	return next
}

// decideForPrimary sees to it that a primary has no less than its replicas, which will copy it. Even an append-only file may
// lack the last moments, as the server does not write to it while a sync is under way.
func (r restart) decideForPrimary() decision {
	me := r.view.Me()
	if successor := r.successor(); successor != nil {
		// As a replica it would give up the slots that the successor lacks, and nobody would have them.
		if r.intact || me.Slots.Common(successor.facts.Me().Slots).Count() < me.Slots.Count() {
			return decision{}
		}
		return decision{follow: successor, replaced: true}
	}
	var copies []peer
	var stale *peer
	var unknown, older string
	missed := false
	for _, m := range r.peers {
		switch {
		case m.follows(me.ID) && r.worthPromoting(m.facts):
			copies = append(copies, m)
		case m.follows(me.ID) && r.damage.cause != "":
			if m.facts.Keys > 0 && !r.damage.aofWhole {
				stale = &m
			}
		case r.missedFailover(m) && r.empty && me.Serves():
			missed = true
		case m.facts == nil && r.mayHoldCopy(m), m.facts != nil && m.facts.Keys > 0 && !r.intact && (me.Serves() || len(me.Importing) > 0):
			unknown = m.name
			if m.facts != nil && m.facts.Me().Serves() {
				older = m.name
			}
		}
	}
	switch {
	case r.intact && r.asked > server.FailoverLifetime, r.intact && len(copies) == 0 && r.asked == 0:
		return decision{}
	case len(copies) == 0 && r.intact:
		return decision{wait: "It has asked a replica to take over, and waits to see whether it does."}
	case len(copies) == 0 && older != "":
		return decision{wait: fmt.Sprintf("It has lost data, and would wipe the older copy that %s serves. "+
			"To go on with that copy, delete the pod and PVCs of the waiting server.", older)}
	case len(copies) == 0 && unknown != "":
		return decision{wait: fmt.Sprintf("It has lost data, and waits for %s, which may have a copy. "+
			"Bring that server back, or delete its pod and PVCs to give the copy up.", unknown)}
	case len(copies) == 0 && stale != nil:
		return r.damage.leaveToUser(*stale)
	case len(copies) == 0:
		return decision{noCopy: !missed, yield: missed}
	}
	return r.handOver(slices.MinFunc(copies, func(a, b peer) int { return server.CompareCopies(a.facts, b.facts) }), unknown == "")
}

// handOver decides how the best copy takes over. inSight means that no other peer can have one.
func (r restart) handOver(best peer, inSight bool) decision {
	me := r.view.Me()
	next := decision{wait: fmt.Sprintf("It was a primary, and starts once %s has taken over.", best.name), promote: &best}
	// There is no election for a primary without slots.
	voters := me.Serves() && best.facts.View.HasMajority(func(n server.Node) bool { return n.ID != me.ID && !n.Failing })
	switch canElect := voters && best.state.Electable && !best.lacksOpenSlots(me); {
	case canElect && r.asked == 0:
		next.way = server.Force
	case inSight && (!canElect && r.asked == 0 || r.asked > forcedElectionTimeout):
		// Nobody else can have been elected, as the whole shard is in sight.
		next.way = server.Takeover
	case r.intact && r.asked == 0:
		return decision{}
	case canElect && r.asked > server.FailoverLifetime:
		next.way = server.Force
	default:
		next.promote = nil
	}
	return next
}

// worthPromoting takes any copy over none. Even damaged files may have far more than a replica that is not known to have
// had their last writes. Intact ones are also better than a replica that cannot write.
func (r restart) worthPromoting(replica *server.Facts) bool {
	me := r.view.Me()
	inSync := replica.Linked && replica.Silence <= r.idle+silenceSlack
	switch {
	case r.intact:
		return inSync && !replica.WriteFailed
	case r.damage.cause != "" && !inSync:
		return false
	}
	return replica.Keys > 0 || (me.Serves() && replica.HoldsCopy())
}

// missedFailover reports whether a peer has keys, and has missed that this server got its slots. It still follows an earlier
// primary, which is a replica by now, or it has taken over with no slots.
func (r restart) missedFailover(m peer) bool {
	if m.facts == nil || m.facts.Keys == 0 || m.facts.Me().Serves() {
		return false
	}
	return !m.facts.Me().Replica || slices.ContainsFunc(r.peers, func(former peer) bool {
		return former.facts != nil && former.facts.Me().Replica && m.follows(former.facts.Me().ID)
	})
}

func (r restart) mayHoldCopy(m peer) bool {
	if m.state != nil {
		return !m.state.Empty
	}
	return slices.ContainsFunc(r.view, func(n server.Node) bool {
		return !n.Myself && (n.Hostname == "" || contract.MemberOf(n.Hostname) == m.name)
	})
}

func (a *agent) restartOn(view server.View) restart {
	r := restart{view: view, damage: a.damage(), idle: time.Since(a.volumes.lastWrite()), unwritten: a.volumes.unwritten()}
	r.empty = !a.volumes.hasData() && r.damage.cause == ""
	r.intact = !r.empty && r.damage.cause == "" && !a.volumes.isBehind()
	return r
}

// awaitSafeStart returns once the server may start. It runs on every start of the container, which an init container would not.
func (a *agent) awaitSafeStart(ctx context.Context) error {
	view, err := a.volumes.identity()
	if err == nil && view == nil && !a.restartOn(nil).empty {
		if err = a.recoverNodesConf(ctx); err == nil {
			view, err = a.volumes.identity()
		}
	}
	if r := a.restartOn(view); err != nil || (!r.mayHaveReplicas() && r.damage.cause == "") {
		return err
	}
	var firstAsked, lastAsked time.Time
	for {
		peers, login, err := a.findShardPeers(ctx, view)
		if err != nil {
			return err
		}
		r := a.restartOn(view)
		if r.peers = peers; !firstAsked.IsZero() {
			r.asked = time.Since(firstAsked)
		}
		next := r.decide()
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case next.damaged:
			return &waitError{contract.Wait{Cause: contract.CauseDamage, Message: next.wait}}
		case next.wait == "":
			return a.prepareStart(r, next)
		}
		a.wait(&contract.Wait{Cause: contract.CauseReplicas, Message: next.wait})
		if next.promote != nil && (next.way == server.Takeover || time.Since(lastAsked) > server.FailoverLifetime) {
			a.promote(ctx, view.Me(), *next.promote, login, next.way)
			if lastAsked = time.Now(); firstAsked.IsZero() {
				firstAsked = lastAsked
			}
		}
		sleep(ctx, 2*shortInterval)
	}
}

// prepareStart gives the files what a decision to start calls for.
func (a *agent) prepareStart(r restart, next decision) error {
	switch err := a.clearDamage(next.replaced); {
	case err != nil:
		return err
	case next.follow != nil:
		a.log.Info("A replica has taken over, so this server starts as its replica", "primary", next.follow.name)
		return a.volumes.demote(next.follow.node())
	case next.yield, next.noCopy && a.Durable && r.empty:
		// The operator then finds the shard lost, and asks before its slots are served empty.
		a.log.Error("This server has no data and no replica of its own has a copy, so it starts as a new one")
		return a.volumes.forgetIdentity()
	}
	return nil
}
