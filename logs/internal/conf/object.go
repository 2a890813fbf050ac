package conf

import "encoding/json"

// Object returns a mapping that is passed on to another program as JSON, or nil if it is absent or wrong.
// Variables in it are not expanded.
func (v Value) Object() map[string]any {
	v.Map()
	if !v.IsMap() {
		return nil
	}
	var object map[string]any
	if err := v.node.Decode(&object); err != nil {
		v.Check(err)
		return nil
	}
	if _, err := json.Marshal(object); err != nil {
		v.Failf("this cannot be written as JSON (put a key that is not text in quotes): %v", err)
		return nil
	}
	return object
}
