package hadoopconf

import (
	"encoding/xml"
	"fmt"
	"strings"
)

// A parser turns one file's elements into properties. Like Hadoop's, it looks
// at an element's name only, not at its namespace or its place in the tree.
type parser struct {
	reader   *reader
	path     string
	property Property
	text     strings.Builder

	includeHref    string
	includeMissing bool
	inFallback     bool
}

func parse(reader *reader, path, text string) error {
	parser := parser{reader: reader, path: path, property: Property{Valueless: true}}
	return walk(path, text, parser.visit)
}

func (p *parser) visit(token xml.Token, line int) error {
	switch token := token.(type) {
	case xml.StartElement:
		return p.start(token, line)
	case xml.CharData:
		p.text.Write(token)
	case xml.EndElement:
		return p.end(token.Name.Local)
	}
	return nil
}

func (p *parser) start(element xml.StartElement, line int) error {
	switch element.Name.Local {
	case "property":
		name, _ := attribute(element, "name")
		value, hasValue := attribute(element, "value")
		final, _ := attribute(element, "final")
		p.property = Property{Name: name, Value: value, Valueless: !hasValue, Final: final == "true", File: p.path, Line: line}
	case "name":
		p.property.Line = line
		p.text.Reset()
	case "value", "final", "source", "tag":
		p.text.Reset()
	case "include":
		href, given := attribute(element, "href")
		if !given {
			return nil
		}
		found, err := p.reader.include(href)
		p.includeHref, p.includeMissing = href, p.includeMissing || !found
		return err
	case "fallback":
		p.inFallback = true
	}
	return nil
}

func (p *parser) end(element string) error {
	text := p.text.String()
	switch element {
	case "name":
		if text != "" {
			p.property.Name = trim(text)
		}
	case "value":
		if text != "" {
			p.property.Value, p.property.Valueless = text, false
		}
	case "final":
		p.property.Final = text == "true"
	case "property":
		if unusedFallback := p.inFallback && !p.includeMissing; p.property.Name != "" && !unusedFallback {
			p.reader.properties = append(p.reader.properties, p.property)
		}
	case "include":
		if p.includeMissing && !p.inFallback {
			return fmt.Errorf("the include %q does not exist (a relative one is looked for in %s); "+
				"correct it, or give it an <xi:fallback/>", p.includeHref, p.reader.directory)
		}
		p.includeMissing, p.inFallback = false, false
	}
	return nil
}

func attribute(element xml.StartElement, name string) (string, bool) {
	for _, attribute := range element.Attr {
		if attribute.Name.Local == name {
			return attribute.Value, true
		}
	}
	return "", false
}
