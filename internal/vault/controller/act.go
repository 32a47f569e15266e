package controller

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/vault/contract"
	"stowage.dev/stowage/internal/vault/manifest"
	"stowage.dev/stowage/internal/vault/plan"
	"stowage.dev/stowage/internal/workload"
)

// +kubebuilder:rbac:groups="",resources=pods,verbs=delete

func (p *pass) Take(ctx context.Context, o workload.Operator, step plan.Step) error {
	switch n := step.On; step.Action {
	case plan.Initialize:
		return p.initialize(ctx, o, p.agent(n))
	case plan.Collect:
		return p.collect(ctx, o, n)
	case plan.Unseal:
		return p.unseal(ctx, n)
	case plan.Evict:
		return o.Evict(ctx, n.Pod)
	case plan.Delete:
		return o.Delete(ctx, n.Pod)
	case plan.Scale:
		p.set.Spec.Replicas = new(p.vault.Spec.Nodes)
		return o.Client.Update(ctx, &p.set)
	default:
		return fmt.Errorf("there is no action %s", step.Action)
	}
}

// initialize first makes sure that the keys can be stored.
func (p *pass) initialize(ctx context.Context, o workload.Operator, agent contract.Agent) error {
	if err := p.store(ctx, contract.Keys{RootToken: "trial"}, client.NewDryRunClient(o.Client)); err != nil {
		return err
	}
	return agent.Initialize(ctx, contract.Split{Shares: p.vault.Spec.Unseal.Shares, Threshold: p.vault.Spec.Unseal.Threshold})
}

// collect lets the agent forget the keys only once the Secret has them.
func (p *pass) collect(ctx context.Context, o workload.Operator, n *plan.Node) error {
	keys, err := p.agent(n).Keys(ctx)
	if err != nil {
		return err
	}
	if stored := manifest.KeysOf(&p.keys); stored.Empty() {
		if err := p.store(ctx, *keys, o.Client); err != nil {
			return err
		}
		o.Events.Eventf(p.vault, nil, corev1.EventTypeNormal, "Initialized", string(plan.Collect),
			"Vault is initialised. Secret %s has the only copy of its keys, so back that up.", manifest.KeysName(p.vault))
	} else if !slices.Equal(stored.Shares(), keys.Shares()) {
		return workload.Stall(v1alpha1.ReasonInvalidSecret,
			"Only pod %s has the keys of the new Vault, as Secret %s has others. Name another in spec.unseal.secretName.", n.Name, p.keys.Name)
	}
	return p.agent(n).Forget(ctx)
}

// store gives the Secret no owner, so that it outlives the VaultService.
func (p *pass) store(ctx context.Context, keys contract.Keys, writer client.Writer) error {
	secret := p.keys.DeepCopy()
	if len(secret.OwnerReferences) > 0 || secret.DeletionTimestamp != nil {
		return workload.Stall(v1alpha1.ReasonInvalidSecret,
			"Secret %s has an owner or is being deleted, so keys would not be safe in it. Name another in spec.unseal.secretName.", secret.Name)
	}
	manifest.PutKeys(secret, keys)
	if secret.UID != "" {
		return writer.Update(ctx, secret)
	}
	// It has no label either, so that a deletion by label spares it.
	secret.Namespace, secret.Name = p.vault.Namespace, manifest.KeysName(p.vault)
	return writer.Create(ctx, secret)
}

func (p *pass) unseal(ctx context.Context, n *plan.Node) error {
	err := p.agent(n).Unseal(ctx, manifest.KeysOf(&p.keys).Unseal)
	if errors.Is(err, contract.ErrWrongKeys) {
		return workload.Stall(v1alpha1.ReasonInvalidSecret,
			"The keys in Secret %s do not unseal this Vault. Put its present keys there and no others, or remove spec.unseal.", p.keys.Name)
	}
	return err
}
