package dnssd

import "github.com/miekg/dns"

// A splitter fills packets of at most limit bytes.
type splitter struct {
	limit    int
	response bool
	packets  []message
	// size is an upper bound for the last packet, and names holds the names spelled in it.
	size  int
	names map[string]bool
}

// add keeps part in one packet if any can hold it, and otherwise spreads its records.
func (s *splitter) add(part message) {
	if len(s.packets) > 0 && s.put(part, false) {
		return
	}
	s.packets = append(s.packets, message{response: s.response})
	s.reset()
	if s.put(part, !s.response || len(part.answers)+len(part.extras) == 1) {
		return
	}
	s.packets = s.packets[:len(s.packets)-1]
	s.size = s.limit // The names of the packet before are forgotten, so it is closed.
	for _, r := range part.answers {
		s.add(message{answers: []record{r}})
	}
	for _, r := range part.extras {
		s.add(message{extras: []record{r}})
	}
}

func (s *splitter) reset() { s.size, s.names = headerSize, map[string]bool{} }

// put adds part to the last packet. If that fails, the packet is full.
func (s *splitter) put(part message, force bool) bool {
	for _, q := range part.questions {
		s.size += s.nameSize(q.name) + questionFixed
	}
	for _, section := range [][]record{part.answers, part.authorities, part.extras} {
		for _, r := range section {
			s.size += s.nameSize(r.name) + recordFixed
			if r.kind == dns.TypePTR {
				s.size += s.nameSize(r.target)
			} else {
				s.size += len(r.rdata())
			}
		}
	}
	if s.size > s.limit && !force {
		return false
	}
	last := &s.packets[len(s.packets)-1]
	last.questions = append(last.questions, part.questions...)
	last.answers = append(last.answers, part.answers...)
	last.authorities = append(last.authorities, part.authorities...)
	last.extras = append(last.extras, part.extras...)
	return true
}

// nameSize is what name takes once compressed against the names before it.
func (s *splitter) nameSize(name string) int {
	const pointer = 2
	size := 0
	for ; name != ""; name = parent(name) {
		if s.names[name] {
			return size + pointer
		}
		s.names[name] = true
		size += 1 + len(firstLabel(name))
	}
	return size + 1
}
