package controller

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/valkey/plan"
	"stowage.dev/stowage/internal/valkey/server"
	"stowage.dev/stowage/internal/workload"
)

// +kubebuilder:rbac:groups=stowage.dev,resources=valkeynodes,verbs=create;update;delete
// +kubebuilder:rbac:groups="",resources=pods,verbs=delete

// keyMovingTime is how long one pass moves keys, before the cluster is looked at again.
const keyMovingTime = 2 * time.Second

func (p *pass) Take(ctx context.Context, o workload.Operator, step plan.Step) error {
	err := p.take(ctx, o, step)
	if err == nil && step.Warning != nil && step.Warning != p.warned {
		p.warned = step.Warning
		o.Events.Eventf(p.cluster, step.On.Node, corev1.EventTypeWarning, p.warned.Reason, string(step.Action), "%s", p.warned.Note())
	}
	return err
}

func (p *pass) take(ctx context.Context, o workload.Operator, step plan.Step) error {
	if err := p.prepare(ctx, step); err != nil {
		return err
	}
	m := step.On
	switch step.Action {
	case plan.CopyFunctions:
		return nil
	case plan.Create:
		return o.Client.Create(ctx, step.Node)
	case plan.Update:
		return o.Client.Update(ctx, step.Node)
	case plan.Evict:
		return o.Evict(ctx, m.Pod)
	case plan.Delete:
		if err := o.CheckRestart(ctx, m.Pod); err != nil {
			return err
		}
		return o.Delete(ctx, m.Pod)
	case plan.Retire:
		return p.retire(ctx, o, m)
	case plan.Reclaim:
		return p.reclaim(ctx, o, m)
	default:
		return p.connect(ctx, m, func(conn *server.Conn) error { return p.command(ctx, o, conn, step) })
	}
}

// prepare does what has to be done before slots reach a server.
func (p *pass) prepare(ctx context.Context, step plan.Step) error {
	if from, to := step.Functions, cmp.Or(step.Peer, step.On); from != nil {
		err := p.connect(ctx, from, func(source *server.Conn) error {
			return p.connect(ctx, to, func(conn *server.Conn) error { return server.CopyFunctions(ctx, source, conn, !step.KeepFunctions) })
		})
		if refusal, ok := errors.AsType[*server.Refusal](err); ok {
			return workload.Stall(v1alpha1.ReasonMigrationFailed, "Server %s gets no slots, as it cannot take the functions of %s: %s. "+
				"If it lacks memory, raise maxmemory in spec.config. Otherwise remove the library with FUNCTION DELETE.", to.Name, from.Name, report.Quote(refusal))
		} else if err != nil {
			return err
		}
	}
	for _, replica := range step.Fence {
		if err := p.connect(ctx, replica, func(conn *server.Conn) error { return conn.Fence(ctx, true) }); err != nil {
			return err
		}
	}
	return nil
}

func (p *pass) command(ctx context.Context, o workload.Operator, conn *server.Conn, step plan.Step) error {
	switch step.Action {
	case plan.Configure:
		return p.configure(ctx, o, conn, step.On.Node)
	case plan.Meet:
		return conn.Meet(ctx, step.Peer.IP())
	case plan.Follow:
		return conn.Follow(ctx, step.Peer.ID())
	case plan.Promote:
		p.memory.ask(step.On.ID(), o.Now())
		if len(step.Migrating) > 0 {
			return conn.Inherit(ctx, step.Migrating, nil)
		}
		return conn.Failover(ctx, step.Way)
	case plan.Repoint:
		return conn.Repoint(ctx, step.Slots, step.Peer.ID())
	case plan.Unfence:
		return conn.Fence(ctx, false)
	case plan.Forget:
		return conn.Forget(ctx, step.ID)
	case plan.Reset:
		return conn.Reset(ctx)
	case plan.Assign:
		if step.Epoch > 0 {
			if err := conn.SetEpoch(ctx, step.Epoch); err != nil {
				return err
			}
		}
		return conn.AddSlots(ctx, step.Slots)
	case plan.Migrate:
		if step.On.Server.Valkey {
			return conn.Export(ctx, step.Slots, step.Peer.ID())
		}
		return p.connect(ctx, step.Peer, func(to *server.Conn) error { return to.Import(ctx, step.Slots) })
	case plan.MoveKeys:
		return p.moveKeys(ctx, conn, step)
	case plan.CloseSlots:
		return conn.CloseSlots(ctx, step.Slots)
	default:
		return fmt.Errorf("there is no action %s", step.Action)
	}
}

func (p *pass) moveKeys(ctx context.Context, from *server.Conn, step plan.Step) error {
	err := p.connect(ctx, step.Peer, func(to *server.Conn) error {
		return server.MoveKeys(ctx, server.End{Conn: from, ID: step.On.ID()}, server.End{Conn: to, ID: step.Peer.ID(), IP: step.Peer.IP()},
			step.Slots, time.Now().Add(keyMovingTime))
	})
	if errors.As(err, new(*server.Refusal)) {
		return workload.Stall(v1alpha1.ReasonMigrationFailed,
			"Server %s has no memory for the keys of %s. No key is lost, and it is tried again. Raise maxmemory in spec.config.", step.Peer.Name, step.On.Name)
	}
	return err
}

// configure applies what it can live, and notes in the node what the server now has, and whether the rest takes a restart.
// A removed setting does, as only a new server knows its default.
func (p *pass) configure(ctx context.Context, o workload.Operator, conn *server.Conn, node *v1alpha1.ValkeyNode) error {
	declared, changed := p.cluster.Spec.Config, map[string]string{}
	for name, value := range declared {
		if had, ok := node.Spec.Server.Config[name]; !ok || had != value {
			changed[name] = string(value)
		}
	}
	needRestart, err := conn.Configure(ctx, changed)
	if refusal, ok := errors.AsType[*server.Refusal](err); ok {
		return workload.Stall(v1alpha1.ReasonInvalidSetting, "The settings are not applied: %s. Correct spec.config.", report.Quote(refusal))
	} else if err != nil {
		return err
	}
	node = node.DeepCopy()
	config := map[string]v1alpha1.Setting{}
	maps.Copy(config, node.Spec.Server.Config)
	for name := range changed {
		if !slices.Contains(needRestart, name) {
			config[name] = declared[name]
		}
	}
	delete(node.Annotations, v1alpha1.NeedsRestartAnnotation)
	if node.Spec.Server.Config = config; !maps.Equal(config, declared) {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, v1alpha1.NeedsRestartAnnotation, plan.ConfigDigest(p.cluster))
	}
	return o.Client.Update(ctx, node)
}

// retire marks the claims first, or they would be taken for those of a server that has to come back. Those that are to
// be deleted pass from the cluster to the node, and go with it.
func (p *pass) retire(ctx context.Context, o workload.Operator, m *plan.Member) error {
	for _, claim := range p.state.ClaimsOf(m.Name) {
		err := o.EditClaim(ctx, claim, func() {
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, v1alpha1.RetiredAnnotation, "true")
			if goesWithCluster := disown(claim, p.cluster); goesWithCluster || m.Node.Spec.StandIn {
				disown(claim, m.Node)
				owner := workload.Reference("ValkeyNode", m.Node)
				owner.Controller = nil
				claim.OwnerReferences = append(claim.OwnerReferences, owner)
			}
		})
		if err != nil {
			return err
		}
	}
	return o.Delete(ctx, m.Node)
}

func (p *pass) reclaim(ctx context.Context, o workload.Operator, m *plan.Member) error {
	var errs []error
	for _, claim := range p.state.ClaimsOf(m.Name) {
		errs = append(errs, o.EditClaim(ctx, claim, func() {
			delete(claim.Annotations, v1alpha1.RetiredAnnotation)
			disown(claim, m.Node)
		}))
	}
	if err := errors.Join(errs...); err != nil || !m.Node.Spec.StartEmpty {
		return err
	}
	// Restored from a backup, the node would have another UID, and set its own data aside.
	node := m.Node.DeepCopy()
	node.Spec.StartEmpty = false
	return o.Client.Update(ctx, node)
}

// disown reports whether the claim had the owner.
func disown(claim *corev1.PersistentVolumeClaim, owner metav1.Object) bool {
	before := len(claim.OwnerReferences)
	claim.OwnerReferences = slices.DeleteFunc(claim.OwnerReferences, func(r metav1.OwnerReference) bool { return r.UID == owner.GetUID() })
	return len(claim.OwnerReferences) < before
}
