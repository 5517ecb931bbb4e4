package compat

import (
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"maps"
	"os"
	"os/exec"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"accelgate/internal/testrig"
)

// compiled gives the types of a version's packages, as the compiler exported them.
func compiled(t *testing.T, v version) (types.Importer, []string) {
	t.Helper()
	list := exec.Command("go", "list", "-trimpath", "-buildvcs=false", "-export", "-deps", "-f",
		`{{if ne .Name "main"}}{{.ImportPath}} {{.Export}}{{end}}`, "./...")
	list.Dir = v.src
	exports := map[string]string{}
	for line := range strings.Lines(testrig.Finish(t, list).Must(t)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[path] = file
	}
	open := func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) }
	return importer.ForCompiler(token.NewFileSet(), "gc", open), slices.Sorted(maps.Keys(exports))
}

func isInternal(path string) bool { return strings.Contains(path+"/", "/internal/") }

// client is a Go file that uses every exported name of a release, each with its type:
//
//	var _ func(path string) (*accelgate_config.Config, error) = accelgate_config.Load
//
// The type checker then judges it against today's packages, so an alias passes and a changed type does not.
type client struct {
	imports map[string]string
	lines   []string
}

func (c *client) qualifier(pkg *types.Package) string {
	c.imports[pkg.Path()] = regexp.MustCompile(`\W`).ReplaceAllString(pkg.Path(), "_")
	return c.imports[pkg.Path()]
}

// spell writes a type as a program outside the module would. It cannot write an internal or unexported one.
func (c *client) spell(typ types.Type) (string, bool) {
	writable := true
	text := types.TypeString(typ, func(pkg *types.Package) string {
		writable = writable && !isInternal(pkg.Path())
		return "pkg"
	})
	if !writable || regexp.MustCompile(`\bpkg\.[a-z]`).MatchString(text) {
		return "", false
	}
	return types.TypeString(typ, c.qualifier), true
}

func (c *client) use(expression string, typ types.Type) {
	text, _ := c.spell(typ)
	c.lines = append(c.lines, fmt.Sprintf("var _ %s = %s", text, expression))
}

func (c *client) add(object types.Object) {
	name := c.qualifier(object.Pkg()) + "." + object.Name()
	switch object := object.(type) {
	case *types.TypeName:
		c.addType(name, object.Type())
	case *types.Const:
		c.use(name, types.Default(object.Type()))
		// A map with two equal constant keys does not compile.
		c.lines = append(c.lines, fmt.Sprintf("var _ = map[bool]int{false: 0, %s == %s: 1}", name, object.Val().ExactString()))
	default:
		c.use(name, object.Type())
	}
}

func (c *client) addType(name string, typ types.Type) {
	value := "(*new(" + name + "))"
	c.lines = append(c.lines, "var _ "+name)
	if fields, ok := typ.Underlying().(*types.Struct); ok {
		for field := range fields.Fields() {
			if field.Exported() {
				c.use("&"+value+"."+field.Name(), types.NewPointer(field.Type()))
			}
		}
	} else if underlying, ok := c.spell(typ.Underlying()); ok { // pointers convert only if the underlying types are identical
		c.lines = append(c.lines, fmt.Sprintf("var _ = (*%s)(new(%s))", underlying, name))
	}
	for method := range types.NewMethodSet(types.NewPointer(typ)).Methods() {
		if method.Obj().Exported() {
			c.use(value+"."+method.Obj().Name(), method.Type())
		}
	}
	for method := range types.NewMethodSet(typ).Methods() {
		if method.Obj().Exported() {
			c.lines = append(c.lines, fmt.Sprintf("var _ = %s.%s", name, method.Obj().Name()))
		}
	}
}

func (c *client) check(t *testing.T, packages types.Importer) {
	t.Helper()
	lines := []string{"package client"}
	for path, name := range c.imports {
		lines = append(lines, fmt.Sprintf("import %s %q", name, path))
	}
	lines = append(lines, c.lines...)
	files := token.NewFileSet()
	file, err := parser.ParseFile(files, "client.go", strings.Join(lines, "\n"), 0)
	testrig.Check(t, err)
	config := types.Config{Importer: packages, Error: func(err error) {
		problem := err.(types.Error) //nolint:errorlint // documented to be of this type
		t.Errorf("%s\n\tin: %s", problem.Msg, lines[files.Position(problem.Pos).Line-1])
	}}
	_, _ = config.Check("client", files, []*ast.File{file}, nil) // each error has been reported
}

// sameTags compares the JSON and TOML names of a struct's fields.
func sameTags(t *testing.T, old, now types.Object) {
	t.Helper()
	tags := func(object types.Object) map[string]string {
		names := map[string]string{}
		if fields, ok := object.Type().Underlying().(*types.Struct); ok {
			for i := range fields.NumFields() {
				for _, format := range []string{"json", "toml"} {
					if tag := reflect.StructTag(fields.Tag(i)).Get(format); tag != "" {
						names[fields.Field(i).Name()+" in "+format] = tag
					}
				}
			}
		}
		return names
	}
	nowTags := tags(now)
	for field, tag := range tags(old) {
		if nowTags[field] != tag {
			t.Errorf("%s.%s is %q; the release has %q", old.Type(), field, nowTags[field], tag)
		}
	}
}

func TestExportedGoNames(t *testing.T) {
	eachRelease(t, func(t *testing.T, old version) {
		oldPackages, paths := compiled(t, old)
		nowPackages, _ := compiled(t, today(t))
		c := client{imports: map[string]string{}}
		for _, path := range paths {
			if !strings.HasPrefix(path, "accelgate/") || isInternal(path) || strings.HasPrefix(path, "accelgate/test/") {
				continue
			}
			before, err := oldPackages.Import(path)
			testrig.Check(t, err)
			now, err := nowPackages.Import(path)
			testrig.Check(t, err)
			for _, name := range before.Scope().Names() {
				if !token.IsExported(name) {
					continue
				}
				c.add(before.Scope().Lookup(name))
				if object := now.Scope().Lookup(name); object != nil {
					sameTags(t, before.Scope().Lookup(name), object)
				}
			}
		}
		if len(c.lines) == 0 {
			t.Fatal("the release exports nothing")
		}
		c.check(t, nowPackages)
	})
}

// TestExecutorExitCodes cannot bring about every failure. The package is internal, so only the numbers count.
func TestExecutorKeepsEveryExitCode(t *testing.T) {
	eachRelease(t, func(t *testing.T, old version) {
		codes := func(v version) map[string]string {
			packages, _ := compiled(t, v)
			pkg, err := packages.Import("accelgate/executor/internal/exit")
			testrig.Check(t, err)
			names := map[string]string{}
			for _, name := range pkg.Scope().Names() {
				if code, ok := pkg.Scope().Lookup(name).(*types.Const); ok {
					names[code.Val().String()] = name
				}
			}
			return names
		}
		before, now := codes(old), codes(today(t))
		if len(before) == 0 {
			t.Fatal("the release has no exit codes")
		}
		for code, name := range before {
			if now[code] == "" {
				t.Errorf("the exit code %s (%s) is gone", code, name)
			}
		}
	})
}
