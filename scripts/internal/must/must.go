// Package must lets a script stop at its first error, as a test does with t.Fatal. Deferred calls still run.
// It is only for the goroutine that called Catch, and no part of hutch itself may use it.
package must

import "fmt"

type failure struct{ error }

// Catch runs step, and returns the error that stopped it.
func Catch(step func()) (err error) {
	defer func() {
		switch stopped := recover().(type) {
		case nil:
		case failure:
			err = stopped.error
		default:
			panic(stopped)
		}
	}()
	step()
	return nil
}

// Do stops unless err is nil.
func Do(err error) {
	if err != nil {
		panic(failure{err})
	}
}

// Get is Do for a call that also returns a value.
func Get[T any](value T, err error) T {
	Do(err)
	return value
}

// Failf stops with a message.
func Failf(format string, args ...any) { Do(fmt.Errorf(format, args...)) }
