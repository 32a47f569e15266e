package chaos

import (
	"errors"
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/cluster"
	"stowage.dev/stowage/test/must"
)

func (s *Storm) checkSettled() error {
	var errs []error
	for _, workload := range s.workloads {
		if err := s.checkWorkload(workload); err != nil {
			errs = append(errs, fmt.Errorf("%s: %w", workload.name, err))
		}
	}
	return errors.Join(errs...)
}

func (s *Storm) checkWorkload(w *Workload) error {
	if w.unsent {
		if err := w.declare(w.declared); err != nil {
			return err
		}
		w.unsent = false
	}
	policy, err := cluster.Find[v1alpha1.VolumePolicy](w.Namespace, w.policy)
	if err != nil {
		return err
	}
	s.retry(w, policy)
	if err := w.CheckCondition(w.policy, v1alpha1.ConditionReady, v1alpha1.ReasonSatisfied); err != nil {
		return err
	}
	if err := w.checkHealthy(); err != nil {
		return err
	}
	return errors.Join(w.checkPods(), w.CheckTidy(w.claims+len(policy.Status.Replaced)), w.CheckNoJournal())
}

var retryAdvice = regexp.MustCompile(`delete VolumeChange (\S+) to try now`)

// retry is the only help that a workload gets. A change that has failed would wait up to an hour for its next try.
func (s *Storm) retry(w *Workload, policy *v1alpha1.VolumePolicy) {
	stall := meta.FindStatusCondition(policy.Status.Conditions, v1alpha1.ConditionStalled)
	if stall == nil {
		return
	}
	advice := retryAdvice.FindStringSubmatch(stall.Message)
	if advice != nil && w.Delete(w.T.Context(), &v1alpha1.VolumeChange{ObjectMeta: metav1.ObjectMeta{Name: advice[1]}}) == nil {
		s.tally["retry:"+stall.Reason]++
		s.log("%s has stalled: %s", w.name, stall.Message)
	}
}

// checkPods requires that none is held, and that each has the declared disk.
func (w *Workload) checkPods() error {
	var pods corev1.PodList
	must.Succeed(w.T, w.List(w.T.Context(), &pods))
	used := 0
	for _, pod := range pods.Items {
		if slices.Contains(pod.Finalizers, v1alpha1.HoldFinalizer) || pod.DeletionTimestamp != nil {
			return fmt.Errorf("pod %s is held or stopping", pod.Name)
		}
		for _, name := range cluster.ClaimsOf(&pod) {
			claim, err := cluster.Find[corev1.PersistentVolumeClaim](w.Namespace, name)
			if err != nil {
				return err
			}
			if has := (disk{claim.Status.Capacity.Storage().Value() >> 20, ptr.Deref(claim.Spec.StorageClassName, "")}); has != w.declared {
				return fmt.Errorf("claim %s has %s, want %s", name, has, w.declared)
			}
			used++
		}
	}
	if used != w.claims {
		return fmt.Errorf("pods use %d claims, want %d", used, w.claims)
	}
	return nil
}
