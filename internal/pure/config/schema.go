package config

import (
	"encoding/json"
	"reflect"
)

type schema = map[string]any

// Schema gives a JSON Schema of cluster.yml for editors. It describes the clean form; the reader accepts more.
func Schema() []byte {
	root := schemaMaker{keyNotes(), keyChoices()}.block("", reflect.TypeFor[Cluster]())
	root["$schema"] = "http://json-schema.org/draft-07/schema#"
	root["title"] = "rke cluster.yml"
	root["type"] = "object"
	root["required"] = []string{"nodes"}
	root["definitions"] = schema{"secret": schema{
		"type":                 []string{"string", "number", "boolean", "null", "object"},
		"properties":           schema{fromEnv: schema{"type": "string"}, fromFile: schema{"type": "string"}},
		"additionalProperties": false,
		"maxProperties":        1,
	}}
	data, err := json.MarshalIndent(root, "", "  ")
	if err != nil {
		panic(err) // it holds only maps, lists, strings and numbers
	}
	return append(data, '\n')
}

type schemaMaker struct {
	notes   map[string]string
	choices map[string][]string
}

func (m schemaMaker) block(path string, t reflect.Type) schema {
	properties := schema{}
	for _, f := range fieldsOf(t) {
		k := key{f, path}
		s := m.of(k.path(), f.typ, f.secrecy, m.choices[k.path()])
		if why := whyRetired(k.path()); why != "" {
			s["description"], s["deprecated"] = "No effect: "+why+".", true
		} else if note := m.notes[k.sharedPath()]; note != "" {
			s["description"] = note
		}
		properties[f.key] = s
	}
	s := schema{"type": orNull("object"), "properties": properties, "additionalProperties": false}
	if t == reflect.TypeFor[Node]() {
		s["required"] = []string{"address", "role"}
	}
	return s
}

func (m schemaMaker) of(path string, t reflect.Type, secrecy string, choices []string) schema {
	switch t.Kind() {
	case reflect.Pointer:
		return m.of(path, t.Elem(), secrecy, choices)
	case reflect.Struct:
		return m.block(path, t)
	case reflect.Map:
		return schema{"type": orNull("object"), "additionalProperties": m.of(path, t.Elem(), "", nil)}
	case reflect.Slice:
		return schema{"type": orNull("array"), "items": m.of(path+"[]", t.Elem(), secrecy, choices)}
	case reflect.String:
		return textSchema(secrecy, choices)
	case reflect.Bool:
		return schema{"type": orNull("boolean")}
	case reflect.Int, reflect.Int64:
		return schema{"type": orNull("integer")}
	case reflect.Float64:
		return schema{"type": orNull("number")}
	default:
		return schema{}
	}
}

func textSchema(secrecy string, choices []string) schema {
	fromElsewhere := schema{"$ref": "#/definitions/secret"}
	switch {
	case secrecy == secret:
		return schema{"allOf": []schema{fromElsewhere}}
	case secrecy == private:
		return schema{"type": []string{"string", "object"}, "maxProperties": 1, "additionalProperties": fromElsewhere}
	case choices != nil:
		var values []any
		for _, choice := range choices {
			values = append(values, choice)
		}
		return schema{"enum": append(values, "", nil)}
	}
	return schema{"type": orNull("string", "number", "boolean")}
}

func orNull(types ...string) []string { return append(types, "null") }
