package lookup

// Name is a further name of a service. Like the other standard attributes, it
// leaves out empty fields, so it also serves as an example for [tuple.Like].
type Name struct {
	Name string `djinn:"name,omitempty"`
}

// Comment is a remark for people.
type Comment struct {
	Comment string `djinn:"comment,omitempty"`
}

// Location says where in a site a service is.
type Location struct {
	Floor    string `djinn:"floor,omitempty"`
	Room     string `djinn:"room,omitempty"`
	Building string `djinn:"building,omitempty"`
}

// Address is a postal address.
type Address struct {
	Street             string `djinn:"street,omitempty"`
	Organization       string `djinn:"organization,omitempty"`
	OrganizationalUnit string `djinn:"organizationalUnit,omitempty"`
	Locality           string `djinn:"locality,omitempty"`
	StateOrProvince    string `djinn:"stateOrProvince,omitempty"`
	PostalCode         string `djinn:"postalCode,omitempty"`
	Country            string `djinn:"country,omitempty"`
}

// ServiceInfo describes the product.
type ServiceInfo struct {
	Name         string `djinn:"name,omitempty"`
	Manufacturer string `djinn:"manufacturer,omitempty"`
	Vendor       string `djinn:"vendor,omitempty"`
	Version      string `djinn:"version,omitempty"`
	Model        string `djinn:"model,omitempty"`
	SerialNumber string `djinn:"serialNumber,omitempty"`
}

// Host names the machine that a service runs on.
type Host struct {
	HostName string `djinn:"hostName,omitempty"`
}

// Status reports a service's condition.
type Status struct {
	Severity Severity `djinn:"severity,omitempty"`
	Message  string   `djinn:"message,omitempty"`
}

// Severity grades a [Status].
type Severity string

// The severities, worst first.
const (
	SeverityError   Severity = "ERROR"
	SeverityWarning Severity = "WARNING"
	SeverityNotice  Severity = "NOTICE"
	SeverityNormal  Severity = "NORMAL"
)

// HostedBy marks a service that runs inside a registrar's process. It is called
// over the connection to that registrar, if there is one.
type HostedBy struct {
	// Registrar is the registrar's ID, as text.
	Registrar string
}
