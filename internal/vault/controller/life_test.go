package controller

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/certificate"
	"stowage.dev/stowage/internal/vault/contract"
	"stowage.dev/stowage/internal/vault/manifest"
	"stowage.dev/stowage/test/must"
)

type spec = v1alpha1.VaultServiceSpec

const keysSecret = name + "-keys"

func (s *site) keys() contract.Keys { return manifest.KeysOf(find[corev1.Secret](s, keysSecret)) }

func (s *site) active() *pod { return s.pods[s.vault().Status.Active] }

func (s *site) keepSecret(token string) {
	s.Helper()
	_, err := s.active().call(token, http.MethodPut, "cubbyhole/kept", `{"word": "swordfish"}`)
	must.Succeed(s, err)
}

// wantSecret reads through every node, and writes, as reads may come from the cache.
func (s *site) wantSecret(token string) {
	s.Helper()
	for _, p := range s.pods {
		s.until(func() error {
			answer, err := p.call(token, http.MethodGet, "cubbyhole/kept", "")
			if err == nil && !strings.Contains(answer, "swordfish") {
				s.Fatalf("The secret is %s.", answer)
			}
			_, writeErr := p.call(token, http.MethodPut, "cubbyhole/other", `{"a": "b"}`)
			return errors.Join(err, writeErr)
		})
	}
}

// undisturbed requires that no Vault restarts.
func (s *site) undisturbed(do func()) {
	s.Helper()
	runs := func() map[string]int {
		all := map[string]int{}
		for _, p := range s.pods {
			all[p.Pod] = p.runs
		}
		return all
	}
	before := runs()
	if do(); !maps.Equal(runs(), before) {
		s.Fatalf("The runs by pod were %v, and are %v.", before, runs())
	}
}

func (s *site) wantServed(authority []byte, host string) {
	s.Helper()
	config := &tls.Config{RootCAs: x509.NewCertPool(), ServerName: host}
	config.RootCAs.AppendCertsFromPEM(authority)
	for _, p := range s.pods {
		s.until(func() error {
			conn, err := tls.Dial("tcp", p.IP+":8200", config)
			if err == nil {
				conn.Close()
			}
			return err
		})
	}
}

func TestManagedVault(t *testing.T) {
	s := newSite(t, spec{Unseal: &v1alpha1.VaultUnseal{}})
	s.awaitReady()
	keys := s.keys()
	s.keepSecret(keys.RootToken)

	s.stage("the status and the labels show the roles", func() {
		status := s.vault().Status
		if !*status.Initialized || len(status.Standby) != 2 || len(status.Sealed) != 0 || status.Summary.Unsealed != "3/3" || status.Version == "" {
			t.Errorf("The status is %+v.", status)
		}
		var selected corev1.PodList
		must.Succeed(s, s.List(t.Context(), &selected, client.MatchingLabels(find[corev1.Service](s, name+"-active").Spec.Selector)))
		if _, err := s.active().call("", http.MethodGet, "sys/health", ""); err != nil || len(selected.Items) != 1 || selected.Items[0].Name != status.Active {
			t.Errorf("The active Service has %d pods, and %s answers %v.", len(selected.Items), status.Active, err)
		}
		if secret := find[corev1.Secret](s, keysSecret); len(keys.Unseal) != 5 || len(secret.OwnerReferences) > 0 {
			t.Errorf("The Secret has %d keys, and the owners %v.", len(keys.Unseal), secret.OwnerReferences)
		}
		s.wantServed([]byte(find[corev1.ConfigMap](s, name+"-ca-bundle").Data["ca.crt"]), name+"-active."+s.namespace+".svc")
	})
	s.stage("an entry may be as large as etcd allows", func() {
		third := strings.Repeat("x", 900<<10)
		_, err := s.active().call(keys.RootToken, http.MethodPut, "cubbyhole/large", `{"a": "`+third+`", "b": "`+third+`", "c": "`+third+`"}`)
		must.Succeed(s, err)
	})
	s.stage("once settled, not even a new operator writes", func() {
		s.writes, s.agentImage = nil, "stowage:2"
		if s.undisturbed(s.settle); len(s.writes) > 0 {
			t.Errorf("It writes %v.", s.writes)
		}
	})
	s.stage("a config that clashes changes no node, and etcd still follows", func() {
		s.edit(func(v *spec) {
			v.Config, v.Etcd.Storage.Size = "ui = true\n\nstorage \"file\" {}\n", new(resource.MustParse("2Gi"))
		})
		s.await(v1alpha1.ReasonInvalidSetting, "spec.config, line 3: remove storage")
		s.undisturbed(s.settle)
		if size := find[v1alpha1.EtcdCluster](s, name+"-etcd").Spec.Storage.Size; size.String() != "2Gi" {
			t.Errorf("etcd's size is %s.", size)
		}
		s.pods["vault-2"].stop()
		s.settle()
		s.wantSecret(keys.RootToken)
	})
	s.stage("a roll takes the standbys first", func() {
		before := s.vault().Status
		s.edit(func(v *spec) {
			v.Config = "\ufeff# For the tests\r\nmax_lease_ttl = \"999h\"\r\ndisable_mlock = true\r\n"
		})
		s.awaitReady()
		s.wantStopped(append(before.Standby, before.Active)...)
		if answer, err := s.active().call(keys.RootToken, http.MethodGet, "sys/config/state/sanitized", ""); !strings.Contains(answer, `"max_lease_ttl":3596400`) {
			t.Errorf("The config is %s %v.", answer, err)
		}
		s.edit(func(v *spec) { v.Config = "# For the tests\nmax_lease_ttl = \"999h\"\ndisable_mlock = true" })
		s.undisturbed(s.settle)
	})
	s.stage("certificates of other authorities take no restart", func() {
		s.undisturbed(func() {
			own := s.newBundle("vault.example.com")
			s.edit(func(v *spec) { v.TLS.SecretName = "own" })
			s.await(v1alpha1.ReasonInvalidSecret, "Secret own does not exist")
			s.putSecret("own", dataOf(certificate.Bundle{Certificate: own.Certificate, Key: s.etcd.bundle.Key}))
			s.await(v1alpha1.ReasonInvalidSecret, "Secret own is not used", "does not match")
			s.putSecret("own", dataOf(certificate.Bundle{Certificate: own.Certificate, Key: own.Key}))
			s.wantServed(own.Authority, "vault.example.com")

			s.etcd.stop()
			s.etcd.start(s)
			s.awaitReady()
			s.wantSecret(keys.RootToken)
		})
	})
	s.stage("an agent answers only its own operator, and only for its own pod", func() { wantStrangersRefused(s, keys) })
	s.stage("wrong keys are named", func() {
		stored := find[corev1.Secret](s, keysSecret).Data
		wrong := maps.Clone(stored)
		wrong["unseal-key-1"] = []byte(strings.Repeat("ab", 33))
		s.putSecret(keysSecret, wrong)
		s.pods["vault-1"].stop()
		s.await(v1alpha1.ReasonInvalidSecret, "do not unseal")
		s.putSecret(keysSecret, stored)
		s.awaitReady()
	})
	s.stage("it scales down", func() {
		s.edit(func(v *spec) { v.Nodes = 1 })
		s.awaitReady()
		s.wantStopped("vault-1", "vault-2")
		s.wantSecret(keys.RootToken)
	})
	s.stage("an empty etcd never costs the keys", func() {
		replace := func(id string) {
			// Or the node would keep its lock in the data that comes back.
			s.pods["vault-0"].stop()
			s.etcd.stop()
			s.etcd.id = id
			s.etcd.start(s)
		}
		replace("b2")
		s.await(v1alpha1.ReasonDataMissing, keysSecret)
		s.wantStopped("vault-0")
		replace("a1")
		s.awaitReady()
		s.wantSecret(s.keys().RootToken)
	})
	for _, secret := range append(keys.Unseal, keys.RootToken) {
		if strings.Contains(s.said.String(), secret) {
			t.Error("A key is in a log, an event or the status.")
		}
	}
}

func wantStrangersRefused(s *site, keys contract.Keys) {
	var shared contract.Shared
	must.Succeed(s, json.Unmarshal(find[corev1.Secret](s, name+"-nodes").Data[contract.SharedFile], &shared))
	other, err := contract.NewIdentity(time.Now())
	must.Succeed(s, err)
	own, ownErr := contract.MutualTLS(shared.Identity)
	foreign, foreignErr := contract.MutualTLS(other)
	must.Succeed(s, errors.Join(ownErr, foreignErr))
	trusting := foreign.Clone()
	trusting.VerifyConnection = nil

	p := s.pods["vault-0"]
	must.Succeed(s, contract.Agent{IP: p.IP, Pod: p.Pod, TLS: own}.Unseal(s.Context(), keys.Unseal))
	for words, agent := range map[string]contract.Agent{
		"another pod":     {IP: p.IP, Pod: s.pods["vault-1"].Pod, TLS: own},
		"does not belong": {IP: p.IP, Pod: p.Pod, TLS: foreign},
		// This one hears of it as an alert or as a closed connection.
		"": {IP: p.IP, Pod: p.Pod, TLS: trusting},
	} {
		if err := agent.Unseal(s.Context(), keys.Unseal); err == nil || !strings.Contains(err.Error(), words) {
			s.Errorf("Got %v, want an error with %q.", err, words)
		}
	}
}

func TestVaultThatTheUserUnseals(t *testing.T) {
	s := newSite(t, spec{Nodes: 2, TLS: &v1alpha1.TLS{Enabled: new(false)}, Config: `{"ui": true}`})
	s.await(v1alpha1.ReasonNotInitialized, "-- vault operator init")
	s.until(func() error { return s.wantSealed("vault-0", "vault-1") })
	output, err := s.pods["vault-1"].command("operator", "init", "-key-shares=2", "-key-threshold=2", "-format=json")
	must.Succeed(s, err)
	var printed struct {
		Keys  []string `json:"unseal_keys_hex"`
		Token string   `json:"root_token"`
	}
	must.Succeed(s, json.Unmarshal([]byte(output), &printed))
	unseal := func(pod string) {
		for _, key := range printed.Keys {
			_, err := s.pods[pod].call("", http.MethodPut, "sys/unseal", fmt.Sprintf(`{"key": %q}`, key))
			must.Succeed(s, err)
		}
	}

	s.stage("the status says what is awaited", func() {
		s.await(v1alpha1.ReasonSealed, "Sealed: vault-0, vault-1.", "with 2 of the keys")
		unseal("vault-0")
		s.await(v1alpha1.ReasonSealed, "Sealed: vault-1.")
		unseal("vault-1")
		s.awaitReady()
		s.keepSecret(printed.Token)
		if find[corev1.Secret](s, keysSecret) != nil {
			t.Error("There is a Secret for keys.")
		}
	})
	s.stage("a roll waits for each node to be unsealed", func() {
		s.edit(func(v *spec) { v.TLS.Enabled = new(true) })
		s.await(v1alpha1.ReasonSealed, "Sealed: vault-1.")
		s.settle()
		s.wantStopped("vault-1")
		unseal("vault-1")
		s.await(v1alpha1.ReasonSealed, "Sealed: vault-0.")
		s.wantStopped("vault-0")
	})
	s.stage("the last unsealed node is not scaled away", func() {
		s.edit(func(v *spec) { v.Nodes = 1 })
		s.undisturbed(s.settle)
	})
	s.stage("Stowage takes over, with keys as a user saves them", func() {
		s.edit(func(v *spec) { v.Unseal = &v1alpha1.VaultUnseal{SecretName: "mine"} })
		s.await(v1alpha1.ReasonKeysMissing, "Secret mine has no keys")
		data := map[string][]byte{"unseal-key-1": []byte(printed.Keys[0] + "\r\n")}
		s.putSecret("mine", data)
		s.await(v1alpha1.ReasonKeysMissing, "takes 2 keys", "has 1")
		data["unseal-key-2"] = []byte(printed.Keys[1] + "\n")
		s.putSecret("mine", data)
		s.awaitReady()
		s.wantStopped("vault-1")
		s.wantSecret(printed.Token)
	})
}

func (s *site) wantSealed(pods ...string) error {
	if sealed := s.vault().Status.Sealed; !slices.Equal(sealed, pods) {
		return fmt.Errorf("the sealed nodes are %v, want %v", sealed, pods)
	}
	return nil
}

// initializeUnstored stops where Vault is initialised and the Secret is not written.
func (s *site) initializeUnstored() {
	s.Helper()
	s.refuse = func(object client.Object) error {
		if object.GetName() == keysSecret {
			return errors.New("the operator dies here")
		}
		return nil
	}
	s.await(v1alpha1.ReasonProgressing, "the operator dies here")
	s.settle()
	if status := s.vault().Status; !*status.Initialized || s.wantSealed("vault-0") != nil {
		s.Fatalf("The status is %+v.", status)
	}
}

func TestKeysOutliveACrashBeforeTheyAreStored(t *testing.T) {
	s := newSite(t, spec{Nodes: 1, Unseal: &v1alpha1.VaultUnseal{Shares: 3, Threshold: 2}})
	s.initializeUnstored()

	s.stage("neither a roll nor a restart of the container loses them", func() {
		s.edit(func(v *spec) { v.Config = "ui = true" })
		s.pods["vault-0"].stop()
		s.until(func() error { return s.wantSealed("vault-0") })
		s.settle()
		s.wantStopped()
	})
	s.stage("they replace no others", func() {
		s.refuse = nil
		s.putSecret(keysSecret, map[string][]byte{"unseal-key-1": []byte("of another Vault")})
		s.await(v1alpha1.ReasonInvalidSecret, "Only pod vault-0 has the keys")
		s.edit(func(v *spec) { v.Unseal.SecretName = "second" })
		s.awaitReady()
		if stored := manifest.KeysOf(find[corev1.Secret](s, "second")); len(stored.Unseal) != 3 || s.keys().Unseal[0] != "of another Vault" {
			t.Errorf("The Secrets have %d and %d keys.", len(stored.Unseal), len(s.keys().Unseal))
		}
	})
	s.stage("they unseal a node while the nodes' Secret cannot be written", func() {
		s.refuse = func(object client.Object) error {
			if object.GetName() == manifest.NodesName(name) {
				return apierrors.NewForbidden(corev1.Resource("secrets"), object.GetName(), errors.New("a rule"))
			}
			return nil
		}
		s.edit(func(v *spec) { v.Config = "ui = false" })
		s.await(v1alpha1.ReasonRequestRefused, "a rule")
		unseals := func() int { return strings.Count(s.said.String(), "vault is unsealed") }
		before := unseals()
		s.pods["vault-0"].stop()
		must.Become(s, "an unsealing", func() bool { s.pass(); return unseals() > before })
	})
}

func TestVaultWhoseKeysAreLostWasNeverUnsealed(t *testing.T) {
	s := newSite(t, spec{Nodes: 1, Unseal: &v1alpha1.VaultUnseal{SecretName: name + "-ca"}})
	s.stage("none is initialised while its keys have no safe place", func() {
		s.await(v1alpha1.ReasonInvalidSecret, "has an owner")
		if s.settle(); *s.vault().Status.Initialized {
			t.Error("It is initialised.")
		}
	})
	s.edit(func(v *spec) { v.Unseal.SecretName = "" })
	s.initializeUnstored()
	must.Succeed(s, s.Delete(t.Context(), &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "vault-0"}}))
	s.refuse = nil
	s.await(v1alpha1.ReasonKeysMissing, "never been unsealed")
	if strings.Contains(s.said.String(), "vault is unsealed") {
		t.Error("It was unsealed.")
	}
}

func TestTransitSeal(t *testing.T) {
	// The Vault that holds the seal's key.
	root := newSite(t, spec{Nodes: 1, TLS: &v1alpha1.TLS{Enabled: new(false)}, Unseal: &v1alpha1.VaultUnseal{Shares: 1, Threshold: 1}})
	root.awaitReady()
	token := root.keys().RootToken
	_, mountErr := root.active().call(token, http.MethodPost, "sys/mounts/transit", `{"type": "transit"}`)
	_, keyErr := root.active().call(token, http.MethodPost, "transit/keys/seal", `{}`)
	must.Succeed(root, errors.Join(mountErr, keyErr))

	s := addSite(t, spec{Nodes: 1, Unseal: &v1alpha1.VaultUnseal{}, Config: fmt.Sprintf(`
seal "transit" {
  address    = "http://%s:8200"
  token      = %q
  key_name   = "seal"
  mount_path = "transit/"
}`, root.active().IP, token)})
	s.awaitReady()
	keys := s.keys()
	if len(keys.Recovery) != 5 || len(keys.Unseal) != 0 {
		t.Fatalf("There are %d recovery keys and %d unseal keys.", len(keys.Recovery), len(keys.Unseal))
	}
	s.keepSecret(keys.RootToken)

	s.edit(func(v *spec) { v.Unseal, v.Config = nil, v.Config+"\nui = true" })
	s.awaitReady()
	s.wantStopped("vault-0")
	s.wantSecret(keys.RootToken)
	pod, err := json.Marshal(find[corev1.Pod](s, "vault-0"))
	if must.Succeed(s, err); strings.Contains(string(pod)+s.said.String(), token) {
		t.Error("The seal's token is in the pod, or in a log.")
	}
}
