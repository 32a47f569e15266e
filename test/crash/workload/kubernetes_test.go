package workload

import (
	"fmt"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/report"
	"stowage.dev/stowage/test/crash/fault"
	"stowage.dev/stowage/test/kube"
)

// startKubernetes keeps the volumes in memory, as no workload's controller reads them.
func (s *site) startKubernetes() {
	now := func() time.Time { return s.now }
	s.kube = kube.New(kube.Server{Reader: s.mirror.Reader(s.namespace), Context: s.t.Context(), Client: s.world, Collector: s.world, Check: s.must}, s.namespace, now)
	s.kube.Aside, s.kube.Run = kube.NewMemory(now, s.must, kube.ByName(new(map[string]*corev1.PersistentVolume))), s.runContainer
}

// play gives everything but the operator a turn.
func (s *site) play() {
	s.mutex.Lock()
	defer s.mutex.Unlock()
	s.now = s.now.Add(time.Second)
	s.kube.SyncSets()
	s.kube.Provision()
	s.kube.BindClaims()
	s.kube.Schedule()
	s.servers.tick()
	s.playKubelet()
	s.kube.ProtectClaims()
	s.kube.CollectGarbage()
	s.playEngine()
	s.servers.check()
}

func objectsOf[T client.Object](s *site) []client.Object {
	var objects []client.Object
	for _, object := range fault.All[T](s.mirror) {
		objects = append(objects, object)
	}
	return objects
}

func (s *site) objects() []client.Object {
	return slices.Concat(objectsOf[*v1alpha1.ValkeyCluster](s), objectsOf[*v1alpha1.ValkeyNode](s), objectsOf[*v1alpha1.EtcdCluster](s),
		objectsOf[*v1alpha1.VaultService](s), objectsOf[*v1alpha1.VolumePolicy](s), objectsOf[*appsv1.StatefulSet](s), objectsOf[*policyv1.PodDisruptionBudget](s),
		objectsOf[*corev1.Pod](s), objectsOf[*corev1.PersistentVolumeClaim](s), objectsOf[*corev1.Service](s),
		objectsOf[*corev1.Secret](s), objectsOf[*corev1.ConfigMap](s), objectsOf[*networkingv1.NetworkPolicy](s))
}

func (s *site) claim(name string) *corev1.PersistentVolumeClaim {
	return fault.One[*corev1.PersistentVolumeClaim](s.mirror, s.namespace, name)
}

// claimOf relies on each pod here having at most one claim.
func claimOf(pod string) string { return "data-" + pod }

func (s *site) playKubelet() {
	for _, pod := range fault.All[*corev1.Pod](s.mirror) {
		// The operator gets to see each pod pending, and terminating.
		if state := fmt.Sprint(pod.UID, pod.DeletionTimestamp != nil); !s.noticed[state] {
			s.noticed[state] = true
			continue
		}
		if pod.DeletionTimestamp != nil {
			s.note("kubelet stops %s", pod.Name)
			s.servers.checkStop(pod)
			s.servers.stop(pod)
			pod = s.kube.Report(pod, kube.Exited(0, ""))
		}
		s.kube.SyncPod(pod)
	}
}

func (s *site) runContainer(pod *corev1.Pod) kube.Container {
	if pod.Status.Phase != corev1.PodPending {
		return kube.Container{Ready: s.servers.ready(pod)}
	}
	s.note("kubelet starts %s", pod.Name)
	s.starts++
	return kube.Container{IP: s.servers.start(pod)}
}

// playEngine has nothing to do but say so, as no flow here changes a size.
func (s *site) playEngine() {
	for _, policy := range fault.All[*v1alpha1.VolumePolicy](s.mirror) {
		if policy.Status.ObservedGeneration != policy.Generation {
			policy = policy.DeepCopy()
			policy.Status.ObservedGeneration = policy.Generation
			report.Report{Reason: v1alpha1.ReasonSatisfied}.SetConditions(&policy.Status.Conditions, policy.Generation, s.now)
			s.must(s.world.Status().Update(s.t.Context(), policy))
		}
	}
}

// recountBudgets follows an eviction, which writes to a budget behind the mirror's back.
func (s *site) recountBudgets() {
	for _, budget := range fault.All[*policyv1.PodDisruptionBudget](s.mirror) {
		s.must(s.world.Status().Patch(s.t.Context(), budget.DeepCopy(), client.RawPatch(types.MergePatchType, []byte("{}"))))
	}
	s.kube.SyncBudgets()
}
