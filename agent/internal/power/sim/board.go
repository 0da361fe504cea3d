// Package sim runs the governor against a simulated board, for tests and for the benchmark.
package sim

import (
	"cmp"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/hutch/hutch/agent/internal/power"
)

// Job is a task that wants one core until its work is done.
type Job struct {
	power.Task
	Work    float64 // the processor seconds that it still needs
	Running bool
	Reason  string
	Parks   int
	Joules  float64
}

// Board draws Idle, plus PerCore for each busy core. The governor is told neither.
type Board struct {
	Idle, PerCore float64
	Noise         float64       // of the sensor, in watts
	Lag           time.Duration // the sensor shows the mean of the last span of this length
	Limits        power.Limits
	// Sample holds the time, and what else the sensors say.
	Sample power.Sample
	State  power.State
	Jobs   []*Job

	Watts  float64 // in the last step
	random *rand.Rand
	window struct {
		joules, shown float64
		span          time.Duration
	}
}

// New returns a board at midnight, whose profile is a Pi 5's.
func New(idle, perCore float64, limits power.Limits) *Board {
	b := &Board{Idle: idle, PerCore: perCore, Limits: limits, random: rand.New(rand.NewPCG(1, 2)), Sample: power.Sample{
		Board: power.Board{Cores: 4, Idle: 2.8, Load: 9.7}, Source: "simulated", Now: time.Date(2026, 6, 1, 0, 0, 0, 0, time.UTC),
	}}
	b.window.shown = idle
	return b
}

// Submit queues a job.
func (b *Board) Submit(p power.Priority, work time.Duration) *Job {
	j := &Job{Task: power.Task{Priority: p}, Work: work.Seconds()}
	b.Jobs = append(b.Jobs, j)
	slices.SortStableFunc(b.Jobs, func(a, b *Job) int { return cmp.Compare(a.Priority, b.Priority) })
	return j
}

// Step lets time pass, and then does what a node does with a sample.
func (b *Board) Step(elapsed time.Duration) {
	in, seconds := &b.Sample, elapsed.Seconds()
	in.Now, in.Elapsed, in.Lag, in.Used = in.Now.Add(elapsed), elapsed, b.Lag, 0
	var jobs []*Job
	var tasks []power.Task
	for _, j := range b.Jobs {
		if j.Running {
			jobs = append(jobs, j)
		}
	}
	for _, j := range jobs {
		j.Used = min(cmp.Or(j.Share, 1), 1, j.Work/seconds, float64(in.Board.Cores)/float64(len(jobs)))
		j.Work, in.Used, tasks = j.Work-j.Used*seconds, in.Used+j.Used, append(tasks, j.Task)
	}
	b.Watts = b.Idle + b.PerCore*in.Used
	w := &b.window
	w.joules, w.span = w.joules+b.Watts*seconds, w.span+elapsed
	if w.span >= b.Lag {
		w.shown, w.joules, w.span = w.joules/w.span.Seconds(), 0, 0
	}
	in.Watts = w.shown + b.Noise*b.random.NormFloat64()

	b.State, tasks = power.Step(b.State, b.Limits, *in, tasks)
	for i, j := range jobs {
		j.Task, j.Joules = tasks[i], j.Joules+j.Used*seconds*b.State.Price
		if j.Park != "" {
			j.Running, j.Reason, j.Parks = false, j.Park, j.Parks+1
		}
	}
	b.Jobs = slices.DeleteFunc(b.Jobs, (*Job).Done)
	b.admit()
}

// Done reports whether the job has finished.
func (j *Job) Done() bool { return j.Work < 1e-6 }

func (b *Board) admit() {
	var running []power.Task
	for _, j := range b.Jobs {
		if j.Running {
			running = append(running, j.Task)
		}
	}
	obstacle := ""
	for _, j := range b.Jobs {
		if j.Running {
			continue
		}
		if obstacle == "" {
			obstacle = b.State.Obstacle(running, j.Priority)
		}
		j.Reason = obstacle
		if obstacle == "" {
			j.Task, j.Running = b.State.Admitted(j.Priority), true
			j.CPUs, running = 1, append(running, j.Task)
		}
	}
}
