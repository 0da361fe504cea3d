package server

import "github.com/hutch/hutch/internal/api"

func powerRoutes() []route {
	return []route{
		{"GET /v1/power", anyRole, (*call).power},
		{"POST /v1/power", roleAdmin, with((*call).setPower)},
	}
}

func (c *call) power() (any, error) {
	power := c.Node.Power()
	power.Tasks = c.Node.PowerTasks(c.sees)
	return power, nil
}

func (c *call) setPower(change api.PowerChange) (any, error) {
	if err := c.Node.SetPower(c.Name, change, nil); err != nil {
		return nil, err
	}
	return c.power()
}
