package config

import (
	"cmp"
	"encoding"
	"fmt"
	"reflect"
	"strings"

	"stowage.dev/stowage/internal/config/document"
)

// text returns a single value without the spaces and typographic quotes that pasting adds.
func (d *decoder) text(n *document.Node, path string) (string, bool) {
	if n.Kind != document.Scalar {
		d.fail(n.Position, path, "must be a single value, not a list or a map; write it after the colon, and check the indentation of the next line")
		return "", false
	}
	return strings.Trim(n.Text, " \t\n“”‘’"), true
}

func (d *decoder) scalar(n *document.Node, v reflect.Value, path string, f field) {
	text, ok := d.text(n, path)
	if !ok {
		return
	}
	if strings.HasSuffix(f.name, "Percent") {
		text = strings.TrimSpace(strings.TrimSuffix(text, "%"))
	}
	if words := strings.Fields(f.Tag.Get("oneof")); len(words) > 0 {
		word := spelling(text, words)
		if word == "" {
			d.fail(n.Position, path, "unknown value %.60q; %s", text, choices(text, words))
			return
		}
		text = word
	}
	err := setScalar(v, text)
	if err == nil {
		err = checkBounds(v, text, f)
	}
	if err != nil {
		d.fail(n.Position, path, "%v", err)
	}
}

func setScalar(v reflect.Value, text string) error {
	if u, ok := reflect.TypeAssert[encoding.TextUnmarshaler](v.Addr()); ok {
		return u.UnmarshalText([]byte(text))
	}
	switch {
	case v.Kind() == reflect.Bool:
		b, err := parseBool(text)
		v.SetBool(b)
		return err
	case v.CanInt():
		n, err := parseInt(text)
		v.SetInt(n)
		return err
	}
	v.SetString(text)
	return nil
}

func checkBounds(v reflect.Value, text string, f field) error {
	low, high := f.Tag.Get("min"), f.Tag.Get("max")
	switch {
	case (low == "" || compare(v, low) >= 0) && (high == "" || compare(v, high) <= 0):
		return nil
	case high == "":
		return fmt.Errorf("%.40s is too low; use %s or more", text, low)
	case low == "":
		return fmt.Errorf("%.40s is too high; use %s or less", text, high)
	}
	return fmt.Errorf("%.40s is out of range; use %s to %s", text, low, high)
}

func compare(v reflect.Value, bound string) int {
	limit := reflect.New(v.Type()).Elem()
	if err := setScalar(limit, bound); err != nil {
		panic("config: bad bound: " + err.Error())
	}
	if v.Type() == reflect.TypeFor[Duration]() {
		v, limit = v.Field(0), limit.Field(0)
	}
	return cmp.Compare(v.Int(), limit.Int())
}
