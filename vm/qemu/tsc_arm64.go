package qemu

// emulatedTSCKHz is the rate of an emulated x86 guest's counter, which here counts nanoseconds.
func emulatedTSCKHz() int64 { return 1_000_000 }
