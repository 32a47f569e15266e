// Package v1alpha1 is Stowage's API: the kinds, and the names that it uses on other objects.
//
// One object that Go cannot decode stops the manager's cache for every namespace, and the generated schema is laxer
// than Go about 32-bit integers, quantities and times. Each such field therefore has a bound, a pattern or, for a time,
// a rule that makes the API server parse it.
//
// +kubebuilder:object:generate=true
// +groupName=stowage.dev
package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// GroupVersion identifies this API.
var GroupVersion = schema.GroupVersion{Group: "stowage.dev", Version: "v1alpha1"}

// AddToScheme registers the kinds of this API.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &VolumePolicy{}, &VolumePolicyList{}, &ClusterVolumePolicy{}, &ClusterVolumePolicyList{},
		&VolumeChange{}, &VolumeChangeList{},
		&ValkeyCluster{}, &ValkeyClusterList{}, &ValkeyNode{}, &ValkeyNodeList{}, &EtcdCluster{}, &EtcdClusterList{},
		&VaultService{}, &VaultServiceList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}
