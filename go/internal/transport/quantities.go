package transport

import (
	"fmt"
	"reflect"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/api/resource"
)

const longestQuantity = 64

var hugeExponent = regexp.MustCompile(`[eE][+-]?0*[1-9][0-9]{2}`)

// checkQuantities looks at decoded JSON before it becomes a value of type t. Parsing or
// comparing a quantity such as 1e-999999999 works out all its digits, which takes hours.
func checkQuantities(value any, t reflect.Type) error {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	switch value := value.(type) {
	case string:
		if t == reflect.TypeFor[resource.Quantity]() && (len(value) > longestQuantity || hugeExponent.MatchString(value)) {
			return fmt.Errorf("the quantity %.*q is out of range", longestQuantity, value)
		}
	case []any:
		for i := 0; i < len(value) && t.Kind() == reflect.Slice; i++ {
			if err := checkQuantities(value[i], t.Elem()); err != nil {
				return err
			}
		}
	case map[string]any:
		return checkMembers(value, t)
	}
	return nil
}

func checkMembers(members map[string]any, t reflect.Type) error {
	if t.Kind() == reflect.Map {
		for _, member := range members {
			if err := checkQuantities(member, t.Elem()); err != nil {
				return err
			}
		}
	}
	for i := 0; t.Kind() == reflect.Struct && i < t.NumField(); i++ {
		field := t.Field(i)
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		member := members[name]
		if name == "" && field.Anonymous {
			member = members
		} else if name == "" {
			member = members[field.Name]
		}
		if err := checkQuantities(member, field.Type); err != nil {
			return err
		}
	}
	return nil
}
