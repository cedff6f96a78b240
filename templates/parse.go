package templates

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/json"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

type object = unstructured.Unstructured

var errorLine = regexp.MustCompile(`: line \d+:`)

// Parse reads a manifest of YAML or JSON documents, and opens Lists.
// Its errors never quote the text, which may be secret.
func Parse(data []byte) ([]*unstructured.Unstructured, error) { return new(Budget).Parse(data) }

// Parse is the package's Parse, for one of several manifests.
func (b *Budget) Parse(data []byte) ([]*unstructured.Unstructured, error) {
	documents, err := b.split(data)
	if err != nil {
		return nil, err
	}
	var objects []*object
	for i, text := range documents {
		var document any
		if text, err = yaml.YAMLToJSON(text); err == nil {
			err = json.Unmarshal(text, &document)
		}
		if err != nil {
			return nil, fmt.Errorf("document %d %w", i+1, invalidYAML(err))
		}
		if objects, err = appendObjects(objects, document); err != nil {
			return nil, fmt.Errorf("document %d: %w", i+1, err)
		}
	}
	return objects, nil
}

// split returns a manifest's documents, if all of them are within the limits.
func (b *Budget) split(data []byte) (documents [][]byte, err error) {
	reader := utilyaml.NewYAMLReader(bufio.NewReader(bytes.NewReader(data)))
	for number := 1; ; number++ {
		text, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err != nil {
			return nil, fmt.Errorf("document %d: only a comment may follow `---` on its line", number)
		}
		if err := b.spend(text); err != nil {
			return nil, fmt.Errorf("document %d %w", number, err)
		}
		documents = append(documents, text)
	}
}

func invalidYAML(err error) error {
	return errors.New("is not valid YAML" + strings.TrimSuffix(errorLine.FindString(err.Error()), ":"))
}

func appendObjects(objects []*object, document any) (_ []*object, err error) {
	if document == nil {
		return objects, nil
	}
	fields, _ := document.(map[string]any)
	o := &object{Object: fields}
	if items, has := fields["items"]; has && strings.HasSuffix(o.GetKind(), "List") {
		list, _ := items.([]any)
		for i, item := range list {
			if objects, err = appendObjects(objects, item); err != nil {
				return nil, fmt.Errorf("item %d: %w", i+1, err)
			}
		}
		return objects, nil
	}
	if o.GetAPIVersion() == "" || o.GetKind() == "" || o.GetName() == "" {
		return nil, errors.New("a Kubernetes object needs apiVersion, kind and metadata.name")
	}
	// What `kubectl get -o yaml` adds belongs to the server.
	delete(fields, "status")
	for _, name := range []string{
		"creationTimestamp", "generation", "managedFields", "resourceVersion", "selfLink", "uid",
	} {
		unstructured.RemoveNestedField(fields, "metadata", name)
	}
	if _, aggregated := fields["aggregationRule"]; aggregated && o.GetKind() == "ClusterRole" {
		delete(fields, "rules")
	}
	if o.GetKind() == "Secret" && o.GetAPIVersion() == "v1" {
		err = foldStringData(o)
	}
	return append(objects, o), err
}

// foldStringData moves a Secret's stringData, which cannot be read back and compared, into its data.
func foldStringData(secret *object) error {
	plain, ok := secret.Object["stringData"].(map[string]any)
	if !ok {
		return nil
	}
	data, ok := secret.Object["data"].(map[string]any)
	if !ok {
		data = map[string]any{}
	}
	for key, value := range plain {
		text, ok := value.(string)
		if !ok && value != nil {
			return fmt.Errorf("stringData.%s of Secret %s is not a string: put it in quotes", key, secret.GetName())
		}
		data[key] = base64.StdEncoding.EncodeToString([]byte(text))
	}
	secret.Object["data"] = data
	delete(secret.Object, "stringData")
	return nil
}
