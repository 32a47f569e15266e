package v1alpha1

// AllowDowngradeAnnotation on a ValkeyCluster or VaultService names a release, such as 9.0, that may run on data that a
// later one has written.
const AllowDowngradeAnnotation = "stowage.dev/allow-downgrade"

// ImageRecord is what a workload remembers of its server's release. Its PVCs have a copy, for a workload that is
// created again on them.
type ImageRecord struct {
	// DefaultImage runs while spec.image is absent. It is chosen at creation, and no upgrade of Stowage changes it.
	// +optional
	DefaultImage string `json:"defaultImage,omitempty"`

	// DataVersion is the latest release, such as 9.1, that has run as a primary or as the active node. An earlier one
	// is refused.
	// +optional
	DataVersion string `json:"dataVersion,omitempty"`
}

// NetworkPolicyMode says what a workload's NetworkPolicy does. Every such policy lets in the workload's own pods and
// Stowage, and opens the internal ports to nobody else.
//
// +kubebuilder:validation:Enum=Auto;InternalOnly;None
type NetworkPolicyMode string

const (
	// NetworkPolicyAuto opens the other ports to everyone, unless another NetworkPolicy selects the pods.
	NetworkPolicyAuto NetworkPolicyMode = "Auto"
	// NetworkPolicyInternalOnly never opens them.
	NetworkPolicyInternalOnly NetworkPolicyMode = "InternalOnly"
	// NetworkPolicyNone makes no policy.
	NetworkPolicyNone NetworkPolicyMode = "None"
)
