package lease

// queue is a heap with the lease that is first due on top.
type queue[K comparable, V any] []*lease[K, V]

func (q queue[K, V]) Len() int { return len(q) }

func (q queue[K, V]) Less(i, j int) bool {
	a, b := q[i], q[j]
	return a.due < b.due || a.due == b.due && a.order < b.order
}

func (q queue[K, V]) Swap(i, j int) {
	q[i], q[j] = q[j], q[i]
	q[i].index, q[j].index = int32(i), int32(j)
}

func (q *queue[K, V]) Push(x any) {
	l := x.(*lease[K, V])
	l.index = int32(len(*q))
	*q = append(*q, l)
}

func (q *queue[K, V]) Pop() any {
	last := len(*q) - 1
	l := (*q)[last]
	(*q)[last] = nil
	*q = (*q)[:last]
	return l
}
