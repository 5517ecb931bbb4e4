package document

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"html"
	"io"
	"strings"
)

// XML is the syntax of Hadoop's *-site.xml. A key is a property's name alone,
// and a raw value is the whole <value> element.
type XML struct{}

// Quote implements Syntax.
func (XML) Quote(text string) string { return "<value>" + html.EscapeString(text) + "</value>" }

func (XML) parse(text []byte) ([]entry, error) {
	decoder := xml.NewDecoder(bytes.NewReader(text))
	// Parse has seen that the bytes are UTF-8, whatever the file declares.
	decoder.CharsetReader = func(_ string, input io.Reader) (io.Reader, error) { return input, nil }
	entries := []entry{{table: true, indent: "  "}}
	final := map[string]bool{}
	for inside := false; ; {
		start := int(decoder.InputOffset())
		token, err := decoder.Token()
		if errors.Is(err, io.EOF) {
			return nil, errors.New("it has no <configuration> and </configuration>; give the NodeManager's yarn-site.xml")
		} else if err != nil {
			return nil, fmt.Errorf("%w; fix the XML", err)
		}
		switch element := token.(type) {
		case xml.EndElement:
			if inside && int(decoder.InputOffset()) > start { // else it was <configuration/>
				entries[0].tail = beforeBlanks(text, start)
				return entries, nil
			}
		case xml.StartElement:
			if !inside {
				inside = element.Name.Local == "configuration"
				continue
			}
			property, isFinal, err := xmlProperty(decoder)
			if err != nil {
				return nil, fmt.Errorf("%w; fix the XML", err)
			}
			// Of several, Hadoop takes the first that is final, or else the last with a value.
			if element.Name.Local != "property" || property.value.end == 0 || final[property.key[0]] {
				continue
			}
			final[property.key[0]] = isFinal
			property.whole = span{beforeBlanks(text, start), int(decoder.InputOffset())}
			entries[0].indent = indentAt(text, start)
			entries = append(entries, property)
		}
	}
}

// xmlProperty reads on to the end of the element that has just begun.
func xmlProperty(decoder *xml.Decoder) (property entry, final bool, err error) {
	property.key = Key{""}
	for {
		start := int(decoder.InputOffset())
		token, err := decoder.Token()
		if err != nil {
			return entry{}, false, err
		}
		switch element := token.(type) {
		case xml.EndElement:
			return property, final, nil
		case xml.StartElement:
			var content string
			if err := decoder.DecodeElement(&content, &element); err != nil {
				return entry{}, false, err
			}
			switch content = strings.TrimSpace(content); element.Name.Local {
			case "name":
				property.key[0] = content
			case "value":
				property.text, property.value = content, span{start, int(decoder.InputOffset())}
			case "final":
				final = content == "true"
			}
		}
	}
}

func (XML) insert(d *Document, key Key, raw string) (int, string, error) {
	root := d.entries[0]
	outer := "\n" + root.indent
	inner := outer + root.indent
	name := "<name>" + html.EscapeString(key[0]) + "</name>"
	return root.tail, outer + "<property>" + inner + name + inner + raw + outer + "</property>", nil
}

func beforeBlanks(text []byte, offset int) int {
	return len(bytes.TrimRight(text[:offset], " \t\r\n"))
}
