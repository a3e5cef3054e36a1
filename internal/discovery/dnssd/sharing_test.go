package dnssd

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/miekg/dns"
)

func TestAHostWithTheSameMarkIsNoRival(t *testing.T) {
	for mark, want := range map[string]string{"id=1": "desk", "id=2": "desk (2)"} {
		b := newRig(t)
		s := b.publish(Instance{Name: "desk", Type: "_ipp._tcp", Text: []string{"v=1", "id=1"}, Mark: "id=1"})
		b.run(250 * ms)
		b.hear(peer, advert("desk", "v=2", mark))
		if b.run(5 * time.Second); s.label != want {
			t.Errorf("against %s: name %q, want %q", mark, s.label, want)
		}
	}
}

func TestAQuestionDrawsOneUnicastPacketAtMost(t *testing.T) {
	var many []Instance
	for i := range 20 {
		many = append(many, Instance{Name: fmt.Sprint(i), Type: "_ipp._tcp", Text: []string{strings.Repeat("x", 250)}})
	}
	b := settledRig(t, many...)
	query := ask(ippName, dns.TypePTR)
	query.questions[0].unicast = true
	for range 100 {
		b.hear(peer, query)
	}
	packets := b.run(5 * time.Second)
	count(t, "instances", answersOf(packets, dns.TypePTR), 20)
	count(t, "unicast packets", slices.DeleteFunc(packets, func(p sent) bool { return p.to == groupV4 }), 0)
}
