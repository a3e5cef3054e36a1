package subject

import "strings"

// A Trie files values under patterns. The cost of a match follows the subject's
// labels, not the number of patterns. The zero Trie is empty.
type Trie[T comparable] struct {
	root node[T]
}

type node[T comparable] struct {
	children map[string]*node[T]
	values   map[T]struct{}
}

// Add files value under a pattern that has passed [CheckPattern].
func (t *Trie[T]) Add(pattern string, value T) {
	n := &t.root
	for label := range strings.SplitSeq(pattern, ".") {
		child := n.children[label]
		if child == nil {
			if n.children == nil {
				n.children = map[string]*node[T]{}
			}
			child = &node[T]{}
			n.children[strings.Clone(label)] = child
		}
		n = child
	}
	if n.values == nil {
		n.values = map[T]struct{}{}
	}
	n.values[value] = struct{}{}
}

// Remove undoes Add.
func (t *Trie[T]) Remove(pattern string, value T) { t.root.remove(pattern, value) }

func (n *node[T]) remove(pattern string, value T) {
	if pattern == "" {
		delete(n.values, value)
		return
	}
	label, rest, _ := strings.Cut(pattern, ".")
	if child := n.children[label]; child != nil {
		child.remove(rest, value)
		if len(child.values) == 0 && len(child.children) == 0 {
			delete(n.children, label)
		}
	}
}

// Match appends the value of each pattern that selects subject, in no set order.
func (t *Trie[T]) Match(found []T, subject string) []T {
	if IsInbox(subject) {
		_, rest, _ := strings.Cut(subject, ".")
		return t.root.children[Inbox].match(found, rest)
	}
	return t.root.match(found, subject)
}

func (n *node[T]) match(found []T, subject string) []T {
	if n == nil {
		return found
	}
	if subject == "" {
		for value := range n.values {
			found = append(found, value)
		}
		return found
	}
	label, rest, _ := strings.Cut(subject, ".")
	found = n.children[anyTail].match(found, "")
	found = n.children[anyLabel].match(found, rest)
	return n.children[label].match(found, rest)
}
