package controller

import (
	"context"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/valkey/plan"
	"stowage.dev/stowage/internal/workload"
)

// oneClaim is an API server on which every object is blank, and claims may be on their way out.
type oneClaim struct {
	client.Client
	claimDeleted *metav1.Time
	podDeleted   bool
}

func (c *oneClaim) Get(_ context.Context, _ client.ObjectKey, object client.Object, _ ...client.GetOption) error {
	if claim, ok := object.(*corev1.PersistentVolumeClaim); ok {
		claim.DeletionTimestamp = c.claimDeleted
	}
	return nil
}

func (c *oneClaim) Delete(context.Context, client.Object, ...client.DeleteOption) error {
	c.podDeleted = true
	return nil
}

func TestAnUnreadyPodIsDeletedOnlyIfItsClaimStays(t *testing.T) {
	source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: "data"}}
	pod := &corev1.Pod{Spec: corev1.PodSpec{NodeName: "a", Volumes: []corev1.Volume{{VolumeSource: source}}}}
	for _, deleted := range []*metav1.Time{nil, new(metav1.Now())} {
		api := &oneClaim{claimDeleted: deleted}
		operator := workload.Operator{Client: api, Live: api}
		stall := workload.ObstacleOf(new(pass).Take(t.Context(), operator, plan.Step{Action: plan.Delete, On: &plan.Member{Pod: pod}}))
		if stays := deleted == nil; api.podDeleted != stays || (stall != nil && stall.Reason == v1alpha1.ReasonClaimDeleted) == stays {
			t.Errorf("With the claim deleted at %v, the pod's deletion is %t, and the stall %v.", deleted, api.podDeleted, stall)
		}
	}
}
