package backend

import (
	"os"
	"syscall"
)

// mapFile returns nil for an empty file.
func mapFile(file *os.File) ([]byte, error) {
	info, err := file.Stat()
	if err != nil || info.Size() == 0 {
		return nil, err
	}
	return syscall.Mmap(int(file.Fd()), 0, int(info.Size()), syscall.PROT_READ, syscall.MAP_PRIVATE)
}

// attachments are the mapped files of weights of one model, by their names.
type attachments struct {
	key   string
	files map[string][]byte
}

// add drops what a load that the node gave up has left.
func (a *attachments) add(key, name string, file *os.File) error {
	if _, again := a.files[name]; again || key != a.key {
		a.drop()
		*a = attachments{key, map[string][]byte{}}
	}
	mapped, err := mapFile(file)
	if err == nil {
		a.files[name] = mapped
	}
	return err
}

func (a *attachments) of(key string) map[string][]byte {
	if key != a.key {
		return nil
	}
	return a.files
}

func (a *attachments) drop() {
	for _, mapped := range a.files {
		_ = syscall.Munmap(mapped) // it fails only for an empty file
	}
	*a = attachments{}
}
