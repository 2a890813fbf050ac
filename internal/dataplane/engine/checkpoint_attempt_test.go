package engine

import "testing"

func TestMovedFrom(t *testing.T) {
	cluster := Config{HostID: "a", Workers: 3, Hosts: []string{"a", "b", "c"}}
	allowed, unknown := cluster, cluster
	allowed.MayMove, unknown.Hosts = []string{"in"}, nil
	for _, c := range []struct {
		name    string
		cfg     Config
		workers []int
		from    string
		want    bool
	}{
		{"standalone, same host", Config{HostID: "a", Workers: 1, Standalone: true}, []int{0}, "a", false},
		{"standalone, other host", Config{HostID: "a", Workers: 1, Standalone: true}, []int{0}, "b", true},
		{"another task is there", cluster, []int{0, 1}, "b", false},
		{"only other components are there", cluster, []int{0, 1}, "c", true},
		{"the move is intended", allowed, []int{0}, "c", false},
		{"an earlier supervisor", unknown, []int{0, 1}, "c", false},
	} {
		task := &Task{worker: &Worker{cfg: c.cfg}}
		task.component, task.vertex = &Component{Name: "in"}, &vertex{workers: c.workers}
		if got := task.MovedFrom([]string{c.from}); got != c.want {
			t.Errorf("%s: got %v", c.name, got)
		}
	}
}
