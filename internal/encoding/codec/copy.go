package codec

// Copy returns v, which must be a T, as it is after encoding and decoding. It is for callers that do not know T.
func (c *Codec[T]) Copy(v any) (any, error) {
	var to T
	encoded, err := c.Append(nil, new(v.(T)))
	if err == nil {
		err = c.Decode(new(Arena), encoded, &to)
	}
	return to, err
}
