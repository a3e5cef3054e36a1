package bonjour

import (
	"strings"

	"github.com/djinn/djinn/internal/base/fault"
	"github.com/djinn/djinn/internal/discovery/dnssd"
	"github.com/djinn/djinn/internal/discovery/wire"
	"github.com/djinn/djinn/internal/lookup/catalog"
)

// isOwn reports whether base is a type by which Djinn finds its registrars or peers. Those are not devices.
func isOwn(base string) bool { return base == wire.ServiceType || base == wire.PeerType }

// A serviceType is a DNS-SD type such as "_ipp._tcp", and perhaps one subtype.
type serviceType struct{ base, subtype string }

var everyType = serviceType{base: All}

// String spells t as an item's type.
func (t serviceType) String() string {
	if t.subtype == "" {
		return t.base
	}
	return t.base + "/" + t.subtype
}

func (t serviceType) query() dnssd.Query {
	if t.subtype == "" {
		return dnssd.Query{Type: t.base, Devices: true}
	}
	return dnssd.Query{Type: t.subtype + "._sub." + t.base, Devices: true}
}

// parseType reads "_ipp._tcp", and a subtype as "_ipp._tcp/_color" or "_color._sub._ipp._tcp".
func parseType(text string) (t serviceType, err error) {
	if base, subtype, ok := strings.Cut(text, "/"); ok {
		text = subtype + "._sub." + base
	}
	if t.base, t.subtype, err = dnssd.ParseType(text); err != nil {
		return t, err
	}
	return t, catalog.CheckType(t.String())
}

func parseImport(text string) (serviceType, error) {
	if strings.EqualFold(text, All) {
		return everyType, nil
	}
	t, err := parseType(text)
	if err != nil {
		return t, fault.Invalidf("cannot import %q: want a DNS-SD type, such as _ipp._tcp, or %q", text, All)
	}
	return t, nil
}

// CheckImport reports why text names nothing that can be imported.
func CheckImport(text string) error {
	_, err := parseImport(text)
	return err
}

// CheckExport reports why text names nothing that can be exported. A type that
// DNS-SD cannot spell passes, since a keyed server's DNS shows the exported types too.
func CheckExport(text string) error {
	if text == All {
		return fault.Invalidf("cannot export %q: name each service type to publish", text)
	}
	if base, _ := exportedType(text, "tcp"); isOwn(base) {
		return fault.Invalidf("cannot export %q: %s is how registrars or peers are found", text, base)
	}
	return catalog.CheckType(text)
}

// exportedType gives the DNS-SD type for a service type. One that is a DNS-SD type already stays as it is.
func exportedType(name, transport string) (string, error) {
	root, _, _ := strings.Cut(name, "/")
	if base, _, err := dnssd.ParseType(root); err == nil {
		return base, nil
	}
	base, _, err := dnssd.ParseType(underscored(strings.ReplaceAll(root, ".", "-")) + "._" + transport)
	if err != nil {
		return "", fault.Invalidf("%q makes no DNS-SD type, which has up to 62 ASCII letters, digits and hyphens", root)
	}
	return base, nil
}

func underscored(label string) string { return "_" + strings.TrimPrefix(label, "_") }
