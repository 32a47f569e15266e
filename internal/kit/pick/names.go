package pick

// object is a pointer to something with a name, such as any of Kubernetes' objects.
type object[T any] interface {
	*T
	GetName() string
}

// Named returns the item of a name, or nil.
func Named[T any, P object[T]](items []T, name string) P {
	for i := range items {
		if item := P(&items[i]); item.GetName() == name {
			return item
		}
	}
	return nil
}

// Names keeps the order, and is never nil.
func Names[T any, P object[T]](items []T) []string {
	names := make([]string, len(items))
	for i := range items {
		names[i] = P(&items[i]).GetName()
	}
	return names
}

// ByName points into the slice.
func ByName[T any, P object[T]](items []T) map[string]P {
	named := make(map[string]P, len(items))
	for i := range items {
		named[P(&items[i]).GetName()] = &items[i]
	}
	return named
}

// GroupBy lists each item under each of its keys, in the slice's order.
func GroupBy[T any, K comparable](items []T, keys func(*T) []K) map[K][]*T {
	groups := map[K][]*T{}
	for i := range items {
		for _, key := range keys(&items[i]) {
			groups[key] = append(groups[key], &items[i])
		}
	}
	return groups
}
