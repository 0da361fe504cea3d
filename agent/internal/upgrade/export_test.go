package upgrade

// StartTimeout is how long a release may be silent at first.
var StartTimeout = &startTimeout

// TakeSnapshot is the first step of a trial.
var TakeSnapshot = Store.takeSnapshot
