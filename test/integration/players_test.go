package integration

import (
	"errors"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/test/kube"
	"stowage.dev/stowage/test/must"
)

// This file has Kubernetes take the steps that a test asks for, and no others. There are no PersistentVolumes.

const revision = "first"

func (s scene) kube() *kube.Cluster {
	check := func(err error) { s.Helper(); must.Succeed(s, err) }
	store := kube.Server{Reader: kube.Live(s.Context(), admin, s.namespace, check), Context: s.Context(), Client: admin, Collector: garbageCollector, Check: check}
	cluster := kube.New(store, s.namespace, time.Now)
	cluster.MissesClaims = true
	return cluster
}

// run applies a set, and gives it bound claims and Ready pods.
func (s scene) run(b *setBuilder) {
	s.Helper()
	set := s.mustApply(b)
	for ordinal := range int(*set.Spec.Replicas) {
		for _, template := range set.Spec.VolumeClaimTemplates {
			s.bind(s.makeClaim(statefulSetController, set, template, ordinal))
		}
		s.startPod(set, ordinal)
	}
	s.acknowledge(set)
}

func (s scene) makeClaim(user client.Client, set *appsv1.StatefulSet, template corev1.PersistentVolumeClaim, ordinal int) *corev1.PersistentVolumeClaim {
	s.Helper()
	claim := kube.NewClaim(set, &template, ordinal)
	if set.Spec.PersistentVolumeClaimRetentionPolicy.WhenDeleted == appsv1.DeletePersistentVolumeClaimRetentionPolicyType {
		claim.OwnerReferences = kube.ControlledBy(set)
	}
	must.Succeed(s, user.Create(s.Context(), claim))
	return claim
}

func (s scene) bind(claim *corev1.PersistentVolumeClaim) {
	*claim = *s.kube().ReportBound(claim, claim.Spec.Resources.Requests)
}

func (s scene) startPod(set *appsv1.StatefulSet, ordinal int) {
	s.Helper()
	pod := kube.NewPod(set, ordinal, revision)
	pod.Spec.NodeName = kube.Node
	s.create(pod)
	s.kube().Report(pod, kube.Container{Ready: true})
}

func (s scene) reportReadiness(pod *corev1.Pod, ready corev1.ConditionStatus, since time.Time) {
	kube.EditStatus(s.kube(), pod, func(pod *corev1.Pod) { kube.SetReady(pod, ready == corev1.ConditionTrue, since) })
}

// stopPod is the kubelet's answer to an eviction.
func (s scene) stopPod(pod *corev1.Pod) { s.kube().SyncPod(s.kube().Report(pod, kube.Exited(0, ""))) }

// acknowledge reports the set's spec as seen and rolled out.
func (s scene) acknowledge(set *appsv1.StatefulSet) { s.kube().ObserveSet(set, revision, true) }

// growDisk is the resizer's half of a growth.
func (s scene) growDisk(name string) { s.kube().ReportResize(s.claim(name), nil) }

func (s scene) failGrowth(name string) {
	s.kube().ReportResize(s.claim(name), errors.New("the pool is full"))
}

// growFilesystem is the kubelet's half of a growth, after the resizer's if that is still to come.
func (s scene) growFilesystem(claim *corev1.PersistentVolumeClaim) {
	s.kube().GrowFilesystem(s.kube().ReportResize(claim, nil))
}

// growUntilReady gives every claim what it asks for, until the policy is Ready with this size for volume data.
func (s scene) growUntilReady(size string) {
	s.Helper()
	must.Await(s, "the claims to grow to "+size, func() (bool, any) {
		for _, claim := range s.claims() {
			if !kube.Request(&claim).Equal(*claim.Status.Capacity.Storage()) {
				s.growFilesystem(&claim)
			}
		}
		return s.ready(size)
	})
}

// orphanPods is the garbage collector's answer to an orphaning delete.
func (s scene) orphanPods() {
	must.Become(s, "the set to lose its dependents", func() bool { return s.kube().Orphan(s.set()) })
}

func dropOrphanFinalizer(set *appsv1.StatefulSet) {
	set.Finalizers = slices.DeleteFunc(set.Finalizers, func(name string) bool { return name == metav1.FinalizerOrphanDependents })
}

// adoptPods is the StatefulSet controller's answer to a new set that finds its pods running.
func (s scene) adoptPods(set *appsv1.StatefulSet) {
	s.kube().AdoptPods(set)
	s.acknowledge(set)
}
