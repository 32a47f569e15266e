// Package volume disturbs each flow of the volume engine at each of its writes, on a real API server.
//
// The reconcilers are the real ones. The rest of Kubernetes, the movers and the user are played, one small step at a time.
package volume

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/util/yaml"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/internal/volume/model"
	"stowage.dev/stowage/test/crash/fault"
	"stowage.dev/stowage/test/kube"
)

// The storage classes.
const (
	online  = "online"
	late    = "late"    // waits for the first consumer
	offline = "offline" // is attached, and grows only while it is not
	refuses = "refuses" // as offline, but said to grow online
)

// What all cases share.
var (
	server                          *fault.Server
	asUser, asOperator, asCollector client.WithWatch
	podLogs                         typedcorev1.PodsGetter
	classes                         []client.Object
)

func TestMain(m *testing.M) { fault.Main(m, prepare, "volumepolicies", "volumechanges") }

func prepare(started *fault.Server) error {
	server = started
	var errs [4]error
	asUser, errs[0] = server.As("", author)
	asOperator, errs[1] = server.As("", model.FieldManager)
	asCollector, errs[2] = server.As("system:serviceaccount:kube-system:generic-garbage-collector", "kube-controller-manager")
	podLogs, errs[3] = typedcorev1.NewForConfig(server.Config)
	if err := errors.Join(errs[:]...); err != nil {
		return err
	}
	ctx, all := context.Background(), nodeClasses()
	for _, name := range []string{online, late, offline, refuses} {
		class := &storagev1.StorageClass{ObjectMeta: metav1.ObjectMeta{Name: name}, Provisioner: kube.DriverName, AllowVolumeExpansion: new(true)}
		if name != offline {
			class.Annotations = map[string]string{v1alpha1.ExpansionAnnotation: string(v1alpha1.ExpansionOnline)}
		}
		if name == late {
			class.VolumeBindingMode = new(storagev1.VolumeBindingWaitForFirstConsumer)
		}
		all = append(all, class)
	}
	for _, class := range all {
		if err := server.Admin.Create(ctx, class); err != nil {
			return err
		}
		classes = append(classes, class)
	}
	if err := installRecreateGuard(ctx); err != nil {
		return err
	}
	return awaitRecreateGuard(ctx)
}

func installRecreateGuard(ctx context.Context) error {
	helm := exec.Command(fault.Program("helm"), "template", "stowage", fault.Chart, "--kube-version", "1.34.0", "--show-only", "templates/recreate-guard.yaml")
	helm.Stderr = os.Stderr
	rendered, err := helm.Output()
	for documents := yaml.NewYAMLToJSONDecoder(bytes.NewReader(rendered)); err == nil; {
		var object unstructured.Unstructured
		if err = documents.Decode(&object); err == nil && object.Object != nil {
			err = server.Admin.Create(ctx, &object)
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return fmt.Errorf("installing the chart's admission policy: %w", err)
}

// awaitRecreateGuard tries the policy, as only its effect shows it to be in force.
func awaitRecreateGuard(ctx context.Context) error {
	set := manifestOf(flow{replicas: 1})
	set.Namespace = metav1.NamespaceDefault
	if err := server.Admin.Create(ctx, set); err != nil {
		return err
	}
	set.Annotations = map[string]string{v1alpha1.RecreatingAnnotation: string(set.UID)}
	if err := errors.Join(server.Admin.Update(ctx, set), server.Admin.Delete(ctx, set, client.PropagationPolicy(metav1.DeletePropagationOrphan))); err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, fault.Patience, true, func(ctx context.Context) (bool, error) {
		return apierrors.IsForbidden(server.Admin.Delete(ctx, &appsv1.StatefulSet{ObjectMeta: set.ObjectMeta}, client.DryRunAll)), nil
	})
}
