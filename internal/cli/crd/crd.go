// Package crd judges a manifest of one of Stowage's kinds as an API server would, with that server's own libraries and
// the chart's CRDs. Unlike a dry run, it needs no right to write, and no CRD in the cluster.
package crd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel/model"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/listtype"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/objectmeta"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/api/meta"
	metavalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"k8s.io/apiserver/pkg/cel/common"
	"sigs.k8s.io/yaml"

	"stowage.dev/stowage/api/v1alpha1"
	"stowage.dev/stowage/charts"
	"stowage.dev/stowage/internal/kit/untrusted"
)

// Definition is a CRD, ready for use.
type Definition struct {
	structure *schema.Structural
	fields    validation.SchemaValidator
	rules     *cel.Validator
}

// Load compiles the CRD of a kind.
func Load(kind string) (d Definition, err error) {
	resource, _ := meta.UnsafeGuessKindToResource(v1alpha1.GroupVersion.WithKind(kind))
	text, err := charts.CRDs.ReadFile("stowage/generated/" + resource.Group + "_" + resource.Resource + ".yaml")
	if err != nil {
		return d, err
	}
	var crd apiextensionsv1.CustomResourceDefinition
	if err := yaml.Unmarshal(text, &crd); err != nil {
		return d, err
	}
	var root apiextensions.JSONSchemaProps
	if err := apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(crd.Spec.Versions[0].Schema.OpenAPIV3Schema, &root, nil); err != nil {
		return d, err
	}
	delete(root.Properties, "status") // An apply cannot set it.
	if d.structure, err = schema.NewStructural(&root); err != nil {
		return d, err
	}
	d.rules = cel.NewValidator(d.structure, true, celconfig.PerCallLimit)
	d.fields, _, err = validation.NewSchemaValidator(&root)
	return d, err
}

// Admit gives an object its defaults and drops its status, or says why it would be refused. Stored is the object that it
// replaces, or nil.
func (d Definition) Admit(ctx context.Context, sent, stored *unstructured.Unstructured) error {
	delete(sent.Object, "status")
	faults := d.decode(sent)
	if len(faults) == 0 {
		faults = d.validate(ctx, sent, stored)
	}
	var said []string
	for _, fault := range faults {
		said = append(said, fault.Error())
	}
	if len(said) > 0 {
		slices.Sort(said) // They come in the order of a map.
		return errors.New(strings.Join(said, "; "))
	}
	return nil
}

// decode is strict, as kubectl is: a misspelt field would give the plan of another object.
func (d Definition) decode(sent *unstructured.Unstructured) field.ErrorList {
	metadata, _, unknown, err := objectmeta.GetObjectMetaWithOptions(sent.Object, objectmeta.ObjectMetaOptions{ReturnUnknownFieldPaths: true})
	if err != nil {
		return field.ErrorList{field.Invalid(field.NewPath("metadata"), field.OmitValueType{}, err.Error())}
	}
	faults := metavalidation.ValidateObjectMeta(metadata, true, metavalidation.NameIsDNSSubdomain, field.NewPath("metadata"))
	unknown = append(unknown, pruning.PruneWithOptions(sent.Object, d.structure, true, schema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true})...)
	for _, path := range unknown {
		faults = append(faults, field.Forbidden(field.NewPath(path), fmt.Sprintf("unknown field, see `kubectl explain %s --recursive`", sent.GetKind())))
	}
	defaulting.PruneNonNullableNullsWithoutDefaults(sent.Object, d.structure)
	defaulting.Default(sent.Object, d.structure)
	return append(faults, checkQuantities(nil, sent.Object, d.structure)...)
}

// checkQuantities comes before the rules, which parse them.
func checkQuantities(path *field.Path, node any, structure *schema.Structural) (faults field.ErrorList) {
	if structure == nil {
		return nil
	}
	switch node := node.(type) {
	case string:
		if err := untrusted.CheckQuantity(node); err != nil && structure.XIntOrString {
			return field.ErrorList{field.Invalid(path, field.OmitValueType{}, err.Error())}
		}
	case []any:
		for i, item := range node {
			faults = append(faults, checkQuantities(path.Index(i), item, structure.Items)...)
		}
	case map[string]any:
		for name, value := range node {
			if property, ok := structure.Properties[name]; ok {
				faults = append(faults, checkQuantities(path.Child(name), value, &property)...)
			} else if structure.AdditionalProperties != nil {
				faults = append(faults, checkQuantities(path.Key(name), value, structure.AdditionalProperties.Structural)...)
			}
		}
	}
	return faults
}

// validate lets an edit keep a value that was stored under a laxer schema, as the API server does. The rules are run only
// on an object of the right shape.
func (d Definition) validate(ctx context.Context, sent, stored *unstructured.Unstructured) field.ErrorList {
	var (
		faults  field.ErrorList
		old     any
		options []cel.Option
	)
	if stored == nil {
		faults = validation.ValidateCustomResource(nil, sent.Object, d.fields)
	} else {
		both := common.NewCorrelatedObject(sent.Object, stored.Object, &model.Structural{Structural: d.structure})
		old, options = stored.Object, []cel.Option{cel.WithRatcheting(both)}
		faults = validation.ValidateCustomResourceUpdate(nil, sent.Object, old, d.fields, validation.WithRatcheting(both))
	}
	if faults = append(faults, listtype.ValidateListSetsAndMaps(nil, d.structure, sent.Object)...); len(faults) == 0 {
		faults, _ = d.rules.Validate(ctx, nil, d.structure, sent.Object, old, celconfig.RuntimeCELCostBudget, options...)
	}
	return faults
}
