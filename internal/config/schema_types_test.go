package config

import (
	"encoding/json"
	"reflect"
	"strconv"
	"strings"
	"testing"
)

const (
	numberPattern   = `([0-9]+(\.[0-9]*)?|\.[0-9]+)`
	durationPattern = `^(0|(` + numberPattern + `(ns|us|µs|ms|s|m|h|d|w))+)$`
	bytesPattern    = `^` + numberPattern + `([KMGTP]i|[kMGTP]|[eE][0-9]+)?$`
	quantityPattern = `^` + numberPattern + `([KMGTP]i|[mkMGTP]|[eE][0-9]+)?$`
	cpuListPattern  = `^([0-9]+(-[0-9]+)?(, ?[0-9]+(-[0-9]+)?)*)?$`
)

// fieldSchema gives no default where the node's kubelet supplies one.
func fieldSchema(t *testing.T, f field) *schema {
	s := typeSchema(t, f.Type, f)
	if text := f.Tag.Get("default"); text != "" && !f.is("kubelet") {
		if s.Default = json.RawMessage(text); !json.Valid(s.Default) {
			s.Default = encode(t, text)
		}
	}
	return s
}

func typeSchema(t *testing.T, typ reflect.Type, f field) *schema {
	if s := syntaxSchema(typ); s != nil {
		return s
	}
	if _, custom := reflect.TypeAssert[nodeDecoder](reflect.New(typ)); custom {
		t.Fatalf("%s has a syntax of its own; add it to syntaxSchema", typ)
	}
	switch typ.Kind() {
	case reflect.Pointer:
		return typeSchema(t, typ.Elem(), f)
	case reflect.Slice:
		return &schema{Type: words{"array"}, Items: typeSchema(t, typ.Elem(), f)}
	case reflect.Map:
		return &schema{Type: words{"object"}, Others: encode(t, typeSchema(t, typ.Elem(), f).orNull())}
	case reflect.Struct:
		s := objectOf(map[string]*schema{})
		for _, inner := range fieldsOf(typ) {
			s.Properties[inner.name] = fieldSchema(t, inner)
			if inner.is("required") {
				s.Required = append(s.Required, inner.name)
			}
		}
		return s
	case reflect.Bool:
		return &schema{Type: words{"boolean"}}
	case reflect.Int:
		return &schema{Type: words{"integer"}, Minimum: json.Number(f.Tag.Get("min")), Maximum: json.Number(f.Tag.Get("max"))}
	case reflect.String:
		if values := strings.Fields(f.Tag.Get("oneof")); len(values) > 0 {
			return enumOf(values...)
		}
		return &schema{Type: words{"string"}}
	default:
		t.Fatalf("%s is a %s; add that to typeSchema", f.name, typ)
		return nil
	}
}

// syntaxSchema returns nil for a type that is written as its Go kind.
func syntaxSchema(typ reflect.Type) *schema {
	each := func(names []string, value *schema) *schema {
		s := objectOf(map[string]*schema{})
		for _, name := range names {
			s.Properties[name] = value
		}
		return s
	}
	option := &schema{Type: words{"string", "boolean", "null"}, Pattern: "^(true|false)$"}
	switch typ {
	case reflect.TypeFor[Duration]():
		// The only number that needs no unit is 0.
		return &schema{Type: words{"string", "integer"}, Pattern: durationPattern, Minimum: "0", Maximum: "0"}
	case reflect.TypeFor[WarmImage]():
		entry := objectOf(map[string]*schema{"image": {Type: words{"string"}}, "shared": {Type: words{"boolean"}}})
		entry.Required = []string{"image"}
		return &schema{AnyOf: []*schema{{Type: words{"string"}}, entry}}
	case reflect.TypeFor[Bytes]():
		return &schema{Type: words{"string", "integer"}, Pattern: bytesPattern, Minimum: "0"}
	case reflect.TypeFor[CPUList]():
		return &schema{Type: words{"string", "integer"}, Pattern: cpuListPattern, Minimum: "0"}
	case reflect.TypeFor[Resources]():
		return each(reservable, &schema{Type: words{"string", "number", "null"}, Pattern: quantityPattern, Minimum: "0"})
	case reflect.TypeFor[CPUOptions]():
		return each(cpuOptionNames, option)
	case reflect.TypeFor[TopologyOptions]():
		s := each(topologyOptionNames, option)
		s.Properties[maxNodes] = &schema{Type: words{"string", "integer", "null"}, Pattern: "^[0-9]+$", Minimum: json.Number(strconv.Itoa(lowestMaxNodes))}
		return s
	}
	return nil
}
