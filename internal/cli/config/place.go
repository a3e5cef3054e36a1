package config

import (
	"bytes"
	"strconv"

	"github.com/pelletier/go-toml/v2/unstable"
)

// A place is where a key or a list's element was first written. Elements are keyed by index.
type place struct {
	line, offset int
	inner        map[string]*place
	elements     int
}

// at returns the place of key, or p itself for a key that was not written.
func (p *place) at(key string) *place {
	if inner, ok := p.inner[key]; ok {
		return inner
	}
	return p
}

// A locator counts lines as it moves forward through a document.
type locator struct {
	data         []byte
	line, offset int
}

// locate maps a document that is known to be valid.
func locate(data []byte) *place {
	l := &locator{data: data, line: 1}
	root := &place{line: 1}
	table := root
	var parser unstable.Parser
	for parser.Reset(data); parser.NextExpression(); {
		switch node := parser.Expression(); node.Kind {
		case unstable.Table:
			table = l.key(root, node)
		case unstable.ArrayTable:
			table = l.element(l.key(root, node))
		case unstable.KeyValue:
			l.value(l.key(table, node), node.Value())
		}
	}
	return root
}

// key follows the dotted key of node down from p.
func (l *locator) key(p *place, node *unstable.Node) *place {
	for parts := node.Key(); parts.Next(); {
		if p.elements > 0 {
			p = p.at(strconv.Itoa(p.elements - 1))
		}
		l.advance(parts.Node())
		p = l.enter(p, string(parts.Node().Data))
	}
	return p
}

func (l *locator) value(p *place, node *unstable.Node) {
	for children := node.Children(); children.Next(); {
		child := children.Node()
		if child.Kind == unstable.KeyValue {
			l.value(l.key(p, child), child.Value())
		} else {
			l.advance(child)
			l.value(l.element(p), child)
		}
	}
}

func (l *locator) element(list *place) *place {
	list.elements++
	return l.enter(list, strconv.Itoa(list.elements-1))
}

func (l *locator) enter(p *place, key string) *place {
	if p.inner == nil {
		p.inner = map[string]*place{}
	}
	if p.inner[key] == nil {
		p.inner[key] = &place{line: l.line, offset: l.offset}
	}
	return p.inner[key]
}

// advance moves to node. Some kinds of node have no range, and leave l where it is.
func (l *locator) advance(node *unstable.Node) {
	if offset := int(node.Raw.Offset); offset > l.offset {
		l.line += bytes.Count(l.data[l.offset:offset], []byte("\n"))
		l.offset = offset
	}
}
