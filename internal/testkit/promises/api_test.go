//go:build promises

package promises

import (
	"go/token"
	"go/types"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/exp/apidiff"
	"golang.org/x/tools/go/packages"

	"github.com/djinn/djinn/internal/testkit/proc"
)

const module = "github.com/djinn/djinn"

func TestGoAPI(t *testing.T) {
	eachRelease(t, func(t *testing.T, release proc.Release) {
		current := publicPackages(t, "../../..")
		for path, old := range publicPackages(t, release.Source(t)) {
			if current[path] == nil {
				t.Errorf("package %s: removed", path)
				continue
			}
			for _, change := range incompatibleChanges(old, current[path]) {
				t.Errorf("package %s: %s", path, change)
			}
		}
	})
}

// publicPackages returns the packages that another module can import, by path.
func publicPackages(t *testing.T, root string) map[string]*types.Package {
	list := proc.Command("go", "list", "-f", `{{if ne .Name "main"}}{{.ImportPath}}{{end}}`, "./...")
	list.Dir = root
	var paths []string
	for path := range strings.FieldsSeq(proc.Run(t, list)) {
		if !isInternal(path) {
			paths = append(paths, path)
		}
	}
	loaded, err := packages.Load(&packages.Config{Dir: root, Mode: packages.NeedName | packages.NeedTypes}, paths...)
	check(t, err)
	public := map[string]*types.Package{}
	for _, p := range loaded {
		public[p.PkgPath] = p.Types
	}
	if packages.PrintErrors(loaded) > 0 || public[module] == nil {
		t.Fatalf("cannot load the packages in %s", root)
	}
	return public
}

func isInternal(path string) bool { return strings.Contains(path+"/", "/internal/") }

var changedType = regexp.MustCompile(`: changed from (.*) to (.*)$`)

// incompatibleChanges is apidiff, but for public aliases of internal types. Users
// can write only the alias, so such a type may move, and must keep its fields and
// methods. Left alone, apidiff would report the move and not look inside.
func incompatibleChanges(old, current *types.Package) (messages []string) {
	oldAliased, oldNames := aliasedTypes(old)
	currentAliased, currentNames := aliasedTypes(current)
	for _, change := range append(apidiff.Changes(old, current).Changes, apidiff.Changes(oldAliased, currentAliased).Changes...) {
		sides := changedType.FindStringSubmatch(change.Message)
		onlyMoved := sides != nil && oldNames.Replace(sides[1]) == currentNames.Replace(sides[2])
		if !change.Compatible && !onlyMoved {
			messages = append(messages, change.Message)
		}
	}
	return messages
}

// aliasedTypes returns a package that declares, under the alias's name, each
// internal type for which p has one, and a replacer of internal names by what users write.
func aliasedTypes(p *types.Package) (*types.Package, *strings.Replacer) {
	declared := types.NewPackage(p.Path()+"/aliased", p.Name())
	var names []string
	for _, name := range p.Scope().Names() {
		alias, ok := p.Scope().Lookup(name).(*types.TypeName)
		if !ok || !alias.Exported() || !alias.IsAlias() {
			continue
		}
		target, ok := types.Unalias(alias.Type()).(*types.Named)
		if !ok || target.Obj().Pkg() == nil || !isInternal(target.Obj().Pkg().Path()) {
			continue
		}
		copied := types.NewNamed(types.NewTypeName(token.NoPos, declared, name, nil), target.Underlying(), nil)
		for method := range target.Methods() {
			signature := method.Signature()
			var receiver types.Type = copied
			if _, ok := signature.Recv().Type().(*types.Pointer); ok {
				receiver = types.NewPointer(copied)
			}
			signature = types.NewSignatureType(types.NewParam(token.NoPos, declared, "", receiver), nil, nil,
				signature.Params(), signature.Results(), signature.Variadic())
			copied.AddMethod(types.NewFunc(token.NoPos, declared, method.Name(), signature))
		}
		declared.Scope().Insert(copied.Obj())
		names = append(names, target.String(), name)
	}
	// With no alias and no exported field, users can write nothing of a type, wherever it is.
	for _, imported := range p.Imports() {
		for _, name := range imported.Scope().Names() {
			if object := imported.Scope().Lookup(name); isInternal(imported.Path()) && isOpaque(object) {
				names = append(names, object.Type().String(), "opaque "+name)
			}
		}
	}
	return declared, strings.NewReplacer(names...)
}

func isOpaque(object types.Object) bool {
	_, isType := object.(*types.TypeName)
	structure, isStruct := object.Type().Underlying().(*types.Struct)
	return isType && isStruct && !slices.ContainsFunc(slices.Collect(structure.Fields()), (*types.Var).Exported)
}
