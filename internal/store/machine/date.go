package machine

import "time"

// noteDate ties the store's clock to the leader's calendar. Dates are shown to people, and measure outages for delays.
func (m *Machine) noteDate(unixMilli int64) {
	if unixMilli != 0 && m.bounded() {
		m.clockStart = unixMilli - m.now.Milliseconds()
		m.countOutage()
	}
}

// date returns a time of the store's clock in milliseconds from 1970, or 0 if no leader has logged its date.
func (m *Machine) date(at time.Duration) int64 {
	if m.clockStart == 0 {
		return 0
	}
	return m.clockStart + at.Milliseconds()
}

func timeOf(date int64) time.Time {
	if date == 0 {
		return time.Time{}
	}
	return time.UnixMilli(date).UTC()
}
