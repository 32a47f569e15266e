package integration

import (
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/kube"
)

// db is the name of the set, its Service and its policy, unless a test says otherwise.
const db = "db"

// The classes that all tests share.
const (
	listedClass        = "listed"
	unlistedClass      = "unlisted"
	listedOfflineClass = "listed-but-annotated-offline"
	onlineClass        = "unlisted-but-annotated-online"
)

func sharedClasses(onlineProvisioners []string) []client.Object {
	listed := onlineProvisioners[len(onlineProvisioners)-1]
	return []client.Object{
		class(listedClass, listed, ""),
		class(unlistedClass, "unknown.example", ""),
		class(listedOfflineClass, listed, v1alpha1.ExpansionOffline),
		class(onlineClass, "unknown.example", v1alpha1.ExpansionOnline),
	}
}

func class(name, provisioner string, expansion v1alpha1.Expansion) *storagev1.StorageClass {
	class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: provisioner, AllowVolumeExpansion: new(true)}
	if expansion != "" {
		class.Annotations = map[string]string{v1alpha1.ExpansionAnnotation: string(expansion)}
	}
	return class
}

type setBuilder struct{ set appsv1.StatefulSet }

// statefulSet starts as db, with one pod that mounts the 1Gi volume data, of a class that grows online.
func statefulSet() *setBuilder {
	b := &setBuilder{appsv1.StatefulSet{
		TypeMeta: metav1.TypeMeta{APIVersion: "apps/v1", Kind: "StatefulSet"},
		Spec: appsv1.StatefulSetSpec{
			Replicas: new(int32(1)),
			Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{Name: "server", Image: "server:1"}}}},
		},
	}}
	return b.Named(db).Volume("data", "1Gi")
}

func (b *setBuilder) Build() *appsv1.StatefulSet { return b.set.DeepCopy() }

func (b *setBuilder) With(edits ...func(*appsv1.StatefulSet)) *setBuilder {
	for _, edit := range edits {
		edit(&b.set)
	}
	return b
}

func (b *setBuilder) Named(name string) *setBuilder {
	b.set.Name, b.set.Spec.ServiceName = name, name
	b.set.Labels, b.set.Spec.Template.Labels = map[string]string{"app": name}, map[string]string{"app": name}
	b.set.Spec.Selector = &metav1.LabelSelector{MatchLabels: map[string]string{"app": name}}
	return b
}

func (b *setBuilder) Volume(name, size string) *setBuilder {
	b.set.Spec.VolumeClaimTemplates = append(b.set.Spec.VolumeClaimTemplates, claimTemplate(name, size))
	server := &b.set.Spec.Template.Spec.Containers[0]
	server.VolumeMounts = append(server.VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/" + name})
	return b
}

func (b *setBuilder) Size(size string) *setBuilder { return b.With(resize(size)) }

func (b *setBuilder) Class(name string) *setBuilder { return b.With(reclass(name)) }

func (b *setBuilder) Replicas(n int32) *setBuilder {
	b.set.Spec.Replicas = &n
	return b
}

// DeletesClaims gives the set the retention policy under which a careless recreate loses data.
func (b *setBuilder) DeletesClaims() *setBuilder {
	b.set.Spec.PersistentVolumeClaimRetentionPolicy = &appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{
		WhenDeleted: appsv1.DeletePersistentVolumeClaimRetentionPolicyType, WhenScaled: appsv1.DeletePersistentVolumeClaimRetentionPolicyType,
	}
	return b
}

// Owned gives the set a controller of a kind that the manager has no rights on.
func (b *setBuilder) Owned() *setBuilder {
	b.set.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: "example.com/v1", Kind: "Database", Name: db, UID: "owner", Controller: new(true), BlockOwnerDeletion: new(true),
	}}
	return b
}

func claimTemplate(name, size string) corev1.PersistentVolumeClaim {
	return corev1.PersistentVolumeClaim{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.PersistentVolumeClaimSpec{
			AccessModes:      []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
			StorageClassName: new(listedClass),
			Resources:        corev1.VolumeResourceRequirements{Requests: kube.Sized(size)},
		},
	}
}

// data is the template that every set starts with.
func data(set *appsv1.StatefulSet) *corev1.PersistentVolumeClaim {
	return &set.Spec.VolumeClaimTemplates[0]
}

func asksFor(claim *corev1.PersistentVolumeClaim, size string) bool {
	return kube.Request(claim).Equal(resource.MustParse(size))
}

func resize(size string) func(*appsv1.StatefulSet) {
	return func(set *appsv1.StatefulSet) { data(set).Spec.Resources.Requests = kube.Sized(size) }
}

func reclass(name string) func(*appsv1.StatefulSet) {
	return func(set *appsv1.StatefulSet) { data(set).Spec.StorageClassName = &name }
}

func upgradeImage(set *appsv1.StatefulSet) { set.Spec.Template.Spec.Containers[0].Image = "server:2" }

func annotate(key, value string) func(*appsv1.StatefulSet) {
	return func(set *appsv1.StatefulSet) { metav1.SetMetaDataAnnotation(&set.ObjectMeta, key, value) }
}

type policyBuilder struct{ policy v1alpha1.VolumePolicy }

// policy starts as the smallest policy for db, but keeps the templates, so that no recreate begins unless a test asks for one.
func policy() *policyBuilder {
	return &policyBuilder{v1alpha1.VolumePolicy{
		ObjectMeta: metav1.ObjectMeta{Name: db},
		Spec:       v1alpha1.VolumePolicySpec{Target: v1alpha1.Target{StatefulSet: db}, TemplateSync: v1alpha1.TemplateSyncKeep},
	}}
}

func (b *policyBuilder) Build() *v1alpha1.VolumePolicy { return b.policy.DeepCopy() }

func (b *policyBuilder) Named(name string) *policyBuilder {
	b.policy.Name = name
	return b
}

func (b *policyBuilder) Annotated(key, value string) *policyBuilder {
	metav1.SetMetaDataAnnotation(&b.policy.ObjectMeta, key, value)
	return b
}

func (b *policyBuilder) Targeting(set string) *policyBuilder {
	b.policy.Spec.Target = v1alpha1.Target{StatefulSet: set}
	return b
}

func (b *policyBuilder) Selecting(key string, operator metav1.LabelSelectorOperator, values ...string) *policyBuilder {
	b.policy.Spec.Target = v1alpha1.Target{Selector: &metav1.LabelSelector{
		MatchExpressions: []metav1.LabelSelectorRequirement{{Key: key, Operator: operator, Values: values}},
	}}
	return b
}

func (b *policyBuilder) AllowRestart() *policyBuilder {
	b.policy.Spec.Allow = v1alpha1.AllowRestart
	return b
}

func (b *policyBuilder) Sync(sync v1alpha1.TemplateSync) *policyBuilder {
	b.policy.Spec.TemplateSync = sync
	return b
}

func (b *policyBuilder) Paused() *policyBuilder {
	b.policy.Spec.Paused = true
	return b
}

// Volume adds an override, which Size, Class and Expansion then fill.
func (b *policyBuilder) Volume(name string) *policyBuilder {
	b.policy.Spec.Volumes = append(b.policy.Spec.Volumes, v1alpha1.Volume{Name: name})
	return b
}

func (b *policyBuilder) volume() *v1alpha1.Volume {
	return &b.policy.Spec.Volumes[len(b.policy.Spec.Volumes)-1]
}

func (b *policyBuilder) Size(size string) *policyBuilder {
	b.volume().Size = new(resource.MustParse(size))
	return b
}

func (b *policyBuilder) Class(name string) *policyBuilder {
	b.volume().StorageClassName = &name
	return b
}

func (b *policyBuilder) Expansion(expansion v1alpha1.Expansion) *policyBuilder {
	b.volume().Expansion = expansion
	return b
}
