package untrusted

// Claim is the outline of a PersistentVolumeClaim.
type Claim struct {
	Spec   struct{ Resources resources }
	Status struct{ Capacity, AllocatedResources map[string]Quantity }
}

// Set is the outline of a StatefulSet.
type Set struct {
	Spec struct {
		Template             podTemplate
		VolumeClaimTemplates []Claim
	}
}

type podTemplate struct {
	Spec struct {
		Containers, InitContainers, EphemeralContainers []container

		Overhead  map[string]Quantity
		Resources resources
		Volumes   []volume
	}
}

type container struct {
	Resources resources
	Env       []struct{ ValueFrom resourceField }
}

type volume struct {
	EmptyDir    struct{ SizeLimit Quantity }
	Ephemeral   struct{ VolumeClaimTemplate Claim }
	DownwardAPI downwardAPI
	Projected   struct {
		Sources []struct{ DownwardAPI downwardAPI }
	}
}

type (
	resources     struct{ Requests, Limits map[string]Quantity }
	resourceField struct{ ResourceFieldRef struct{ Divisor Quantity } }
	downwardAPI   struct{ Items []resourceField }
)
