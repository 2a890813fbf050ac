package compat

import (
	"flag"
	"fmt"
	"go/types"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/tools/go/packages"

	"github.com/topo/topo/internal/test/manual"
)

const (
	module   = "github.com/topo/topo"
	baseline = manual.Root + "/.ci/baseline/api.txt"
)

var (
	check  = flag.Bool("check", false, "run the checks, which compile many programs")
	update = flag.Bool("update", false, "write the baseline anew")
)

// A declaration is an exported name of a public package: a top-level one, or a field or method of its owner.
type declaration struct {
	pkg         *types.Package
	owner, name string
	signature   string
	place       string // where it is declared, which is the same in every load of the package
}

func (d declaration) key() string {
	return strings.TrimPrefix(d.pkg.Path(), module+"/") + "." + strings.TrimPrefix(d.owner+"."+d.name, ".")
}

func TestTheShownAPIIsKept(t *testing.T) {
	if !*check && !*update {
		t.Skip("run `make compatible`")
	}
	api := publicAPI(t)
	if *update {
		var lines []string
		for _, d := range shown(t, api) {
			lines = append(lines, d.key()+" "+d.signature+"\n")
		}
		slices.Sort(lines)
		if err := os.WriteFile(baseline, []byte(strings.Join(lines, "")), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	text, err := os.ReadFile(baseline)
	if err != nil {
		t.Fatal(err)
	}
	for _, broken := range breaks(string(text), api) {
		t.Error(broken)
	}
}

// breaks describes each line of a baseline that the API no longer has.
func breaks(baseline string, api []declaration) (broken []string) {
	present := map[string]string{}
	for _, d := range api {
		present[d.key()] = d.signature
	}
	for line := range strings.Lines(baseline) {
		key, was, _ := strings.Cut(strings.TrimSpace(line), " ")
		if is, ok := present[key]; !ok {
			broken = append(broken, key+" is gone")
		} else if is != was {
			broken = append(broken, fmt.Sprintf("%s was %s, and is now %s", key, was, is))
		}
	}
	return broken
}

func TestOnlyWhatTheBaselineHasCanBreak(t *testing.T) {
	pkg := types.NewPackage(module+"/bolt", "bolt")
	api := []declaration{{pkg: pkg, name: "Same", signature: "func()"}, {pkg: pkg, name: "Added", signature: "func()"},
		{pkg: pkg, owner: "Config", name: "Size", signature: "int64"}}
	got := breaks("bolt.Config.Size int\nbolt.Removed func()\nbolt.Same func()\n", api)
	if want := []string{"bolt.Config.Size was int, and is now int64", "bolt.Removed is gone"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func load(t *testing.T, cfg *packages.Config, patterns ...string) []*packages.Package {
	loaded, err := packages.Load(cfg, patterns...)
	if err != nil || packages.PrintErrors(loaded) > 0 {
		t.Fatalf("loading %v: %v", patterns, err)
	}
	return loaded
}

func placeOf(pkg *packages.Package, object types.Object) string {
	at := pkg.Fset.Position(object.Pos())
	return fmt.Sprint(at.Filename, ":", at.Line, ":", object.Name())
}

// publicAPI returns every exported name of the packages that another module can import.
func publicAPI(t *testing.T) (api []declaration) {
	for _, pkg := range load(t, &packages.Config{Dir: manual.Root, Mode: packages.NeedName | packages.NeedTypes}, "./...") {
		if pkg.Name == "main" || slices.Contains(strings.Split(pkg.PkgPath, "/"), "internal") {
			continue
		}
		for _, name := range pkg.Types.Scope().Names() {
			object := pkg.Types.Scope().Lookup(name)
			if !object.Exported() {
				continue
			}
			api = append(api, declaration{pkg.Types, "", name, signature(object), placeOf(pkg, object)})
			for _, member := range members(object) {
				api = append(api, declaration{pkg.Types, name, member.Name(), signature(member), placeOf(pkg, member)})
			}
		}
	}
	return api
}

// members returns the exported fields and methods of a type.
func members(object types.Object) []types.Object {
	if _, ok := object.(*types.TypeName); !ok {
		return nil
	}
	found, receiver := map[string]types.Object{}, object.Type()
	if !types.IsInterface(receiver) {
		receiver = types.NewPointer(receiver)
	}
	for method := range types.NewMethodSet(receiver).Methods() {
		found[method.Obj().Name()] = method.Obj()
	}
	if fields, ok := object.Type().Underlying().(*types.Struct); ok {
		for field := range fields.Fields() {
			found[field.Name()] = field
		}
	}
	maps.DeleteFunc(found, func(_ string, member types.Object) bool { return !member.Exported() })
	return slices.Collect(maps.Values(found))
}

// signature describes what a user's program depends on. It leaves out the names of parameters, and a struct's fields,
// which are declarations of their own. An interface lists its methods, since one more would break its implementations.
func signature(object types.Object) string {
	qualify := (*types.Package).Name
	if _, ok := object.(*types.TypeName); ok {
		switch underlying := object.Type().Underlying().(type) {
		case *types.Struct:
			return "struct"
		case *types.Interface:
			var names []string
			for method := range underlying.Methods() {
				names = append(names, method.Name())
			}
			return "interface{" + strings.Join(names, ", ") + "}"
		}
		return unnamed(object.Type().Underlying(), qualify)
	}
	return unnamed(object.Type(), qualify)
}

// unnamed prints a type, without the names of a function's parameters and results.
func unnamed(typ types.Type, qualify types.Qualifier) string {
	function, ok := typ.(*types.Signature)
	if !ok {
		return types.TypeString(typ, qualify)
	}
	list := func(tuple *types.Tuple) string {
		var all []string
		for v := range tuple.Variables() {
			all = append(all, unnamed(v.Type(), qualify))
		}
		if tuple == function.Params() && function.Variadic() {
			all[len(all)-1] = "..." + strings.TrimPrefix(all[len(all)-1], "[]")
		}
		return "(" + strings.Join(all, ", ") + ")"
	}
	return strings.TrimSuffix("func"+list(function.Params())+" "+list(function.Results()), " ()")
}
