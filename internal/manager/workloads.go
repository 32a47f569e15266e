package manager

import (
	"errors"
	"fmt"
	"slices"

	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"

	etcd "stowage.dev/stowage/internal/etcd/controller"
	valkey "stowage.dev/stowage/internal/valkey/controller"
	vault "stowage.dev/stowage/internal/vault/controller"
	"stowage.dev/stowage/internal/workload"
)

func workloadControllers(operator workload.Operator) map[string]workload.Reconciler {
	return map[string]workload.Reconciler{
		"valkey": valkey.Kind.Reconciler(operator),
		"etcd":   etcd.Kind.Reconciler(operator),
		"vault":  vault.Kind.Reconciler(operator),
	}
}

func checkDisabled(names []string) error {
	for _, name := range names {
		if workloadControllers(workload.Operator{})[name] == nil {
			return fmt.Errorf("%q cannot be disabled; valkey, etcd and vault can", name)
		}
	}
	if slices.Contains(names, "etcd") && !slices.Contains(names, "vault") {
		return errors.New("a Vault keeps its data in an EtcdCluster: disable vault as well, or leave etcd on")
	}
	return nil
}

// addWorkloads gives their controllers a cache of their own, as the engine's keeps only parts of objects.
func addWorkloads(manager ctrl.Manager, engine Engine, scope *scope) error {
	options, err := workload.CacheOptions()
	if err != nil {
		return err
	}
	options.HTTPClient, options.Scheme, options.Mapper = manager.GetHTTPClient(), manager.GetScheme(), manager.GetRESTMapper()
	options.DefaultNamespaces = scope.namespaces()
	owned, err := cache.New(manager.GetConfig(), options)
	if err != nil {
		return err
	}
	operator := workload.Operator{
		Client: manager.GetClient(), Owned: owned, Live: manager.GetAPIReader(),
		Events: manager.GetEventRecorder("stowage"), AgentImage: engine.MoverImage, Namespace: engine.Namespace, HostNetwork: engine.HostNetwork,
	}
	errs := []error{manager.Add(owned)}
	for name, reconciler := range workloadControllers(operator) {
		if !slices.Contains(engine.Disabled, name) {
			errs = append(errs, reconciler.Setup(manager, controllerOptions()))
		}
	}
	return errors.Join(errs...)
}
