package api

import (
	"cmp"
	"go/ast"
	"go/types"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

// jsonWriter is the function through which every command prints `-o json`. The value is its last argument.
const jsonWriter = "writeJSON"

// output is one value that the binary prints as JSON.
type output struct {
	// name is that of the source file, and only labels the record.
	name string
	// fields are paths with their JSON types, such as ".cpus.reserved string".
	fields []string
}

func (p *program) outputs(t *testing.T) (all []output) {
	p.eachExpression(func(expr ast.Expr) {
		call, ok := expr.(*ast.CallExpr)
		if !ok || types.ExprString(call.Fun) != jsonWriter {
			return
		}
		o := output{name: strings.TrimSuffix(filepath.Base(p.positions.File(call.Pos()).Name()), ".go")}
		value := call.Args[len(call.Args)-1]
		_, isMap := p.Types[value].Type.Underlying().(*types.Map)
		if literal, ok := value.(*ast.CompositeLit); ok && isMap {
			for _, element := range literal.Elts {
				entry := element.(*ast.KeyValueExpr)
				o.fields = append(o.fields, fieldsOf("."+p.text(entry.Key), p.Types[entry.Value].Type)...)
			}
		} else {
			o.fields = fieldsOf("", p.Types[value].Type)
		}
		all = append(all, o)
	})
	if len(all) == 0 {
		t.Fatalf("nothing calls %s: give jsonWriter the function's new name", jsonWriter)
	}
	return all
}

// fieldsOf follows the rules of encoding/json.
func fieldsOf(at string, of types.Type) (fields []string) {
	methods := types.NewMethodSet(types.NewPointer(of))
	if methods.Lookup(nil, "MarshalText") != nil {
		return []string{at + " string"}
	}
	if methods.Lookup(nil, "MarshalJSON") != nil {
		if strings.HasSuffix(at, ".keepWarmImages[]") {
			return []string{at + " string"} // for every entry that a release accepts; a test of the configuration holds that
		}
		return []string{at + " custom"}
	}
	switch of := of.Underlying().(type) {
	case *types.Pointer:
		return fieldsOf(at, of.Elem())
	case *types.Slice:
		return fieldsOf(at+"[]", of.Elem())
	case *types.Map:
		return fieldsOf(at+".*", of.Elem())
	case *types.Struct:
		for i := range of.NumFields() {
			name, _, _ := strings.Cut(reflect.StructTag(of.Tag(i)).Get("json"), ",")
			switch field := of.Field(i); {
			case field.Embedded() && name == "":
				fields = append(fields, fieldsOf(at, field.Type())...)
			case field.Exported() && name != "-":
				fields = append(fields, fieldsOf(at+"."+cmp.Or(name, field.Name()), field.Type())...)
			}
		}
		return fields
	case *types.Basic:
		if of.Info()&types.IsNumeric != 0 {
			return []string{at + " number"}
		}
	}
	return []string{at + " " + of.Underlying().String()}
}

// jsonFields gives each recorded output the fields of the present one that is most like it, so that code may move.
func jsonFields(outputs []output, recorded []string) names {
	wanted, found := map[string][]string{}, names{}
	for _, line := range recorded {
		if rest, ok := strings.CutPrefix(line, "json "); ok {
			name, field, _ := strings.Cut(rest, " ")
			wanted[name] = append(wanted[name], field)
		}
	}
	for name, fields := range wanted {
		missing := func(o output) int {
			return len(slices.DeleteFunc(slices.Clone(fields), func(field string) bool { return slices.Contains(o.fields, field) }))
		}
		for _, field := range slices.MinFunc(outputs, func(a, b output) int { return missing(a) - missing(b) }).fields {
			found.add("json", name, field)
		}
	}
	return found
}
