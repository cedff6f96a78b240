package templates

import (
	"bytes"
	"errors"
	"fmt"
	"sync"

	yamltree "gopkg.in/yaml.v3"
)

// The limits of manifests, with aliases expanded. A parser needs some hundred bytes for each value.
const (
	maxDocumentValues = 500_000
	maxDocumentSize   = 32 << 20
	maxValues         = 2_000_000
	maxSize           = 128 << 20
	maxDocuments      = 20_000
	maxDepth          = 10_000 // the parser's own
)

var errAliasLoop = errors.New("has an alias that refers to itself")

// Budget holds several manifests to the limits together. It is safe for concurrent use.
type Budget struct {
	mu                      sync.Mutex
	documents, values, size int
}

// spend counts a document against the limits, before anything is built from it.
func (b *Budget) spend(document []byte) error {
	written := extent{values: countValues(document), size: len(document)}
	var expanded extent
	if written.fits() && bytes.ContainsRune(document, '&') && bytes.ContainsRune(document, '*') {
		var root yamltree.Node
		if err := yamltree.Unmarshal(document, &root); err != nil {
			return invalidYAML(err)
		}
		if err := expanded.add(&root, 0); err != nil {
			return err
		}
	}
	if !written.fits() || !expanded.fits() {
		return fmt.Errorf("passes the limit of %d values or of %d MiB, with its aliases expanded: "+
			"split it into several documents", maxDocumentValues, maxDocumentSize>>20)
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.documents++
	b.values += max(written.values, expanded.values)
	b.size += max(written.size, expanded.size)
	if b.documents > maxDocuments || b.values > maxValues || b.size > maxSize {
		return fmt.Errorf("takes the manifests past the limit of %d documents, %d values or %d MiB in all: "+
			"apply the rest with kubectl or Helm", maxDocuments, maxValues, maxSize>>20)
	}
	return nil
}

// countValues counts the marks with which an entry of a list or a mapping can begin. It does not parse,
// so those inside a string count too.
func countValues(document []byte) (count int) {
	for i, c := range document {
		switch c {
		case ',', ':', '?', '[', '{':
			count++
		case '-':
			if i+1 == len(document) || document[i+1] <= ' ' || document[i+1] > '~' {
				count++
			}
		}
	}
	return count
}

type extent struct{ values, size int }

func (e *extent) fits() bool { return e.values <= maxDocumentValues && e.size <= maxDocumentSize }

// add walks a node as if its aliases were expanded, and stops once a limit is passed.
func (e *extent) add(n *yamltree.Node, depth int) error {
	if depth > maxDepth {
		return errAliasLoop
	}
	if n.Kind == yamltree.AliasNode {
		n = n.Alias
	}
	e.size += len(n.Value)
	if n.Kind == yamltree.MappingNode {
		e.values += len(n.Content) / 2
	} else {
		e.values += len(n.Content)
	}
	for _, child := range n.Content {
		if err := e.add(child, depth+1); err != nil || !e.fits() {
			return err
		}
	}
	return nil
}
