package integration

import (
	"cmp"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/test/kube"
	"stowage.dev/stowage/test/must"
)

func TestNewClaimGetsWhatIsDeclared(t *testing.T) {
	t.Parallel()
	// Without --use-service-account-credentials, every controller acts as this one user.
	controllerManager, err := clientAs(rest.ImpersonationConfig{UserName: "system:kube-controller-manager", Groups: []string{"system:masters"}})
	if err != nil {
		t.Fatal(err)
	}
	policies := func(all ...*policyBuilder) []*policyBuilder { return all }
	dashed := func() *setBuilder {
		return statefulSet().Named("my-db-1").With(func(set *appsv1.StatefulSet) {
			data(set).Name, set.Spec.Template.Spec.Containers[0].VolumeMounts[0].Name = "fe-meta", "fe-meta"
		})
	}
	for name, c := range map[string]struct {
		set, edited *setBuilder
		policies    []*policyBuilder
		user        client.Client
		size, class string
	}{
		"nothing edited":  {policies: policies(policy()), size: "1Gi", class: listedClass},
		"requested size":  {policies: policies(policy()), edited: statefulSet().Size("2Gi"), size: "2Gi", class: listedClass},
		"requested lower": {policies: policies(policy()), edited: statefulSet().Size("512Mi"), size: "512Mi", class: listedClass},
		"requested class": {policies: policies(policy()), edited: statefulSet().Class(onlineClass), size: "1Gi", class: onlineClass},
		"overrides":       {policies: policies(growing().Class(onlineClass)), size: "2Gi", class: onlineClass},
		"override over a pending edit": {
			policies: policies(growing()), edited: statefulSet().Size("3Gi").Class(onlineClass), size: "2Gi", class: onlineClass,
		},
		"override of another volume": {
			set: statefulSet().Volume("logs", "1Gi"), policies: policies(policy().Volume("logs").Size("2Gi")), size: "1Gi", class: listedClass,
		},
		"names with dashes": {
			set: dashed(), policies: policies(policy().Targeting("my-db-1").Volume("fe-meta").Size("2Gi")), size: "2Gi", class: listedClass,
		},
		"made by the controller manager's own user": {policies: policies(growing()), user: controllerManager, size: "2Gi", class: listedClass},

		"made by another user":      {policies: policies(growing().Class(onlineClass)), user: admin, size: "1Gi", class: listedClass},
		"no policy":                 {size: "1Gi", class: listedClass},
		"policy for another set":    {policies: policies(growing().Targeting("other")), size: "1Gi", class: listedClass},
		"two policies":              {policies: policies(growing(), growing().Named("rival")), size: "1Gi", class: listedClass},
		"class that does not exist": {policies: policies(growing().Class("fsat")), size: "2Gi", class: listedClass},
		"corrupt pending edit": {
			set: statefulSet().With(annotate(v1alpha1.PendingEditAnnotation, "{")), policies: policies(growing()), size: "1Gi", class: listedClass,
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			set := s.mustApply(cmp.Or(c.set, statefulSet()))
			for _, policy := range c.policies {
				s.addPolicy(policy)
			}
			if c.edited != nil {
				set = s.mustApply(c.edited)
			}
			claim := s.makeClaim(cmp.Or(c.user, statefulSetController), set, *data(set), 0)
			if class := ptr.Deref(claim.Spec.StorageClassName, ""); !asksFor(claim, c.size) || class != c.class {
				t.Errorf("The claim has %s of class %q, want %s of %q.", kube.Request(claim), class, c.size, c.class)
			}
		})
	}
}

// Kubernetes lets this annotation win over the field, and refuses a claim in which the two differ.
func TestNewClaimGetsItsClassInTheOldAnnotation(t *testing.T) {
	t.Parallel()
	for name, field := range map[string]*string{"alone": nil, "beside the field": new(listedClass)} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			set := s.mustApply(statefulSet().With(func(set *appsv1.StatefulSet) {
				data(set).Annotations = map[string]string{corev1.BetaStorageClassAnnotation: listedClass}
				data(set).Spec.StorageClassName = field
			}))
			s.addPolicy(policy().Volume("data").Class(onlineClass))
			claim := s.makeClaim(statefulSetController, set, *data(set), 0)
			annotation := claim.Annotations[corev1.BetaStorageClassAnnotation]
			if field := ptr.Deref(claim.Spec.StorageClassName, annotation); annotation != onlineClass || field != onlineClass {
				t.Errorf("The annotation says %q and the field %q, want %q.", annotation, field, onlineClass)
			}
		})
	}
}

func TestNewClaimGetsAnAttributesClassThatItCanBindWith(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		// driver is that of the declared attributes class, which does not exist without one.
		driver string
		given  bool
	}{
		"of its driver":     {"unknown.example", true},
		"of another driver": {"other.example", false},
		"that is missing":   {"", false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			served := kubernetesSince(t, attributesClasses)
			if c.driver != "" && served {
				must.Succeed(s, admin.Create(s.Context(), &storagev1.VolumeAttributesClass{
					ObjectMeta: metav1.ObjectMeta{Name: s.namespace}, DriverName: c.driver, Parameters: map[string]string{"tier": "gold"},
				}))
			}
			s.mustApply(statefulSet().Class(onlineClass))
			s.addPolicy(policy())
			set := s.mustApply(statefulSet().Class(onlineClass).With(func(set *appsv1.StatefulSet) {
				data(set).Spec.VolumeAttributesClassName = &s.namespace
			}))

			claim := s.makeClaim(statefulSetController, set, *data(set), 0)
			if got := ptr.Deref(claim.Spec.VolumeAttributesClassName, ""); (got == s.namespace) != (c.given && served) {
				t.Errorf("The claim has the attributes class %q. Want the declared one: %t.", got, c.given && served)
			}
		})
	}
}
