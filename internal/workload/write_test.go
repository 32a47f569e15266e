package workload

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// emptyServer is an API server and a cache that never has an object. It notes each write, and refuses those of one name.
type emptyServer struct {
	client.Client
	refused string
	sent    []string
}

func (*emptyServer) Get(_ context.Context, key client.ObjectKey, _ client.Object, _ ...client.GetOption) error {
	return apierrors.NewNotFound(corev1.Resource("secrets"), key.Name)
}

func (s *emptyServer) Create(_ context.Context, object client.Object, _ ...client.CreateOption) error {
	if s.sent = append(s.sent, object.GetName()); object.GetName() == s.refused {
		return apierrors.NewForbidden(corev1.Resource("secrets"), s.refused, errors.New("quota"))
	}
	return nil
}

func (s *emptyServer) Patch(ctx context.Context, object client.Object, _ client.Patch, _ ...client.PatchOption) error {
	return s.Create(ctx, object)
}

func TestWhichWritesOfAPartAreSent(t *testing.T) {
	keep := func(ctx context.Context, d Draft, name string) error {
		return d.Keep(ctx, name, &corev1.Secret{}, func() error { return nil })
	}
	independent := func(ctx context.Context, d Draft) error { return cmp.Or(keep(ctx, d, "a"), keep(ctx, d, "b")) }
	dependent := func(ctx context.Context, d Draft) error {
		if err := keep(ctx, d, "a"); err != nil {
			return err
		}
		return keep(ctx, d, "b")
	}
	mark := func(_ context.Context, d Draft) error {
		return d.MarkPod(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "pod"}}, func(pod *metav1.ObjectMeta) { MarkRestartLast(pod, true) })
	}
	for name, c := range map[string]struct {
		part    Part
		cached  bool
		refused string
		sent    []string
	}{
		"each once, though the cache lags":      {part: dependent, sent: []string{"a", "b"}},
		"none that rests on a refused one":      {part: dependent, refused: "a", sent: []string{"a"}},
		"those that do not":                     {part: independent, refused: "a", sent: []string{"a", "b"}},
		"none from a spec that may be old":      {part: independent, cached: true},
		"but a pod's marks, which need no spec": {part: mark, cached: true, sent: []string{"pod"}},
	} {
		api := &emptyServer{refused: c.refused}
		withheld, err := Operator{Client: api}.writePart(t.Context(), View{Cache: api, Live: api}, c.part, !c.cached)
		if !slices.Equal(api.sent, c.sent) || withheld != (c.sent == nil) || (ObstacleOf(err) != nil) != (c.refused != "") {
			t.Errorf("%s: sent %q, withheld %t, and ended with %v", name, api.sent, withheld, err)
		}
	}
}
