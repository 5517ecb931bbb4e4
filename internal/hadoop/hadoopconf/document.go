package hadoopconf

import (
	"bytes"
	"encoding/xml"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strings"
)

const (
	maxNesting  = 64
	maxEntities = 64
)

// walk hands each token and its line to visit. It also refuses what Go's
// decoder accepts but stops a Hadoop daemon from starting.
func walk(path, text string, visit func(token xml.Token, line int) error) error {
	// XML ends a line at a lone CR too, which the decoder would not count.
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	document := document{
		text:       text,
		decoder:    xml.NewDecoder(strings.NewReader(text)),
		namespaces: map[string]bool{"": true},
	}
	// The text is decoded already, whatever its declaration says.
	document.decoder.CharsetReader = func(_ string, input io.Reader) (io.Reader, error) { return input, nil }
	for {
		line, _ := document.decoder.InputPos()
		first := document.decoder.InputOffset() == 0
		token, err := document.decoder.Token()
		if errors.Is(err, io.EOF) {
			if document.hasRoot {
				return nil
			}
			err = errors.New("no <configuration> element, and Hadoop refuses an empty file; write <configuration/>")
		}
		if syntax, isSyntax := errors.AsType[*xml.SyntaxError](err); isSyntax {
			line, err = syntax.Line, fmt.Errorf("malformed XML: %.200s", syntax.Msg)
		}
		if err == nil {
			err = document.check(token, first)
		}
		if err == nil {
			err = visit(token, line)
		}
		if err == nil {
			continue
		}
		if _, placed := errors.AsType[*Error](err); placed {
			return err
		}
		if stray, isText := token.(xml.CharData); isText {
			line += bytes.Count(stray[:len(stray)-len(bytes.TrimLeft(stray, blanks))], []byte("\n"))
		}
		return &Error{File: path, Line: line, Err: err}
	}
}

const blanks = " \t\n"

type document struct {
	text       string
	decoder    *xml.Decoder
	depth      int
	hasRoot    bool
	namespaces map[string]bool
}

func (d *document) check(token xml.Token, first bool) error {
	switch token := token.(type) {
	case xml.ProcInst:
		if strings.EqualFold(token.Target, "xml") && !first {
			return errors.New("anything before <?xml …?>, a blank line too, makes Hadoop refuse the file; " +
				"move the declaration to the very start")
		}
	case xml.Directive:
		return d.declareEntities(string(token))
	case xml.CharData:
		if d.depth == 0 && len(bytes.Trim(token, blanks)) > 0 {
			return errors.New("malformed XML: text outside <configuration>; remove it")
		}
	case xml.StartElement:
		return d.enter(token)
	case xml.EndElement:
		d.depth--
	}
	return nil
}

func (d *document) enter(element xml.StartElement) error {
	if d.depth == 0 && d.hasRoot {
		return fmt.Errorf("malformed XML: <%.40s> comes after the end of the outermost element; "+
			"move it inside <configuration>", element.Name.Local)
	}
	d.hasRoot = true
	if d.depth++; d.depth > maxNesting {
		return fmt.Errorf("elements nest more than %d deep; look for a missing end tag", maxNesting)
	}
	for _, attribute := range element.Attr {
		if attribute.Name.Space == "xmlns" || attribute.Name.Local == "xmlns" {
			d.namespaces[attribute.Value] = true
		}
	}
	if prefix := element.Name.Space; !d.namespaces[prefix] {
		return fmt.Errorf(`malformed XML: the prefix %.40q is not declared; for includes, `+
			`add xmlns:%.40s="http://www.w3.org/2001/XInclude" to <configuration>`, prefix, prefix)
	}
	return nil
}

// declareEntities takes a DOCTYPE's plain-text entities. Those that nest or
// name a file are how XML bombs are made, and are refused.
func (d *document) declareEntities(doctype string) error {
	declared := strings.Count(doctype, "<!ENTITY")
	if declared == 0 {
		return nil
	}
	if declared > maxEntities || d.decoder.Entity != nil {
		return fmt.Errorf("more than %d entities, or a second DOCTYPE; use ${…} in their place", maxEntities)
	}
	plain := regexp.MustCompile(`<!ENTITY\s+([\w.-]+)\s+(?:"([^"&<%]*)"|'([^'&<%]*)')\s*>`).FindAllStringSubmatch(doctype, -1)
	if len(plain) < declared {
		return errors.New("an entity holds markup or names a file, and only plain-text entities are read; " +
			"use <xi:include> or ${…} in its place")
	}
	d.decoder.Entity = map[string]string{}
	grown := 0
	for _, entity := range plain {
		name, value := entity[1], entity[2]+entity[3]
		if _, again := d.decoder.Entity[name]; !again {
			d.decoder.Entity[name] = value
			grown += len(value) * strings.Count(d.text, "&"+name+";")
		}
	}
	if grown > maxBytes {
		return fmt.Errorf("entities grow the file past %d MiB; use fewer", maxBytes>>20)
	}
	return nil
}
