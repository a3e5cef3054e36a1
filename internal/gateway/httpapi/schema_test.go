package httpapi_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/djinn/djinn/internal/gateway/api"
	"github.com/djinn/djinn/internal/gateway/httpapi"
)

// A node is any object of openapi.json.
type node map[string]any

var spec = sync.OnceValue(func() (document node) {
	text, err := os.ReadFile("openapi.json")
	if err == nil {
		err = json.Unmarshal(text, &document)
	}
	if err != nil {
		panic(err)
	}
	return document
})

// resolve follows a reference.
func resolve(value any) node {
	object, _ := value.(map[string]any)
	if ref, ok := object["$ref"].(string); ok {
		return spec().at(strings.Split(ref, "/")[1:]...)
	}
	return object
}

func (n node) at(keys ...string) node {
	for _, key := range keys {
		n = resolve(n[key])
	}
	return n
}

func (n node) list(key string) []any {
	list, _ := n[key].([]any)
	return list
}

func operationOf(pattern string) node {
	method, path, _ := strings.Cut(pattern, " ")
	return spec().at("paths", strings.TrimSuffix(path, "{$}"), strings.ToLower(method))
}

func TestOpenAPIListsExactlyTheRoutes(t *testing.T) {
	routes := httpapi.Routes()
	documented := 0
	for path := range spec().at("paths") {
		documented += len(spec().at("paths", path))
	}
	if documented != len(routes) {
		t.Errorf("openapi.json has %d operations, and there are %d routes", documented, len(routes))
	}
	for _, route := range routes {
		operation := operationOf(route.Pattern)
		if operation["operationId"] == nil || operation["summary"] == nil {
			t.Errorf("%s is not described", route.Pattern)
			continue
		}
		var query []string
		unnamed := strings.TrimSuffix(route.Pattern, "{$}")
		for _, parameter := range operation.list("parameters") {
			p := resolve(parameter)
			switch name := p["name"].(string); {
			case p["in"] == "path":
				if !strings.Contains(unnamed, "{"+name+"}") {
					t.Errorf("%s has no {%s}", route.Pattern, name)
				}
				unnamed = strings.Replace(unnamed, "{"+name+"}", "", 1)
			case p["in"] == "query" && p.at("schema")["type"] == "array":
				query = append(query, name+"...")
			case p["in"] == "query":
				query = append(query, name)
			}
		}
		if strings.Contains(unnamed, "{") {
			t.Errorf("%s: a part of the path is not described", route.Pattern)
		}
		if operation["requestBody"] != nil {
			query = append(query, "BODY")
		}
		if got := strings.Join(query, " "); got != route.Params {
			t.Errorf("%s takes %q, but openapi.json says %q", route.Pattern, route.Params, got)
		}
		if public := operation["security"] != nil; public != route.Public {
			t.Errorf("%s: public is %v, but openapi.json says %v", route.Pattern, route.Public, public)
		}
	}
}

func TestTheAgentsMethodsAreTheOperationIDs(t *testing.T) {
	for _, op := range api.Operations {
		if op.Route != "" && operationOf(op.Route)["operationId"] != op.Name {
			t.Errorf("%s is not called %s in openapi.json", op.Route, op.Name)
		}
	}
}

func TestOpenAPIReferencesResolve(t *testing.T) {
	var walk func(value any)
	walk = func(value any) {
		switch v := value.(type) {
		case map[string]any:
			if resolve(v) == nil {
				t.Errorf("%v leads nowhere", v["$ref"])
			}
			walk(slices.Collect(maps.Values(v)))
		case []any:
			for _, element := range v {
				walk(element)
			}
		}
	}
	walk(map[string]any(spec()))
}

var specMux = sync.OnceValue(func() *http.ServeMux {
	mux := http.NewServeMux()
	for _, route := range httpapi.Routes() {
		mux.Handle(route.Pattern, http.NotFoundHandler())
	}
	return mux
})

// checkExchange holds an answer against openapi.json, and also a request that succeeded.
// Every request of these tests passes through it.
func checkExchange(request *http.Request, sent string, response *http.Response, body string) error {
	_, pattern := specMux().Handler(request)
	operation := operationOf(pattern)
	described := operation.at("responses", strconv.Itoa(response.StatusCode))
	if response.StatusCode >= 400 {
		described = spec().at("components", "responses", "Problem")
	} else if sent != "" {
		if err := conformsJSON(sent, operation.at("requestBody", "content", "application/json", "schema")); err != nil {
			return fmt.Errorf("request: %w", err)
		}
	}
	if described == nil {
		return fmt.Errorf("status %d is not described", response.StatusCode)
	}
	if response.StatusCode == http.StatusNoContent {
		return nil
	}
	mediaType, _, _ := strings.Cut(response.Header.Get("Content-Type"), ";")
	content := described.at("content", mediaType)
	if content == nil {
		return fmt.Errorf("the media type %q is not described", mediaType)
	}
	if strings.HasSuffix(mediaType, "json") {
		return conformsJSON(body, content.at("schema"))
	}
	return nil
}

func conformsJSON(text string, schema node) error {
	var value any
	if err := json.Unmarshal([]byte(strings.TrimPrefix(text, "\ufeff")), &value); err != nil {
		return err
	}
	return conforms(value, schema)
}

// conforms knows the part of JSON Schema that openapi.json uses. It is stricter in one
// way: an object that lists its properties may have no others.
func conforms(value any, schema node) error {
	if schema == nil {
		return fmt.Errorf("%v is not described", value)
	}
	if choices := schema.list("oneOf"); choices != nil {
		if !slices.ContainsFunc(choices, func(choice any) bool { return conforms(value, resolve(choice)) == nil }) {
			return fmt.Errorf("%v is none of %v", value, choices)
		}
		return nil
	}
	if enum := schema.list("enum"); enum != nil && !slices.Contains(enum, value) {
		return fmt.Errorf("%v is not one of %v", value, enum)
	}
	kind := "null"
	switch v := value.(type) {
	case bool:
		kind = "boolean"
	case string:
		kind = "string"
	case float64:
		if kind = "number"; schema["type"] == "integer" && v == math.Trunc(v) {
			kind = "integer"
		}
	case []any:
		kind = "array"
		for _, element := range v {
			if err := conforms(element, schema.at("items")); err != nil && schema["type"] == kind {
				return err
			}
		}
	case map[string]any:
		kind = "object"
		for _, name := range schema.list("required") {
			if _, ok := v[name.(string)]; !ok {
				return fmt.Errorf("%v lacks %q", v, name)
			}
		}
		for name, member := range v {
			if err := conforms(member, schema.at("properties", name)); err != nil && schema["properties"] != nil {
				return fmt.Errorf("%s: %w", name, err)
			}
		}
	}
	if want := schema["type"]; want != nil && want != kind {
		return fmt.Errorf("%v is no %s", value, want)
	}
	return nil
}
