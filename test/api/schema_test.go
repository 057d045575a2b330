package api

import (
	"encoding/json"
	"path"
	"regexp"
	"strings"
	"testing"
)

// schema is the part of a JSON Schema that gives names.
type schema struct {
	Ref                     string `json:"$ref"`
	Definitions, Properties map[string]schema
	Items                   *schema
	Enum                    []json.RawMessage
}

// walk visits every field below s, and every value of those that have a fixed set.
func (s schema) walk(root schema, at string, visit func(field, value string)) {
	if s.Ref != "" {
		s = root.Definitions[path.Base(s.Ref)]
	}
	for _, value := range s.Enum {
		visit(at, strings.Trim(string(value), `"`))
	}
	if s.Items != nil {
		s.Items.walk(root, at+"[]", visit)
	}
	for name, field := range s.Properties {
		visit(at+"."+name, "")
		field.walk(root, at+"."+name, visit)
	}
}

// addSettings reads the schema, which a test of the configuration holds to the code.
func addSettings(t *testing.T, found names, tree string) {
	root := decode[schema](t, readText(t, tree+"/deploy/stowage.schema.json"))
	root.walk(root, "", func(field, value string) { found.add("setting", strings.TrimSpace(field[1:]+" "+value)) })
}

// addChartValues adds the values that the chart accepts and that a template reads, alone or with their parent.
func addChartValues(t *testing.T, found names, tree string) {
	read, templates := names{}, readAll(t, tree+"/deploy/chart/templates/*")
	for _, m := range regexp.MustCompile(`\.Values((?:\)?\.\w+)+)`).FindAllStringSubmatch(templates, -1) {
		read.add(strings.ReplaceAll(m[1], ")", ""))
	}
	// Some are read by index, in a loop over their names.
	for _, m := range regexp.MustCompile(`range \$\w+ := list ([" \w]+)`).FindAllStringSubmatch(templates, -1) {
		for _, name := range strings.Fields(m[1]) {
			read.add("." + strings.Trim(name, `"`))
		}
	}
	root := decode[schema](t, readText(t, tree+"/deploy/chart/values.schema.json"))
	root.walk(root, "", func(field, value string) {
		for at := field; at != ""; at = strings.TrimSuffix(at, path.Ext(at)) {
			if read[at] {
				found.add("value", strings.TrimSpace(field[1:]+" "+value))
			}
		}
	})
}
