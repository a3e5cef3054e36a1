package bonjour

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/djinn/djinn/internal/discovery/dnssd"
	"github.com/djinn/djinn/lookup"
	"github.com/djinn/djinn/tuple"
)

func TestWhereAnExportPoints(t *testing.T) {
	for given, want := range map[string]string{
		"djinn 10.0.0.1:7000,tcp 10.0.0.1:80,tcp [fd00::1]:80,tcp 10.0.0.2:81": "_acme-lamp._tcp [10.0.0.1 fd00::1] 80",
		"djinn 10.0.0.1:7000":             "_acme-lamp._tcp [10.0.0.1] 7000",
		"udp 10.0.0.1:53":                 "_acme-lamp._udp [10.0.0.1] 53",
		"udp 10.0.0.1:53,tcp 10.0.0.1:54": "_acme-lamp._tcp [10.0.0.1] 54",
		"http nas.example.org:80":         "_acme-lamp._tcp [] 80",
	} {
		item := lookup.Item{Types: []string{"Acme.Lamp"}, Name: "a"}
		for endpoint := range strings.SplitSeq(given, ",") {
			protocol, addr, _ := strings.Cut(endpoint, " ")
			item.Endpoints = append(item.Endpoints, lookup.Endpoint{Protocol: protocol, Addr: addr})
		}
		in, _, err := instanceOf(item, "Acme.Lamp")
		if got := fmt.Sprint(in.Type, " ", in.Addrs, in.Port); got != want || err != nil || !isExport(in) {
			t.Errorf("%s: got %s, %v; want %s", given, got, err, want)
		}
	}
}

func TestWhereAnImportPoints(t *testing.T) {
	onSecondLink := []netip.Addr{netip.MustParseAddr("fe80::5%eth1")}
	for _, c := range []struct {
		in      dnssd.Instance
		gateway uuid.UUID
		want    string
	}{
		{dnssd.Instance{Host: "a.local", Addrs: onSecondLink}, uuid.Nil, "[[fe80::5%eth1]:80]"},
		{dnssd.Instance{Host: "a.local", Addrs: onSecondLink}, uuid.Max, "[[fe80::5]:80]"},
		{dnssd.Instance{Host: "a.LOCAL"}, uuid.Max, "[]"},
		{dnssd.Instance{Host: "a.example.org"}, uuid.Max, "[a.example.org:80]"},
	} {
		c.in.Name, c.in.Type, c.in.Port = "a", "_ipp._tcp", 80
		item := itemOf(c.in, c.gateway)
		if got := fmt.Sprint(item.Addrs("")); got != c.want || item.Validate() != nil {
			t.Errorf("%+v: got %s, %v; want %s", c.in, got, item.Validate(), c.want)
		}
	}
}

func TestTextThatDoesNotFitIsNamed(t *testing.T) {
	fields := tuple.Fields{"Big": strings.Repeat("x", 252), "DJINN-ID": "forged", "größe": 1, "z": true}
	for _, key := range []string{"a", "b", "c", "d", "e"} {
		fields[key] = strings.Repeat("x", 250)
	}
	texts, leftOut := textOf(lookup.Item{Attributes: []tuple.Tuple{tuple.Must("Attr", fields)}}, "djinn-id=1")
	if !slices.Equal(leftOut, []string{"Big", "DJINN-ID", "e", "größe"}) || !slices.Equal(texts[4:], []string{"z=true", "djinn-id=1"}) {
		t.Errorf("left out %q of %q", leftOut, texts)
	}
}

// FuzzMapping holds that whatever a device says makes a valid item, and that an instance fit to publish.
func FuzzMapping(f *testing.F) {
	f.Add("desk\r\n", "a=1,A=2,b,=c,d=\xff,\xff,$bytes=x")
	f.Add(strings.Repeat("\xff", 63), strings.Repeat("k", 255))
	f.Fuzz(func(t *testing.T, name, text string) {
		item := itemOf(dnssd.Instance{
			Name: name[:min(len(name), dnssd.MaxName)], Type: "_ipp._tcp", Port: 1, Host: "a.local",
			Addrs: []netip.Addr{netip.MustParseAddr("fe80::1%eth0")}, Text: strings.Split(text[:min(len(text), 9000)], ","),
		}, uuid.Max)
		if err := item.Validate(); err != nil {
			t.Fatal(err)
		}
		in, _, err := instanceOf(item, "_ipp._tcp")
		label := withID(in.Name, item.ID)
		if err != nil || in.Name == "" || len(label) > dnssd.MaxName || !utf8.ValidString(label) || len(strings.Join(in.Text, " ")) >= dnssd.MaxText {
			t.Fatalf("%+v, %v", in, err)
		}
	})
}
