// Package cluster owns the plugin's requests to the API server, and what a NAME leads to there.
package cluster

import (
	"context"
	"errors"
	"net"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/cli/failure"
	"stowage.dev/stowage/internal/kit/pick"
)

const (
	FieldManager = "kubectl-stowage"
	dialTimeout  = 10 * time.Second
)

// Cluster is the API server, seen from one namespace. An empty namespace stands for all.
type Cluster struct {
	client.Client
	// DryRuns writes nothing. It also shows no warnings, which would speak of an edit as made.
	DryRuns client.Writer
	// paths is for what is no object, such as /version.
	paths             rest.Interface
	shared            *shared
	Namespace         string
	operatorNamespace string
}

// New makes no request.
func New(config *rest.Config, namespace, operatorNamespace string) (c Cluster, err error) {
	c = Cluster{Namespace: namespace, operatorNamespace: operatorNamespace, shared: &shared{}}
	config.QPS, config.Dial = -1, (&net.Dialer{Timeout: dialTimeout}).DialContext
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(corev1.AddToScheme, appsv1.AddToScheme, batchv1.AddToScheme, policyv1.AddToScheme, storagev1.AddToScheme,
		coordinationv1.AddToScheme, authorizationv1.AddToScheme, certificatesv1.AddToScheme, v1alpha1.AddToScheme)
	if err := kinds.AddToScheme(scheme); err != nil {
		return c, err
	}
	options := client.Options{Scheme: scheme, Mapper: knownResources(), FieldOwner: FieldManager}
	if options.HTTPClient, err = rest.HTTPClientFor(config); err != nil {
		return c, err
	}
	if c.Client, err = client.New(config, options); err != nil {
		return c, err
	}
	server, err := discovery.NewDiscoveryClientForConfigAndClient(config, options.HTTPClient)
	if err != nil {
		return c, err
	}
	c.paths = server.RESTClient()
	config.WarningHandler, options.DryRun = rest.NoWarnings{}, new(true)
	c.DryRuns, err = client.New(config, options)
	return c, err
}

// knownResources spares every command the discovery requests.
func knownResources() meta.RESTMapper {
	mapper := meta.NewDefaultRESTMapper(nil)
	add := func(scope meta.RESTScope, version schema.GroupVersion, kinds ...string) {
		for _, kind := range kinds {
			mapper.Add(version.WithKind(kind), scope)
		}
	}
	add(meta.RESTScopeRoot, corev1.SchemeGroupVersion, "Namespace", "Node", "PersistentVolume")
	add(meta.RESTScopeRoot, storagev1.SchemeGroupVersion, "StorageClass")
	add(meta.RESTScopeRoot, authorizationv1.SchemeGroupVersion, "SelfSubjectAccessReview", "SubjectAccessReview")
	add(meta.RESTScopeRoot, certificatesv1.SchemeGroupVersion, "CertificateSigningRequest")
	add(meta.RESTScopeNamespace, corev1.SchemeGroupVersion, "Pod", "PersistentVolumeClaim", "ResourceQuota", "ConfigMap")
	add(meta.RESTScopeNamespace, appsv1.SchemeGroupVersion, "StatefulSet", "ControllerRevision", "Deployment", "DaemonSet")
	add(meta.RESTScopeNamespace, batchv1.SchemeGroupVersion, "CronJob")
	add(meta.RESTScopeNamespace, policyv1.SchemeGroupVersion, "PodDisruptionBudget")
	add(meta.RESTScopeNamespace, coordinationv1.SchemeGroupVersion, "Lease")
	add(meta.RESTScopeNamespace, v1alpha1.GroupVersion, pick.Where(OwnKinds, func(kind string) bool { return kind != ClusterPolicyKind })...)
	add(meta.RESTScopeRoot, v1alpha1.GroupVersion, ClusterPolicyKind)
	return mapper
}

var ErrNotInstalled = failure.New("Stowage is not installed in this cluster. Install its Helm chart; `kubectl stowage plan` works without it.")

func (c Cluster) ListInNamespace(ctx context.Context, into client.ObjectList) error {
	return c.List(ctx, into, client.InNamespace(c.Namespace))
}

func (c Cluster) Policies(ctx context.Context) ([]v1alpha1.VolumePolicy, error) {
	var list v1alpha1.VolumePolicyList
	err := c.ListInNamespace(ctx, &list)
	return list.Items, ofOurKind(err)
}

func (c Cluster) Changes(ctx context.Context) ([]v1alpha1.VolumeChange, error) {
	var list v1alpha1.VolumeChangeList
	err := c.ListInNamespace(ctx, &list)
	return list.Items, ofOurKind(err)
}

func (c Cluster) StatefulSets(ctx context.Context) ([]appsv1.StatefulSet, error) {
	var list appsv1.StatefulSetList
	err := c.ListInNamespace(ctx, &list)
	return list.Items, err
}

// ofOurKind reads the error of a list, which is never NotFound for a kind that exists.
func ofOurKind(err error) error {
	if apierrors.IsNotFound(err) {
		return ErrNotInstalled
	}
	return err
}

func IgnoreNotInstalled(err error) error {
	if errors.Is(err, ErrNotInstalled) {
		return nil
	}
	return err
}
