package plan

import "reflect"

// Copy gives a world in which a dry run can take its steps and leave w as it is. It copies by reflection, so that
// a new field cannot be forgotten. Bytes are shared, and so is all that a pointer leads to but a Host: no step
// changes those in place.
func (w *World) Copy() *World {
	other := *w
	other.Run, other.Journal = Run{}, Journal{}
	copier{}.unshare(reflect.ValueOf(&other).Elem())
	return &other
}

// copier has the copy of each host.
type copier map[*Host]*Host

// unshare replaces the maps, slices and hosts in v, which must be addressable, by copies.
func (c copier) unshare(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		if h, ok := v.Interface().(*Host); ok && h != nil {
			if c[h] == nil {
				c[h] = new(*h)
				c.unshare(reflect.ValueOf(c[h]).Elem())
			}
			v.Set(reflect.ValueOf(c[h]))
		}
	case reflect.Struct:
		for i := range v.NumField() {
			// Going by the address reaches unexported fields too.
			field := v.Field(i)
			c.unshare(reflect.NewAt(field.Type(), field.Addr().UnsafePointer()).Elem())
		}
	case reflect.Slice:
		if v.Len() > 0 && v.Type().Elem().Kind() != reflect.Uint8 {
			v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
			for i := range v.Len() {
				c.unshare(v.Index(i))
			}
		}
	case reflect.Map:
		if !v.IsNil() {
			fresh := reflect.MakeMapWithSize(v.Type(), v.Len())
			for key, item := range v.Seq2() {
				fresh.SetMapIndex(c.copyOf(key), c.copyOf(item))
			}
			v.Set(fresh)
		}
	}
}

func (c copier) copyOf(v reflect.Value) reflect.Value {
	fresh := reflect.New(v.Type()).Elem()
	fresh.Set(v)
	c.unshare(fresh)
	return fresh
}
