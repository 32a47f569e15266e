//go:build bench

package scale

import (
	"context"
	"crypto/rand"
	_ "embed"
	"fmt"
	"strconv"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/kube"
	"stowage.dev/stowage/test/must"
)

const (
	// These are as in testdata/statefulset.yaml.
	replicas  = 3
	volume    = "data"
	className = "simulated"

	driver        = "simulated.example"
	revision      = "6d5f7c9b84"
	instanceLabel = "app.kubernetes.io/instance"
	// simulatedLabel marks what the simulator looks after.
	simulatedLabel = "example.com/simulated"
)

//go:embed testdata/statefulset.yaml
var setManifest []byte

// maker fills the cluster with objects, as their users and Kubernetes' controllers would leave them.
type maker struct {
	client.Client
	model appsv1.StatefulSet
}

func (c *cluster) newMaker() *maker {
	// Stowage takes anyone else's write to a claim's status for a growth.
	m := &maker{Client: client.WithFieldOwner(c.admin, "kube-controller-manager")}
	must.Succeed(c, yaml.UnmarshalStrict(setManifest, &m.model))
	must.Succeed(c, m.Create(c.Context(), &storagev1.StorageClass{
		ObjectMeta:  metav1.ObjectMeta{Name: className, Annotations: map[string]string{v1alpha1.ExpansionAnnotation: string(v1alpha1.ExpansionOnline)}},
		Provisioner: driver, AllowVolumeExpansion: new(true),
	}))
	c.each(0, *namespaces, func(ctx context.Context, i int) error {
		return m.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: namespaceOf(i)}})
	})
	return m
}

func namespaceOf(i int) string { return fmt.Sprint("team-", i%*namespaces) }

// target names the i-th targeted set, and its policy.
func target(i int) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespaceOf(i), Name: fmt.Sprintf("orders%d-postgresql", i)}
}

func podName(set string, ordinal int) string { return set + "-" + strconv.Itoa(ordinal) }

func (m *maker) addTarget(ctx context.Context, i int) error {
	if err := m.addSet(ctx, target(i), i, true); err != nil {
		return err
	}
	return m.addPolicy(ctx, i)
}

// addPolicy keeps the templates, so that growth is measured apart from the recreate.
func (m *maker) addPolicy(ctx context.Context, i int) error {
	return m.Create(ctx, &v1alpha1.VolumePolicy{
		ObjectMeta: target(i),
		Spec:       v1alpha1.VolumePolicySpec{Target: v1alpha1.Target{StatefulSet: target(i).Name}, TemplateSync: v1alpha1.TemplateSyncKeep},
	})
}

func (m *maker) addUntargeted(ctx context.Context, i int) error {
	return m.addSet(ctx, metav1.ObjectMeta{Namespace: namespaceOf(i), Name: fmt.Sprintf("billing%d-postgresql", i)}, i, false)
}

// addUnrelated adds a Deployment's running pod, and a Secret.
func (m *maker) addUnrelated(ctx context.Context, i int) error {
	pod := &corev1.Pod{ObjectMeta: *m.model.Spec.Template.ObjectMeta.DeepCopy(), Spec: *m.model.Spec.Template.Spec.DeepCopy()}
	pod.Namespace, pod.Name, pod.Labels["pod-template-hash"] = namespaceOf(i), fmt.Sprintf("web-%s-%d", revision, i), revision
	pod.OwnerReferences = []metav1.OwnerReference{{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "web-" + revision, UID: uuid.NewUUID(), Controller: new(true)}}
	pod.Spec.Volumes = append(pod.Spec.Volumes, corev1.Volume{Name: volume, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
	if err := m.runPod(ctx, pod, i%nodesFor(*sets)); err != nil {
		return err
	}
	content := make([]byte, 4096)
	_, _ = rand.Read(content) // It never fails.
	return m.Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, Labels: m.model.DeepCopy().Labels},
		Data:       map[string][]byte{"bundle": content},
	})
}

func (m *maker) addSet(ctx context.Context, name metav1.ObjectMeta, i int, simulated bool) error {
	set := m.model.DeepCopy()
	set.Namespace, set.Name, set.Spec.ServiceName = name.Namespace, name.Name, name.Name
	for _, labels := range []map[string]string{set.Labels, set.Spec.Selector.MatchLabels, set.Spec.Template.Labels} {
		labels[instanceLabel], labels[simulatedLabel] = set.Name, strconv.FormatBool(simulated)
	}
	if err := m.Create(ctx, set); err != nil {
		return err
	}
	for ordinal := range replicas {
		pod := kube.NewPod(set, ordinal, revision)
		claim, node := kube.NewClaim(set, &set.Spec.VolumeClaimTemplates[0], ordinal), nodeOf(i, ordinal)
		if err := m.bindClaim(ctx, claim, node); err != nil {
			return err
		}
		if err := m.runPod(ctx, pod, node); err != nil {
			return err
		}
	}
	return nil
}

// bindClaim makes no PersistentVolume, which the manager reads only for a move.
func (m *maker) bindClaim(ctx context.Context, claim *corev1.PersistentVolumeClaim, node int) error {
	claim.Spec.VolumeName = "pvc-" + string(uuid.NewUUID())
	claim.Annotations = map[string]string{
		"pv.kubernetes.io/bind-completed": "yes", "pv.kubernetes.io/bound-by-controller": "yes", "volume.kubernetes.io/selected-node": nodeName(node),
		"volume.kubernetes.io/storage-provisioner": driver, "volume.beta.kubernetes.io/storage-provisioner": driver,
	}
	if err := m.Create(ctx, claim); err != nil {
		return err
	}
	claim.Status = corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound, AccessModes: claim.Spec.AccessModes, Capacity: claim.Spec.Resources.Requests}
	if err := m.Status().Update(ctx, claim); err != nil {
		return err
	}
	return m.Create(ctx, &storagev1.VolumeAttachment{
		ObjectMeta: metav1.ObjectMeta{Name: "csi-" + string(claim.UID), Annotations: map[string]string{"csi.alpha.kubernetes.io/node-id": nodeName(node)}},
		Spec: storagev1.VolumeAttachmentSpec{
			Attacher: driver, NodeName: nodeName(node), Source: storagev1.VolumeAttachmentSource{PersistentVolumeName: &claim.Spec.VolumeName},
		},
	})
}

func (m *maker) runPod(ctx context.Context, pod *corev1.Pod, node int) error {
	pod.Spec.NodeName = nodeName(node)
	if err := m.Create(ctx, pod); err != nil {
		return err
	}
	now, status := metav1.Now(), &pod.Status
	status.Phase, status.HostIP, status.StartTime = corev1.PodRunning, nodeIP(node).String(), &now
	for _, name := range []corev1.PodConditionType{corev1.PodReadyToStartContainers, corev1.PodInitialized, corev1.PodReady, corev1.ContainersReady, corev1.PodScheduled} {
		status.Conditions = append(status.Conditions, corev1.PodCondition{Type: name, Status: corev1.ConditionTrue, LastTransitionTime: now})
	}
	for _, container := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{
			Name: container.Name, Image: container.Image, ImageID: container.Image + "@sha256:" + rand.Text(), ContainerID: "containerd://" + rand.Text(),
			Ready: true, Started: new(true), State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: now}},
			Resources: &container.Resources, AllocatedResources: container.Resources.Requests,
		})
	}
	return m.Status().Update(ctx, pod)
}
