// Package manager owns the wiring of the operator: its controllers, webhooks, certificates and probes.
package manager

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/kit/fair"
	"stowage.dev/stowage/internal/mover/channel"
	"stowage.dev/stowage/internal/uninstall"
	"stowage.dev/stowage/internal/volume/controller/change"
	"stowage.dev/stowage/internal/volume/controller/clusterpolicy"
	"stowage.dev/stowage/internal/volume/controller/policy"
	"stowage.dev/stowage/internal/volume/metrics"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/internal/volume/observe"
	"stowage.dev/stowage/internal/volume/podwebhook"
	"stowage.dev/stowage/internal/volume/template/recreate"
	"stowage.dev/stowage/internal/volume/template/webhook"
	"stowage.dev/stowage/internal/volume/usage"
	"stowage.dev/stowage/internal/webhookcheck"
)

// Engine configures the volume engine.
type Engine struct {
	// Namespace is the operator's own.
	Namespace string
	// Watched are the namespaces to serve, or all if there is none.
	Watched []string
	// Disabled names the workloads whose controllers do not run.
	Disabled []string
	// DefaultPolicy means that every workload may grow online.
	DefaultPolicy bool
	// OnlineProvisioners are known to grow a volume while it is attached.
	OnlineProvisioners []string
	// RecreateQuietPeriod is how long a StatefulSet must have been left alone before it is recreated.
	RecreateQuietPeriod time.Duration
	// HoldLead lets a kubelet take in a pod's hold before its eviction. It counts from a time that is rounded down to the second.
	HoldLead time.Duration
	// MoverImage is the image that movers run, and that workloads' pods get their agent from: the operator's own.
	MoverImage string
	// WriteTracker means that the nodes run one.
	WriteTracker bool
	// Cooldowns are the least time between two changes of a volume, by provisioner.
	Cooldowns map[string]time.Duration
	// ChangesPerDay are how often a volume may be changed in any 24 hours, by provisioner.
	ChangesPerDay map[string]int
	// Usage says where the use of disks comes from.
	Usage usage.Config
	// HostNetwork means that the operator's pod is on its node's network.
	HostNetwork bool
	// WebhookCheckInterval is how often the API server is made to call the webhook, or zero for the usual.
	WebhookCheckInterval time.Duration
}

// Scheme has every kind that the operator reads or writes.
func Scheme() (*runtime.Scheme, error) {
	scheme := runtime.NewScheme()
	return scheme, errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme))
}

// New returns a manager that runs the engine. The options say how it serves and whether it elects a leader.
func New(ctx context.Context, config *rest.Config, options ctrl.Options, engine Engine) (ctrl.Manager, error) {
	err := checkDisabled(engine.Disabled)
	if err != nil {
		return nil, err
	}
	if options.Scheme, err = Scheme(); err != nil {
		return nil, err
	}
	live, err := client.New(config, client.Options{Scheme: options.Scheme, FieldOwner: model.FieldManager})
	if err != nil {
		return nil, err
	}
	scope, err := findScope(ctx, live, engine.Watched)
	if err != nil {
		return nil, err
	}
	if options.Cache, err = observe.CacheOptions(engine.Namespace); err != nil {
		return nil, err
	}
	drain := observe.NewDrain(engine.Namespace)
	options.Cache.DefaultNamespaces = scope.namespaces()
	drain.AddTo(&options.Cache)
	options.Client = client.Options{FieldOwner: model.FieldManager}
	manager, err := ctrl.NewManager(EvictingOnce(config), options)
	if err != nil {
		return nil, err
	}
	if err := observe.Index(ctx, manager.GetFieldIndexer()); err != nil {
		return nil, err
	}
	// The webhooks read these on every replica, and the controllers that would start their informers run on one.
	for _, kind := range []client.Object{&v1alpha1.VolumePolicy{}, &storagev1.StorageClass{}, &corev1.Node{}, &corev1.PersistentVolume{}} {
		if _, err := manager.GetCache().GetInformer(ctx, kind); err != nil {
			return nil, err
		}
	}

	pods, err := typedcorev1.NewForConfigAndClient(config, manager.GetHTTPClient())
	if err != nil {
		return nil, err
	}
	engine.Usage.Namespace = engine.Namespace
	monitor, err := usage.New(engine.Usage, config)
	if err != nil {
		return nil, err
	}

	writer, events := manager.GetClient(), manager.GetEventRecorder("stowage")
	cluster := observe.Cluster{
		Cache: manager.GetCache(), Live: manager.GetAPIReader(), Drain: drain,
		OnlineProvisioners: engine.OnlineProvisioners, Cooldowns: engine.Cooldowns, ChangesPerDay: engine.ChangesPerDay,
	}
	journals := recreate.Journals{Client: writer, Cluster: cluster, Namespace: engine.Namespace, CallOffs: &recreate.CallOffs{}}
	webhook.Setup(manager, cluster)
	podwebhook.Setup(manager, cluster)
	uninstall.Drainer{Client: live, Namespace: engine.Namespace, Watched: engine.Watched}.Setup(manager)
	check := webhookcheck.NewMonitor(live, engine.Namespace, engine.WebhookCheckInterval)
	policies := &policy.Reconciler{
		Client: writer, Cluster: cluster, Events: events, Journals: journals, QuietPeriod: engine.RecreateQuietPeriod, Usage: monitor, Image: engine.MoverImage,
		Webhook: check,
	}
	changes := &change.Reconciler{
		Client: writer, Cluster: cluster, Events: events, Totals: &metrics.Totals{}, Pods: pods, Latest: monitor.Latest, MoverImage: engine.MoverImage,
		WriteTracker: engine.WriteTracker, Dial: channel.Dial, Namespace: engine.Namespace, HostNetwork: engine.HostNetwork, HoldLead: engine.HoldLead,
	}
	finals := &policy.FinalRecreates{Journals: journals, Events: events, QuietPeriod: engine.RecreateQuietPeriod}
	recreates := &recreate.Reconciler{Journals: journals, Events: events}
	inherited := &clusterpolicy.Inherited{Client: writer, Cluster: cluster, Journals: journals, Events: events}
	return manager, errors.Join(
		manager.Add(scope),
		manager.Add(monitor),
		check.Setup(manager),
		manager.Add(&metrics.Collector{Registry: ctrlmetrics.Registry, Cache: cluster.Cache, Latest: monitor.Latest, Totals: changes.Totals, Now: time.Now}),
		policies.Setup(manager, controllerOptions()),
		changes.Setup(manager, controllerOptions(), scope.namespaces()),
		change.Audits{Changes: changes}.Setup(manager, controllerOptions()),
		finals.Setup(manager, controllerOptions()),
		recreates.Setup(manager, controllerOptions()),
		inherited.Setup(manager, controllerOptions()),
		clusterpolicy.Summaries{Client: writer}.Setup(manager, controllerOptions()),
		manager.Add(clusterpolicy.Default{Live: live, Enabled: engine.DefaultPolicy}),
		addWorkloads(manager, engine, scope),
	)
}

// controllerOptions caps the back-off after errors, so that none keeps a pod held for long past its time.
func controllerOptions() controller.Options {
	return fair.Share(controller.Options{
		MaxConcurrentReconciles: 16, // One namespace gets at most half.
		ReconciliationTimeout:   time.Minute,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](10*time.Millisecond, 10*time.Second),
	})
}
