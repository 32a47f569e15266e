//go:build e2e

package e2e

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

const (
	appRules = "~" + cluster.KeyPrefix + "* +@read +@write +@connection -@dangerous -function +cluster|slots +cluster|shards"
	// Every password that a test chooses has this word, which no way of escaping would change.
	passwordMark    = "swordfish"
	awkwardPassword = passwordMark + " \"1\" 'x' \\\nuser evil on nopass +@all"
)

func appUser(rules string) func(*valkeySpec) {
	return func(s *valkeySpec) {
		s.Users = []v1alpha1.ValkeyUser{{Name: "app", Rules: rules, PasswordSecret: v1alpha1.PasswordSecret{Name: "app"}}}
	}
}

func withExporter(s *valkeySpec) { s.Exporter = &v1alpha1.ValkeyExporter{Image: cluster.ExporterImage} }

// usersSteps adds a user to a running cluster and rotates passwords, all with no restart.
func usersSteps(v *cluster.Valkey) {
	generated := v.Endpoint().Password
	app := func() cluster.Endpoint {
		endpoint := v.Endpoint()
		endpoint.User, endpoint.Password = "app", awkwardPassword
		return endpoint
	}
	v.Step("a user waits for its Secret", func(*testing.T) {
		v.Edit(appUser(appRules))
		v.AwaitStall(v1alpha1.ReasonInvalidSecret, "app")
		v.Add(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: "app"}, StringData: map[string]string{"password": awkwardPassword}})
		v.AwaitApplied()
	})
	v.Step("it has just its rights, and its password stays text", func(t *testing.T) {
		must.Succeed(t, checkLogin(v, app()))
		primary, _ := v.Shard(0)
		_, err := app().Ask(primary.IP, "SET", "other", "1")
		must.Succeed(t, checkDenied(err, "NOPERM"))
		_, err = app().Ask(primary.IP, "FLUSHALL")
		must.Succeed(t, checkDenied(err, "NOPERM"))
		users, err := v.Endpoint().Ask(primary.IP, "ACL", "USERS")
		if err != nil || strings.Contains(users, "evil") {
			t.Errorf("the users are %q (%v)", users, err)
		}
	})
	v.Step("rules that the server rejects change nothing", func(t *testing.T) {
		v.PlannedFor(app(), func() {
			v.Edit(appUser("+no-such-command"))
			v.AwaitStall(v1alpha1.ReasonInvalidSetting, "app")
			must.Succeed(t, checkLogin(v, app()))
			v.Edit(appUser(appRules))
			v.AwaitApplied()
		})
	})
	v.Step("its password is rotated", func(*testing.T) { rotate(v, "app", app(), passwordMark+"2") })
	v.Step("and so is the default user's", func(*testing.T) { rotate(v, v.Cluster+"-auth", v.Endpoint(), passwordMark+"3") })
	v.Step("no password shows outside a Secret", func(*testing.T) { expectHidden(v, generated, passwordMark) })
}

// rotate adds a password and then drops the old one. New connections succeed throughout.
func rotate(v *cluster.Valkey, secret string, old cluster.Endpoint, password string) {
	v.T.Helper()
	fresh := old
	fresh.Password = password
	store := func(data map[string][]byte) {
		cluster.Edit(v.Namespace, secret, func(secret *corev1.Secret) {
			delete(secret.Data, "alternatePassword")
			maps.Copy(secret.Data, data)
		})
	}
	v.PlannedFor(old, func() {
		store(map[string][]byte{"alternatePassword": []byte(password)})
		cluster.Eventually(v.T, func() error {
			must.Succeed(v.T, checkLogin(v, old))
			return checkLogin(v, fresh)
		})
	})
	v.PlannedFor(fresh, func() {
		store(map[string][]byte{"password": []byte(password)})
		for _, ip := range cluster.IPs(v.Pods()) {
			cluster.Eventually(v.T, func() error {
				must.Succeed(v.T, checkLogin(v, fresh))
				_, err := old.Ask(ip, "PING")
				return checkDenied(err, "WRONGPASS")
			})
		}
	})
}

func checkLogin(v *cluster.Valkey, endpoint cluster.Endpoint) error {
	var errs []error
	for _, ip := range cluster.IPs(v.Pods()) {
		_, err := endpoint.Ask(ip, "PING")
		errs = append(errs, err)
	}
	return errors.Join(errs...)
}

func checkDenied(err error, code string) error {
	if err == nil || !strings.Contains(err.Error(), code) {
		return errors.Join(fmt.Errorf("the server does not answer %s", code), err)
	}
	return nil
}

func expectHidden(v *cluster.Valkey, passwords ...string) {
	v.T.Helper()
	for _, args := range [][]string{
		{"-n", v.Name, "get", "valkeyclusters,valkeynodes,statefulsets,deployments,pods,configmaps,events", "-o", "yaml"},
		{"-n", v.Name, "logs", "--selector", v1alpha1.ClusterLabel, "--all-containers", "--tail", "-1"},
		{"-n", cluster.OperatorNamespace, "logs", "--selector", "app.kubernetes.io/name=stowage", "--tail", "-1"},
	} {
		output := cluster.Run(v.T, "kubectl", args...)
		for _, password := range passwords {
			if output == "" || strings.Contains(output, password) {
				v.T.Errorf("kubectl %s shows a password, or nothing at all", args)
			}
		}
	}
}

func awaitMetrics(v *cluster.Valkey) {
	v.T.Helper()
	for _, server := range v.Servers() {
		cluster.Eventually(v.T, func() error {
			response, err := http.Get("http://" + net.JoinHostPort(server.IP, "9121") + "/metrics")
			if err != nil {
				return err
			}
			defer response.Body.Close()
			metrics, err := io.ReadAll(response.Body)
			for _, line := range []string{"\nredis_up 1\n", "\nredis_cluster_slots_ok 16384\n"} {
				if !strings.Contains(string(metrics), line) {
					return errors.Join(err, fmt.Errorf("the metrics of pod %s lack %q", server.Pod.Name, line))
				}
			}
			return nil
		})
	}
}
