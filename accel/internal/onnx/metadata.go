package onnx

import "unsafe"

const (
	sessionGetModelMetadata function = 111
	lookUpCustomMetadata    function = 116
	releaseModelMetadata    function = 118
)

// Metadata returns what the model's file notes under a key, or "".
func (s *Session) Metadata(key string) string {
	metadata, err := s.get(sessionGetModelMetadata, s.handle)
	if err != nil {
		return ""
	}
	defer s.do(releaseModelMetadata, metadata)
	var value *byte
	if s.try(lookUpCustomMetadata, metadata, s.allocator, uintptr(unsafe.Pointer(cString(key))), uintptr(unsafe.Pointer(&value))) != nil || value == nil {
		return ""
	}
	defer s.do(allocatorFree, s.allocator, uintptr(unsafe.Pointer(value)))
	return goString(value)
}
