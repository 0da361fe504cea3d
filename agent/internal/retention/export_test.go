package retention

const FetchGrace = fetchGrace

func (p *Pruner) Crowded() <-chan struct{} { return p.crowded.Next() }

func (p *Pruner) MakeWorkingRoom() { p.makeWorkingRoom() }
