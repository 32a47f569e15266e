package controller

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/certificate"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/internal/valkey/contract"
	"stowage.dev/stowage/internal/valkey/manifest"
	"stowage.dev/stowage/internal/valkey/plan"
	"stowage.dev/stowage/internal/valkey/server"
	"stowage.dev/stowage/internal/workload"
)

// published is what the servers were last told. Of a Secret that is damaged, the rest is made anew.
func published(secret *corev1.Secret) contract.Shared {
	var shared contract.Shared
	if json.Unmarshal(secret.Data[contract.SharedFile], &shared) != nil {
		return contract.Shared{}
	}
	return shared
}

func (p *pass) readLogin(ctx context.Context) error {
	if _, err := p.Read(ctx, manifest.ServersName(p.cluster.Name), &p.shared); err != nil {
		return err
	}
	p.login = server.Login{User: contract.OperatorUser, Password: published(&p.shared).Password}
	if p.cluster.Spec.TLS.On() {
		var err error
		if p.login.TLS, err = workload.BundleOf(&p.shared).Client(); err != nil {
			p.login.Password = "" // There are no certificates yet, and it must not go out in the clear.
		}
	}
	return nil
}

func (p *pass) filesDigest(node *v1alpha1.ValkeyNode) string {
	return contract.FilesDigest(p.shared.Data[contract.SharedFile], manifest.ConfigFile(node.Spec.Server.Config))
}

// keepUsers finds the users that the servers are to have.
func (p *pass) keepUsers(ctx context.Context, d workload.Draft) error {
	users, err := p.declaredUsers(ctx, d)
	if err != nil || d.Pending() {
		return err
	}
	if err = p.tryRules(ctx, users); err == nil {
		p.users = users
	}
	return err
}

// keepShared publishes what the servers need. Users or certificates that will not do block the spec, and the servers
// keep those that they have, so that any of them can still restart.
func (p *pass) keepShared(ctx context.Context, d workload.Draft) error {
	var bundle certificate.Bundle
	var bundleErr error
	if p.cluster.Spec.TLS.On() {
		bundle, bundleErr = d.Certificates(ctx, p.cluster.Spec.TLS, manifest.DNSNames(p.cluster))
	}
	if err := workload.Block(&p.state.Blocked, bundleErr); err != nil || (p.shared.UID == "" && (p.users == nil || bundleErr != nil)) {
		return err
	}
	var secret corev1.Secret
	err := d.Keep(ctx, manifest.ServersName(p.cluster.Name), &secret, func() (err error) {
		shared := published(&secret)
		shared.Password, shared.Shards = cmp.Or(shared.Password, rand.Text()), roster(shared.Shards, p.state.Members)
		ensurePassword(&secret, manifest.ExporterPasswordKey)
		if p.users != nil {
			exporter := contract.User{Name: manifest.ExporterUser, Rules: manifest.ExporterRules, Hashes: []string{contract.Digest(secret.Data[manifest.ExporterPasswordKey])}}
			shared.Users = append(slices.Clone(p.users), exporter)
		}
		if p.cluster.Spec.TLS.On() && bundleErr == nil {
			workload.PutBundle(&secret, bundle)
			shared.Certificates = contract.Digest(slices.Concat(bundle.Certificate, bundle.Authority))
		}
		secret.Data[contract.SharedFile], err = json.Marshal(shared)
		return err
	})
	if err != nil || d.Pending() {
		return err
	}
	p.shared = secret
	return d.PublishAuthority(ctx, workload.BundleOf(&secret))
}

// roster lists the members of each shard. One that is gone keeps its last list, which only its own servers read. A
// scale-in would otherwise end by waiting for every kubelet to mount a change that means nothing to the rest.
func roster(last map[int][]string, members []*plan.Member) map[int][]string {
	shards := map[int][]string{}
	for _, m := range members {
		shards[int(m.Node.Spec.Shard)] = append(shards[int(m.Node.Spec.Shard)], m.Name)
	}
	for shard, names := range last {
		if shards[shard] == nil {
			shards[shard] = names
		}
	}
	return shards
}

func ensurePassword(secret *corev1.Secret, key string) {
	if len(secret.Data[key]) == 0 {
		workload.PutData(secret, key, []byte(rand.Text()))
	}
}

func (p *pass) declaredUsers(ctx context.Context, d workload.Draft) ([]contract.User, error) {
	declared := p.cluster.Spec.Users
	if !slices.ContainsFunc(declared, func(user v1alpha1.ValkeyUser) bool { return user.Name == "default" }) {
		name := manifest.AuthName(p.cluster.Name)
		if err := p.keepAuth(ctx, d, name); err != nil {
			return nil, err
		}
		declared = append(slices.Clone(declared), v1alpha1.ValkeyUser{Name: "default", Rules: contract.AllRights, PasswordSecret: v1alpha1.PasswordSecret{Name: name}})
	}
	var users []contract.User
	for _, user := range declared {
		secret, err := d.UserSecret(ctx, user.PasswordSecret.Name, "the passwordSecret of user "+user.Name)
		if err != nil {
			return nil, err
		}
		keys := user.PasswordSecret.Keys
		if len(keys) == 0 {
			keys = []string{manifest.PasswordKey, manifest.AlternatePasswordKey}
		}
		var hashes []string
		for _, key := range keys {
			if len(secret.Data[key]) > 0 {
				hashes = append(hashes, contract.Digest(secret.Data[key]))
			}
		}
		if len(hashes) == 0 {
			return nil, workload.Stall(v1alpha1.ReasonInvalidSecret,
				"Secret %s has no password for user %s. Give it one under the key %s.", secret.Name, user.Name, strings.Join(keys, " or "))
		}
		users = append(users, contract.User{Name: user.Name, Rules: user.Rules, Hashes: hashes})
	}
	return users, nil
}

// keepAuth generates a password, unless the user has made the Secret.
func (p *pass) keepAuth(ctx context.Context, d workload.Draft, name string) error {
	var found corev1.Secret
	exists, err := d.Read(ctx, name, &found)
	if err != nil || (exists && !slices.ContainsFunc(found.OwnerReferences, p.IsPredecessor)) {
		return err
	}
	var secret corev1.Secret
	return d.Keep(ctx, name, &secret, func() error {
		ensurePassword(&secret, manifest.PasswordKey)
		return nil
	})
}

// tryRules has a server check new rules, since none would start with rules that it does not accept.
func (p *pass) tryRules(ctx context.Context, users []contract.User) error {
	known := published(&p.shared).Users
	at := slices.IndexFunc(p.state.Members, func(m *plan.Member) bool { return m.Server != nil })
	for _, user := range users {
		if at < 0 || slices.ContainsFunc(known, func(old contract.User) bool { return old.Rules == user.Rules }) {
			continue
		}
		err := p.connect(ctx, p.state.Members[at], func(conn *server.Conn) error { return conn.TryRules(ctx, strings.Fields(user.Rules)) })
		if refusal, ok := errors.AsType[*server.Refusal](err); ok {
			return workload.Stall(v1alpha1.ReasonInvalidSetting,
				"The rules of user %s are not applied: %s. Correct them in spec.users.", user.Name, report.Quote(refusal))
		} else if err != nil {
			return workload.Obstacle{Report: report.Progressing("Checking the rules of user %s.", user.Name)}
		}
	}
	return nil
}
