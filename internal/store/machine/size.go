package machine

// Size is what the store holds, as its cap counts it.
func (m *Machine) Size() int64 {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return int64(m.bytes)
}
