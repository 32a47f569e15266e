package cluster

import (
	"cmp"
	"context"
	"encoding/json"

	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/version"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/charts"
	"stowage.dev/stowage/internal/cli/doctor"
	"stowage.dev/stowage/internal/webhookcheck"
)

// Facts gathers what the doctor judges, as far as the user may see it.
func (c Cluster) Facts(ctx context.Context) (*doctor.Facts, error) {
	facts := &doctor.Facts{Namespace: c.Namespace}
	if err := c.seeInstall(ctx, facts); err != nil {
		return nil, err
	}
	group, looking := errgroup.WithContext(ctx)
	for _, see := range []func(context.Context, *doctor.Facts) error{c.seePolicies, c.seeWebhook, c.seeKubelets, c.seeClasses, c.seeRights} {
		group.Go(func() error { return see(looking, facts) })
	}
	return facts, group.Wait()
}

// ifVisible drops the error for what the user may not see, or is not there. The checks then do without it.
func ifVisible(err error) error {
	if apierrors.IsForbidden(err) {
		return nil
	}
	return client.IgnoreNotFound(err)
}

func (c Cluster) getJSON(ctx context.Context, into any, path ...string) error {
	result := c.paths.Get().AbsPath(path...).Do(ctx)
	text, _ := result.Raw()
	if err := result.Error(); err != nil {
		return err
	}
	return json.Unmarshal(text, into)
}

// seeInstall asks discovery for the CRDs, as every user may.
func (c Cluster) seeInstall(ctx context.Context, f *doctor.Facts) (err error) {
	var server version.Info
	if err := c.getJSON(ctx, &server, "/version"); err != nil {
		return err
	}
	f.Kubernetes = server.GitVersion
	var kinds metav1.APIResourceList
	if err := client.IgnoreNotFound(c.getJSON(ctx, &kinds, "/apis", v1alpha1.GroupVersion.String())); err != nil {
		return err
	}
	f.HasCRDs = len(kinds.APIResources) > 0
	if f.OldestKubernetes, err = charts.OldestKubernetes(); err != nil {
		return err
	}
	deployment, err := c.Operator(ctx)
	if deployment != nil {
		f.Operator = &doctor.Operator{Deployment: deployment}
	}
	f.OperatorHidden = apierrors.IsForbidden(err)
	return ifVisible(err)
}

func (c Cluster) seePolicies(ctx context.Context, f *doctor.Facts) error {
	var policies v1alpha1.VolumePolicyList
	err := c.List(ctx, &policies)
	if apierrors.IsForbidden(err) {
		err = c.ListInNamespace(ctx, &policies)
	}
	f.Policies = policies.Items
	return ifVisible(err)
}

func (c Cluster) seeWebhook(ctx context.Context, f *doctor.Facts) error {
	if f.Installed() {
		f.Webhook.Answer, f.Webhook.Refused = webhookcheck.Ask(ctx, c.DryRuns, c.Namespace)
		return nil
	}
	var agents appsv1.DaemonSetList
	var fargate corev1.NodeList
	err := cmp.Or(ifVisible(c.List(ctx, &agents)),
		ifVisible(c.List(ctx, &fargate, client.MatchingLabels{"eks.amazonaws.com/compute-type": "fargate"}, client.Limit(1))))
	f.Webhook.DaemonSets, f.Webhook.Fargate = agents.Items, len(fargate.Items) > 0
	return err
}

func (c Cluster) seeKubelets(ctx context.Context, f *doctor.Facts) error {
	var requests certificatesv1.CertificateSigningRequestList
	var nodes corev1.NodeList
	var kubeadm, openShift corev1.ConfigMap
	err := cmp.Or(
		ifVisible(c.List(ctx, &requests, client.MatchingFields{"spec.signerName": certificatesv1.KubeletServingSignerName})),
		ifVisible(c.List(ctx, &nodes, client.Limit(1))),
		ifVisible(c.Get(ctx, client.ObjectKey{Namespace: metav1.NamespaceSystem, Name: "kubelet-config"}, &kubeadm)),
		ifVisible(c.Get(ctx, client.ObjectKey{Namespace: "openshift-config-managed", Name: "kubelet-serving-ca"}, &openShift)))
	k := &f.Kubelets
	k.Requests, k.OpenShift = requests.Items, openShift.UID != ""
	if len(nodes.Items) > 0 {
		k.Config, k.Source = c.kubeletConfig(ctx, nodes.Items[0].Name), "the configuration of node "+nodes.Items[0].Name
	}
	var shared *doctor.KubeletConfig
	if k.Config == nil && yaml.Unmarshal([]byte(kubeadm.Data["kubelet"]), &shared) == nil {
		k.Config, k.Source = shared, "kubeadm's ConfigMap kubelet-config"
	}
	return err
}

// kubeletConfig is nil for most users, who may not ask, and for a node that is down.
func (c Cluster) kubeletConfig(ctx context.Context, node string) *doctor.KubeletConfig {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	var answer struct {
		Config *doctor.KubeletConfig `json:"kubeletconfig"`
	}
	if c.getJSON(ctx, &answer, "/api/v1/nodes", node, "proxy/configz") != nil {
		return nil
	}
	return answer.Config
}

func (c Cluster) seeClasses(ctx context.Context, f *doctor.Facts) error {
	var classes storagev1.StorageClassList
	listErr := c.List(ctx, &classes)
	online, guessed, err := c.onlineProvisioners(ctx)
	s := &f.Storage
	s.Classes.All, s.Classes.OnlineProvisioners, s.Hidden, s.Guessed = classes.Items, online, listErr != nil, guessed && f.Installed()
	return cmp.Or(ifVisible(listErr), err)
}
